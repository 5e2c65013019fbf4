// Gives a cumulative scan a parallel form. With the axis cut into chunks,
//
//   totals  = what each chunk does to a state
//   starts  = the state before each chunk, by a short scan of the totals
//   outputs = the original scan, on all chunks at once, from their starts
//
// The body is made of maps, which run as well on tensors with one axis more.

#include "passes/restructure/Passes.h"

#include "dialects/common/SizeHints.h"
#include "dialects/common/Verify.h"
#include "dialects/kernel/Target.h"
#include "dialects/pw/PwOps.h"
#include "dialects/view/ViewOps.h"
#include "passes/analysis/SizeAnalysis.h"
#include "passes/restructure/Cumulative.h"
#include "passes/support/Dataflow.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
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

/// Chunks of a multiple of this many steps are read and written in vectors.
static constexpr int64_t kVector = 8;
/// A split reads the inputs twice, so it must gain several times over.
static constexpr int64_t kLeastGain = 4;

namespace {
struct ScanSplit {
  axis::ScanOp scan;
  Cumulative kind;
  /// The rows that fill the target, and the fewest steps in a chunk.
  int64_t rows, shortest;
  /// The number of chunks, or 0 if the sizes at run time are to decide it.
  int64_t chunks = 0;
  /// The steps of a chunk are a multiple of this.
  int64_t unit = 1;
};
} // namespace

/// A number of chunks, from `chunks` down to half of that, which cuts `length`
/// into whole vectors and leaves nothing over.
static std::optional<int64_t> findExactChunks(int64_t length, int64_t chunks) {
  for (int64_t count = chunks; count > std::max<int64_t>(chunks / 2, 1);
       --count)
    if (length % (count * kVector) == 0)
      return count;
  return std::nullopt;
}

/// Whether the schedule of running totals can fill the target by itself. On a
/// CPU it cannot if its vectors lie across the rows.
static bool scheduleCanCut(const ScanSplit &split, const Shape &shape,
                           const Target &target) {
  constexpr double kFewestColumns = 4;
  axis::ScanOp scan = split.scan;
  IndexExpr columns = shape.front().getAlgebra().getProduct(
      ArrayRef(shape).drop_front(scan.getAxis() + 1));
  return split.kind.form == Cumulative::Combined &&
         !getElementTypeOrSelf(scan.getInits().front()).isInteger(1) &&
         (target.isGpu() || estimate(columns) < kFewestColumns);
}

static std::optional<ScanSplit>
planSplit(axis::ScanOp scan, SizeAnalysis &sizes, const Target &target,
          const SplitScansPassOptions &options) {
  constexpr int64_t kShortest = 32, kAssumedLength = 1 << 16;
  std::optional<Cumulative> kind = matchCumulative(scan);
  if (!kind || (kind->form == Cumulative::FloatProduct && !target.int64 &&
                getElementTypeOrSelf(scan.getInits().front()).isF64()))
    return std::nullopt;
  Shape shape = sizes.getShape(scan.getInputs().front());
  IndexExpr steps = shape[scan.getAxis()];
  std::optional<int64_t> length = getLikelyValue(steps);
  std::optional<int64_t> states =
      getLikelyValue(sizes.countElements(scan.getInits().front()));

  // Only a combined state has a schedule in which threads share a row. So a
  // GPU gains from splitting far shorter scans of the other forms.
  bool isCombined = kind->form == Cumulative::Combined;
  int64_t threshold = options.threshold;
  if (target.isGpu() && !isCombined)
    threshold = std::max(threshold / 16, std::min(threshold, kShortest));
  int64_t perProcessor = target.isGpu() ? 256 : (isCombined ? 64 : kVector);
  ScanSplit split = {scan, *kind, target.processors * perProcessor,
                     std::clamp<int64_t>(threshold, 1, kShortest)};
  split.unit = isCombined || threshold < kShortest ? 1 : kVector;
  if (length.value_or(steps.getInterval().high) < threshold ||
      (states && (*states <= 0 || split.rows / *states < kLeastGain)))
    return std::nullopt;

  // A CPU takes many columns at full speed, and a split would copy them twice.
  if (!states && isCombined && !target.isGpu() && options.leaveToSchedule)
    return std::nullopt;

  std::optional<int64_t> exact;
  if (states && (length || isCombined)) {
    // The two scans of a combined state take chunks + length / chunks steps.
    int64_t most = isCombined
                       ? int64_t(std::sqrt(length.value_or(kAssumedLength)))
                       : *length / split.shortest;
    split.chunks = llvm::bit_floor<uint64_t>(
        std::clamp<int64_t>(most, 1, split.rows / *states));
    if (steps.getConstant())
      exact = findExactChunks(*length, split.chunks);
    split.chunks = exact.value_or(split.chunks);
  }
  // Chunks that leave steps over cost a copy of each output, to crop it.
  if (split.chunks == 1 ||
      (options.leaveToSchedule && scheduleCanCut(split, shape, target) &&
       !(exact && *states * kLeastGain < target.processors)))
    return std::nullopt;
  return split;
}

