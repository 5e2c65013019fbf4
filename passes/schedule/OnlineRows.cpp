// All that lies between the products of an online reduction.

#include "passes/schedule/OnlineRows.h"

#include "passes/schedule/Schedules.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"

#include <cmath>
#include <numbers>

using namespace mlir;

namespace frit {

OnlineRows::OnlineRows(Evaluator &evaluator, const OnlineReduction &online)
    : kept(evaluator.formula, online), queries{{online.query}, {}, 0},
      keys{online.keys, {}, 0},
      columns{online.columns, evaluator.emitter.algebra.getConstant(0), 0},
      evaluator(evaluator), e(evaluator.emitter), online(online),
      sharer(columns.first) {}

void OnlineRows::share(IndexExpr thread, int64_t threads, int64_t count) {
  merger.emplace(e, thread, threads);
  sharers = count;
  sharer = thread % count;
}

void OnlineRows::moveToQueries(ArrayRef<IndexExpr> numbers) {
  IndexExpr down = ceilDiv(queries.countAll(), queries.size);
  batch = Point().with(online.batch, numbers[0]);
  queries.first =
      e.name(kept.growsWithQueries() ? down - 1 - numbers[1] : numbers[1],
             down) *
      queries.size;
}

std::pair<IndexExpr, IndexExpr> OnlineRows::findBlocks() {
  auto [first, count] = kept.findBlocks(batch, queries, keys.size);
  IndexExpr all = max(ceilDiv(keys.countAll(), keys.size), 1);
  return {e.name(min(first, all - 1), all), e.name(count - 1, all) + 1};
}

void OnlineRows::moveTo(IndexExpr block) {
  keys.first =
      e.name(block, max(ceilDiv(keys.countAll(), keys.size), 1)) * keys.size;
}

Value OnlineRows::number(double value) {
  return e.constant(e.builder.getF32FloatAttr(float(value)));
}

void OnlineRows::prefetch(const Patch &patch, int64_t registers) {
  SmallVector<const Node *> roots = online.getTerms();
  if (online.top)
    roots.push_back(online.top->operands[0]);
  evaluator.prefetch(roots, patch.place(batch, queries, keys), registers);
}

Values OnlineRows::start(const Patch &patch) {
  Values state;
  for (size_t row = 0; row < patch.rows.size(); ++row) {
    if (online.top)
      state.push_back(number(-HUGE_VAL));
    state.append(online.sums.size(),
                 e.broadcast(number(0), e.countLanes(patch.columns[0])));
  }
  return state;
}

/// Each of `nodes` over `patch`, and `fill` past the last key. Tiles of which
/// no key is masked take a branch without the masks.
Values OnlineRows::evaluateKept(ArrayRef<const Node *> nodes,
                                const Patch &patch, double fill) {
  SmallVector<Point> points = patch.place(batch, queries, keys);
  int64_t width = e.countLanes(patch.columns[0]);
  TypedAttr outside = e.builder.getF32FloatAttr(float(fill));
  auto compute = [&](bool masks) {
    Values values;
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
  Conditions whole = kept.keepAll(batch, queries, keys);
  whole.push_back(keys.countAll() - keys.first - keys.size);
  return e.choose(
      whole, [&] { return compute(false); }, [&] { return compute(true); });
}

/// Combines a vector's lanes, and the threads that share its row.
Value OnlineRows::mergeRow(const Node *reduction, Value partial) {
  Accumulator accumulator(evaluator, reduction);
  Values total = accumulator.mergeLanes({partial});
  return merger ? merger->merge(accumulator, total, 1, sharers)[0] : total[0];
}

/// exp((value - top) * scale). The difference comes first, since it is exact
/// where it matters, however large the two are.
Value OnlineRows::weigh(Value value, Value top) {
  Value x = e.apply<arith::SubFOp>(value, top);
  if (online.getNarrowType() && e.target.isGpu())
    return e.create<math::Exp2Op>(
        e.apply<arith::MulFOp>(x, number(online.scale * std::numbers::log2e)),
        arith::FastMathFlags::afn);
  return e.create<math::ExpOp>(e.apply<arith::MulFOp>(x, number(online.scale)));
}

OnlineRows::Step OnlineRows::absorb(const Patch &patch, ArrayRef<Values> scores,
                                    Values &state) {
  SmallVector<Point> points = patch.place(batch, queries, keys);
  for (auto [score, values] : llvm::zip_equal(online.scores, scores))
    for (auto [point, value] : llvm::zip_equal(points, values))
      evaluator.define(score.node, point, value);
  size_t perRow = patch.columns.size(), rows = patch.rows.size();
  size_t stateSize = state.size() / rows;
  auto fold = [&](const Node *reduction, Value first, ArrayRef<Value> others) {
    Accumulator accumulator(evaluator, reduction);
    for (Value other : others)
      first = accumulator.merge(first, other)[0];
    return first;
  };

  Step step;
  if (online.top) {
    Values logits = evaluateKept(online.top->operands, patch, -HUGE_VAL);
    for (size_t row = 0; row < rows; ++row) {
      ArrayRef<Value> own = ArrayRef(logits).slice(row * perRow, perRow);
      Value &top = state[row * stateSize], before = top;
      top = fold(online.top, before,
                 mergeRow(online.top, fold(online.top, own[0], own.slice(1))));
      Value shift = e.create<arith::SelectOp>(
          e.create<arith::CmpFOp>(arith::CmpFPredicate::OEQ, top,
                                  number(-HUGE_VAL)),
          number(0), top);
      step.factors.push_back(weigh(before, shift));
      for (auto [k, logit] : llvm::enumerate(own))
        evaluator.define(online.weight, points[row * perRow + k],
                         weigh(logit, shift));
    }
  }

  Values terms = evaluateKept(online.getTerms(), patch, 0);
  ArrayRef<Value> rest = terms;
  for (auto [k, sum] : llvm::enumerate(online.sums)) {
    for (size_t row = 0; row < rows; ++row) {
      Value &total = state[(row + 1) * stateSize - online.sums.size() + k];
      if (online.isWeighted(sum))
        total = e.apply<arith::MulFOp>(total, step.factors[row]);
      total = fold(sum, total, rest.take_front(perRow));
      rest = rest.drop_front(perRow);
    }
  }
  for (; !rest.empty(); rest = rest.drop_front(points.size()))
    step.weights.emplace_back(rest.take_front(points.size()));
  return step;
}

void OnlineRows::rescale(size_t number, ArrayRef<Value> factors,
                         MutableArrayRef<Value> sums) {
  if (online.isWeighted(online.mixes[number].node))
    for (auto [k, sum] : llvm::enumerate(sums))
      sum = e.apply<arith::MulFOp>(sum,
                                   factors[k * factors.size() / sums.size()]);
}

void OnlineRows::store(ArrayRef<Store> stores, const Point &point,
                       Conditions conditions) {
  conditions.append(point.getBounds(online.query));
  evaluator.store(stores, point, conditions);
}

void OnlineRows::finishRows(const Patch &patch, const Values &state) {
  auto stores = llvm::filter_to_vector(
      online.stores, [](const Store &store) { return store.ranges.empty(); });
  const Value *next = state.begin();
  for (IndexExpr row : patch.rows) {
    Point point = queries.place(batch, row);
    if (online.top)
      evaluator.define(online.top, point, *next++);
    for (const Node *sum : online.sums)
      evaluator.define(sum, point, mergeRow(sum, *next++));
    store(stores, point, {-sharer});
  }
}

void OnlineRows::defineMixes(const Patch &patch, ArrayRef<Values> mixes) {
  SmallVector<Point> points = patch.place(batch, queries, columns);
  for (auto [mix, values] : llvm::zip_equal(online.mixes, mixes))
    for (auto [point, value] : llvm::zip_equal(points, values))
      evaluator.define(mix.node, point, value);
}

SmallVector<Store> OnlineRows::getColumnStores() const {
  return llvm::filter_to_vector(
      online.stores, [](const Store &store) { return !store.ranges.empty(); });
}

void OnlineRows::finish(const Patch &patch, const Values &state,
                        ArrayRef<Values> mixes) {
  finishRows(patch, state);
  defineMixes(patch, mixes);
  for (const Point &point : patch.place(batch, queries, columns))
    store(getColumnStores(), point, {});
}

void scheduleOnline(Evaluator &evaluator, const OnlineReduction &online) {
  if (!evaluator.emitter.target.isGpu())
    scheduleOnlineOnCpu(evaluator, online);
  else if (!scheduleOnlineOnWarpgroups(evaluator, online))
    scheduleOnlineOnGpu(evaluator, online);
}

} // namespace frit
