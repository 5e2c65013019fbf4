// Splits a long reduction with few results into two.
//
//   parts     = reshape(pad(x), [chunks, length])
//   reduce(x) = reduce(reduce(parts, length), chunks)
//
// The pad and the reshape are views, so they cost nothing once fused. The axes
// are first put in the order of memory. Reduced axes that are not one run there
// are cut one by one, the outermost first, so that no index needs a division.
//
// A few columns would fill no vector. So several of their rows are *folded*
// into one wide row, and a third reduction combines the folds of each column.
//
// On a GPU, a sum over rows that are also reduced along their length becomes a
// total instead, which the kernel of those rows can take in. So the gradient of
// a norm reads its tensors once.

#include "passes/restructure/Passes.h"

#include "dialects/axis/AxisOps.h"
#include "dialects/builder/Tensor.h"
#include "dialects/common/SizeHints.h"
#include "dialects/common/Verify.h"
#include "dialects/kernel/Target.h"
#include "dialects/pw/PwOps.h"
#include "dialects/view/ViewOps.h"
#include "passes/analysis/ElementWalk.h"
#include "passes/restructure/SourceStrides.h"
#include "passes/restructure/SplitContractions.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace frit::builder;

namespace frit {

#define GEN_PASS_DEF_SPLITREDUCTIONSPASS
#include "passes/restructure/Passes.h.inc"

/// Chunks start at multiples of this, so that their vectors stay aligned.
static constexpr int64_t kChunkAlignment = 16;
/// Where the innermost axis is kept, one block takes this many results.
static constexpr int64_t kColumnsPerBlock = 256;

namespace {
/// Axes that are all reduced or all kept, and that are treated as one.
struct Run {
  SmallVector<int64_t, 2> axes;
  bool isReduced;
};

struct ReductionSplit {
  axis::ReduceOp op;
  /// All axes but those of extent 1, in the order of memory.
  SmallVector<Run, 4> runs = {};
  /// The number of chunks. If it is 0, the sizes at run time decide: there are
  /// to be about `partials` results, of at least `shortest` elements each.
  int64_t chunks = 0, partials = 0, shortest = 1;
  /// The rows that are folded into one; or if that is 0, the columns to reach.
  int64_t folds = 1, foldedWidth = 0;
  bool asTotal = false;

