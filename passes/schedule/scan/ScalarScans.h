// The schedules for scans whose states are one scalar a row.
//
// Each does nothing, and says so, if the kernel is not of its kind or would be
// no faster than under `scheduleScan`.

#ifndef FRIT_PASSES_SCHEDULE_SCAN_SCALARSCANS_H
#define FRIT_PASSES_SCHEDULE_SCAN_SCALARSCANS_H

#include "passes/schedule/emit/Evaluator.h"

namespace frit {

/// For running sums, maxima and the like, whose steps may be regrouped.
bool schedulePrefixScan(Evaluator &evaluator);

/// For any other steps, if they lie side by side in memory.
bool scheduleTiledScan(Evaluator &evaluator);

/// Whether a step has no loops, and only replaces what it stores to.
bool hasScalarSteps(const Formula &formula);
/// Whether the loads and stores of the steps run more along them than across
/// the rows.
bool runsAlongSteps(const Formula &formula);

/// A state that each step combines with a term, which depends on no state.
struct RunningTotal {
  const Carry *carry;
  Combiner combiner;
  const Node *term;
  /// For a compensated sum, the state that holds what rounding has lost.
  const Carry *lost = nullptr;
};

struct PrefixPlan {
  llvm::SmallVector<RunningTotal, 1> totals;
  /// A thread's part of a tile is `unroll` vectors of `width` steps.
  int64_t width = 1, unroll = 1;
  /// Neighbouring threads take `columns` rows. Along the steps lie `inWarp`
  /// threads of each of `warps` warps.
  int64_t columns = 1, inWarp = 1, warps = 1;
  /// The chunks of a row, and the steps of each, which are whole tiles.
  IndexExpr chunks = {}, length = {};

  int64_t getSharing() const { return inWarp * warps; }
  int64_t getTile() const { return width * unroll * getSharing(); }
};

/// Nothing unless all states are running totals, and the plan is likely to pay.
std::optional<PrefixPlan> planPrefixScan(const Formula &formula,
                                         const Target &target, bool mayCut);

} // namespace frit

#endif // FRIT_PASSES_SCHEDULE_SCAN_SCALARSCANS_H
