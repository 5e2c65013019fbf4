// Gives a cumulative scan, state = combine(state, term(slices)), a parallel
// form. With the axis cut into chunks,
//
//   totals  = reduce(term(inputs)) within each chunk
//   starts  = the state before each chunk, by a short scan of the totals
//   outputs = the original scan, on all chunks at once, from their starts
//
// The body is made of maps, which run as well on tensors with one axis more.

#include "passes/restructure/Passes.h"

#include "dialects/axis/AxisOps.h"
#include "dialects/builder/Tensor.h"
#include "dialects/common/Scalars.h"
#include "dialects/common/Verify.h"
#include "dialects/pw/PwOps.h"
#include "dialects/view/ViewOps.h"
#include "passes/restructure/Splitting.h"

#include "mlir/IR/IRMapping.h"
#include "mlir/IR/TypeUtilities.h"

#include <cmath>

using namespace mlir;
using namespace frit::builder;

namespace frit {

#define GEN_PASS_DEF_SPLITSCANSPASS
#include "passes/restructure/Passes.h.inc"

//===----------------------------------------------------------------------===//
// Which scans to split
//===----------------------------------------------------------------------===//

/// The combiner that `op` applies, if its steps may be regrouped.
static std::optional<Combiner> getCombiner(Operation *op) {
  Type type = op->getResult(0).getType();
  // What a 16-bit state loses at each step is part of the program's meaning.
  if (isa<arith::AddFOp>(op) && getAccumulatorType(type) != type)
    return std::nullopt;
  // A chunk's product may overflow where no running product does, as after a 0.
  if (isa<arith::MulFOp>(op))
    return std::nullopt;
  return matchCombiner(op);
}

/// Whether the tensors in `body` are all its arguments, or maps of those.
static bool holdsOnlyMaps(Block &body) {
  auto isScalarOrOwn = [&](Value value) {
    return !isa<TensorType>(value.getType()) || value.getParentBlock() == &body;
  };
  return llvm::all_of(body, [&](Operation &op) {
    if (isa<pw::MapOp, axis::YieldOp>(op))
      return op.getNumOperands() > 0 &&
             llvm::all_of(op.getOperands(), isScalarOrOwn);
    return op.getNumRegions() == 0 &&
           llvm::none_of(op.getOperandTypes(), llvm::IsaPred<TensorType>) &&
           llvm::none_of(op.getResultTypes(), llvm::IsaPred<TensorType>);
  });
}

/// Adds to `values` all that the ops of `block` compute from them.
static void addDependents(Block &block, DenseSet<Value> &values) {
  for (Operation &op : block)
    if (llvm::any_of(op.getOperands(),
                     [&](Value v) { return values.contains(v); }))
      values.insert_range(op.getResults());
}

/// The combiner of `scan`, if it is cumulative.
static std::optional<Combiner> matchCumulative(axis::ScanOp scan) {
  // A check could fail in the steps that pad the last chunk.
  if (scan.getInits().size() != 1 || !holdsOnlyMaps(*scan.getBody()) ||
      pw::holdsChecks(scan))
    return std::nullopt;
  Value state = scan.getStates().front(), next = scan.getNextStates().front();
  auto map = next.getDefiningOp<pw::MapOp>();
  if (!map)
    return std::nullopt;

  DenseSet<Value> stateful = {state}, stateElements;
  addDependents(*scan.getBody(), stateful);
  bool readsSlice = false;
  for (auto [input, element] :
       llvm::zip_equal(map.getInputs(), map.getBody()->getArguments())) {
    if (input == state)
      stateElements.insert(element);
    if (stateful.contains(input))
      stateful.insert(element);
    else
      readsSlice = true;
  }
  addDependents(*map.getBody(), stateful);

  Operation *op = map.getYieldedValues()[cast<OpResult>(next).getResultNumber()]
                      .getDefiningOp();
  if (!readsSlice || !op || op->getNumOperands() != 2)
    return std::nullopt;
  for (unsigned side : {0, 1})
    if (stateElements.contains(op->getOperand(side)) &&
        !stateful.contains(op->getOperand(1 - side)))
      return getCombiner(op);
  return std::nullopt;
}

/// The number of chunks to split `scan` into, which is 1 for none.
static int64_t countChunks(axis::ScanOp scan, SizeAnalysis &sizes,
                           const Target &target, int64_t threshold) {
  if (!matchCumulative(scan))
    return 1;
  std::optional<int64_t> states =
      sizes.countElements(scan.getInits().front()).getConstant();
  if (!states || *states == 0)
    return 1;
  // A split reads the inputs twice, so it must gain several times over.
  constexpr int64_t kLeastGain = 4;
  int64_t lanes =
      target.processors * (target.isGpu() ? 256 : target.vectorBytes / 4);
  int64_t wanted = lanes / *states;
  if (wanted < kLeastGain)
    return 1;

  constexpr int64_t kAssumedLength = 1 << 16;
  std::optional<int64_t> known =
      sizes.getShape(scan.getInputs().front())[scan.getAxis()].getConstant();
  if (known && *known < threshold)
    return 1;
  // The two scans take chunks + length / chunks steps in all.
  auto fewestSteps =
      static_cast<int64_t>(std::sqrt(known.value_or(kAssumedLength)));
  return llvm::bit_floor<uint64_t>(std::min(wanted, fewestSteps));
}

//===----------------------------------------------------------------------===//
// The rewrite
//===----------------------------------------------------------------------===//

namespace {
class Splitter {
public:
  Splitter(axis::ScanOp scan, Combiner combiner, int64_t chunks);
  void run();

private:
  Tensor padAndCut(Value tensor, Scalar fill);
  Tensor joinAndCrop(Value tensor);
  SmallVector<Value> applyBody(ValueRange slices, Value state);
  Tensor computeTotals();