  bool byColumns() const { return !runs.back().isReduced; }
};
} // namespace

//===----------------------------------------------------------------------===//
// Which reductions to split
//===----------------------------------------------------------------------===//

/// Whether `inner` follows `outer` both in the tensor and in memory.
static bool areNeighbours(int64_t outer, int64_t inner, const Shape &shape,
                          const Shape &strides) {
  return outer < inner && strides[outer] == strides[inner] * shape[inner] &&
         llvm::all_of(
             llvm::seq(outer + 1, inner),
             [&](int64_t between) { return shape[between] == 1; });
}

static SmallVector<Run, 4> findRuns(axis::ReduceOp op, const Shape &shape,
                                    const Shape &strides) {
  auto order = llvm::filter_to_vector(llvm::seq(std::ssize(shape)),
                                      [&](int64_t k) { return shape[k] != 1; });
  auto getKey = [&](int64_t axis) {
    return std::pair(-std::abs(estimate(strides[axis])), axis);
  };
  llvm::sort(order,
             [&](int64_t a, int64_t b) { return getKey(a) < getKey(b); });
  SmallVector<Run, 4> runs;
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
  Run *innermost = nullptr;
  for (Run &run : runs) {
    if (run.isReduced) {
      run.axes.clear();
      innermost = &run;
    }
  }
  for (int64_t axis : op.getAxes())
    if (shape[axis] != 1)
      innermost->axes.push_back(axis);
  llvm::erase_if(runs, [](const Run &run) { return run.axes.empty(); });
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
  int64_t each = target.isGpu() && perBlock == kColumnsPerBlock ? 2 : 8;
  int64_t wanted = llvm::bit_ceil<uint64_t>(target.processors * each / blocks);
  int64_t shortest = std::max(threshold / 4 / perBlock, kChunkAlignment);
  split.chunks = std::clamp<int64_t>(
      length ? int64_t(llvm::bit_floor<uint64_t>(*length / shortest))
             : kMostForAnyLength,
      1, wanted);
}

/// The schedule cannot know that such chunks are long, and gives each a warp.
static void planForAnySizes(ReductionSplit &split, const Target &target,
                            int64_t threshold) {
  int64_t perBlock = split.byColumns() ? kColumnsPerBlock : 1;
  int64_t each = !target.isGpu() ? 8 : split.byColumns() ? 4 : 64;
  split.partials = target.processors * each * perBlock;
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
  const Run &rows = split.runs.end()[-2], &columns = split.runs.back();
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

static std::optional<ReductionSplit> planSplit(axis::ReduceOp op,
                                               SizeAnalysis &sizes,
                                               const Target &target,
                                               int64_t threshold) {
  Shape shape = sizes.getShape(op.getInputs()[0]);
  IndexExpr elements = sizes.getAlgebra().getConstant(1);
  for (int64_t axis : op.getAxes())
    elements = elements * shape[axis];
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
  planFolds(split, shape, source.strides, target);
  return split;
}

/// The shapes whose last axis is reduced, and the result spread over it again.
static SmallVector<Shape> findNormalized(func::FuncOp function,
                                         SizeAnalysis &sizes) {
  SmallVector<Shape> shapes;
  for (auto reduce : function.getOps<axis::ReduceOp>()) {
    Shape shape = sizes.getShape(reduce.getInputs()[0]);
    if (llvm::equal(reduce.getAxes(), ArrayRef(std::ssize(shape) - 1)) &&
        isBroadcast(reduce.getResult(0)) && !llvm::is_contained(shapes, shape))
      shapes.push_back(shape);
  }
  return shapes;
}

static bool canBeTotal(axis::ReduceOp reduce, const Shape &shape,
                       const Target &target) {
  Type type = getElementTypeOrSelf(reduce.getResult(0));
  int64_t columns = shape.empty() ? 0 : shape.back().getConstant().value_or(0);
  return target.isGpu() && sumsLeadingAxes(reduce) &&
         getAccumulatorType(type).isF32() && columns > 1 &&
         columns <= std::min(kMostTotals / 2, 32 * target.maxThreads);
}

//===----------------------------------------------------------------------===//
// The rewrite
//===----------------------------------------------------------------------===//

static Tensor makeTotal(axis::ReduceOp op, const Tensor &x) {
  Expansion &e = x.getExpansion();
  Tensor total = reduce(Combiner::Sum, x.as(e.getF32Type()), op.getAxes());
  total.get().getDefiningOp()->setAttr(kTotalAttr, e.getUnitAttr());
  return total;
}

namespace {
/// Reduces one input of an op in chunks.
class Splitter {
public:
  Splitter(const ReductionSplit &plan, Tensor input)
      : plan(plan), op(plan.op), combiner(op.getCombiner()),
        e(input.getExpansion()), x(std::move(input)), shape(x.getShape()) {}

  Tensor reduceTo(Type wide);

private:
  void arrange();
  Size countFolds();
  Size countChunks(Size folds);
  void cut(int64_t axis, Size chunks, Size unit);
  void cutAndFold(int64_t axis, Size chunks, Size folds);
  Tensor findPosition();
  Tensor restore(const Tensor &result);

  const ReductionSplit &plan;
  axis::ReduceOp op;
  Combiner combiner;
  Expansion &e;
  Tensor x;
  Sizes shape;
  /// The axes of `x` that lie within a chunk, and those of the first
  /// reduction's result that count the chunks.
  SmallVector<int64_t> within, across;
};
} // namespace

/// Gives `x` one axis for each run.
void Splitter::arrange() {
  SmallVector<int64_t> order;
  Sizes extents;
  for (const Run &run : plan.runs) {
    order.append(run.axes);
    extents.push_back(product(x.getExtents(run.axes)));
  }
  for (int64_t axis : llvm::seq(x.getRank()))
    if (!llvm::is_contained(order, axis))
      order.push_back(axis);
  x = x.permute(order).reshape(extents);
}

/// Undoes `arrange` for the axes that are kept.
Tensor Splitter::restore(const Tensor &result) {
  SmallVector<int64_t> kept = getOtherAxes(std::ssize(shape), op.getAxes());
  SmallVector<int64_t> order, back;
  for (const Run &run : plan.runs)
    if (!run.isReduced)
      order.append(run.axes);
  Sizes extents, keptExtents;
  for (int64_t axis : order)
    extents.push_back(shape[axis]);
  for (int64_t axis : kept) {
    keptExtents.push_back(shape[axis]);
    if (const int64_t *found = llvm::find(order, axis); found != order.end())
      back.push_back(found - order.begin());
  }
  return result.reshape(extents).permute(back).reshape(keptExtents);
}

Size Splitter::countFolds() {
  if (plan.folds)
    return plan.folds;
  Size rows = x.size(x.getRank() - 2), columns = x.size(x.getLastAxis());
  return max(min(plan.foldedWidth / max(columns, 1), rows / kChunkAlignment),
             1);
}

Size Splitter::countChunks(Size folds) {
  if (plan.chunks)
    return plan.chunks;
  Size results = folds, length = 1;
  for (auto [run, extent] : llvm::zip_equal(plan.runs, x.getShape())) {
    Size &count = run.isReduced ? length : results;
    count = count * extent;
  }
  return max(
      min(plan.partials / max(results, 1), length / (folds * plan.shortest)),
      1);
}

/// Makes two axes of one: the chunks, and within each a multiple of `unit`.
void Splitter::cut(int64_t axis, Size chunks, Size unit) {
  Size length = x.size(axis), each = ceilDiv(length, chunks * unit) * unit;
  Scalar identity =
      Scalar::constant(e, getIdentity(combiner, x.getDType().type));
  x = x.pad(axis, 0, each * chunks - length, identity)
          .split(axis, chunks, each);
  across.push_back(axis - std::ssize(within));
  within.push_back(axis + 1);
}

/// The same for the rows before the last axis, which become `folds` times
/// wider.
void Splitter::cutAndFold(int64_t axis, Size chunks, Size folds) {
  Size rows = x.size(axis), columns = x.size(axis + 1);
  Size each = ceilDiv(rows, chunks * folds);
  Sizes folded = withExtent(x.getShape(), axis + 1, folds * columns);
  folded = withAxis(withExtent(folded, axis, each), axis, chunks);
  Scalar identity =
      Scalar::constant(e, getIdentity(combiner, x.getDType().type));
  // Padded as one axis, rows and columns stay one range in each mask.
  x = x.flatten(axis)
          .pad(axis, 0, (each * chunks * folds - rows) * columns, identity)
          .reshape(folded);
  across.push_back(axis - std::ssize(within));
  within.push_back(axis + 1);
}

/// The least position among the chunks that hold the extreme, or a NaN. The
/// padding ties only if all elements do, and then position 0 wins.
Tensor Splitter::findPosition() {
  Combiner ofValues = getValueCombiner(combiner);
  int64_t axis = across.front();
  Type i64 = e.getI64Type();
  Tensor extremes = reduce(ofValues, x, within);
  Tensor inChunk = reduce(combiner, x, within);
  Tensor positions = iota(e, inChunk.getShape(), axis, i64) *
                         x.size(within.front()).toScalar(e, i64) +
                     inChunk;
  Tensor wins =
      equal(extremes, reduce(ofValues, extremes, axis).unsqueeze(axis)) |
      notEqual(extremes, extremes);
  Tensor none = e(Scalar::constant(e, getIdentity(Combiner::Min, i64)));
  return reduce(Combiner::Min, select(wins, positions, none), axis);
}

Tensor Splitter::reduceTo(Type wide) {
  arrange();
  Size columns = x.size(x.getLastAxis()), folds = countFolds();
  Size left = countChunks(folds);
  int64_t runsLeft = llvm::count_if(plan.runs, std::mem_fn(&Run::isReduced));
  for (auto [number, run] : llvm::enumerate(plan.runs)) {
    int64_t axis = int64_t(number) + std::ssize(within);
    if (!run.isReduced)
      continue;
    if (--runsLeft > 0) {
      Size chunks = max(min(left, x.size(axis)), 1);
      cut(axis, chunks, 1);
      left = left / chunks;
    } else if (plan.folds != 1) {
      cutAndFold(axis, left, folds);
    } else {
      cut(axis, left, plan.byColumns() || left == 1 ? 1 : kChunkAlignment);
    }
  }
  if (yieldsPosition(combiner))
    return restore(findPosition());
  Tensor result = reduce(combiner, reduce(combiner, x, within, wide), across);
  if (int64_t last = result.getLastAxis(); plan.folds != 1)
    result = reduce(combiner, result.split(last, folds, columns), last);
  return restore(result);
}

static void remark(const ReductionSplit &plan) {
  InFlightDiagnostic remark = emitRemark(plan.op->getLoc());
  if (plan.asTotal) {
    remark << "made this sum a total of the kernel that reduces its rows";
    return;
  }
  remark << "split this reduction into ";
  if (plan.chunks)
    remark << plan.chunks << " chunks";
  else
    remark << "as many chunks as its sizes call for";
  if (plan.folds != 1)
    remark << ", and folded its narrow rows";
}

static void split(const ReductionSplit &plan) {
  axis::ReduceOp reduce = plan.op;
  Expansion e(reduce.getLoc(), reduce);
  for (auto [input, result] :
       llvm::zip_equal(reduce.getInputs(), reduce.getResults())) {
    Type type = getElementTypeOrSelf(result);
    Tensor wide =
        plan.asTotal
            ? makeTotal(reduce, e(input))
            : Splitter(plan, e(input)).reduceTo(getAccumulatorType(type));
    Value total = wide.as(type);
    total.setType(result.getType());
    result.replaceAllUsesWith(total);
  }
  reduce.erase();
}

namespace {
struct SplitReductionsPass
    : impl::SplitReductionsPassBase<SplitReductionsPass> {
  using Base::Base;

  void runOnOperation() override {
    func::FuncOp function = getOperation();
    if (function.isExternal() || (function.getOps<axis::ReduceOp>().empty() &&
                                  function.getOps<axis::ContractOp>().empty()))
      return markAllAnalysesPreserved();
    FailureOr<Target> target = Target::lookUpOrDefault(function);
    std::unique_ptr<SizeAnalysis> sizes =
        succeeded(target) ? SizeAnalysis::run(function) : nullptr;
    if (!sizes)
      return signalPassFailure();

    // All are planned first, since a split outdates the sizes.
    SmallVector<Shape> normalized = findNormalized(function, *sizes);
    SmallVector<ReductionSplit, 0> plans;
    for (auto op : function.getOps<axis::ReduceOp>()) {
      std::optional<ReductionSplit> plan =
          planSplit(op, *sizes, *target, threshold);
      if (!plan)
        continue;
      Shape shape = sizes->getShape(op.getInputs()[0]);
      plan->asTotal = canBeTotal(op, shape, *target) &&
                      llvm::is_contained(normalized, shape);
      plans.push_back(std::move(*plan));
    }
    SmallVector<std::pair<axis::ContractOp, int64_t>> deep;
    for (auto op : function.getOps<axis::ContractOp>())
      if (int64_t chunks = countChunks(op, *sizes, *target, threshold);
          chunks > 1)
        deep.emplace_back(op, chunks);

    for (const ReductionSplit &plan : plans) {
      if (remarks)
        remark(plan);
      split(plan);
    }
    for (auto [op, chunks] : deep) {
      if (remarks)
        emitRemark(op.getLoc(), "split the depth of this contraction into ")
            << chunks << " chunks";
      splitContraction(op, chunks);
    }
  }
};
} // namespace

} // namespace frit