//===----------------------------------------------------------------------===//
// The rewrite
//===----------------------------------------------------------------------===//

namespace {
class Splitter {
public:
  Splitter(const ScanSplit &plan, SmallVectorImpl<axis::ScanOp> &overChunks);
  void remark();
  void run();

private:
  Size countChunks(const ScanSplit &plan);
  Tensor padAndCut(Value tensor, Scalar fill);
  Tensor joinAndCrop(const Tensor &tensor);
  SmallVector<Value> applyBody(ValueRange slices, ValueRange states,
                               ValueRange wanted);
  Tensor cutTerms();
  Step findCombinedStarts();
  Tensors findAssociativeStarts();

  axis::ScanOp scan;
  Cumulative kind;
  int64_t axis;
  ChunkAxes axes;
  Expansion e;
  /// The steps of the scan, of a chunk, and those added to fill the chunks.
  Size length, chunks, each, excess;
};
} // namespace

Splitter::Splitter(const ScanSplit &plan,
                   SmallVectorImpl<axis::ScanOp> &overChunks)
    : scan(plan.scan), kind(plan.kind), axis(scan.getAxis()),
      axes{axis, scan.getReverse(), overChunks}, e(scan.getLoc(), scan),
      length(e(scan.getInputs().front()).size(axis)), chunks(countChunks(plan)),
      each(ceilDiv(length, chunks * plan.unit) * plan.unit),
      excess(each * chunks - length) {}

Size Splitter::countChunks(const ScanSplit &plan) {
  if (plan.chunks)
    return plan.chunks;
  Size states = product(e(scan.getInits().front()).getShape());
  return max(min(plan.rows / max(states, 1), length / plan.shortest), 1);
}

void Splitter::remark() {
  InFlightDiagnostic remark =
      emitRemark(scan.getLoc(), "split this scan into ");
  if (chunks.isStatic())
    remark << chunks.getStatic() << " chunks";
  else
    remark << "as many chunks as its sizes call for";
  if (each.isStatic())
    remark << " of " << each.getStatic() << " steps";
}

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
Tensor Splitter::joinAndCrop(const Tensor &tensor) {
  return tensor.flatten(axis).narrow(axis, scan.getReverse() ? excess : 0,
                                     length);
}

/// Copies what the body needs for the values `wanted`, and returns those. The
/// arguments may have an axis more, where the scanned one was.
SmallVector<Value> Splitter::applyBody(ValueRange slices, ValueRange states,
                                       ValueRange wanted) {
  IRMapping mapping;
  mapping.map(scan.getInputSlices(), slices);
  mapping.map(scan.getStates(), states);
  bool hasNewAxis =
      support::getRank(states[0]) > support::getRank(scan.getStates()[0]);
  DenseSet<Value> roots(llvm::from_range, wanted);
  for (Operation *op :
       support::keepNeeded(support::getOps(*scan.getBody()), roots))
    for (Value result : e.clone(*op, mapping)->getResults())
      if (auto type = dyn_cast<RankedTensorType>(result.getType());
          type && hasNewAxis)
        result.setType(
            RankedTensorType(RankedTensorType::Builder(type).insertDim(
                getStaticShape(states[0])[axis], axis)));
  return llvm::map_to_vector(
      wanted, [&](Value value) { return mapping.lookup(value); });
}

/// The terms are the next states that follow from the combiner's identity.
Tensor Splitter::cutTerms() {
  Tensor init = e(scan.getInits().front());
  Scalar identity =
      Scalar::constant(e, getIdentity(kind.combiner, init.getDType().type));
  Tensor neutral = e(identity).expand(withAxis(init.getShape(), axis, length));
  return padAndCut(
      applyBody(scan.getInputs(), neutral.get(), scan.getNextStates())[0],
      identity);
}

Step Splitter::findCombinedStarts() {
  auto accumulate = [&](ArrayRef<Tensor> total, const Tensor &state) -> Step {
    return {state, e(map(e, {state, total[0]}, [&](Elements x) {
              return Scalar(e,
                            combine(e, e.getLoc(), kind.combiner, x[0], x[1]));
            }))};
  };
  return builder::scan(reduce(kind.combiner, cutTerms(), axis + 1), axis,
                       e(scan.getInits().front()), accumulate,
                       scan.getReverse());
}

