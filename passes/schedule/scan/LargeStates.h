// The schedule of a CPU for scans whose states are too large for its registers.

#ifndef FRIT_PASSES_SCHEDULE_SCAN_LARGESTATES_H
#define FRIT_PASSES_SCHEDULE_SCAN_LARGESTATES_H

#include "passes/schedule/emit/Evaluator.h"

namespace frit {

/// Does nothing, and says so, unless all states are such, and lie along one
/// range.
bool scheduleLargeStates(Evaluator &evaluator);

} // namespace frit

#endif // FRIT_PASSES_SCHEDULE_SCAN_LARGESTATES_H
