// Which reductions `--split-reductions` cuts into chunks, and how.

#ifndef FRIT_PASSES_RESTRUCTURE_REDUCTIONSPLIT_H
#define FRIT_PASSES_RESTRUCTURE_REDUCTIONSPLIT_H

#include "dialects/axis/AxisOps.h"
#include "dialects/kernel/Target.h"
#include "passes/analysis/SizeAnalysis.h"

namespace frit {

/// Chunks start at multiples of this, so that their vectors stay aligned.
constexpr int64_t kChunkAlignment = 16;

/// Where the innermost axis is kept, one block takes this many results.
constexpr int64_t kColumnsPerBlock = 256;

/// Axes that are all reduced or all kept, and that are treated as one.
struct AxisRun {
  llvm::SmallVector<int64_t, 2> axes;
  bool isReduced;
};

struct ReductionSplit {
  axis::ReduceOp op;
  /// All axes but those of extent 1, in the order of memory.
  llvm::SmallVector<AxisRun, 4> runs = {};
  /// The number of chunks. If it is 0, the sizes at run time decide: there are
  /// to be about `partials` results, of at least `shortest` elements each.
  int64_t chunks = 0, partials = 0, shortest = 1;
  /// The rows that are folded into one; or if that is 0, the columns to reach.
  int64_t folds = 1, foldedWidth = 0;
  /// Whether the last run is reduced after all others, and kept until then.
  bool defersLastRun = false;
  bool asTotal = false;

  bool byColumns() const { return !runs.back().isReduced; }
};

/// The product of the extents of `tensor` on `axes`.
IndexExpr countAlongAxes(mlir::Value tensor, llvm::ArrayRef<int64_t> axes,
                         SizeAnalysis &sizes);
/// Nothing if `op` is best left whole.
std::optional<ReductionSplit> planSplit(axis::ReduceOp op, SizeAnalysis &sizes,
                                        const Target &target,
                                        int64_t threshold);

/// The shapes whose last axis is reduced, and the result spread over it again.
llvm::SmallVector<Shape> findNormalized(mlir::func::FuncOp function,
                                        SizeAnalysis &sizes);
/// Whether a kernel over the rows of `shape` could take in `reduce` as a total.
bool canBeTotal(axis::ReduceOp reduce, const Shape &shape,
                const Target &target);

} // namespace frit

#endif // FRIT_PASSES_RESTRUCTURE_REDUCTIONSPLIT_H
