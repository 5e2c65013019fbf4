// Imports the structured ops of `linalg`. A named op has the same maps, loops
// and body as its generic form, so only the softmax, which has none, is known
// here by name.

#include "conversions/LinalgToFrit/Domain.h"

#include "dialects/axis/AxisOps.h"
#include "dialects/common/Verify.h"
#include "dialects/fused/FusedOps.h"
#include "dialects/pw/PwOps.h"
#include "dialects/view/ViewOps.h"
#include "passes/support/Dataflow.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"

using namespace mlir;

namespace frit::importer {

/// The constant that fills `tensor`, or null.
static Attribute getSplat(Value tensor) {
  tensor = support::lookThrough<view::ExpandOp, view::ReshapeOp,
                                view::PermuteOp, tensor::CastOp>(tensor);
  Attribute constant;
  if (auto map = tensor.getDefiningOp<pw::MapOp>())
    matchPattern(
        map.getYieldedValues()[cast<OpResult>(tensor).getResultNumber()],
        m_Constant(&constant));
  else if (SplatElementsAttr splat; matchPattern(tensor, m_Constant(&splat)))
    constant = splat.getSplatValue<Attribute>();
  return constant;
}

/// The tensor whose elements `scalar`, in the body of a map, holds or widens.
static Value findWidened(Value scalar) {
  if (auto widen = scalar.getDefiningOp<arith::ExtFOp>())
    return findWidened(widen.getIn());
  auto element = dyn_cast<BlockArgument>(scalar);
  if (!element || !isa<pw::MapOp>(element.getOwner()->getParentOp()))
    return {};
  Value tensor =
      element.getOwner()->getParentOp()->getOperand(element.getArgNumber());
  auto map = tensor.getDefiningOp<pw::MapOp>();
  Value narrow = map && map.getNumResults() == 1
                     ? findWidened(map.getYieldedValues()[0])
                     : Value();
  return narrow ? narrow : tensor;
}

/// Matches `x == -inf`, with which a softmax finds a row that is masked whole.
/// Gives `x`, or null.
static Value matchMasked(Value tests) {
  auto map = tests.getDefiningOp<pw::MapOp>();
  if (!map || map.getNumResults() != 1)
    return {};
  auto test = map.getYieldedValues()[0].getDefiningOp<arith::CmpFOp>();
  if (!test || test.getPredicate() != arith::CmpFPredicate::OEQ)
    return {};
  Attribute bound;
  if (Value tensor = findWidened(test.getRhs()))
    bound = getSplat(tensor);
  else
    matchPattern(test.getRhs(), m_Constant(&bound));
  return bound && matchPattern(bound, m_NegInfFloat())
             ? findWidened(test.getLhs())
             : Value();
}

/// All of a row is -inf just if its maximum is. Written so, the test shares the
/// softmax's reduction, and an attention stays one pass.
static Tensor reduceTerms(Combiner combiner, const Tensor &terms, Axes axes) {
  Value x = combiner == Combiner::All ? matchMasked(terms) : Value();
  if (!x)
    return reduce(combiner, terms, axes);
  return equal(reduce(Combiner::Max, terms.getExpansion()(x), axes),
               -std::numeric_limits<double>::infinity());
}

namespace {
/// One result of a reduction: `state = op(state, term)`.
struct Accumulation {
  Operation *op;
  Combiner combiner;
  Value term;

  bool ignoresNaN() const {
    return isa<arith::MaxNumFOp, arith::MinNumFOp>(op);
  }
};

class StructuredOp {
public:
  StructuredOp(Expansion &e, linalg::LinalgOp op, Sizes extents)
      : e(e), op(op), domain(e, std::move(extents), op.getBlock()),
        yielded(op.getBlock()->getTerminator()->getOperands()) {
    for (auto [loop, kind] : llvm::enumerate(op.getIteratorTypesArray()))
      (kind == utils::IteratorType::parallel ? parallel : reduced)
          .push_back(loop);
  }

  Results run();

private:
  std::optional<Loops> getWrittenLoops(OpOperand &output);
  Tensor readInitial(OpOperand &output);
  std::optional<Accumulation> matchAccumulation(OpOperand &output);
  Value contract(Value term);
  Value reduce(const Accumulation &step, OpOperand &output);
  void dropDeadStates();
  Results reduce();
  Results scan();

