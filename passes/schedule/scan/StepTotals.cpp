// The sums across rows that a scan stores in each step.

#include "passes/schedule/scan/StepTotals.h"

#include "passes/schedule/Schedules.h"

using namespace mlir;

namespace frit {

IndexExpr StepTotals::findSummed(const Formula &formula) {
  IndexExpr summed;
  for (const Store &store : formula.stores) {
    if (!store.isTotal)
      continue;
    auto lacking = llvm::filter_to_vector(formula.rows, [&](IndexExpr row) {
      return !store.address.dependsOn(row);
    });
    if (lacking.size() != 1 || (summed && summed != lacking[0]))
      return {};
    summed = lacking[0];
  }
  return summed;
}

StepTotals::StepTotals(Evaluator &evaluator, int64_t group)
    : evaluator(evaluator), e(evaluator.emitter) {
  Formula &formula = evaluator.formula;
  IndexExpr summed = findSummed(formula);
  for (const Store &store : formula.stores) {
    if (!store.isTotal)
      continue;
    totals.push_back(store);
    accumulators.emplace_back(evaluator,
                              formula.add({.kind = Node::Reduce,
                                           .type = e.builder.getF32Type(),
                                           .operands = {store.value},
                                           .exprs = {summed}}));
  }

  Ranges kept = {formula.time};
  kept.append(formula.rows);
  llvm::erase(kept, summed);
  IndexExpr parts = ceilDiv(getExtent(summed), group);
  IndexExpr part = e.algebra.makeRange(parts);
  IndexExpr length = e.algebra.countPoints(getRanges());
  IndexExpr each = e.algebra.countPoints(kept) * parts * length;
  auto getAddresses = [&](IndexExpr which) {
    return llvm::map_to_vector<2>(
        llvm::seq(std::ssize(totals)), [&](int64_t k) {
          return k * each + (e.algebra.flatten(kept) * parts + which) * length +
                 e.algebra.flatten(getRanges());
        });
  };
  addresses = getAddresses(summed / group);
  SmallVector<IndexExpr, 2> sources = getAddresses(part);
  kept.append(totals.front().ranges);
  auto addUp = [=, totals = totals](Evaluator &second, Value buffer) {
    scheduleSumsOfParts(second, kept, totals, sources, part, buffer);
  };
  partials = e.addSecondLaunch(each * std::ssize(totals), addUp);
}

void StepTotals::store(ArrayRef<Point> points, Conditions conditions,
                       function_ref<Values(Accumulator &, Values)> gather) {
  const Point &first = points.front();
  conditions.append(first.getBounds(getRanges()));
  conditions.append(first.getBounds(evaluator.formula.time));
  int64_t width = 1;
  for (IndexExpr range :
       llvm::concat<const IndexExpr>(evaluator.formula.rows, getRanges()))
    width = std::max(width, e.countLanes(first[range]));
  for (auto [accumulator, address] : llvm::zip_equal(accumulators, addresses)) {
    Values sum = accumulator.start(width);
    for (const Point &point : points)
      sum = accumulator.add(sum, point);
    e.write(gather(accumulator, sum)[0],
            {partials, first.resolve(address), conditions});
  }
}

} // namespace frit
