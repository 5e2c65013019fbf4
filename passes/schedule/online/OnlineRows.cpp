// All that lies between the products of an online reduction.

#include "passes/schedule/online/OnlineRows.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"

#include <cmath>
#include <numbers>

using namespace mlir;

namespace frit {

OnlineTile::OnlineTile(const OnlineReduction &online)
    : online(online), queries{{online.query}, {}, 0}, keys{online.keys, {}, 0},
      columns{online.columns, online.query.getAlgebra().getConstant(0), 0} {
  for (const OnlineReduction::Product &score : online.scores)
    depths.push_back({Ranges(ArrayRef(score.node->exprs)), columns.first, 0});
}

StagedOnlineTile::StagedOnlineTile(const OnlineReduction &online)
    : OnlineTile(online) {
  for (auto [score, depth] : llvm::zip_equal(online.scores, depths)) {
    q.emplace_back(score.own, queries, depth);
    k.emplace_back(score.shared, keys, depth);
  }
  for (const OnlineReduction::Product &output : online.outputs)
    v.emplace_back(output.shared, columns, keys);
}

int64_t StagedOnlineTile::countSlotBytes(ArrayRef<Stage> stages) {
  int64_t bytes = 0;
  for (const Stage &stage : stages)
    bytes += stage.getSlotBytes();
  return bytes;
}

OnlineRows::OnlineRows(Evaluator &evaluator, OnlineTile &tile)
    : kept(evaluator, tile.online), evaluator(evaluator), e(evaluator.emitter),
      tile(tile), online(tile.online), sharer(e.algebra.getConstant(0)) {}

void OnlineRows::share(IndexExpr thread, int64_t threads, int64_t count) {
  merger.emplace(e, thread, threads);
  sharers = count;
  sharer = thread % count;
}

void OnlineRows::moveToQueries(ArrayRef<IndexExpr> numbers) {
  IndexExpr down = tile.queries.countTiles();
  IndexExpr number =
      kept.growsWithQueries() ? down - 1 - numbers[1] : numbers[1];
  tile.batch = Point().with(online.batch, numbers[0]);
  tile.queries.first = e.name(number, down) * tile.queries.size;
}

std::pair<IndexExpr, IndexExpr>
OnlineRows::findShareOfKeys(IndexExpr split, IndexExpr lane) const {
  KeyTiles range = findKeyTiles(lane);
  IndexExpr count = range.last + 1 - range.first;
  if (!split)
    return {range.first, count};
  IndexExpr each = ceilDiv(count, getExtent(split)),
            before = tile.batch[split] * each;
  return {range.first + before, min(count - before, each)};
}

void OnlineRows::moveToKeys(IndexExpr number) {
  tile.keys.first =
      e.name(number, max(tile.keys.countTiles(), 1)) * tile.keys.size;
}

Value OnlineRows::number(double value) {
  return e.constant(e.builder.getF32FloatAttr(float(value)));
}

void OnlineRows::loadEarly(const TileLayout &layout, int64_t registers) {
  // Most tiles then need no other mask.
  if (kept.hasBlockMasks())
    return void(kept.keepAll(tile.batch, tile.queries, tile.keys));
  SmallVector<const Node *> roots = online.getTerms();
  if (online.rowMax)
    roots.push_back(online.rowMax->operands[0]);
  evaluator.loadEarly(roots, layout.place(tile.batch, tile.queries, tile.keys),
                      registers);
}

Values OnlineRows::start(const TileLayout &layout) {
  Values state;
  for (size_t row = 0; row < layout.rows.size(); ++row) {
    if (online.rowMax)
      state.push_back(number(-HUGE_VAL));
    state.append(online.sums.size(),
                 e.broadcast(number(0), e.countLanes(layout.columns[0])));
  }
  return state;
}

/// Each of `nodes` over `layout`, and `fill` past the last key. Tiles of which
/// no key is masked take a branch without the masks.
Values OnlineRows::evaluateKept(ArrayRef<const Node *> nodes,
                                const TileLayout &layout, double fill) {
  SmallVector<Point> points = layout.place(tile.batch, tile.queries, tile.keys);
  int64_t width = e.countLanes(layout.columns[0]);
  TypedAttr outside = e.builder.getF32FloatAttr(float(fill));
  auto compute = [&](bool masks) {
    Values values;
    if (masks)
      for (const BlockMask &mask : kept.getBlockMasks())
        mask.defineOnce(evaluator, tile.batch, tile.queries, tile.keys, points);
    for (const Node *node : nodes) {
      const Node *chosen = masks ? node : kept.withoutMasks(node);
      for (const Point &point : points) {
        Value value = evaluator.evaluate(chosen, point);
        if (masks && node != online.weight)
          value = e.selectWhere(point.getBounds(online.keys), value, outside);
        values.push_back(e.broadcast(value, width));
      }
    }
    return values;
  };
  if (llvm::all_of(nodes, [&](auto *node) { return node == online.weight; }))
    return compute(/*masks=*/true);
  Conditions whole = kept.keepAll(tile.batch, tile.queries, tile.keys);
  whole.push_back(tile.keys.countAll() - tile.keys.first - tile.keys.size);
  return e.choose(
      whole, [&] { return compute(false); }, [&] { return compute(true); });
}

Value OnlineRows::fold(const Node *reduction, Value first,
                       ArrayRef<Value> others) {
  Accumulator accumulator(evaluator, reduction);
  for (Value other : others)
    first = accumulator.merge(first, other)[0];
  return first;
}

/// Combines a vector's lanes, and the threads that share its row.
Value OnlineRows::mergeRow(const Node *reduction, Value partial) {
  Accumulator accumulator(evaluator, reduction);
  Values total = accumulator.mergeLanes({partial});
  return merger ? merger->merge(accumulator, total, 1, sharers)[0] : total[0];
}

/// exp((value - maximum) * scale). The difference comes first, since it is
/// exact where it matters, however large the two are.
Value OnlineRows::weigh(Value value, Value maximum) {
  Value x = e.apply<arith::SubFOp>(value, maximum);
  if (online.getNarrowType() && e.target.isGpu())
    return e.create<math::Exp2Op>(
        e.apply<arith::MulFOp>(x, number(online.scale * std::numbers::log2e)),
        arith::FastMathFlags::afn);
  return e.create<math::ExpOp>(e.apply<arith::MulFOp>(x, number(online.scale)));
}

/// Raises each row's maximum to cover this tile, and defines the weights
/// against it. Returns the corrections.
Values OnlineRows::updateMaxima(const TileLayout &layout, Values &state) {
  const Node *node = online.rowMax;
  SmallVector<Point> points = layout.place(tile.batch, tile.queries, tile.keys);
  Tile logits = {layout, evaluateKept(node->operands, layout, -HUGE_VAL)};
  Values corrections;
  for (size_t row : llvm::seq(layout.rows.size())) {
    ArrayRef<Value> own = logits.getRow(row);
    Value &maximum = state[row * state.size() / layout.rows.size()];
    Value before = maximum;
    maximum =
        fold(node, before, mergeRow(node, fold(node, own[0], own.slice(1))));
    Value isMasked = e.create<arith::CmpFOp>(arith::CmpFPredicate::OEQ, maximum,
                                             number(-HUGE_VAL));
    Value shift = e.create<arith::SelectOp>(isMasked, number(0), maximum);
    corrections.push_back(weigh(before, shift));
    for (auto [k, logit] : llvm::enumerate(own))
      evaluator.define(online.weight, points[row * own.size() + k],
                       weigh(logit, shift));
  }
  return corrections;
}

OnlineRows::Step OnlineRows::absorb(ArrayRef<Tile> scores, Values &state) {
  const TileLayout &layout = scores.front().layout;
  SmallVector<Point> points = layout.place(tile.batch, tile.queries, tile.keys);
  for (auto [score, results] : llvm::zip_equal(online.scores, scores))
    evaluator.define(score.node, points, results.values);
  Step step;
  if (online.rowMax)
    step.corrections = updateMaxima(layout, state);

  size_t perRow = layout.columns.size(), rows = layout.rows.size();
  Values terms = evaluateKept(online.getTerms(), layout, 0);
  ArrayRef<Value> rest = terms;
  for (auto [k, sum] : llvm::enumerate(online.sums)) {
    for (size_t row = 0; row < rows; ++row) {
      Value &total =
          state[(row + 1) * state.size() / rows - online.sums.size() + k];
      if (online.isWeighted(sum))
        total = e.apply<arith::MulFOp>(total, step.corrections[row]);
      total = fold(sum, total, rest.take_front(perRow));
      rest = rest.drop_front(perRow);
    }
  }
  for (; !rest.empty(); rest = rest.drop_front(layout.size()))
    step.weights.push_back({layout, Values(rest.take_front(layout.size()))});
  return step;
}

void OnlineRows::rescale(size_t number, ArrayRef<Value> corrections,
                         Tile &sums) {
  if (online.isWeighted(online.outputs[number].node))
    for (auto [row, correction] : llvm::enumerate(corrections))
      for (Value &sum : sums.getRow(row))
        sum = e.apply<arith::MulFOp>(sum, correction);
}

void OnlineRows::store(ArrayRef<Store> stores, const Point &point,
                       Conditions conditions) {
  conditions.append(point.getBounds(online.query));
  evaluator.store(stores, point, conditions);
}

void OnlineRows::finishRows(const TileLayout &layout, const Values &state) {
  auto stores = llvm::filter_to_vector(
      online.stores, [](const Store &store) { return store.ranges.empty(); });
  const Value *next = state.begin();
  for (IndexExpr row : layout.rows) {
    Point point = tile.queries.place(tile.batch, row);
    if (online.rowMax)
      evaluator.define(online.rowMax, point, *next++);
    for (const Node *sum : online.sums)
      evaluator.define(sum, point, mergeRow(sum, *next++));
    store(stores, point, {-sharer});
  }
}

void OnlineRows::defineOutputs(ArrayRef<Tile> outputs) {
  for (auto [output, sums] : llvm::zip_equal(online.outputs, outputs))
    evaluator.define(output.node,
                     sums.layout.place(tile.batch, tile.queries, tile.columns),
                     sums.values);
}

SmallVector<Store> getColumnStores(const OnlineReduction &online) {
  return llvm::filter_to_vector(
      online.stores, [](const Store &store) { return !store.ranges.empty(); });
}

void OnlineRows::finish(const Values &state, ArrayRef<Tile> outputs) {
  const TileLayout &layout = outputs.front().layout;
  finishRows(layout, state);
  defineOutputs(outputs);
  for (const Point &point :
       layout.place(tile.batch, tile.queries, tile.columns))
    store(getColumnStores(online), point, {});
}

} // namespace frit
