// The schedule for steps that must run in order, and lie side by side in
// memory.
//
// Step by step, each row would touch a cache line of its own for one element.
// So a tile of steps is loaded and stored in vectors along the steps. A GPU's
// thread takes one row, and picks its steps from the lanes. A CPU takes as many
// rows as steps, and transposes the tile so that its lanes lie across the rows.

#include "passes/schedule/scan/ScalarScans.h"

#include "passes/analysis/SizeAnalysis.h"
#include "passes/schedule/emit/Accesses.h"
#include "passes/schedule/emit/Arithmetic.h"
#include "passes/schedule/emit/ResumableLoop.h"
#include "passes/schedule/tiles/cpu/Packing.h"

using namespace mlir;

namespace frit {

namespace {
class TiledScan {
public:
  TiledScan(Evaluator &evaluator, int64_t width, int64_t tile);
  void scheduleOnCpu();
  void scheduleOnGpu();

private:
  SmallVector<Point> getRuns(IndexExpr first);
  Values loadRuns(IndexExpr first);
  Values toSteps(ArrayRef<Value> runs);
  Values toRuns(Values steps);
  void takeStep(const Point &at, MutableArrayRef<Value> states);
  Values takeTile(IndexExpr first, Values states, ArrayRef<Value> loaded);
  Values getInitialStates();
  void storeFinalStates(const Values &states);

