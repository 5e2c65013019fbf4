// Shares the keys of an online reduction among several blocks, where queries
// are too few to fill a GPU (flash decoding).
//
// Each block stores its partial results. The second launch scales each to the
// greatest maximum, adds them up, and runs the epilogue.

#include "passes/schedule/Schedules.h"
#include "passes/schedule/online/OnlineRows.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;

namespace frit {

/// Makes the formula that of the second launch. `partials` are the first's
/// stores.
static void combineSplits(Evaluator &evaluator, const OnlineReduction &online,
                          ArrayRef<Store> partials, IndexExpr split,
                          Value buffer) {
  Formula &formula = evaluator.formula;
  Location loc = evaluator.emitter.loc;
  Type f32 = evaluator.emitter.builder.getF32Type();
  DenseMap<const Node *, const Node *> totals;
  const Node *factor = nullptr;
  for (const Store &partial : partials) {
    const Node *node = partial.value;
    const Node *value = formula.add({.kind = Node::Load,
                                     .type = f32,
                                     .exprs = {partial.address},
                                     .source = buffer});
    if (online.isWeighted(node))
      value = formula.apply<arith::MulFOp>(loc, f32, {value, factor});
    totals[node] = formula.add({.kind = Node::Reduce,
                                .type = f32,
                                .operands = {value},
                                .exprs = {split},
                                .combiner = node->combiner});
    if (node != online.rowMax)
      continue;
    const Node *below = formula.apply<arith::SubFOp>(
        loc, f32, {value, OnlineReduction::guard(formula, totals[node])});
    factor = formula.apply<math::ExpOp>(
        loc, f32,
        formula.apply<arith::MulFOp>(
            loc, f32, {below, formula.getFloat(online.scale, f32)}));
  }
  // Each column is a row, and so stores what is one to a query again.
  formula.rows.append(online.columns);
  formula.stores.clear();
  for (const Store &store : online.stores)
    formula.stores.push_back({formula.replace(store.value, totals),
                              store.target,
                              store.address,
                              {}});
  scheduleReduction(evaluator, /*byColumns=*/true);
}

IndexExpr splitKeys(Evaluator &evaluator, OnlineReduction &online,
                    int64_t splits) {
  Emitter &e = evaluator.emitter;
  IndexExpr split = e.algebra.makeRange(e.algebra.getConstant(splits));
  IndexExpr size = e.algebra.getConstant(0);
  SmallVector<Store, 2> partials;
  auto addPartial = [&](const Node *node, const Ranges &inner) {
    Ranges all = {split};
    all.append(evaluator.formula.rows);
    all.append(inner);
    partials.push_back({node, {}, size + e.algebra.flatten(all), inner});
    size = size + ceilDiv(e.algebra.countPoints(all), 4) * 4;
  };
  if (online.rowMax)
    addPartial(online.rowMax, {});
  for (const Node *sum : online.sums)
    addPartial(sum, {});
  for (const OnlineReduction::Product &output : online.outputs)
    addPartial(output.node, online.columns);

  Value buffer = e.addSecondLaunch(size, [=](Evaluator &second, Value filled) {
    combineSplits(second, online, partials, split, filled);
  });
  for (Store &partial : partials)
    partial.target = buffer;
  online.stores = partials;
  online.batch.push_back(split);
  return split;
}

} // namespace frit
