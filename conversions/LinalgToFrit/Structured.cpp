// Imports the structured ops of `linalg`. A named op has the same maps, loops
// and body as its generic form, so only the softmax, which has none, is known
// here by name. Also imports `affine`'s sizes, and TOSA's guarded broadcasts.

#include "conversions/LinalgToFrit/Domain.h"
#include "conversions/LinalgToFrit/Passes.h"

#include "dialects/axis/AxisOps.h"
#include "dialects/common/Verify.h"
#include "dialects/fused/FusedOps.h"
#include "dialects/pw/PwOps.h"
#include "dialects/view/ViewOps.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;

void frit::registerLinalgDialects(DialectRegistry &registry) {
  registry.insert<affine::AffineDialect, cf::ControlFlowDialect,
                  linalg::LinalgDialect>();
}

namespace frit::importer {

/// The constant that fills `tensor`, or null.
static Attribute getSplat(Value tensor) {
  while (isa_and_present<view::ExpandOp, view::ReshapeOp, view::PermuteOp,
                         tensor::CastOp>(tensor.getDefiningOp()))
    tensor = tensor.getDefiningOp()->getOperand(0);
  Attribute constant;
  if (auto map = tensor.getDefiningOp<pw::MapOp>())
    matchPattern(
        map.getYieldedValues()[cast<OpResult>(tensor).getResultNumber()],
        m_Constant(&constant));
  else if (SplatElementsAttr splat; matchPattern(tensor, m_Constant(&splat)))
    constant = splat.getSplatValue<Attribute>();
  return constant;
}

namespace {
/// One result of a reduction: `state = op(state, term)`.
struct Fold {
  Operation *op;
  Combiner combiner;
  Value term;

  bool ignoresNaN() const {
    return isa<arith::MaxNumFOp, arith::MinNumFOp>(op);
  }
};

class StructuredOp {
public:
  StructuredOp(Builder &b, linalg::LinalgOp op, Sizes extents)
      : b(b), op(op), domain(b, std::move(extents), op.getBlock()),
        yielded(op.getBlock()->getTerminator()->getOperands()) {
    for (auto [loop, kind] : llvm::enumerate(op.getIteratorTypesArray()))
      (kind == utils::IteratorType::parallel ? parallel : reduced)
          .push_back(loop);
  }

  Results run();

private:
  std::optional<Loops> getWrittenLoops(OpOperand &output);
  Value readInitial(OpOperand &output);
  std::optional<Fold> matchFold(OpOperand &output);
  Value contract(Value term);
  Value reduce(const Fold &fold, OpOperand &output);
  Results reduce();
  Results scan();

