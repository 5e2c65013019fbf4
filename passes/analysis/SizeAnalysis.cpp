// The extents of every tensor in a function, as expressions of its arguments.

#include "passes/analysis/SizeAnalysis.h"

#include "dialects/axis/AxisOps.h"
#include "dialects/common/SizeHints.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;

namespace frit {

/// The most elements that a tensor may have. It leaves room for byte offsets.
static constexpr int64_t kMaxElements = int64_t(1) << 56;

std::unique_ptr<SizeAnalysis> SizeAnalysis::run(func::FuncOp function) {
  FailureOr<Signature> signature = Signature::read(function);
  if (mlir::failed(signature))
    return nullptr;
  if (!function.getBody().hasOneBlock()) {
    emitError(function.getLoc())
        << "@" << function.getName() << " must have a body of one block";
    return nullptr;
  }
  auto analysis = std::make_unique<SizeAnalysis>();
  analysis->signature = std::move(*signature);
  analysis->visitArguments(function);
  for (Operation &op : function.front())
    analysis->visit(&op);
  return analysis->failed ? nullptr : std::move(analysis);
}

InFlightDiagnostic SizeAnalysis::refuse() {
  InFlightDiagnostic error = emitError(current->getLoc())
                             << "'" << current->getName() << "' op ";
  if (std::exchange(failed, true))
    error.abandon();
  return error;
}

//===----------------------------------------------------------------------===//
// Symbols
//===----------------------------------------------------------------------===//

/// The numbers in the attribute `name` of `value`, if that is an argument of a
/// function.
static ArrayRef<int64_t> readNumbers(Value value, StringRef name) {
  auto argument = dyn_cast_if_present<BlockArgument>(value);
  auto function =
      argument ? dyn_cast<func::FuncOp>(argument.getOwner()->getParentOp())
               : nullptr;
  auto numbers = function ? function.getArgAttrOfType<DenseI64ArrayAttr>(
                                argument.getArgNumber(), name)
                          : nullptr;
  return numbers ? numbers.asArrayRef() : ArrayRef<int64_t>();
}

static std::optional<int64_t> findHint(const SizeAnalysis::Source &source,
                                       const Signature &signature) {
  using enum SizeAnalysis::Source::Kind;
  ArrayRef<int64_t> hints = readNumbers(
      source.value, source.kind == Stride ? kStrideHintsAttr : kHintsAttr);
  if (hints.empty())
    return std::nullopt;
  if (source.kind == Scalar)
    return hints.front();
  const Parameter &parameter =
      signature.arguments[cast<BlockArgument>(source.value).getArgNumber()];
  ArrayRef<int64_t> all = source.kind == Stride
                              ? ArrayRef(parameter.strides)
                              : cast<ShapedType>(parameter.type).getShape();
  return hints[llvm::count(all.take_front(source.axis), ShapedType::kDynamic)];
}

/// Gives `symbol` the likely value of `equal`, unless it has its own.
static void shareHint(IndexExpr symbol, IndexExpr equal) {
  const Atom *atom = symbol.getAtom();
  if (atom && atom->kind == Atom::Symbol && !getLikelyValue(symbol))
    if (std::optional<int64_t> likely = getLikelyValue(equal))
      setHint(symbol, *likely);
}

IndexExpr SizeAnalysis::makeSymbol(Source source, bool isSigned) {
  IndexExpr symbol = isSigned ? algebra.makeSymbol({}) : algebra.makeSymbol();
  sources[symbol] = source;
  if (std::optional<int64_t> hint = findHint(source, signature))
    setHint(symbol, *hint);
  return symbol;
}

IndexExpr SizeAnalysis::abbreviate(IndexExpr extent) {
  constexpr size_t kMaxTerms = 64;
  if (extent.getTerms().size() <= kMaxTerms)
    return extent;
  IndexExpr &symbol = sums[extent];
  if (!symbol) {
    symbol = algebra.makeSymbol(extent.getInterval());
    sources[symbol] = {Source::Sum, {}, 0, extent};
    shareHint(symbol, extent);
  }
  return symbol;
}

Shape SizeAnalysis::makeShape(Value tensor) {
  Shape shape;
  for (auto [axis, extent] :
       llvm::enumerate(cast<RankedTensorType>(tensor.getType()).getShape()))
    shape.push_back(ShapedType::isDynamic(extent)
                        ? makeSymbol({Source::Extent, tensor, int64_t(axis)})
                        : algebra.getConstant(extent));
  return shape;
}

Shape SizeAnalysis::makeStrides(Value tensor, ArrayRef<int64_t> layout) {
  Shape result;
  for (auto [axis, stride] : llvm::enumerate(layout))
    result.push_back(ShapedType::isDynamic(stride)
                         ? makeSymbol({Source::Stride, tensor, int64_t(axis)})
                         : algebra.getConstant(stride));
  return result;
}

IndexExpr SizeAnalysis::resolve(IndexExpr expr) {
  if (bindings.empty())
    return expr;
  return expr.substitute([&](IndexExpr symbol) {
    IndexExpr value = bindings.lookup(symbol);
    if (value) {
      value = resolve(value);
      bindings[symbol] = value;
    }
    return value;
  });
}

bool SizeAnalysis::tryToBind(IndexExpr symbol, IndexExpr value) {
  const Atom *atom = symbol.getAtom();
  if (!atom || atom->kind != Atom::Symbol ||
      (symbol.isNonNegative() && !value.isNonNegative()))
    return false;
  bool circular = false;
  value.walk([&](const Atom *found) { circular |= found == atom; });
  if (!circular)
    bindings[symbol] = value;
  return !circular;
}

void SizeAnalysis::requireEqual(IndexExpr a, IndexExpr b, const Twine &what) {
  a = resolve(a);
  b = resolve(b);
  if (a == b)
    return;
  if ((a - b).isNegative() || (b - a).isNegative()) {
    refuse() << "needs " << what << " to agree, found " << describe(a)
             << " and " << describe(b);
    return;
  }
  requirements.push_back({a, b, /*equal=*/true, current, what.str()});
  shareHint(a, b);
  shareHint(b, a);
  if (b.getAge() < a.getAge())
    std::swap(a, b);
  if (!tryToBind(b, a))
    tryToBind(a, b);
}

void SizeAnalysis::requireAtMost(IndexExpr a, IndexExpr b, const Twine &what) {
  a = resolve(a);
  b = resolve(b);
  if ((b - a).isNonNegative())
    return;
  if ((b - a).isNegative()) {
    refuse() << "needs " << describe(a) << " <= " << describe(b) << " for "
             << what;
    return;
  }
  requirements.push_back({a, b, /*equal=*/false, current, what.str()});
  // An `index` argument that has passed this check is a size.
  if (a.isNonNegative() && !b.isNonNegative() && sources.contains(b))
    tryToBind(b, makeSymbol(getSource(b)));
}

//===----------------------------------------------------------------------===//
// Visiting
//===----------------------------------------------------------------------===//

void SizeAnalysis::visitArguments(func::FuncOp function) {
  current = function;
  for (auto [argument, parameter] :
       llvm::zip_equal(function.getArguments(), signature.arguments)) {
    if (isa<RankedTensorType>(argument.getType()))
      setShape(argument, makeShape(argument));
    else if (argument.getType().isIndex())
      sizes[argument] = makeSymbol({Source::Scalar, argument}, true);
    if (!parameter.strides.empty())
      strides[argument] = makeStrides(argument, parameter.strides);
    for (int64_t axis : readNumbers(argument, kFixedAxesAttr)) {
      IndexExpr extent = shapes[argument][axis];
      requireEqual(extent, algebra.getConstant(*getLikelyValue(extent)),
                   "a fixed extent and its hint");
    }
  }
  for (auto [result, parameter] : llvm::zip_equal(
           function.front().getTerminator()->getOperands(), signature.results))
    if (!parameter.strides.empty() && !isa<BlockArgument>(result))
      strides[result] = makeStrides(result, parameter.strides);
}

void SizeAnalysis::setShape(Value tensor, Shape shape) {
  for (auto [axis, extent] :
       llvm::enumerate(cast<RankedTensorType>(tensor.getType()).getShape())) {
    if (ShapedType::isDynamic(extent))
      continue;
    requireEqual(shape[axis], algebra.getConstant(extent),
                 "extent " + Twine(axis) + " of its result and of its type");
    shape[axis] = algebra.getConstant(extent);
  }
  if (algebra.getProduct(shape).getInterval().low > kMaxElements ||
      algebra.hasOverflowed())
    refuse() << "has a tensor of more than 2^56 elements: " << tensor.getType();
  shapes[tensor] = std::move(shape);
}

/// Whether `op` is an addition that only the next in a chain reads. Such a one
/// gets no size: the algebra would keep each, and the chain's square in all.
static bool isPartialSum(Operation *op) {
  return isa_and_present<arith::AddIOp>(op) && op->hasOneUse() &&
         isa<arith::AddIOp>(*op->user_begin()) &&
         op->user_begin()->getBlock() == op->getBlock();
}

void SizeAnalysis::visit(Operation *op) {
  if (failed || isPartialSum(op))
    return;
  // Only the passes before `--outline-subgraphs` meet branches and loops. What
  // a branch requires holds within it alone, and a loop is not looked into.
  if (isa<scf::IfOp>(op)) {
    for (Region &branch : op->getRegions()) {
      llvm::SaveAndRestore outerBindings(bindings);
      size_t outerRequirements = requirements.size();
      for (Operation &inner : branch.getOps())
        visit(&inner);
      requirements.resize(outerRequirements);
    }
  }
  current = op;
  if (isa<scf::IfOp, scf::WhileOp>(op)) {
    for (Value result : op->getResults())
      if (result.getType().isIndex())
        sizes[result] = makeSymbol({Source::Scalar, result}, true);
    visitTensorOp(op);
  } else if (op->getNumResults() == 1 && op->getResult(0).getType().isIndex()) {
    if (IndexExpr size = evaluate(op))
      sizes[op->getResult(0)] = size;
  } else if (llvm::any_of(op->getResultTypes(), llvm::IsaPred<TensorType>)) {
    visitTensorOp(op);
  } else if (auto check = dyn_cast<kernel::CheckOp>(op)) {
    visitCheck(check);
  }
}

void SizeAnalysis::visitCheck(kernel::CheckOp check) {
  auto test = check.getCondition().getDefiningOp<arith::CmpIOp>();
  if (test && test.getPredicate() == arith::CmpIPredicate::eq)
    requireEqual(getSize(test.getLhs()), getSize(test.getRhs()),
                 check.getMessage());
  else if (test && test.getPredicate() == arith::CmpIPredicate::sle)
    requireAtMost(getSize(test.getLhs()), getSize(test.getRhs()),
                  check.getMessage());
  else
    refuse() << "must compare two sizes by 'eq' or 'sle'";
}

/// `shape`, with the extents on which both branches of an `scf.if` agree.
static Shape refineByBranches(Shape shape, OpResult result,
                              SizeAnalysis &sizes) {
  auto branch = cast<scf::IfOp>(result.getOwner());
  unsigned k = result.getResultNumber();
  for (auto [extent, first, second] :
       llvm::zip(shape, sizes.getShape(branch.thenYield().getOperand(k)),
                 sizes.getShape(branch.elseYield().getOperand(k))))
    if (first == second)
      extent = first;
  return shape;
}

void SizeAnalysis::visitTensorOp(Operation *op) {
  if (auto scan = dyn_cast<axis::ScanOp>(op))
    for (auto [argument, shape] : llvm::zip_equal(
             scan.getBody()->getArguments(), scan.inferArgumentShapes(*this)))
      shapes[argument] = shape;
  if (isa<axis::ScanOp, kernel::RegionOp>(op))
    for (Operation &inner : op->getRegion(0).front())
      visit(&inner);
  if (failed)
    return;
  current = op;

  SmallVector<Shape> inferred;
  if (auto primitive = dyn_cast<PrimitiveOpInterface>(op))
    inferred = primitive.inferShapes(*this);
  else if (auto region = dyn_cast<kernel::RegionOp>(op))
    for (Value value : region.getBody()->getTerminator()->getOperands())
      inferred.push_back(getShape(value));
  else if (isa<tensor::CastOp>(op) && shapes.contains(op->getOperand(0)))
    inferred.push_back(getShape(op->getOperand(0)));
  else if (isa<scf::IfOp>(op))
    for (OpResult result : op->getResults())
      inferred.push_back(
          isa<RankedTensorType>(result.getType())
              ? refineByBranches(makeShape(result), result, *this)
              : Shape());

  for (OpResult result : op->getResults()) {
    if (isa<RankedTensorType>(result.getType()))
      setShape(result, inferred.empty() ? makeShape(result)
                                        : inferred[result.getResultNumber()]);
    else if (isa<TensorType>(result.getType()))
      refuse() << "must give a ranked tensor, found " << result.getType();
  }
}

IndexExpr SizeAnalysis::divide(Operation *op, IndexExpr a, IndexExpr b) {
  requireAtMost(algebra.getConstant(1), b, "the divisor of a size");
  b = resolve(b);
  if (isa<arith::DivUIOp, arith::RemUIOp, arith::CeilDivUIOp>(op))
    requireAtMost(algebra.getConstant(0), a, "an unsigned dividend");
  a = resolve(a);
  if (isa<arith::CeilDivSIOp, arith::CeilDivUIOp>(op))
    return ceilDiv(a, b);
  if (isa<arith::FloorDivSIOp, arith::DivUIOp>(op))
    return a / b;
  if (isa<arith::RemUIOp>(op))
    return a % b;
  IndexExpr above = max(a, 0), below = max(-a, 0);
  return isa<arith::DivSIOp>(op) ? above / b - below / b
                                 : above % b - below % b;
}

IndexExpr SizeAnalysis::addUp(Operation *op) {
  SmallVector<Term> terms;
  SmallVector<Value> pending(op->getOperands());
  while (!pending.empty()) {
    Value addend = pending.pop_back_val();
    if (Operation *partial = addend.getDefiningOp(); isPartialSum(partial))
      llvm::append_range(pending, partial->getOperands());
    else if (IndexExpr size = lookUpSize(addend))
      llvm::append_range(terms, size.getTerms());
    else
      return {};
  }
  return algebra.getSum(terms);
}

IndexExpr SizeAnalysis::evaluate(Operation *op) {
  if (std::optional<int64_t> value = getConstantIntValue(op->getResult(0)))
    return algebra.getConstant(*value);
  if (auto dim = dyn_cast<tensor::DimOp>(op)) {
    std::optional<int64_t> axis = dim.getConstantIndex();
    Shape shape = getShape(dim.getSource());
    if (axis && *axis >= 0 && *axis < std::ssize(shape))
      return shape[*axis];
    refuse() << "needs a constant axis of " << dim.getSource().getType();
    return {};
  }
  if (auto cast = dyn_cast<arith::IndexCastOp>(op)) {
    Value integer = cast.getIn();
    if (std::optional<int64_t> value = getConstantIntValue(integer))
      return algebra.getConstant(*value);
    if (!isa<BlockArgument>(integer))
      return {};
    if (!sizes.contains(integer))
      sizes[integer] = makeSymbol({Source::Scalar, integer}, true);
    return lookUpSize(integer);
  }

  if (isa<arith::AddIOp>(op))
    return addUp(op);
  if (op->getNumOperands() != 2)
    return {};
  IndexExpr a = lookUpSize(op->getOperand(0));
  IndexExpr b = lookUpSize(op->getOperand(1));
  if (!a || !b)
    return {};
  bool areSizes = a.isNonNegative() && b.isNonNegative();
  if (isa<arith::SubIOp>(op))
    return a - b;
  if (isa<arith::MulIOp>(op))
    return a * b;
  if (isa<arith::MinSIOp>(op) || (areSizes && isa<arith::MinUIOp>(op)))
    return min(a, b);
  if (isa<arith::MaxSIOp>(op) || (areSizes && isa<arith::MaxUIOp>(op)))
    return max(a, b);
  if (isa<arith::DivSIOp, arith::DivUIOp, arith::FloorDivSIOp, arith::RemSIOp,
          arith::RemUIOp, arith::CeilDivSIOp, arith::CeilDivUIOp>(op))
    return divide(op, a, b);
  return {};
}

//===----------------------------------------------------------------------===//
// Queries
//===----------------------------------------------------------------------===//

Shape SizeAnalysis::getShape(Value tensor) {
  Shape shape = shapes.lookup(tensor);
  for (IndexExpr &extent : shape)
    extent = resolve(extent);
  return shape;
}

IndexExpr SizeAnalysis::lookUpSize(Value size) {
  IndexExpr expr = sizes.lookup(size);
  return expr ? resolve(expr) : expr;
}

IndexExpr SizeAnalysis::getSize(OpFoldResult size) {
  if (auto constant = dyn_cast<Attribute>(size))
    return algebra.getConstant(cast<IntegerAttr>(constant).getInt());
  if (IndexExpr expr = lookUpSize(cast<Value>(size)))
    return expr;
  refuse()
      .append("needs sizes that are sums, products, quotients, remainders, "
              "minima and maxima of extents and integer arguments")
      .attachNote(cast<Value>(size).getLoc())
      .append("this size is none of those");
  return algebra.makeSymbol();
}

IndexExpr SizeAnalysis::countElements(Value tensor) {
  return algebra.getProduct(getShape(tensor));
}

Shape SizeAnalysis::getStrides(Value tensor) {
  if (auto found = strides.find(tensor); found != strides.end())
    return found->second;
  Shape shape = getShape(tensor), rowMajor;
  for (size_t axis : llvm::seq(shape.size()))
    rowMajor.push_back(
        algebra.getProduct(ArrayRef(shape).drop_front(axis + 1)));
  return rowMajor;
}

void SizeAnalysis::setLayout(Value tensor, Shape tensorStrides,
                             IndexExpr offset) {
  strides[tensor] = std::move(tensorStrides);
  offsets[tensor] = offset;
}

IndexExpr SizeAnalysis::getAddress(Value tensor, ArrayRef<IndexExpr> index) {
  IndexExpr address = offsets.lookup_or(tensor, algebra.getConstant(0));
  for (auto [coordinate, stride] : llvm::zip_equal(index, getStrides(tensor)))
    address = address + coordinate * stride;
  return address;
}

std::string SizeAnalysis::describe(IndexExpr expr) const {
  return expr.str([&](IndexExpr symbol) -> std::string {
    Source source = sources.lookup(symbol);
    if (source.kind == Source::Sum)
      return "(...)";
    auto argument = dyn_cast_if_present<BlockArgument>(source.value);
    if (!argument)
      return "?";
    if (source.kind == Source::Step)
      return "step";
    const std::string &name = signature.arguments[argument.getArgNumber()].name;
    if (source.kind == Source::Scalar)
      return name;
    return name + (source.kind == Source::Extent ? ".shape[" : ".strides[") +
           std::to_string(source.axis) + "]";
  });
}

} // namespace frit
