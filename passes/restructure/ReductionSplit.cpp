// Which reductions `--split-reductions` cuts into chunks, and how.

#include "passes/restructure/ReductionSplit.h"

#include "dialects/common/SizeHints.h"
#include "dialects/pw/PwOps.h"
#include "dialects/view/ViewOps.h"
#include "passes/analysis/ElementWalk.h"
#include "passes/restructure/SourceStrides.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace frit {

/// Whether `inner` follows `outer` both in the tensor and in memory.
static bool areNeighbours(int64_t outer, int64_t inner, const Shape &shape,
                          const Shape &strides) {
  return outer < inner && strides[outer] == strides[inner] * shape[inner] &&
         llvm::all_of(
             llvm::seq(outer + 1, inner),
             [&](int64_t between) { return shape[between] == 1; });
}

static SmallVector<AxisRun, 4> findRuns(axis::ReduceOp op, const Shape &shape,
                                        const Shape &strides) {
  auto order = llvm::filter_to_vector(llvm::seq(std::ssize(shape)),
                                      [&](int64_t k) { return shape[k] != 1; });
  auto getKey = [&](int64_t axis) {
    return std::pair(-std::abs(estimate(strides[axis])), axis);
  };
  llvm::sort(order,
             [&](int64_t a, int64_t b) { return getKey(a) < getKey(b); });
  SmallVector<AxisRun, 4> runs;
  for (int64_t axis : order) {
    bool isReduced = llvm::is_contained(op.getAxes(), axis);
    if (runs.empty() || runs.back().isReduced != isReduced ||
        !areNeighbours(runs.back().axes.back(), axis, shape, strides))
      runs.push_back({{}, isReduced});
    runs.back().axes.push_back(axis);
  }
  if (!yieldsPosition(op.getCombiner()))
    return runs;
  // A position counts through all reduced axes, in the tensor's own order.
  AxisRun *innermost = nullptr;
  for (AxisRun &run : runs) {
    if (run.isReduced) {
      run.axes.clear();
      innermost = &run;
    }
  }
  for (int64_t axis : op.getAxes())
    if (shape[axis] != 1)
      innermost->axes.push_back(axis);
  llvm::erase_if(runs, [](const AxisRun &run) { return run.axes.empty(); });
  return runs;
}

/// Whether `value` is soon spread over a larger tensor, as a norm's moments
/// are.
static bool isBroadcast(Value value, int depth = 4) {
  return llvm::any_of(value.getUsers(), [&](Operation *user) {
    return isa<view::ExpandOp>(user) ||
           (depth > 0 && isa<pw::MapOp, view::ReshapeOp>(user) &&
            isBroadcast(user->getResult(0), depth - 1));
  });
}

/// Whether maps and views of `value` soon end in nothing but reductions, as
/// those of the mean within a variance do.
static bool isOnlyReducedAgain(Value value, int depth = 8) {
  return llvm::all_of(value.getUsers(), [&](Operation *user) {
    if (auto reduce = dyn_cast<axis::ReduceOp>(user))
      return !isBroadcast(reduce.getResult(0));
    if (isa<pw::MapOp, view::ReshapeOp, view::ExpandOp>(user))
      return depth > 0 && isOnlyReducedAgain(user->getResult(0), depth - 1);
    return isa<tensor::DimOp>(user);
  });
}

/// Whether one kernel of whole rows is likely to serve best, if nothing says
/// that they are few and long: a norm reads each row once, and attention stores
/// no scores.
static bool belongsToWholeRows(const ReductionSplit &split,
                               const SourceStrides &source,
                               bool hasFewResults) {
  Value result = axis::ReduceOp(split.op).getResult(0);
  if (!isBroadcast(result))
    return source.followsContraction && !hasFewResults;
  return source.followsContraction ||
         !(split.byColumns() || isOnlyReducedAgain(result));
}

/// Sets the chunks for a likely number of results. It leaves 1 for no split.
static void countChunks(ReductionSplit &split, int64_t results,
                        std::optional<int64_t> length, const Target &target,
                        int64_t threshold) {
  constexpr int64_t kMostForAnyLength = 256;
  int64_t perBlock =
      split.byColumns() ? std::min(results, kColumnsPerBlock) : 1;
  int64_t blocks = llvm::divideCeil(results, perBlock);
  split.chunks = 1;
  if (blocks >= target.processors || (length && *length < threshold / perBlock))
    return;
  // Each chunk of many columns leaves as many partial results.
  int64_t perProcessor = target.isGpu() && perBlock == kColumnsPerBlock ? 2 : 8;
  int64_t wanted =
      llvm::bit_ceil<uint64_t>(target.processors * perProcessor / blocks);
  int64_t shortest = std::max(threshold / 4 / perBlock, kChunkAlignment);
  split.chunks = std::clamp<int64_t>(
      length ? int64_t(llvm::bit_floor<uint64_t>(*length / shortest))
             : kMostForAnyLength,
      1, wanted);
}

/// Leaves the number of chunks to the sizes at run time. A GPU's schedule
/// cannot know that such chunks are long, and gives each only a warp: so it
/// gets many.
static void planForAnySizes(ReductionSplit &split, const Target &target,
                            int64_t threshold) {
  int64_t perBlock = split.byColumns() ? kColumnsPerBlock : 1;
  int64_t perProcessor = !target.isGpu() ? 8 : split.byColumns() ? 4 : 64;
  split.partials = target.processors * perProcessor * perBlock;
  split.shortest =
      std::max<int64_t>(threshold / (split.byColumns() ? 512 : 16), 2);
}