  Evaluator &evaluator;
  Emitter &e;
  Formula &formula;
  /// The steps in a vector and in a tile, and the rows that take them together.
  int64_t width, tile, lanes;
  IndexExpr time, tiles;
  Point row;
  /// The accesses that run along the steps, and the other stores of a step.
  SmallVector<const Node *> loads;
  SmallVector<Store, 2> stores, scattered;
};
} // namespace

TiledScan::TiledScan(Evaluator &evaluator, int64_t width, int64_t tile)
    : evaluator(evaluator), e(evaluator.emitter), formula(evaluator.formula),
      width(width), tile(tile), lanes(e.target.isGpu() ? 1 : width),
      time(formula.time), tiles(ceilDiv(getExtent(time), tile)) {
  for (const Node *node : formula.getNodes())
    if (node->kind == Node::Load && isContiguous(node->exprs[0], time) &&
        isKnownAhead(node) &&
        (lanes == 1 || node->dependsOn(formula.rows.back())))
      loads.push_back(node);
  for (const Store &store : formula.stores)
    if (!store.isFinal)
      (isContiguous(store.address, time) ? stores : scattered).push_back(store);
}

/// The vectors along the steps that make up the tile at step `first`.
SmallVector<Point> TiledScan::getRuns(IndexExpr first) {
  IndexExpr lane = e.getLane(width);
  SmallVector<Point> runs;
  for (int64_t k : llvm::seq(lanes * tile / width)) {
    if (lanes == 1) {
      runs.push_back(row.with(time, first + k * width + lane));
      continue;
    }
    IndexExpr last = formula.rows.back();
    runs.push_back(
        row.with(last, row[last] - lane + k).with(time, first + lane));
  }
  return runs;
}

Values TiledScan::loadRuns(IndexExpr first) {
  Values runs;
  for (const Node *load : loads)
    for (const Point &run : getRuns(first))
      runs.push_back(e.broadcast(evaluator.evaluate(load, run), width));
  return runs;
}

Values TiledScan::toSteps(ArrayRef<Value> runs) {
  if (lanes == 1)
    return e.unpack(runs);
  Values square(runs);
  transposeInRegisters(e, square);
  return square;
}

Values TiledScan::toRuns(Values steps) {
  if (lanes > 1) {
    transposeInRegisters(e, steps);
    return steps;
  }
  Values runs;
  for (int64_t first = 0; first < tile; first += width)
    runs.push_back(e.pack(ArrayRef(steps).slice(first, width)));
  return runs;
}

/// Past the last step, the states stay as they are.
void TiledScan::takeStep(const Point &at, MutableArrayRef<Value> states) {
  for (auto [carry, state] : llvm::zip_equal(formula.carries, states))
    evaluator.define(carry.state, at, state);
  evaluator.store(scattered, at);
  Value exists = e.test(at.getBounds(time));
  for (auto [carry, state] : llvm::zip_equal(formula.carries, states)) {
    Value next = e.broadcast(evaluator.evaluate(carry.next, at), lanes);
    state = exists ? select(e, exists, next, state) : next;
  }
}

Values TiledScan::takeTile(IndexExpr first, Values states,
                           ArrayRef<Value> loaded) {
  SmallVector<Point> runs = getRuns(first), steps;
  for (int64_t k : llvm::seq(tile))
    steps.push_back(row.with(time, first + k));
  for (auto [number, load] : llvm::enumerate(loads))
    evaluator.define(load, steps,
                     toSteps(loaded.slice(number * runs.size(), runs.size())));
  SmallVector<Values, 2> outputs(stores.size());
  for (const Point &step : steps) {
    takeStep(step, states);
    for (auto [store, output] : llvm::zip_equal(stores, outputs))
      output.push_back(
          e.broadcast(evaluator.evaluate(store.value, step), lanes));
  }
  for (auto [store, output] : llvm::zip_equal(stores, outputs)) {
    evaluator.define(store.value, runs, toRuns(output));
    evaluator.store(store, runs);
  }
  return states;
}

Values TiledScan::getInitialStates() {
  Values states;
  for (const Carry &carry : formula.carries) {
    states.push_back(
        e.broadcast(evaluator.evaluate(carry.initial, row), lanes));
    evaluator.hoist(carry.next, time, row);
  }
  return states;
}

void TiledScan::storeFinalStates(const Values &states) {
  Point after = row.with(time, e.algebra.makeSymbol());
  for (auto [carry, state] : llvm::zip(formula.carries, states))
    evaluator.define(carry.state, after, state);
  for (const Store &store : formula.stores)
    if (store.isFinal)
      evaluator.store(store, after);
}

void TiledScan::scheduleOnCpu() {
  ArrayRef<IndexExpr> outer = ArrayRef(formula.rows).drop_back();
  IndexExpr last = formula.rows.back(), steps = getExtent(time);
  IndexExpr strips = ceilDiv(getExtent(last), lanes);
  auto runStrip = [&](IndexExpr task) {
    row = Point()
              .with(outer, task / strips)
              .with(last, task % strips * lanes + e.getLane(lanes));
    auto takeRound = [&](IndexExpr round, Values states) {
      IndexExpr first = round * tile;
      auto take = [&] { return takeTile(first, states, loadRuns(first)); };
      return steps.isMultipleOf(tile)
                 ? take()
                 : e.choose({steps - first - tile}, take, take);
    };
    storeFinalStates(e.loop(tiles, getInitialStates(), takeRound));
  };
  e.forEachTask(e.algebra.countPoints(outer) * strips, steps * lanes, runStrip);
}

/// Each tile is loaded while the one before it is computed.
void TiledScan::scheduleOnGpu() {
  constexpr int64_t kBlock = 64;
  int64_t threads =
      std::max(std::min(kBlock, e.target.maxThreads), e.target.subgroupSize);
  auto [block, thread] =
      e.launch(ceilDiv(e.algebra.countPoints(formula.rows), threads), threads);
  row = Point().with(formula.rows, block * threads + thread);
  ResumableLoop loop(e, tiles, /*innerSteps=*/tile);
  size_t count = formula.carries.size();
  auto takeRound = [&](IndexExpr round, const Values &values) {
    Values next = loadRuns((round + 1) * tile);
    Values states =
        takeTile(round * tile, Values(ArrayRef(values).take_front(count)),
                 ArrayRef(values).drop_front(count));
    states.append(next);
    return states;
  };
  Values start = getInitialStates();
  start.append(loadRuns(e.algebra.getConstant(0)));
  loop.loop(start, takeRound,
            [&](const Values &end) { storeFinalStates(end); });
}

bool scheduleTiledScan(Evaluator &evaluator) {
  // A tile is unrolled, so costly steps get a short one.
  constexpr int64_t kTile = 8, kMostCheapNodes = 16;
  constexpr double kFewestRowsOnCpu = 4;
  const Formula &formula = evaluator.formula;
  const Target &target = evaluator.emitter.target;
  if (!hasScalarSteps(formula) || formula.rows.empty() ||
      !runsAlongSteps(formula) || estimate(getExtent(formula.time)) < kTile)
    return false;
  if (!target.isGpu()) {
    if (estimate(getExtent(formula.rows.back())) < kFewestRowsOnCpu)
      return false;
    TiledScan(evaluator, kTile, kTile).scheduleOnCpu();
    return true;
  }
  SmallVector<const Node *> roots = getValues(formula.stores);
  for (const Carry &carry : formula.carries)
    roots.push_back(carry.next);
  int64_t width =
      countLanes(roots, formula.stores, formula.time, target.vectorBytes);
  if (width == 1)
    return false;
  bool isCheap = std::ssize(formula.getNodes()) <= kMostCheapNodes;
  TiledScan(evaluator, width, isCheap ? 2 * kTile : kTile).scheduleOnGpu();
  return true;
}

} // namespace frit