  axis::ScanOp scan;
  Combiner combiner;
  int64_t chunks;
  int64_t axis;
  Expansion e;
  /// The steps of the scan, of a chunk, and those added to fill the chunks.
  Size length, each, excess;
};
} // namespace

Splitter::Splitter(axis::ScanOp scan, Combiner combiner, int64_t chunks)
    : scan(scan), combiner(combiner), chunks(chunks), axis(scan.getAxis()),
      e(scan.getLoc(), scan), length(e(scan.getInputs().front()).size(axis)),
      each(ceilDiv(length, chunks)), excess(each * chunks - length) {}

/// Makes two axes, chunk and step, of the scanned one.
Tensor Splitter::padAndCut(Value tensor, Scalar fill) {
  // The reshape checks the length, as the scan did.
  Tensor x = e(tensor);
  x = x.reshape(withExtent(x.getShape(), axis, length));
  x = scan.getReverse() ? x.pad(axis, excess, 0, fill)
                        : x.pad(axis, 0, excess, fill);
  return x.split(axis, chunks, each);
}

/// Undoes `padAndCut`.
Tensor Splitter::joinAndCrop(Value tensor) {
  return e(tensor).flatten(axis).narrow(axis, scan.getReverse() ? excess : 0,
                                        length);
}

/// Copies the body, for arguments that have an axis more where the scanned one
/// was. Returns what it yields.
SmallVector<Value> Splitter::applyBody(ValueRange slices, Value state) {
  IRMapping mapping;
  mapping.map(scan.getInputSlices(), slices);
  mapping.map(scan.getStates().front(), state);
  int64_t extent = getStaticShape(state)[axis];
  for (Operation &op : scan.getBody()->without_terminator())
    for (Value result : e.clone(op, mapping)->getResults())
      if (auto type = dyn_cast<RankedTensorType>(result.getType()))
        result.setType(RankedTensorType(
            RankedTensorType::Builder(type).insertDim(extent, axis)));
  return llvm::map_to_vector(
      scan.getBody()->getTerminator()->getOperands(),
      [&](Value value) { return mapping.lookup(value); });
}

/// The terms are the next states that follow from the combiner's identity.
Tensor Splitter::computeTotals() {
  Tensor init = e(scan.getInits().front());
  Scalar identity =
      Scalar::constant(e, getIdentity(combiner, init.getDType().type));
  Tensor neutral = e(identity).expand(withAxis(init.getShape(), axis, length));
  Value terms = applyBody(scan.getInputs(), neutral).back();
  return reduce(combiner, padAndCut(terms, identity), axis + 1);
}

void Splitter::run() {
  auto accumulate = [&](ArrayRef<Tensor> total, const Tensor &state) -> Step {
    return {state, e(map(e, {state, total[0]}, [&](Elements x) {
              return Scalar(e, combine(e, e.getLoc(), combiner, x[0], x[1]));
            }))};
  };
  Tensor totals = computeTotals();
  auto [starts, last] = builder::scan(totals, axis, e(scan.getInits().front()),
                                      accumulate, scan.getReverse());
  auto replace = [](Value old, Value result) {
    result.setType(old.getType());
    old.replaceAllUsesWith(result);
  };
  replace(scan.getFinalStates().front(), last);

  if (!scan.getOutputs().empty()) {
    // The added steps come last, so what they read changes no output.
    auto inputs = llvm::map_to_vector(scan.getInputs(), [&](Value input) {
      return padAndCut(input, 0).get();
    });
    auto step = [&](OpBuilder &, Location, ValueRange slices,
                    ValueRange state) { return applyBody(slices, state[0]); };
    auto within = axis::ScanOp::create(e, inputs, starts.get(), axis + 1,
                                       scan.getReverse(), step);
    for (auto [old, output] :
         llvm::zip_equal(scan.getOutputs(), within.getOutputs()))
      replace(old, joinAndCrop(output));
  }
  scan.erase();
}

namespace {
struct SplitScansPass : impl::SplitScansPassBase<SplitScansPass> {
  using Base::Base;

  void runOnOperation() override {
    auto split = [](axis::ScanOp scan, int64_t chunks) {
      Splitter(scan, *matchCumulative(scan), chunks).run();
    };
    FailureOr<bool> changed = splitIntoChunks<axis::ScanOp>(
        getOperation(), threshold, countChunks, split);
    if (failed(changed))
      signalPassFailure();
    else if (!*changed)
      markAllAnalysesPreserved();
  }
};
} // namespace

} // namespace frit