  Builder &b;
  linalg::LinalgOp op;
  Domain domain;
  ValueRange yielded;
  Loops parallel, reduced;
};
} // namespace

/// The loops along the axes of `output`, if each of its elements is the outcome
/// of one point of the parallel loops.
std::optional<Loops> StructuredOp::getWrittenLoops(OpOperand &output) {
  Loops loops;
  for (auto [expr, extent] :
       llvm::zip_equal(op.getMatchingIndexingMap(&output).getResults(),
                       getStaticShape(output.get()))) {
    if (auto dim = dyn_cast<AffineDimExpr>(expr))
      loops.push_back(dim.getPosition());
    else if (extent != 1)
      return std::nullopt;
  }
  if (!std::ranges::is_permutation(loops, parallel))
    return std::nullopt;
  return loops;
}

Value StructuredOp::readInitial(OpOperand &output) {
  return domain.spread(
      domain.read(output.get(), op.getMatchingIndexingMap(&output)), parallel);
}

std::optional<Fold> StructuredOp::matchFold(OpOperand &output) {
  Value state = op.getMatchingBlockArgument(&output);
  Value next = op.getMatchingYieldValue(&output)->get();
  Operation *last = next.getDefiningOp();
  if (!state.hasOneUse() || *state.user_begin() != last || !next.hasOneUse())
    return std::nullopt;
  std::optional<Combiner> combiner = matchCombiner(last);
  // These two ignore NaN, which `reduce` then takes out of the terms.
  if (isa<arith::MaxNumFOp, arith::MinNumFOp>(last))
    combiner = isa<arith::MaxNumFOp>(last) ? Combiner::Max : Combiner::Min;
  if (!combiner)
    return std::nullopt;
  Fold fold{last, *combiner, last->getOperand(last->getOperand(0) == state)};
  // Only the order of the elements tells NaN from no elements at all.
  auto initial = dyn_cast_if_present<FloatAttr>(getSplat(output.get()));
  if (fold.ignoresNaN() && (!initial || initial.getValue().isNaN()))
    return std::nullopt;
  return fold;
}

/// The sum of `term` as a contraction; null if it is no product of two operands
/// that both run along all the reduced loops.
Value StructuredOp::contract(Value term) {
  Operation *product = term.getDefiningOp();
  if (!isa_and_present<arith::MulFOp, arith::MulIOp>(product))
    return {};
  auto narrow = [](Value x) {
    return isa_and_present<arith::ExtFOp, arith::ExtSIOp>(x.getDefiningOp())
               ? x.getDefiningOp()->getOperand(0)
               : x;
  };
  Value x = narrow(product->getOperand(0)), y = narrow(product->getOperand(1));
  if (!domain.isElement(x) || !domain.isElement(y) ||
      x.getType() != y.getType() || x.getType().isInteger(1))
    return {};

  Factor lhs = domain.read(x), rhs = domain.read(y);
  Loops batch[2], over[2], loops, free;
  for (auto [axis, loop] : llvm::enumerate(lhs.loops)) {
    const auto *other = llvm::find(rhs.loops, loop);
    if (other == rhs.loops.end()) {
      free.push_back(loop);
      continue;
    }
    Loops *pairs = llvm::is_contained(reduced, loop) ? over : batch;
    pairs[0].push_back(axis);
    pairs[1].push_back(other - rhs.loops.begin());
    if (pairs == batch)
      loops.push_back(loop);
  }
  if (over[0].size() != reduced.size())
    return {};
  llvm::append_range(loops, free);
  for (int64_t loop : rhs.loops)
    if (!llvm::is_contained(lhs.loops, loop))
      loops.push_back(loop);
  Value sum =
      axis::ContractOp::create(b, lhs.tensor, rhs.tensor, batch[0], batch[1],
                               over[0], over[1], term.getType());
  return domain.spread({sum, loops}, parallel);
}

Value StructuredOp::reduce(const Fold &fold, OpOperand &output) {
  TypedAttr identity = getIdentity(fold.combiner, fold.term.getType());
  auto combine = [&](ValueRange tensors) -> Value {
    auto body = [&](OpBuilder &inner, Location loc, ValueRange elements) {
      Value other = elements.size() == 2
                        ? elements[1]
                        : arith::ConstantOp::create(inner, loc, identity);
      Operation *clone = inner.clone(*fold.op);
      clone->setOperands({elements[0], other});
      dropFlags(clone);
      return SmallVector<Value>{clone->getResult(0)};
    };
    return pw::MapOp::create(b, tensors, body).getResult(0);
  };

  Value result = fold.combiner == Combiner::Sum ? contract(fold.term) : Value();
  if (!result) {
    Results terms = domain.compute(fold.term);
    if (failed(terms))
      return {};
    Value input = fold.ignoresNaN() ? combine(*terms) : terms->front();
    result =
        axis::ReduceOp::create(b, fold.combiner, input, reduced).getResult(0);
  }
  Attribute initial = getSplat(output.get());
  if (initial == identity || (fold.combiner == Combiner::Sum &&
                              initial == b.getZeroAttr(identity.getType())))
    return result;
  return combine({readInitial(output), result});
}

Results StructuredOp::reduce() {
  SmallVector<Fold> folds;
  for (OpOperand &output : op.getDpsInitsMutable()) {
    std::optional<Fold> fold = matchFold(output);
    if (!fold)
      return scan();
    folds.push_back(*fold);
  }
  SmallVector<Value> results;
  for (auto [fold, output] : llvm::zip_equal(folds, op.getDpsInitsMutable()))
    if (!results.emplace_back(reduce(fold, output)))
      return failure();
  return results;
}

/// Runs the body for one point of the reduced loops after the other.
Results StructuredOp::scan() {
  FailureOr<Slice> slice = domain.slice(yielded);
  if (failed(slice))
    return failure();
  AffineExpr product = b.getAffineConstantExpr(1);
  for (size_t k : llvm::seq(reduced.size()))
    product = product * b.getAffineSymbolExpr(k);
  Sizes steps = {evaluate(b, product, domain.getExtents(reduced), 0)};
  llvm::append_range(steps, domain.getExtents(parallel));
  Loops order = llvm::to_vector(llvm::concat<int64_t>(reduced, parallel));

  SmallVector<Value> inputs, initial;
  for (Value tensor : slice->leaves.values())
    if (tensor)
      inputs.push_back(tensor);
  if (inputs.empty())
    inputs.push_back(domain.iota(0));
  for (Value &input : inputs)
    input = reshape(b, domain.spread({input, domain.getLoops()}, order), steps);
  for (OpOperand &output : op.getDpsInitsMutable())
    initial.push_back(readInitial(output));

  auto step = [&](OpBuilder &builder, Location loc, ValueRange slices,
                  ValueRange states) {
    auto body = [&](OpBuilder &inner, Location, ValueRange elements) {
      SmallVector<Value> leaves;
      auto next = elements.begin() + states.size();
      for (auto [leaf, tensor] : slice->leaves)
        leaves.push_back(
            tensor ? *next++
                   : elements[cast<BlockArgument>(leaf).getArgNumber() -
                              op.getNumDpsInputs()]);
      return slice->emit({loc, inner}, leaves);
    };
    auto operands = llvm::to_vector_of<Value>(states);
    llvm::append_range(operands, slices);
    SmallVector<Value> next =
        pw::MapOp::create(builder, loc, operands, body).getResults();
    for (auto [value, state] : llvm::zip_equal(next, states))
      value.setType(state.getType());
    return next;
  };
  return SmallVector<Value>(
      axis::ScanOp::create(b, inputs, initial, 0, /*reverse=*/false, step)
          .getResults());
}

Results StructuredOp::run() {
  SmallVector<Loops> written;
  for (OpOperand &output : op.getDpsInitsMutable()) {
    std::optional<Loops> loops = getWrittenLoops(output);
    if (!loops)
      return failure();
    written.push_back(*loops);
  }
  for (OpOperand *operand : op.getOpOperandsMatchingBBargs()) {
    Value scalar = op.getMatchingBlockArgument(operand),
          tensor = operand->get();
    if (op.isDpsInit(operand) && !reduced.empty())
      continue;
    if (op.isScalar(operand)) {
      Results point = Domain(b, {}).compute(tensor);
      if (failed(point) || !isElementType(tensor.getType()))
        return failure();
      tensor = point->front();
    }
    domain.bindElement(scalar, tensor, op.getMatchingIndexingMap(operand));
  }
  for (auto index : op.getBlock()->getOps<linalg::IndexOp>())
    domain.bindIndex(index, index.getDim());

  Results results = reduced.empty() ? domain.compute(yielded) : reduce();
  if (failed(results))
    return failure();
  for (auto [result, loops, output] :
       llvm::zip_equal(*results, written, op.getDpsInits())) {
    result = domain.spread({result, parallel}, loops);
    if (loops.size() < getStaticShape(output).size())
      result = reshape(b, result, getSizes(b, output));
  }
  return results;
}

/// Each loop is as long as an axis along which it runs: a static one, if any.
static FailureOr<Sizes> findExtents(Builder &b, linalg::LinalgOp op) {
  Sizes extents(op.getNumLoops());
  for (OpOperand &operand : op->getOpOperands()) {
    AffineMap map = op.getMatchingIndexingMap(&operand);
    if (map.getNumSymbols() > 0)
      return failure();
    for (auto [axis, expr] : llvm::enumerate(map.getResults())) {
      auto dim = dyn_cast<AffineDimExpr>(expr);
      if (dim && (!extents[dim.getPosition()] ||
                  ShapedType::isStatic(getStaticShape(operand.get())[axis])))
        extents[dim.getPosition()] =
            tensor::getMixedSize(b, b.getLoc(), operand.get(), axis);
    }
  }
  if (llvm::is_contained(extents, OpFoldResult()))
    return failure();
  return extents;
}

/// For `affine.apply`, whose map has one result, `affine.min` and `affine.max`.
template <typename Combine>
static Results importAffine(Builder &b, AffineMap map, ValueRange operands) {
  Value result;
  for (AffineExpr expr : map.getResults()) {
    Value next = getValueOrCreateConstantIndexOp(
        b, b.getLoc(),
        evaluate(b, expr, getAsOpFoldResult(operands), map.getNumDims()));
    result = result ? Combine::create(b, result, next) : next;
  }
  return SmallVector<Value>{result};
}

/// TOSA's lowering guards each operand with `if (extent == 1) broadcast`. In
/// Frit a run-time extent never broadcasts, so this becomes a check at launch.
static Results importGuardedBroadcast(Builder &b, scf::IfOp op) {
  auto test = op.getCondition().getDefiningOp<arith::CmpIOp>();
  if (op.getNumResults() != 1 || !isMemoryEffectFree(op) || !test ||
      test.getPredicate() != arith::CmpIPredicate::eq ||
      !isOneInteger(test.getRhs()))
    return failure();
  Value x = op.elseYield().getOperand(0);
  auto dim = test.getLhs().getDefiningOp<tensor::DimOp>();
  auto copy = op.thenYield().getOperand(0).getDefiningOp<linalg::GenericOp>();
  if (auto cast = op.thenYield().getOperand(0).getDefiningOp<tensor::CastOp>())
    copy = cast.getSource().getDefiningOp<linalg::GenericOp>();
  if (!dim || dim.getSource() != x || !dim.getConstantIndex() || !copy ||
      !copy.isSingleInputOutput() || !copy.isAllParallelLoops() ||
      copy.getInputs()[0] != x ||
      copy.getBody()->getTerminator()->getOperand(0) !=
          copy.getBody()->getArgument(0))
    return failure();

  int64_t axis = *dim.getConstantIndex(), rank = getTensorType(x).getRank();
  auto empty = copy.getOutputs()[0].getDefiningOp<tensor::EmptyOp>();
  if (!empty || axis < 0 || axis >= rank ||
      !getTensorType(x).isDynamicDim(axis))
    return failure();
  AffineMap same = b.getMultiDimIdentityMap(rank);
  AffineMap first = same.replace(b.getAffineDimExpr(axis),
                                 b.getAffineConstantExpr(0), rank, 0);
  if (!llvm::equal(copy.getIndexingMapsArray(), ArrayRef{first, same}))
    return failure();
  Sizes sizes = getSizes(b, x);
  sizes[axis] = empty.getMixedSizes()[axis];
  if (auto size = dyn_cast<Value>(sizes[axis]);
      size && op.getThenRegion().isAncestor(size.getParentRegion()))
    return failure();
  return SmallVector<Value>{view::ExpandOp::create(b, x, sizes)};
}

Results importStructured(Builder &b, Operation *op) {
  if (auto branch = dyn_cast<scf::IfOp>(op))
    return importGuardedBroadcast(b, branch);
  if (auto apply = dyn_cast<affine::AffineApplyOp>(op))
    return importAffine<arith::MinSIOp>(b, apply.getMap(), op->getOperands());
  if (auto min = dyn_cast<affine::AffineMinOp>(op))
    return importAffine<arith::MinSIOp>(b, min.getMap(), op->getOperands());
  if (auto max = dyn_cast<affine::AffineMaxOp>(op))
    return importAffine<arith::MaxSIOp>(b, max.getMap(), op->getOperands());
  if (auto softmax = dyn_cast<linalg::SoftmaxOp>(op);
      softmax && op->getNumResults() == 1 &&
      isa<FloatType>(getElementTypeOrSelf(softmax.getInput())))
    return SmallVector<Value>{
        fused::SoftmaxOp::create(b, op->getResult(0).getType(),
                                 softmax.getInput(), softmax.getDimension())};

  auto structured = dyn_cast<linalg::LinalgOp>(op);
  if (!structured || !structured.hasPureTensorSemantics() ||
      op->getNumResults() == 0 || !isMemoryEffectFree(op))
    return failure();
  FailureOr<Sizes> extents = findExtents(b, structured);
  if (failed(extents))
    return failure();
  return StructuredOp(b, structured, std::move(*extents)).run();
}

} // namespace frit::importer