/// Folds rows if they are dense, are no whole vectors, and many fit in a
/// block's width.
static void planFolds(ReductionSplit &split, const Shape &shape,
                      const Shape &strides, const Target &target) {
  constexpr int64_t kVector = 8, kFewestFolds = 8;
  if (!split.byColumns() || yieldsPosition(split.op.getCombiner()))
    return;
  const AxisRun &rows = split.runs.end()[-2], &columns = split.runs.back();
  if (!rows.isReduced || strides[columns.axes.back()] != 1 ||
      !areNeighbours(rows.axes.back(), columns.axes.front(), shape, strides))
    return;
  // A CPU keeps its sums in half of its registers.
  int64_t width = target.isGpu()
                      ? kColumnsPerBlock
                      : target.vectorRegisters / 2 * target.vectorBytes / 4;
  IndexExpr row = strides[rows.axes.back()];
  std::optional<int64_t> count = getLikelyValue(row);
  if (row.getConstant() && row.isMultipleOf(kVector))
    return;
  if (!count) {
    split.folds = 0;
    split.foldedWidth = width;
  } else if (*count > 0 && *count * kFewestFolds <= width) {
    split.folds = llvm::bit_floor<uint64_t>(width / *count);
  }
}

/// A GPU would find its place in a short run of run-time length by a division
/// for each element. As columns, those elements need none.
static void deferShortRun(ReductionSplit &split, const Shape &shape,
                          int64_t results, int64_t length, const Target &target,
                          int64_t threshold) {
  constexpr int64_t kLongest = 128;
  AxisRun &last = split.runs.back();
  IndexExpr extent = shape.front().getAlgebra().getConstant(1);
  for (int64_t axis : last.axes)
    extent = extent * shape[axis];
  int64_t likely = getLikelyValue(extent).value_or(0);
  if (!last.isReduced || extent.getConstant() || likely < 1 ||
      likely > kLongest ||
      llvm::count_if(split.runs, std::mem_fn(&AxisRun::isReduced)) < 2)
    return;
  last.isReduced = false;
  split.defersLastRun = true;
  countChunks(split, results * likely, length / likely, target, threshold);
}

IndexExpr countAlongAxes(Value tensor, ArrayRef<int64_t> axes,
                         SizeAnalysis &sizes) {
  Shape shape = sizes.getShape(tensor);
  IndexExpr terms = sizes.getAlgebra().getConstant(1);
  for (int64_t axis : axes)
    terms = terms * shape[axis];
  return terms;
}

std::optional<ReductionSplit> planSplit(axis::ReduceOp op, SizeAnalysis &sizes,
                                        const Target &target,
                                        int64_t threshold) {
  Shape shape = sizes.getShape(op.getInputs()[0]);
  IndexExpr elements = countAlongAxes(op.getInputs()[0], op.getAxes(), sizes);
  std::optional<int64_t> length = getLikelyValue(elements);
  std::optional<int64_t> results =
      getLikelyValue(sizes.countElements(op.getResult(0)));
  // These rule out most reductions, whatever their order in memory.
  int64_t longest = length.value_or(elements.getInterval().high);
  if (isTotal(op) || longest <= 1 || longest < threshold / kColumnsPerBlock ||
      (results &&
       (*results <= 0 || *results >= target.processors * kColumnsPerBlock)))
    return std::nullopt;

  SourceStrides source = findSourceStrides(op.getInputs()[0], sizes);
  ReductionSplit split = {op, findRuns(op, shape, source.strides)};
  if (results)
    countChunks(split, *results, length, target, threshold);
  else if (split.byColumns() || longest >= threshold)
    planForAnySizes(split, target, threshold);
  else
    return std::nullopt;
  if (split.chunks == 1 ||
      (!(length && results) &&
       belongsToWholeRows(split, source, results.has_value())))
    return std::nullopt;
  if (length && results && target.isGpu())
    deferShortRun(split, shape, *results, *length, target, threshold);
  planFolds(split, shape, source.strides, target);
  return split;
}

SmallVector<Shape> findNormalized(func::FuncOp function, SizeAnalysis &sizes) {
  SmallVector<Shape> shapes;
  for (auto reduce : function.getOps<axis::ReduceOp>()) {
    Shape shape = sizes.getShape(reduce.getInputs()[0]);
    if (llvm::equal(reduce.getAxes(), ArrayRef(std::ssize(shape) - 1)) &&
        isBroadcast(reduce.getResult(0)) && !llvm::is_contained(shapes, shape))
      shapes.push_back(shape);
  }
  return shapes;
}

bool canBeTotal(axis::ReduceOp reduce, const Shape &shape,
                const Target &target) {
  Type type = getElementTypeOrSelf(reduce.getResult(0));
  int64_t columns = shape.empty() ? 0 : shape.back().getConstant().value_or(0);
  return target.isGpu() && sumsLeadingAxes(reduce) &&
         getAccumulatorType(type).isF32() && columns > 1 &&
         columns <= std::min(kMostTotals / 2, 32 * target.maxThreads);
}

} // namespace frit
