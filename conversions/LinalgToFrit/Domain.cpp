// Turns indexing maps into views, and scalar bodies into maps.

#include "conversions/LinalgToFrit/Domain.h"

#include "dialects/common/Verify.h"
#include "dialects/pw/PwOps.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;

namespace frit::importer {

static constexpr int64_t kNoLoop = -1;

Sizes getKeptSizes(Expansion &e, tensor::ExtractSliceOp slice) {
  llvm::SmallBitVector dropped = slice.getDroppedDims();
  Sizes kept;
  for (auto [axis, size] : llvm::enumerate(slice.getMixedSizes()))
    if (!dropped[axis])
      kept.emplace_back(e, size);
  return kept;
}

Size evaluate(Expansion &e, AffineExpr expr, ArrayRef<Size> operands,
              unsigned numDims) {
  if (auto constant = dyn_cast<AffineConstantExpr>(expr))
    return constant.getValue();
  if (auto dim = dyn_cast<AffineDimExpr>(expr))
    return operands[dim.getPosition()];
  if (auto symbol = dyn_cast<AffineSymbolExpr>(expr))
    return operands[numDims + symbol.getPosition()];

  auto binary = cast<AffineBinaryOpExpr>(expr);
  Size x = evaluate(e, binary.getLHS(), operands, numDims);
  Size y = evaluate(e, binary.getRHS(), operands, numDims);
  if (expr.getKind() == AffineExprKind::Add)
    return x + y;
  if (expr.getKind() == AffineExprKind::Mul)
    return x * y;
  // A divisor that is not positive stays in the IR, where the analysis refuses
  // it.
  if (y.isStatic() && y.getStatic() <= 0)
    y = {e, y.getValue(e)};
  if (expr.getKind() == AffineExprKind::CeilDiv)
    return ceilDiv(x, y);
  Size quotient = floorDiv(x, y);
  return expr.getKind() == AffineExprKind::FloorDiv ? quotient
                                                    : x - quotient * y;
}

void dropFlags(Operation *op) {
  using arith::FastMathFlags;
  MLIRContext *context = op->getContext();
  if (auto fast = dyn_cast<arith::ArithFastMathInterface>(op))
    if (arith::FastMathFlagsAttr flags = fast.getFastMathFlagsAttr())
      op->setAttr(fast.getFastMathAttrName(),
                  arith::FastMathFlagsAttr::get(
                      context, flags.getValue() &
                                   (FastMathFlags::afn | FastMathFlags::arcp)));
  if (auto wraps = dyn_cast<arith::ArithIntegerOverflowFlagsInterface>(op))
    op->setAttr(wraps.getIntegerOverflowAttrName(),
                arith::IntegerOverflowFlagsAttr::get(
                    context, arith::IntegerOverflowFlags::none));
}

//===----------------------------------------------------------------------===//
// Indexing maps
//===----------------------------------------------------------------------===//

namespace {
/// A constant plus multiples of loops.
struct Linear {
  int64_t constant = 0;
  SmallVector<std::pair<int64_t, int64_t>, 2> terms; // Loop and coefficient.

