// The sums across rows that a scan stores in each step.
//
// No later step needs them. So each group of rows that are at hand together
// stores its part, and a second launch adds up the groups of all steps at once.

#ifndef FRIT_PASSES_SCHEDULE_SCAN_STEPTOTALS_H
#define FRIT_PASSES_SCHEDULE_SCAN_STEPTOTALS_H

#include "passes/schedule/tiles/Accumulator.h"

namespace frit {

class StepTotals {
public:
  /// A group has `group` neighbours along the range that is summed.
  StepTotals(Evaluator &evaluator, int64_t group);

  /// The row range that the formula's totals sum over.
  static IndexExpr findSummed(const Formula &formula);
  llvm::ArrayRef<IndexExpr> getRanges() const { return totals.front().ranges; }

  /// Stores the sum over `points`, once `gather` has merged that with the rest
  /// of their group, where `conditions` hold.
  void store(llvm::ArrayRef<Point> points, Conditions conditions,
             llvm::function_ref<Values(Accumulator &, Values)> gather);

private:
  Evaluator &evaluator;
  Emitter &e;
  llvm::SmallVector<Store, 2> totals;
  llvm::SmallVector<Accumulator, 0> accumulators;
  /// Where each total's parts lie in `partials`.
  llvm::SmallVector<IndexExpr, 2> addresses;
  mlir::Value partials;
};

} // namespace frit

#endif // FRIT_PASSES_SCHEDULE_SCAN_STEPTOTALS_H
