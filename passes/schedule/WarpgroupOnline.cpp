// The schedule for online reductions on a target with warpgroups.
//
// The matrix units should never wait for the weights. So a consumer starts the
// scores of one block of keys together with the mix of the block before, and
// weighs the scores while that mix runs. The consumers also take turns to start
// their products, so that one's run while another weighs.

#include "passes/analysis/SizeAnalysis.h"
#include "passes/schedule/GpuTiles.h"
#include "passes/schedule/OnlineRows.h"
#include "passes/schedule/Warpgroups.h"

using namespace mlir;

namespace frit {

namespace {
class WarpgroupOnline {
public:
  WarpgroupOnline(Evaluator &evaluator, const OnlineReduction &online);

  bool plan();
  void schedule();

private:
  /// What a consumer hands from one block of keys to the next.
  struct Progress {
    /// For each mix: its sums, and the weights that are yet to be mixed in.
    SmallVector<Values, 2> sums, pairs;
    /// By which the sums are to be scaled before that.
    Values factors;
    Values state;

    SmallVector<Values *> getParts();
    Values flatten();
    void assign(ArrayRef<Value> values);
  };

  static int64_t countBytes(ArrayRef<PanelFactor> factors);
  int64_t countScratch() const;
  int64_t countSpareRegisters() const;
  void takeKeys(IndexExpr block, IndexExpr position);
  using TileBody = function_ref<void(IndexExpr round, IndexExpr position,
                                     IndexExpr firstBlock, IndexExpr blocks)>;
  void forEachTile(TileBody body);
  void loadTile(IndexExpr round, IndexExpr position, IndexExpr firstBlock,
                IndexExpr blocks);
  void computeTile(IndexExpr round, IndexExpr position, IndexExpr firstBlock,
                   IndexExpr blocks);
  SmallVector<Values, 2> startScores(IndexExpr round, IndexExpr position);
  OnlineRows::Step weigh(SmallVector<Values, 2> scores, int64_t pending,
                         IndexExpr position, Values &state);
  void startMixes(IndexExpr position, Progress &progress);
  void awaitMixes(IndexExpr position, Progress &progress);
  void keep(OnlineRows::Step step, Progress &progress);
  void meet(IndexExpr group, bool passing);