  bool add(AffineExpr expr, int64_t factor) {
    if (auto number = dyn_cast<AffineConstantExpr>(expr)) {
      constant += factor * number.getValue();
      return true;
    }
    if (auto dim = dyn_cast<AffineDimExpr>(expr)) {
      terms.emplace_back(dim.getPosition(), factor);
      return true;
    }
    auto binary = cast<AffineBinaryOpExpr>(expr);
    if (expr.getKind() == AffineExprKind::Add)
      return add(binary.getLHS(), factor) && add(binary.getRHS(), factor);
    auto number = dyn_cast<AffineConstantExpr>(binary.getRHS());
    return expr.getKind() == AffineExprKind::Mul && number &&
           add(binary.getLHS(), factor * number.getValue());
  }
};
} // namespace

/// The value of a size that is a constant, and else 0.
static int64_t getKnown(Size size) {
  return size.isStatic() ? size.getStatic() : 0;
}

Loops Domain::getLoops() const {
  return llvm::to_vector(llvm::seq<int64_t>(extents.size()));
}

Sizes Domain::getExtents(ArrayRef<int64_t> loops) const {
  return llvm::map_to_vector(loops, [&](int64_t i) { return extents[i]; });
}

std::optional<Factor> Domain::readByViews(Tensor x, AffineMap map) {
  Loops loops(map.getNumResults(), kNoLoop);
  for (auto [axis, expr] : llvm::enumerate(map.getResults())) {
    Linear linear;
    if (!linear.add(expr, 1) || linear.terms.size() > 2)
      return std::nullopt;
    Size start = linear.constant;
    if (linear.terms.empty()) {
      if (linear.constant < 0)
        return std::nullopt;
      if (x.size(axis) != 1)
        x = x.narrow(axis, start, 1);
      continue;
    }

    // Of two loops, the later is the window's if its extent is a constant.
    llvm::sort(linear.terms);
    if (!extents[linear.terms.back().first].isStatic())
      std::swap(linear.terms.front(), linear.terms.back());
    auto [loop, step] = linear.terms.front();
    loops[axis] = loop;
    if (isa<AffineDimExpr>(expr))
      continue;
    if (step < 0 && linear.terms.size() == 1) {
      start = x.size(axis) + (-1 - linear.constant);
      x = x.flip(axis);
      step = -step;
    }
    if (step <= 0 || linear.constant < 0 || extents[loop] == 0)
      return std::nullopt;
    if (linear.terms.size() == 1) {
      x = x.narrow(axis, start, extents[loop], step);
      continue;
    }

    auto [inner, dilation] = linear.terms.back();
    int64_t size = getKnown(extents[inner]);
    if (size <= 0 || dilation <= 0)
      return std::nullopt;
    Size reach = extents[loop] * step + ((size - 1) * dilation + 1 - step);
    x = x.narrow(axis, start, reach).window(axis, size, step, dilation);
    loops.push_back(inner);
  }

  if (llvm::is_contained(loops, kNoLoop)) {
    Sizes sizes;
    for (auto [loop, size] : llvm::zip_equal(loops, x.getShape()))
      if (loop != kNoLoop)
        sizes.push_back(size);
    llvm::erase(loops, kNoLoop);
    x = x.reshape(sizes);
  }
  if (llvm::SmallDenseSet<int64_t>(loops.begin(), loops.end()).size() <
      loops.size())
    return std::nullopt;
  return Factor{x, loops};
}

Factor Domain::read(Value tensor, AffineMap map) {
  if (std::optional<Factor> factor = readByViews(e(tensor), map))
    return *factor;
  Loops loops = getLoops();
  auto iotas =
      llvm::map_to_vector(loops, [&](int64_t i) { return iota(i).get(); });
  auto locate = [&](OpBuilder &, Location, ValueRange point) {
    Sizes at;
    for (Value i : point)
      at.emplace_back(e, Value(Scalar(e, i).to({e.getIndexType()})));
    return llvm::map_to_vector(map.getResults(), [&](AffineExpr expr) -> Value {
      return Scalar(e, evaluate(e, expr, at, at.size()).getValue(e))
          .to(e.getI64Type());
    });
  };
  auto positions = pw::MapOp::create(e, getStaticSizes(extents), iotas, locate);
  return {gather({e(tensor), Loops(map.getNumResults(), kNoLoop)},
                 positions.getResults()),
          loops};
}

Factor Domain::read(Value scalar) {
  auto [tensor, map] = elements.at(scalar);
  return read(tensor, map);
}

Tensor Domain::spread(const Factor &factor, ArrayRef<int64_t> loops) {
  return factor.spread(loops, getExtents(loops));
}

Tensor Domain::iota(int64_t loop) {
  return builder::iota(e, extents, loop, e.getI64Type());
}

/// A gather keeps its source's rank. So each axis that is picked from gets a
/// loop of its own, after those of the domain, and is then narrowed to one
/// position.
Tensor Domain::gather(Factor source, ValueRange positions) {
  Sizes whole = extents, picked = extents;
  for (auto [loop, size] :
       llvm::zip_equal(source.labels, source.tensor.getShape())) {
    if (loop == kNoLoop) {
      loop = std::ssize(whole);
      whole.push_back(size);
    }
  }
  Domain wider(e, whole);
  Tensor repeated = wider.spread(source, wider.getLoops());
  if (positions.empty())
    return repeated;
  picked.resize(whole.size(), 1);
  auto indices = llvm::map_to_vector(
      positions, [&](Value each) { return e(each).reshape(picked).get(); });
  auto axes = llvm::to_vector(llvm::seq<int64_t>(extents.size(), whole.size()));
  return repeated.gather(axes, indices).reshape(extents);
}

/// An axis whose position is a loop's index needs no gather.
Tensor Domain::extract(Value tensor, ValueRange at) {
  Factor source{e(tensor), {}};
  SmallVector<Value> computed;
  for (auto [axis, position] : llvm::enumerate(at)) {
    int64_t loop = indices.lookup_or(position, kNoLoop);
    Size own = source.tensor.size(axis);
    if (loop == kNoLoop || source.has(loop) ||
        (own.isStatic() && getKnown(extents[loop]) > own.getStatic())) {
      computed.push_back(position);
      loop = kNoLoop;
    } else {
      source.tensor = source.tensor.narrow(axis, 0, extents[loop]);
    }
    source.labels.push_back(loop);
  }
  Results positions = compute(computed);
  return succeeded(positions) ? gather(source, *positions) : Tensor();
}

//===----------------------------------------------------------------------===//
// Bodies
//===----------------------------------------------------------------------===//

static bool isScalarOp(Operation *op) {
  auto isScalar = [](Type type) {
    return type.isIndex() || isElementType(type);
  };
  return isa_and_present<arith::ArithDialect, math::MathDialect>(
             op->getDialect()) &&
         llvm::all_of(op->getOperandTypes(), isScalar) &&
         llvm::all_of(op->getResultTypes(), isScalar);
}

bool Domain::isData(Value scalar) {
  Operation *op = scalar.getDefiningOp();
  if (!op || !isScalarOp(op))
    return isa_and_present<tensor::ExtractOp>(op);
  if (auto known = data.find(scalar); known != data.end())
    return known->second;
  bool found = llvm::any_of(op->getOperands(),
                            [&](Value operand) { return isData(operand); });
  return data[scalar] = found;
}

LogicalResult Domain::collect(Value scalar, Slice &slice) {
  Operation *op = scalar.getDefiningOp();
  if (slice.leaves.contains(scalar) || slice.ops.contains(op))
    return success();
  if (scalar.getParentBlock() != body && !indices.contains(scalar) &&
      !isData(scalar))
    return success(scalar.getType().isIndex() ||
                   isElementType(scalar.getType()));

  Value tensor;
  if (isElement(scalar)) {
    tensor = spread(read(scalar), getLoops());
  } else if (indices.contains(scalar)) {
    tensor = iota(indices.at(scalar));
  } else if (auto load = dyn_cast_if_present<tensor::ExtractOp>(op)) {
    Value source = load.getTensor();
    if (source.getParentBlock() == body || !isElementType(scalar.getType()) ||
        getTensorType(source).getEncoding())
      return failure();
    tensor = extract(source, load.getIndices());
    if (!tensor)
      return failure();
  } else if (op) {
    if (!isScalarOp(op) || llvm::any_of(op->getOperands(), [&](Value operand) {
          return failed(collect(operand, slice));
        }))
      return failure();
    slice.ops.insert(op);
    return success();
  }
  slice.leaves[scalar] = tensor;
  return success();
}

FailureOr<Slice> Domain::slice(ValueRange scalars) {
  Slice result;
  result.roots = scalars;
  for (Value scalar : scalars)
    if (failed(collect(scalar, result)))
      return failure();
  return result;
}

SmallVector<Value> Slice::emit(Expansion &e, ValueRange elements) const {
  IRMapping clones;
  for (auto [leaf, element] : llvm::zip_equal(leaves.keys(), elements))
    clones.map(leaf, Value(Scalar(e, element).to(leaf.getType())));
  for (Operation *op : ops)
    dropFlags(e.clone(*op, clones));
  return llvm::map_to_vector(roots, [&](Value root) -> Value {
    Value value = clones.lookupOrDefault(root);
    return value.getType().isIndex()
               ? e.createOrFold<arith::IndexCastOp>(e.getI64Type(), value)
               : value;
  });
}

Results Domain::compute(ValueRange scalars) {
  FailureOr<Slice> found = slice(scalars);
  if (failed(found) || llvm::is_contained(found->leaves.values(), Value()))
    return failure();
  auto inputs = llvm::to_vector(found->leaves.values());
  if (scalars.empty() ||
      (found->ops.empty() && llvm::equal(found->leaves.keys(), scalars)))
    return inputs;

  auto emit = [&](OpBuilder &, Location, ValueRange elements) {
    return found->emit(e, elements);
  };
  if (!inputs.empty())
    return SmallVector<Value>(pw::MapOp::create(e, inputs, emit).getResults());
  return llvm::map_to_vector(
      pw::MapOp::create(e, ArrayRef<int64_t>(), inputs, emit).getResults(),
      [&](Value point) { return e(point).expand(extents).get(); });
}

} // namespace frit::importer
