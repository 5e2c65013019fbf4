// Vectors over a run whose neighbouring elements are computed in unlike ways.

#include "passes/schedule/tiles/cpu/Interleaving.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"

#include <numeric>

using namespace mlir;

namespace frit {

Interleaving::Interleaving(const Formula &formula, int64_t longest)
    : run{Ranges(ArrayRef(formula.rows).take_back(2)),
          formula.getAlgebra().getConstant(0), 0} {
  int64_t inner =
      getExtent(formula.rows.back()).getConstant().value_or(longest + 1);
  if (run.ranges.size() == 1 || inner > longest ||
      !llvm::all_of(formula.stores, [&](const Store &store) {
        return runsOn(store.address);
      })) {
    run.ranges = {formula.rows.back()};
    inner = 1;
  }
  outer = Ranges(ArrayRef(formula.rows).drop_back(run.ranges.size()));

  phases = inner;
  auto addDivisor = [&](const Atom *atom) {
    if (atom->kind != Atom::Quotient && atom->kind != Atom::Remainder)
      return;
    int64_t divisor = atom->rhs.getConstant().value_or(0);
    if (atom->lhs.dependsOn(run.ranges.front()) && divisor > 0 &&
        divisor <= longest && std::lcm(phases, divisor * inner) <= longest)
      phases = std::lcm(phases, divisor * inner);
  };
  for (const Node *node : formula.getNodes())
    for (IndexExpr expr : node->exprs)
      expr.walk(addDivisor);
}

bool Interleaving::runsOn(IndexExpr address) const {
  IndexExpr start = address - address.getAlgebra().flatten(run.ranges);
  return llvm::none_of(run.ranges,
                       [&](IndexExpr range) { return start.dependsOn(range); });
}

SmallVector<Point> Interleaving::placePhases(const Point &row,
                                             IndexExpr period) const {
  return llvm::map_to_vector(llvm::seq(phases), [&](int64_t phase) {
    return run.place(row, period * phases + phase);
  });
}

SmallVector<Point> Interleaving::placeVectors(Emitter &e, const Point &row,
                                              IndexExpr period) const {
  int64_t width = e.countLanes(period);
  IndexExpr lane = e.getLane(width);
  return llvm::map_to_vector(llvm::seq(phases), [&](int64_t k) {
    return run.place(row, (period - lane) * phases + k * width + lane);
  });
}

Values Interleaving::zip(Emitter &e, Values byPhase, int64_t width) {
  int64_t phases = std::ssize(byPhase);
  if (phases == 1)
    return byPhase;
  for (Value &value : byPhase)
    value = e.broadcast(value, width);
  return llvm::map_to_vector(llvm::seq(phases), [&](int64_t k) {
    Value zipped = byPhase.front();
    for (int64_t phase : llvm::seq(phases)) {
      auto pick = [&](int64_t lane) {
        int64_t offset = k * width + lane;
        return offset % phases == phase ? width + offset / phases : lane;
      };
      zipped = e.create<vector::ShuffleOp>(
          zipped, byPhase[phase], llvm::map_to_vector(llvm::seq(width), pick));
    }
    return zipped;
  });
}

} // namespace frit
