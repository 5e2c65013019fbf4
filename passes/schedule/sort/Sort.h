// Sorts rows of keys, for `axis.sort` and for the segments of a scatter.

#ifndef FRIT_PASSES_SCHEDULE_SORT_SORT_H
#define FRIT_PASSES_SCHEDULE_SORT_SORT_H

#include "passes/schedule/LaunchSequence.h"
#include "passes/schedule/sort/Items.h"

namespace frit {

/// One of the items that a sort gives. It exists where the conditions hold.
struct RankedItem {
  IndexExpr rank;
  Item item;
  Conditions exists;
};

/// Finds the `count` least items, in order, of each of `rows` rows of `length`.
struct SortProblem {
  IndexExpr rows, length, count;
  ItemFormat format;
  /// The row and the position may lie outside, and the key is then any value.
  llvm::function_ref<mlir::Value(const Launch &, IndexExpr row,
                                 IndexExpr position)>
      getKey;
  llvm::function_ref<void(const Launch &, IndexExpr row,
                          llvm::ArrayRef<RankedItem>)>
      store;
  /// Whether `getKey` takes a vector of rows or of positions.
  bool takesVectors = false;
  /// Whether neighbours in memory are in different rows.
  bool liesAcrossRows = false;
};

void sortOnCpu(LaunchSequence &sequence, const SortProblem &problem);
void sortOnGpu(LaunchSequence &sequence, const SortProblem &problem);

inline void sortRows(LaunchSequence &sequence, const SortProblem &problem) {
  if (sequence.target.isGpu())
    sortOnGpu(sequence, problem);
  else
    sortOnCpu(sequence, problem);
}

/// The schedule for a kernel whose formula has an `order`.
void scheduleSort(LaunchSequence &sequence);

} // namespace frit

#endif // FRIT_PASSES_SCHEDULE_SORT_SORT_H
