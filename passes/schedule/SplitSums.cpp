// Shares a long sum among several blocks, where results are too few to fill a
// GPU.
//
// Each block stores its partial results. The second launch is an ordinary
// reduction over the splits, and has the epilogue. That of an online reduction
// also scales each split to the greatest maximum.

#include "passes/schedule/Contraction.h"
#include "passes/schedule/OnlineRows.h"
#include "passes/schedule/Schedules.h"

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
    if (node != online.top)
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

/// Replaces `range` in the factors of `node`.
static const Node *substitute(Formula &formula, const Node *node,
                              IndexExpr range, IndexExpr value,
                              IndexExpr inner) {
  formula.stores.clear();
  for (const Node *factor : node->operands)
    formula.stores.push_back({factor, {}, range, {}});
  formula.substitute({{range, value}});
  Node copy = *node;
  copy.operands = {formula.stores[0].value, formula.stores[1].value};
  llvm::replace(copy.exprs, range, inner);
  return formula.add(copy);
}

void splitDepth(Evaluator &evaluator, const Node *contraction, int64_t splits) {
  Emitter &e = evaluator.emitter;
  Formula &formula = evaluator.formula;
  Ranges rows = formula.rows;
  SmallVector<Store, 2> stores = formula.stores;
  IndexExpr whole = contraction->exprs.front(),
            each = getExtent(whole) / splits;
  IndexExpr split = e.algebra.makeRange(e.algebra.getConstant(splits));
  IndexExpr inner = e.algebra.makeDistinctRange(each);
  const Node *partial =
      substitute(formula, contraction, whole, split * each + inner, inner);
  formula.rows.insert(formula.rows.begin(), split);
  IndexExpr address = e.algebra.flatten(formula.rows);

  auto addUp = [=, &formula](Evaluator &second, Value buffer) {
    const Node *load = formula.add({.kind = Node::Load,
                                    .type = partial->type,
                                    .exprs = {address},
                                    .source = buffer});
    DenseMap<const Node *, const Node *> totals = {
        {contraction, formula.add({.kind = Node::Reduce,
                                   .type = partial->type,
                                   .operands = {load},
                                   .exprs = {split}})}};
    formula.rows = rows;
    formula.stores = stores;
    for (Store &store : formula.stores)
      store.value = formula.replace(store.value, totals);
    scheduleReduction(second, /*byColumns=*/true);
  };
  Value buffer = e.addSequel(e.algebra.countPoints(formula.rows), addUp);
  formula.stores = {{partial, buffer, address, {}}};
}

void scheduleSumsOfParts(Evaluator &evaluator, const Ranges &rows,
                         ArrayRef<Store> totals, ArrayRef<IndexExpr> addresses,
                         IndexExpr part, Value buffer) {
  Formula &formula = evaluator.formula;
  Type f32 = Float32Type::get(formula.getContext());
  formula.rows = rows;
  formula.time = {};
  formula.carries.clear();
  formula.stores.clear();
  for (auto [total, address] : llvm::zip_equal(totals, addresses)) {
    const Node *sum = formula.add({.kind = Node::Load,
                                   .type = f32,
                                   .exprs = {address},
                                   .source = buffer});
    if (part != 0)
      sum = formula.add({.kind = Node::Reduce,
                         .type = f32,
                         .operands = {sum},
                         .exprs = {part}});
    if (total.value->type != f32)
      sum = formula.apply<arith::TruncFOp>(sum->loc, total.value->type, sum);
    formula.stores.push_back({sum, total.target, total.address, {}});
  }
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
  if (online.top)
    addPartial(online.top, {});
  for (const Node *sum : online.sums)
    addPartial(sum, {});
  for (const OnlineReduction::Product &mix : online.mixes)
    addPartial(mix.node, online.columns);

  Value buffer = e.addSequel(size, [=](Evaluator &second, Value filled) {
    combineSplits(second, online, partials, split, filled);
  });
  for (Store &partial : partials)
    partial.target = buffer;
  online.stores = partials;
  online.batch.push_back(split);
  return split;
}

} // namespace frit
