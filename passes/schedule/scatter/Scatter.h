// What the schedules for scatters share.
//
// A scatter's rows are of two kinds. Its indices vary along the batch, and are
// the same in all columns. So each step of a batch sends all its columns to one
// destination, and updates can meet only within a batch.

#ifndef FRIT_PASSES_SCHEDULE_SCATTER_SCATTER_H
#define FRIT_PASSES_SCHEDULE_SCATTER_SCATTER_H

#include "passes/schedule/LaunchSequence.h"

namespace frit {

class Scatter {
public:
  /// Nothing if the kernel's steps do not write at indices from data.
  static std::optional<Scatter> match(const Formula &formula,
                                      const Target &target);

  const Formula &formula;
  const Store &store;
  /// The clamps in the store's address.
  llvm::SmallVector<const Node *> indices;
  Ranges batch, columns;
  /// Whether the last of the columns is the innermost of the rows.
  bool hasRuns;
  /// Whether the indices lie in memory along the batch, and not along the
  /// steps.
  bool hasInnerBatch;
  /// The counts of each.
  IndexExpr batches, width, steps, destinations;

  /// Whether the updates of one element are rounded as they combine.
  bool rounds() const;
  /// The lanes of a GPU's vectors along the columns.
  int64_t countLanes(const Target &target) const;

  Point place(IndexExpr inBatch, IndexExpr column) const {
    return Point().with(batch, inBatch).with(columns, column);
  }
  /// The row-major position of `point` among the columns.
  IndexExpr getColumn(const Point &point) const {
    return point.resolve(formula.getAlgebra().flatten(columns));
  }
  /// The row-major position of the indices at `point`, which has no lane in the
  /// batch. If one is out of range, reports that and gives `destinations`.
  IndexExpr findDestination(Evaluator &evaluator, const Point &point) const;
  /// Runs `body` on that position, or else reports the index.
  void withDestination(Evaluator &evaluator, const Point &point,
                       llvm::function_ref<void(IndexExpr)> body) const;
  /// The elements at `destination`, in the batch and the columns of `point`.
  Access locate(Evaluator &evaluator, const Point &point,
                IndexExpr destination) const;

  /// The value that changes nothing that it is combined with, not even a -0.
  mlir::Value getIdentity(Emitter &e, mlir::Type type, int64_t lanes) const;
  /// `later` if the scatter has no combiner.
  mlir::Value combine(Emitter &e, mlir::Value earlier, mlir::Value later) const;
  /// What `old` becomes under the `total` of its updates, which may be wider.
  mlir::Value apply(Emitter &e, mlir::Value old, mlir::Value total) const;
};

/// `expr` in the first lane of its vector, if it has one.
IndexExpr getFirstLane(Emitter &e, IndexExpr expr);

/// On a CPU: the columns in strips, each of some vectors.
struct Strips {
  Strips(const Scatter &scatter, const Target &target, int64_t mostColumns);

  /// The strips of one batch.
  IndexExpr count() const { return outer * perRun; }
  /// `point`, at each vector of `strip`.
  llvm::SmallVector<Point> place(Emitter &e, const Point &point,
                                 IndexExpr strip) const;

  llvm::ArrayRef<IndexExpr> outerRanges, innerRange;
  IndexExpr outer, perRun;
  int64_t lanes, vectors;
};

void scheduleScatter(LaunchSequence &sequence, const Scatter &scatter);

/// Sorts the steps by destination, and combines each segment. It serves any
/// scatter on any target.
void scatterBySegments(LaunchSequence &sequence, const Scatter &scatter);

/// On a CPU, with a combiner: chunks of the steps fill histograms of their own.
void scatterByHistograms(LaunchSequence &sequence, const Scatter &scatter);

/// On a GPU: whether the combiner is one that atomics have for these elements.
bool hasAtomics(const Scatter &scatter, const Target &target);
void scatterByAtomics(LaunchSequence &sequence, const Scatter &scatter);

/// On a GPU, without a combiner: atomics find each destination's last step.
/// The first takes a block for each batch, and the second several launches.
void scatterLastStepsInBlocks(LaunchSequence &sequence, const Scatter &scatter);
void scatterLastSteps(LaunchSequence &sequence, const Scatter &scatter);

/// On CUDA, the same two forms for sums that accumulate in f32.
void sumInBlocksInFixedPoint(LaunchSequence &sequence, const Scatter &scatter);
void sumInFixedPoint(LaunchSequence &sequence, const Scatter &scatter);
/// More steps would round away more than 2^-16 of the greatest update.
constexpr int64_t kMostFixedPointSteps = (1 << 23) - 1;

/// What must hold for one block to be right for each batch, if it needs
/// `histograms` histograms of `size` words in shared memory.
Conditions fitInBlocks(const Scatter &scatter, const Target &target,
                       int64_t histograms, IndexExpr size);
/// The histograms of `sumInBlocksInFixedPoint`, with a word for each element.
constexpr int64_t kFixedPointHistograms = 3;

} // namespace frit

#endif // FRIT_PASSES_SCHEDULE_SCATTER_SCATTER_H