  Expansion &e;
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

Tensor StructuredOp::readInitial(OpOperand &output) {
  return domain.spread(
      domain.read(output.get(), op.getMatchingIndexingMap(&output)), parallel);
}

std::optional<Accumulation> StructuredOp::matchAccumulation(OpOperand &output) {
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
  Accumulation step{last, *combiner,
                    last->getOperand(last->getOperand(0) == state)};
  // Only the order of the elements tells NaN from no elements at all.
  auto initial = dyn_cast_if_present<FloatAttr>(getSplat(output.get()));
  if (step.ignoresNaN() && (!initial || initial.getValue().isNaN()))
    return std::nullopt;
  return step;
}

/// The sum of `term` as a contraction; null if it is no product of two operands
/// that both run along all the reduced loops.
Value StructuredOp::contract(Value term) {
  Operation *product = term.getDefiningOp();
  if (!isa_and_present<arith::MulFOp, arith::MulIOp>(product) ||
      !op.getBlock()->getOps<cf::AssertOp>().empty())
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
  if (!llvm::all_of(reduced,
                    [&](int64_t k) { return lhs.has(k) && rhs.has(k); }))
    return {};
  return domain.spread(builder::contract(lhs, rhs, parallel, term.getType()),
                       parallel);
}

Value StructuredOp::reduce(const Accumulation &step, OpOperand &output) {
  TypedAttr identity = getIdentity(step.combiner, step.term.getType());
  auto combine = [&](ArrayRef<Value> tensors) {
    return map(e, tensors, [&](Elements x) {
      Value other = x.size() == 2 ? x[1] : Scalar::constant(e, identity);
      Operation *clone = e.clone(*step.op);
      clone->setOperands({x[0], other});
      dropFlags(clone);
      return Scalar(e, clone->getResult(0));
    });
  };

  Value result = step.combiner == Combiner::Sum ? contract(step.term) : Value();
  if (!result) {
    Results terms = domain.compute(step.term);
    if (failed(terms))
      return {};
    Value input = step.ignoresNaN() ? combine(*terms) : terms->front();
    result = reduceTerms(step.combiner, e(input), reduced);
  }
  Attribute initial = getSplat(output.get());
  if (initial == identity || (step.combiner == Combiner::Sum &&
                              initial == e.getZeroAttr(identity.getType())))
    return result;
  return combine({readInitial(output), result});
}

/// Has the body hand on unchanged each state that no used result depends on,
/// such as the position beside a maximum.
void StructuredOp::dropDeadStates() {
  Block *body = op.getBlock();
  SetVector<Value> live;
  for (OpResult result : op->getResults())
    if (!result.use_empty())
      live.insert(op.getRegionOutputArgs()[result.getResultNumber()]);
  for (cf::AssertOp assertion : body->getOps<cf::AssertOp>())
    live.insert(assertion.getArg());
  for (size_t next = 0; next < live.size(); ++next) {
    Value value = live[next];
    if (value.getParentBlock() != body)
      continue;
    if (Operation *inner = value.getDefiningOp())
      inner->walk(
          [&](Operation *each) { live.insert_range(each->getOperands()); });
    else if (OpOperand *operand =
                 op.getMatchingOpOperand(cast<BlockArgument>(value));
             op.isDpsInit(operand))
      live.insert(op.getMatchingYieldValue(operand)->get());
  }
  for (auto [position, state] : llvm::enumerate(op.getRegionOutputArgs()))
    if (!live.contains(state))
      body->getTerminator()->setOperand(position, state);
  for (Operation &inner : llvm::make_early_inc_range(llvm::reverse(*body)))
    if (isScalarOp(&inner) && inner.use_empty())
      inner.erase();
}

Results StructuredOp::reduce() {
  dropDeadStates();
  SmallVector<std::optional<Accumulation>> accumulations;
  for (OpOperand &output : op.getDpsInitsMutable()) {
    Value state = op.getMatchingBlockArgument(&output);
    bool isIdle =
        state.hasOneUse() && op.getMatchingYieldValue(&output)->get() == state;
    if (!accumulations.emplace_back(isIdle ? std::nullopt
                                           : matchAccumulation(output)) &&
        !isIdle)
      return scan();
  }
  SmallVector<Value> results;
  for (auto [step, output] :
       llvm::zip_equal(accumulations, op.getDpsInitsMutable()))
    if (!results.emplace_back(step ? reduce(*step, output)
                                   : readInitial(output).get()))
      return failure();
  return results;
}

/// Runs the body for one point of the reduced loops after the other.
Results StructuredOp::scan() {
  FailureOr<Slice> slice = domain.slice(yielded);
  if (failed(slice))
    return failure();
  Sizes steps = withAxis(domain.getExtents(parallel), 0,
                         product(domain.getExtents(reduced)));
  Loops order = llvm::to_vector(llvm::concat<int64_t>(reduced, parallel));

  SmallVector<Value> inputs, initial;
  for (Value tensor : slice->leaves.values())
    if (tensor)
      inputs.push_back(tensor);
  if (inputs.empty())
    inputs.push_back(domain.iota(0));
  for (Value &input : inputs)
    input = domain.spread({e(input), domain.getLoops()}, order).reshape(steps);
  for (OpOperand &output : op.getDpsInitsMutable())
    initial.push_back(readInitial(output));

  auto step = [&](OpBuilder &, Location, ValueRange slices, ValueRange states) {
    auto body = [&](OpBuilder &, Location, ValueRange elements) {
      SmallVector<Value> leaves;
      auto next = elements.begin() + states.size();
      for (auto [leaf, tensor] : slice->leaves)
        leaves.push_back(
            tensor ? *next++
                   : elements[cast<BlockArgument>(leaf).getArgNumber() -
                              op.getNumDpsInputs()]);
      return slice->emit(e, leaves);
    };
    auto operands = llvm::to_vector_of<Value>(states);
    llvm::append_range(operands, slices);
    SmallVector<Value> next = pw::MapOp::create(e, operands, body).getResults();
    for (auto [value, state] : llvm::zip_equal(next, states))
      value.setType(state.getType());
    return next;
  };
  return SmallVector<Value>(
      axis::ScanOp::create(e, inputs, initial, 0, /*reverse=*/false, step)
          .getResults());
}

Results StructuredOp::run() {
  SmallVector<Loops> written;
  for (OpOperand &output : op.getDpsInitsMutable()) {
    std::optional<Loops> loops = getWrittenLoops(output);
    if (!loops)
      return refuse(e,
                    formatv("it writes an output through the map {0}. Each "
                            "parallel loop must index one axis of it, and no "
                            "other loop any: write the rest as a scatter",
                            op.getMatchingIndexingMap(&output)));
    written.push_back(*loops);
  }
  for (OpOperand *operand : op.getOpOperandsMatchingBBargs()) {
    Value scalar = op.getMatchingBlockArgument(operand),
          tensor = operand->get();
    if (op.isDpsInit(operand) && !reduced.empty())
      continue;
    if (op.isScalar(operand)) {
      Results point = Domain(e, {}).compute(tensor);
      if (failed(point))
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
    result = domain.spread({e(result), parallel}, loops);
    if (loops.size() < getStaticShape(output).size())
      result = e(result).reshape(e(output).getShape());
  }
  return results;
}

/// Each loop is as long as an axis along which it runs: a static one, if any.
static FailureOr<Sizes> findExtents(Expansion &e, linalg::LinalgOp op) {
  SmallVector<OpFoldResult> extents(op.getNumLoops());
  for (OpOperand &operand : op->getOpOperands()) {
    AffineMap map = op.getMatchingIndexingMap(&operand);
    if (map.getNumSymbols() > 0)
      return refuse(e, "an indexing map has symbols. Write those reads with "
                       "'tensor.extract'");
    for (auto [axis, expr] : llvm::enumerate(map.getResults())) {
      auto dim = dyn_cast<AffineDimExpr>(expr);
      if (dim && (!extents[dim.getPosition()] ||
                  ShapedType::isStatic(getStaticShape(operand.get())[axis])))
        extents[dim.getPosition()] =
            tensor::getMixedSize(e, e.getLoc(), operand.get(), axis);
    }
  }
  if (llvm::is_contained(extents, OpFoldResult()))
    return refuse(e, "the extent of a loop is that of no axis. Add an operand "
                     "that the loop indexes by itself");
  return getSizes(e, extents);
}

/// `fused.softmax` takes no 8-bit floats, so those pass through it as f32.
static Results importSoftmax(Expansion &e, linalg::SoftmaxOp op) {
  RankedTensorType type = getTensorType(op->getResult(0));
  Tensor x = e(op.getInput());
  if (isFp8(x.getDType().type))
    x = x.as(e.getF32Type());
  Value y = fused::SoftmaxOp::create(e, type.clone(x.getDType().type), x.get(),
                                     op.getDimension());
  return SmallVector<Value>{e(y).get(type)};
}

Results importStructured(Expansion &e, Operation *op) {
  if (auto softmax = dyn_cast<linalg::SoftmaxOp>(op);
      softmax && op->getNumResults() == 1 &&
      isa<FloatType>(getElementTypeOrSelf(softmax.getInput())))
    return importSoftmax(e, softmax);
  auto structured = dyn_cast<linalg::LinalgOp>(op);
  if (!structured || !structured.hasPureTensorSemantics() ||
      op->getNumResults() == 0)
    return failure();
  if (Operation *effect = findEffect(op))
    return refuseInBody(e, effect);
  FailureOr<Sizes> extents = findExtents(e, structured);
  if (failed(extents))
    return failure();
  return StructuredOp(e, structured, std::move(*extents)).run();
}

} // namespace frit::importer