/// A chunk's total is its first slice, combined with the others in turn.
Tensors Splitter::findAssociativeStarts() {
  Tensors inits = e.all(scan.getInits()), inputs, unused;
  for (Value input : scan.getInputs().take_front(inits.size())) {
    inputs.push_back(padAndCut(input, 0));
    unused.push_back(e.constant(0, inputs.back().getDType())
                         .expand(withoutAxis(inputs[0].getShape(), axis + 1)));
  }
  Tensor step = iota(e, inputs[0].getShape(), axis + 1, e.getI32Type());
  inputs.push_back(equal(scan.getReverse() ? step.flip(axis + 1) : step, 0));
  auto combine = [&](TensorList slices, TensorList states) {
    Tensors next;
    for (Value value :
         applyBody(llvm::to_vector_of<Value>(slices),
                   llvm::to_vector_of<Value>(states), scan.getNextStates()))
      next.emplace_back(e, value, states[next.size()].getShape());
    return next;
  };
  Tensors totals =
      axes.scanSteps(inputs, unused, [&](TensorList slices, TensorList states) {
        Tensors next = combine(slices.drop_back(), states);
        for (auto [state, slice] : llvm::zip(next, slices))
          state = select(slices.back(), slice, state);
        return next;
      });
  return axes.findStarts(totals, inits, combine);
}

void Splitter::run() {
  auto replace = [](Value old, Value result) {
    result.setType(old.getType());
    old.replaceAllUsesWith(result);
  };
  Tensors starts;
  if (kind.form == Cumulative::Associative) {
    starts = findAssociativeStarts();
  } else {
    auto [before, last] =
        kind.form == Cumulative::Combined
            ? findCombinedStarts()
            : findProductStarts(axes, cutTerms(), e(scan.getInits().front()));
    starts = {before};
    replace(scan.getFinalStates().front(), last);
  }

  if (!scan.getOutputs().empty()) {
    // The added steps come last, so what they read changes no output.
    auto inputs = llvm::map_to_vector(scan.getInputs(), [&](Value input) {
      return padAndCut(input, 0).get();
    });
    auto step = [&](OpBuilder &, Location, ValueRange slices,
                    ValueRange states) {
      return applyBody(slices, states,
                       scan.getBody()->getTerminator()->getOperands());
    };
    auto within =
        axis::ScanOp::create(e, inputs, llvm::to_vector_of<Value>(starts),
                             axis + 1, scan.getReverse(), step);
    for (auto [old, output] :
         llvm::zip_equal(scan.getOutputs(), within.getOutputs()))
      replace(old, joinAndCrop(e(output)));
  }
  scan.erase();
}

namespace {
struct SplitScansPass : impl::SplitScansPassBase<SplitScansPass> {
  using Base::Base;

  /// Replaces `scans` with those over the chunks of the ones that it splits.
  LogicalResult splitEach(SmallVector<axis::ScanOp> &scans, bool needsLength) {
    FailureOr<Target> target = Target::lookUpOrDefault(getOperation());
    std::unique_ptr<SizeAnalysis> sizes =
        succeeded(target) ? SizeAnalysis::run(getOperation()) : nullptr;
    if (!sizes)
      return failure();
    // All are planned first, since a split outdates the sizes.
    SmallVector<ScanSplit> splits;
    for (axis::ScanOp scan : std::exchange(scans, {}))
      if (!needsLength ||
          getLikelyValue(sizes->getShape(scan.getInputs()[0])[scan.getAxis()]))
        if (std::optional<ScanSplit> split = planSplit(
                scan, *sizes, *target,
                {.threshold = threshold, .leaveToSchedule = leaveToSchedule}))
          splits.push_back(*split);
    for (const ScanSplit &split : splits) {
      Splitter splitter(split, scans);
      if (remarks)
        splitter.remark();
      splitter.run();
    }
    return success();
  }

  /// A scan over many chunks is split in its turn. The last level needs a
  /// likely length, since only huge scans gain from it.
  void runOnOperation() override {
    constexpr int kLevels = 3;
    if (getOperation().isExternal())
      return;
    auto scans = llvm::to_vector(getOperation().getOps<axis::ScanOp>());
    for (int level = 1; level <= kLevels && !scans.empty(); ++level)
      if (failed(splitEach(scans, /*needsLength=*/level == kLevels)))
        return signalPassFailure();
  }
};
} // namespace

} // namespace frit
