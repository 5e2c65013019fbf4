// How far a tile's windows are from their margins.

#ifndef FRIT_PASSES_SCHEDULE_STENCIL_MARGINS_H
#define FRIT_PASSES_SCHEDULE_STENCIL_MARGINS_H

#include "passes/schedule/emit/Evaluator.h"

namespace frit {

/// The least value of `condition` in any lane of `points`; or null, unless
/// those values differ by constants.
inline IndexExpr findLeastInTile(Emitter &e, IndexExpr condition,
                                 llvm::ArrayRef<Point> points) {
  IndexExpr least;
  for (const Point &point : points) {
    std::optional<LanePattern> pattern =
        e.findPattern(point.resolve(condition));
    if (!pattern)
      return {};
    IndexExpr each = pattern->first + *llvm::min_element(pattern->offsets);
    if (least && !(each - least).getConstant())
      return {};
    least = least && (least - each).isNegative() ? least : each;
  }
  return least;
}

} // namespace frit

#endif // FRIT_PASSES_SCHEDULE_STENCIL_MARGINS_H
