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
#include "passes/restructure/ReductionSplit.h"
#include "passes/restructure/SplitContractions.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace frit::builder;

namespace frit {

#define GEN_PASS_DEF_SPLITREDUCTIONSPASS
#include "passes/restructure/Passes.h.inc"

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
  for (const AxisRun &run : plan.runs) {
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
  for (const AxisRun &run : ArrayRef(plan.runs).drop_back(plan.defersLastRun))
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
  int64_t runsLeft =
      llvm::count_if(plan.runs, std::mem_fn(&AxisRun::isReduced));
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
  if (plan.defersLastRun)
    result = reduce(combiner, result, result.getLastAxis());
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

/// The ops of one kind in a function, and in its scans' steps.
template <typename OpTy>
static SmallVector<OpTy> findOps(func::FuncOp function) {
  SmallVector<OpTy> found;
  function.walk([&](OpTy op) {
    if (isa<func::FuncOp, axis::ScanOp>(op->getParentOp()))
      found.push_back(op);
  });
  return found;
}

static bool isInScan(Operation *op) {
  return isa<axis::ScanOp>(op->getParentOp());
}

/// A scan with a split is no longer one kernel, and each step has launches. So
/// there the `axes` of the first operand must hold `threshold` terms.
static bool isTooShortForScan(Operation *op, ArrayRef<int64_t> axes,
                              SizeAnalysis &sizes, int64_t threshold) {
  IndexExpr terms = countAlongAxes(op->getOperand(0), axes, sizes);
  return isInScan(op) && getLikelyValue(terms).value_or(0) < threshold;
}

namespace {
struct SplitReductionsPass
    : impl::SplitReductionsPassBase<SplitReductionsPass> {
  using Base::Base;

  void runOnOperation() override {
    func::FuncOp function = getOperation();
    auto reductions = findOps<axis::ReduceOp>(function);
    auto contractions = findOps<axis::ContractOp>(function);
    if (reductions.empty() && contractions.empty())
      return markAllAnalysesPreserved();
    FailureOr<Target> target = Target::lookUpOrDefault(function);
    std::unique_ptr<SizeAnalysis> sizes =
        succeeded(target) ? SizeAnalysis::run(function) : nullptr;
    if (!sizes)
      return signalPassFailure();

    // All are planned first, since a split outdates the sizes.
    SmallVector<Shape> normalized = findNormalized(function, *sizes);
    SmallVector<ReductionSplit, 0> plans;
    for (axis::ReduceOp op : reductions) {
      if (isTooShortForScan(op, op.getAxes(), *sizes, threshold))
        continue;
      std::optional<ReductionSplit> plan =
          planSplit(op, *sizes, *target, threshold);
      if (!plan)
        continue;
      Shape shape = sizes->getShape(op.getInputs()[0]);
      plan->asTotal = !isInScan(op) && canBeTotal(op, shape, *target) &&
                      llvm::is_contained(normalized, shape);
      plans.push_back(std::move(*plan));
    }
    SmallVector<DepthSplit> deep;
    for (axis::ContractOp op : contractions) {
      if (isTooShortForScan(op, op.getLhsContracted(), *sizes, threshold))
        continue;
      if (DepthSplit plan = planSplit(op, *sizes, *target, threshold);
          plan.chunks > 1)
        deep.push_back(plan);
    }

    for (const ReductionSplit &plan : plans) {
      if (remarks)
        remark(plan);
      split(plan);
    }
    for (DepthSplit &plan : deep) {
      if (remarks)
        emitRemark(plan.op.getLoc(),
                   "split the depth of this contraction into ")
            << plan.chunks << " chunks";
      split(plan);
    }
  }
};
} // namespace

} // namespace frit
