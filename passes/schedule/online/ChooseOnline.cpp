// Decides whether an online reduction fits the target, and picks its schedule.

#include "passes/schedule/Schedules.h"
#include "passes/schedule/online/OnlineRows.h"

using namespace mlir;

namespace frit {

Refusal planOnline(const OnlineReduction &online, const Target &target) {
  constexpr size_t kMostProducts = 2;
  IndexAlgebra &algebra = online.query.getAlgebra();
  auto isLong = [&](ArrayRef<IndexExpr> ranges, size_t copies) {
    return algebra.countPoints(ranges).getInterval().high >
           kLongestOnlineSide / int64_t(copies);
  };
  if (online.scores.size() > kMostProducts ||
      online.outputs.size() > kMostProducts)
    return "it would have more than two products before or after the weights";
  if (isLong(online.columns, online.outputs.size()) ||
      llvm::any_of(online.scores,
                   [&](auto &score) { return isLong(score.node->exprs, 1); }))
    return "its depth and its width are not known to be at most 256";
  return target.isGpu() ? planOnlineOnGpu(online, target)
                        : planOnlineOnCpu(online, target);
}

void scheduleOnline(Evaluator &evaluator, const OnlineReduction &online) {
  Emitter &e = evaluator.emitter;
  if (!e.target.isGpu())
    return scheduleOnlineOnCpu(evaluator, online);
  if (e.target.warpgroups) {
    Refusal refusal = scheduleOnlineOnHopper(evaluator, online);
    if (!refusal)
      return;
    e.miss("wgmma", *refusal);
  }
  scheduleOnlineOnGpu(evaluator, online);
}

} // namespace frit