  Evaluator &evaluator;
  Emitter &e;
  const OnlineReduction &online;
  OnlineRows rows;
  std::deque<TileSide> depths;
  SmallVector<PanelFactor, 2> queries, keys, values;
  /// Whether the copy engine brings the queries' factors.
  bool copiesQueries = false;
  int64_t consumers = 2, stages = 2, queryStages = 1;
  Shape tiles;
  std::optional<Warpgroups> threads;
  std::optional<PanelStores> stores;
  Ring *queryRing = nullptr, *keyRing = nullptr, *valueRing = nullptr;
};
} // namespace

SmallVector<Values *> WarpgroupOnline::Progress::getParts() {
  SmallVector<Values *> parts = {&factors, &state};
  for (Values &part : llvm::concat<Values>(sums, pairs))
    parts.push_back(&part);
  return parts;
}

Values WarpgroupOnline::Progress::flatten() {
  Values all;
  for (Values *part : getParts())
    all.append(*part);
  return all;
}

void WarpgroupOnline::Progress::assign(ArrayRef<Value> values) {
  for (Values *part : getParts())
    for (Value &value : *part)
      value = values.consume_front();
}

//===----------------------------------------------------------------------===//
// Planning
//===----------------------------------------------------------------------===//

WarpgroupOnline::WarpgroupOnline(Evaluator &evaluator,
                                 const OnlineReduction &online)
    : evaluator(evaluator), e(evaluator.emitter), online(online),
      rows(evaluator, online) {
  for (const OnlineReduction::Product &score : online.scores) {
    depths.push_back(
        {Ranges(ArrayRef(score.node->exprs)), rows.columns.first, 0});
    TileSide &depth = depths.back();
    depth.size = depth.cover(16);
    queries.emplace_back(evaluator, score.own, rows.queries, depth);
    keys.emplace_back(evaluator, score.shared, rows.keys, depth);
  }
  for (const OnlineReduction::Product &mix : online.mixes)
    values.emplace_back(evaluator, mix.shared, rows.columns, rows.keys);
}

int64_t WarpgroupOnline::countBytes(ArrayRef<PanelFactor> factors) {
  int64_t bytes = 0;
  for (const PanelFactor &factor : factors)
    bytes += factor.getStageBytes();
  return bytes;
}

int64_t WarpgroupOnline::countScratch() const {
  return queryStages * countBytes(queries) +
         stages * (countBytes(keys) + countBytes(values)) +
         consumers * PanelStores::kBytesPerGroup + 2 * kernel::kPanelAlignment;
}

int64_t WarpgroupOnline::countSpareRegisters() const {
  return (consumers == 1 ? 200 : 176) - std::ssize(keys) * rows.keys.size / 2 -
         std::ssize(values) * (rows.columns.size / 2 + rows.keys.size / 4);
}

bool WarpgroupOnline::plan() {
  constexpr int64_t kFewestQueries = 33;
  IndexExpr count = rows.queries.countAll();
  if (count.getInterval().high < kFewestQueries || online.keys.size() != 1)
    return false;
  auto setConsumers = [&](int64_t number) {
    rows.queries.size = (consumers = number) * kGroupRows;
    tiles = {e.algebra.countPoints(online.batch),
             ceilDiv(count, rows.queries.size)};
    return estimate(e.algebra.getProduct(tiles));
  };
  if (setConsumers(2) * 2 <= double(e.target.processors) ||
      estimate(count) <= kGroupRows || e.hasFewResults)
    setConsumers(1);

  rows.columns.size = rows.columns.cover(kPanel);
  auto fits = [&] {
    return countSpareRegisters() >= 0 &&
           countScratch() <= e.target.scratchBytes;
  };
  rows.keys.size = fitPowerOfTwo(rows.keys.countAll(), kPanel, 128);
  if (!fits() || e.hasFewResults)
    rows.keys.size = kPanel;
  if (!fits())
    setConsumers(1);
  if (!fits())
    return false;
  for (int64_t *more : {&queryStages, &stages}) {
    *more += 1;
    *more -= !fits();
  }

  auto plan = [](PanelFactor &factor) { return factor.plan(); };
  IndexExpr few =
      std::numeric_limits<int32_t>::max() / 2 - e.algebra.getProduct(tiles);
  if (!llvm::all_of(keys, plan) || !llvm::all_of(values, plan) ||
      !e.canRequire(few))
    return false;
  e.require(few);
  copiesQueries = llvm::all_of(queries, plan);
  if (!copiesQueries)
    queryStages = 1;
  return true;
}

//===----------------------------------------------------------------------===//
// The producer
//===----------------------------------------------------------------------===//

/// `position` is that of the tile's first block in the rings of keys and
/// values.
void WarpgroupOnline::forEachTile(TileBody body) {
  IndexExpr period = e.algebra.getConstant(2 * stages);
  Type i32 = e.builder.getI32Type();
  threads->forEachTile(
      /*uneven=*/true, {e.zero(i32)},
      [&](IndexExpr round, IndexExpr tile, const Values &carried) {
        rows.moveToQueries(e.algebra.unflatten(tile, tiles));
        auto [first, count] = rows.findBlocks();
        IndexExpr position = e.name(carried[0], period);
        body(round, position, first, count);
        return Values{e.index((position + count) % period, i32)};
      });
}

void WarpgroupOnline::loadTile(IndexExpr round, IndexExpr position,
                               IndexExpr firstBlock, IndexExpr blocks) {
  auto load = [&](MutableArrayRef<PanelFactor> factors, Ring &ring,
                  IndexExpr at) {
    ring.reserve(at, countBytes(factors));
    for (PanelFactor &factor : factors)
      factor.load(rows.batch, ring, at, threads->block);
  };
  if (copiesQueries)
    load(queries, *queryRing, round);
  // The values are needed a block later than the keys.
  rows.moveTo(firstBlock);
  load(keys, *keyRing, position);
  e.loop(blocks, [&](IndexExpr k) {
    e.when({blocks - 2 - k}, [&] {
      rows.moveTo(firstBlock + k + 1);
      load(keys, *keyRing, position + k + 1);
    });
    rows.moveTo(firstBlock + k);
    load(values, *valueRing, position + k);
  });
}

//===----------------------------------------------------------------------===//
// The consumers
//===----------------------------------------------------------------------===//

/// Waits for the turn of `group`, or gives it its turn.
void WarpgroupOnline::meet(IndexExpr group, bool passing) {
  if (consumers > 1)
    e.create<kernel::MeetOp>(
        e.index(1 + group % consumers, e.builder.getI32Type()),
        2 * kGroupThreads, passing);
}

void WarpgroupOnline::takeKeys(IndexExpr block, IndexExpr position) {
  rows.moveTo(block);
  rows.prefetch(getFragmentPatch(e, threads->thread, rows.keys.size),
                countSpareRegisters());
  keyRing->awaitFilled(position);
}

SmallVector<Values, 2> WarpgroupOnline::startScores(IndexExpr round,
                                                    IndexExpr position) {
  SmallVector<Values, 2> scores;
  for (auto [own, shared] : llvm::zip_equal(queries, keys))
    scores.push_back(shared.multiply(position, own, round, threads->group, {}));
  return scores;
}

OnlineRows::Step WarpgroupOnline::weigh(SmallVector<Values, 2> scores,
                                        int64_t pending, IndexExpr position,
                                        Values &state) {
  for (Values &score : scores)
    score = awaitProducts(e, score, pending);
  keyRing->release(position, threads->lane);
  OnlineRows::Step step = rows.absorb(
      getFragmentPatch(e, threads->thread, rows.keys.size), scores, state);
  // This wait is a loop, and so keeps the assembler from moving the next wait
  // for products up before the weights.
  valueRing->awaitFilled(position);
  return step;
}

void WarpgroupOnline::keep(OnlineRows::Step step, Progress &progress) {
  for (Values &weights : step.weights) {
    for (Value &weight : weights)
      weight = e.convert(weight, online.getNarrowType());
    weights = toFragmentOrder(weights);
  }
  progress.pairs.assign(step.weights);
  progress.factors = step.factors;
}

void WarpgroupOnline::startMixes(IndexExpr position, Progress &progress) {
  for (auto [number, sums] : llvm::enumerate(progress.sums))
    rows.rescale(number, progress.factors, sums);
  for (auto [factor, pairs, sums] :
       llvm::zip_equal(values, progress.pairs, progress.sums))
    sums = factor.multiply(position, pairs, e.unpack(toFragmentOrder(sums)));
}

void WarpgroupOnline::awaitMixes(IndexExpr position, Progress &progress) {
  for (Values &sums : progress.sums)
    sums = awaitProducts(e, sums, /*pending=*/0);
  valueRing->release(position, threads->lane);
}

void WarpgroupOnline::computeTile(IndexExpr round, IndexExpr position,
                                  IndexExpr firstBlock, IndexExpr blocks) {
  if (copiesQueries)
    queryRing->awaitFilled(round);
  else
    for (PanelFactor &factor : queries)
      factor.compute(rows.batch, *threads);
  Patch results = getFragmentPatch(e, threads->thread, rows.columns.size);
  Progress progress;
  progress.sums.assign(values.size(), Values(2 * results.columns.size(),
                                             threads->getOpaqueZero()));
  progress.state = rows.start(results);
  stores->prefetch(rows.batch, *threads,
                   blocks == 1 ? countSpareRegisters() / 2 : 0);
  takeKeys(firstBlock, position);
  keep(weigh(startScores(round, position), 0, position, progress.state),
       progress);

  progress.assign(e.loop(
      blocks - 1, progress.flatten(), [&](IndexExpr k, const Values &carried) {
        progress.assign(carried);
        takeKeys(firstBlock + k + 1, position + k + 1);
        meet(threads->group, /*passing=*/false);
        SmallVector<Values, 2> scores = startScores(round, position + k + 1);
        startMixes(position + k, progress);
        meet(threads->group + 1, /*passing=*/true);
        OnlineRows::Step step =
            weigh(scores, std::ssize(values), position + k + 1, progress.state);
        awaitMixes(position + k, progress);
        keep(step, progress);
        return progress.flatten();
      }));
  if (copiesQueries)
    queryRing->release(round, threads->lane);

  startMixes(position + blocks - 1, progress);
  rows.finishRows(results, progress.state);
  awaitMixes(position + blocks - 1, progress);
  rows.defineMixes(results, progress.sums);
  stores->run(rows.batch, *threads);
}

void WarpgroupOnline::schedule() {
  threads.emplace(e, e.algebra.getProduct(tiles), consumers);
  queryRing = &threads->addRing(queryStages);
  keyRing = &threads->addRing(stages);
  valueRing = &threads->addRing(stages);
  for (PanelFactor &factor : queries)
    factor.allocate(queryStages, copiesQueries);
  for (PanelFactor &factor : llvm::concat<PanelFactor>(keys, values))
    factor.allocate(stages);
  stores.emplace(evaluator, rows.getColumnStores(), rows.queries, rows.columns);
  stores->allocate(consumers);

  auto produce = [&] { forEachTile([&](auto... at) { loadTile(at...); }); };
  threads->run(produce, [&] {
    rows.share(threads->thread, consumers * kGroupThreads, /*count=*/4);
    e.when({threads->group - (consumers - 1)},
           [&] { meet(threads->group + 1, /*passing=*/true); });
    forEachTile([&](auto... at) { computeTile(at...); });
    stores->finish();
  });
}

bool scheduleOnlineOnWarpgroups(Evaluator &evaluator,
                                const OnlineReduction &online) {
  if (!evaluator.emitter.target.warpgroups || !online.getNarrowType())
    return false;
  WarpgroupOnline schedule(evaluator, online);
  if (!schedule.plan())
    return false;
  schedule.schedule();
  return true;
}

} // namespace frit
