// Combines the segments in one chunk of a sequence that is sorted by
// destination.
//
// The walk applies the total of each segment that lies within the chunk. A
// segment that crosses the chunk's first or last edge leaves a carry instead:
//
//   destinations  1 1 2 4 | 4 4 4 4 | 4 5 5 7
//   carries       -     4 | 4     4 | 4     -
//
// The carries are again a sequence of segments.

#ifndef FRIT_PASSES_SCHEDULE_SCATTER_CHUNKWALK_H
#define FRIT_PASSES_SCHEDULE_SCATTER_CHUNKWALK_H

#include "passes/schedule/scatter/Scatter.h"

namespace frit {

/// What one thread, or a CPU's task, walks: some vectors of a chunk's columns.
struct Walker {
  IndexExpr batch, chunk;
  llvm::SmallVector<Point> vectors;
};

/// The entries of one batch. One that is to be dropped has the destination
/// `Scatter::destinations`.
struct SegmentedEntries {
  IndexExpr count;
  /// Of entry `i`, which exists.
  llvm::function_ref<mlir::Value(IndexExpr i)> getDestination;
  /// In each of the walker's vectors. Any value will do for an entry that is
  /// dropped, or lies beyond the last.
  llvm::function_ref<Values(IndexExpr i, IndexExpr destination)> getUpdates;
};

/// Where the carries of one batch go, two for each chunk.
struct Carries {
  /// The destinations, and the totals of all columns.
  Access destinations, totals;

  Access locateTotal(const Scatter &scatter, IndexExpr slot,
                     const Point &vector, const Conditions &conditions) const;
};

/// Totals are of `totalType`. There are no `carries` if the scatter has no
/// combiner, or only one chunk.
void walkChunk(Evaluator &evaluator, const Scatter &scatter,
               const Walker &walker, const SegmentedEntries &entries,
               int64_t length, mlir::Type totalType,
               const std::optional<Carries> &carries);

} // namespace frit

#endif // FRIT_PASSES_SCHEDULE_SCATTER_CHUNKWALK_H
