// Shares the depth of a product among several blocks (split-K).

#include "passes/schedule/Schedules.h"
#include "passes/schedule/product/Product.h"

using namespace mlir;

namespace frit {

/// The first ranges of the depth: as few as can have `splits` parts, but not
/// the last of several.
static Ranges getSplitRanges(const MatrixProduct &product, int64_t splits) {
  Ranges first = {product.depth.front()};
  while (first.size() + 1 < product.depth.size() &&
         !first[0].getAlgebra().countPoints(first).isMultipleOf(splits))
    first.push_back(product.depth[first.size()]);
  return first;
}

/// The parts into which to cut the depth, so that the smallest tiles fill a
/// GPU.
static int64_t countSplits(Evaluator &evaluator, const MatrixProduct &product) {
  constexpr int64_t kTile = 64, kShortest = 512, kWorthALaunch = 2048;
  Emitter &e = evaluator.emitter;
  auto count = [&](const Ranges &ranges) {
    return e.algebra.countPoints(ranges);
  };
  std::optional<int64_t> depth = count(product.depth).getConstant();
  std::optional<int64_t> tiles =
      (count(product.batch) * ceilDiv(count(product.lhs.ranges), kTile) *
       ceilDiv(count(product.rhs.ranges), kTile))
          .getConstant();
  // An index that comes from the product must have the whole of it.
  bool givesIndex = llvm::any_of(evaluator.formula.getNodes(), [&](auto *node) {
    return node->kind == Node::Clamp &&
           llvm::is_contained(Formula::collect(node), product.node);
  });
  if (!e.target.isGpu() || !tiles || depth < kWorthALaunch || givesIndex ||
      !product.node->type.isF32() || e.getHostWork().secondLaunch ||
      !e.hasRoomForBuffer())
    return 1;
  int64_t splits = std::min(e.target.processors / *tiles, *depth / kShortest);
  // A depth of several axes seldom suits TMA, and small tiles that threads load
  // need several blocks on each processor.
  constexpr int64_t kResident = 4;
  if (product.depth.size() > 1)
    splits = std::max(splits, std::min(kResident * e.target.processors / *tiles,
                                       *depth / kWorthALaunch));
  if (splits <= 1)
    return 1;
  IndexExpr outer = count(getSplitRanges(product, splits));
  while (splits > 1 &&
         !(outer.isMultipleOf(splits) && *depth / splits % 8 == 0))
    --splits;
  return splits;
}

/// `node`, with its `ranges` at the row-major `position`, which `inner` walks.
static const Node *substitute(Formula &formula, const Node *node,
                              const Ranges &ranges, IndexExpr position,
                              IndexExpr inner) {
  formula.stores.clear();
  for (const Node *operand : node->operands)
    formula.stores.push_back({operand, {}, position, {}});
  DenseMap<IndexExpr, IndexExpr> values;
  for (auto [range, value] : llvm::zip_equal(
           ranges,
           formula.getAlgebra().unflatten(position, getExtents(ranges))))
    values[range] = value;
  formula.substitute(values);
  Node copy = *node;
  copy.operands = {formula.stores[0].value, formula.stores[1].value};
  copy.exprs.erase(copy.exprs.begin(), copy.exprs.begin() + ranges.size() - 1);
  copy.exprs.front() = inner;
  return formula.add(copy);
}

bool splitDepth(Evaluator &evaluator, const MatrixProduct &product) {
  int64_t splits = countSplits(evaluator, product);
  if (splits <= 1)
    return false;
  const Node *contraction = product.node;
  Emitter &e = evaluator.emitter;
  Formula &formula = evaluator.formula;
  Ranges rows = formula.rows;
  SmallVector<Store, 2> stores = formula.stores;
  Ranges whole = getSplitRanges(product, splits);
  IndexExpr each = e.algebra.countPoints(whole) / splits;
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
  Value buffer = e.addSecondLaunch(e.algebra.countPoints(formula.rows), addUp);
  formula.stores = {{partial, buffer, address, {}}};
  return true;
}

} // namespace frit
