// The schedule for online reductions by TMA and wgmma, after FlashAttention-3.
//
// The matrix units should never wait for the softmax. So a consumer starts Q·K
// of one tile of keys together with P·V of the tile before, and computes the
// new weights while that P·V runs. The consumers also take turns to start their
// products, so that one's products run while the other computes its weights.

#include "passes/analysis/SizeAnalysis.h"
#include "passes/schedule/emit/Tunables.h"
#include "passes/schedule/online/OnlineRows.h"
#include "passes/schedule/online/TaskOrder.h"
#include "passes/schedule/tiles/Multiplier.h"

using namespace mlir;

namespace frit {

namespace {
class HopperOnline : StagedOnlineTile {
public:
  HopperOnline(Evaluator &evaluator, const OnlineReduction &online)
      : StagedOnlineTile(online), evaluator(evaluator), e(evaluator.emitter),
        rows(evaluator, *this) {}

  Refusal plan();
  void schedule();

private:
  /// What a consumer hands from one tile of keys to the next.
  struct Progress {
    /// For each output: its sums, and the weights that it has yet to take in.
    SmallVector<Tile, 2> sums;
    SmallVector<LeftOperand, 2> weights;
    /// By which the sums are to be scaled before that.
    Values corrections;
    Values state;
    /// The number of the latest tile of keys.
    Values tile;

    SmallVector<Values *> getParts();
    Values flatten();
    void assign(ArrayRef<Value> values);
  };
  /// A tile of queries: the block's round, the position of its first keys in
  /// the pipelines, the numbers of its first and last tile of keys, and how
  /// many tiles it takes.
  struct Task {
    IndexExpr round, position, first, last, count;
  };

  void setConsumers(int64_t count);
  int64_t countSpareRegisters() const;
  bool fits() const;
  bool chooseTile();
  bool hasManyShortTasks();
  void forEachTask(function_ref<void(const Task &)> body);
  IndexExpr findNextKeys(const Task &task, Value before);
  void load(const Task &task);
  void compute(const Task &task);
  void takeQueries(const Task &task);
  void takeKeys(const Task &task, IndexExpr step, IndexExpr tile);
  SmallVector<Values, 2> startScores(const Task &task, IndexExpr step);
  OnlineRows::Step weigh(ArrayRef<Values> scores, int64_t pending,
                         IndexExpr position, Values &state);
  void keep(const OnlineRows::Step &step, Progress &progress);
  SmallVector<Values, 2> startOutputs(IndexExpr position, Progress &progress);
  void finishOutputs(IndexExpr position, ArrayRef<Values> sums,
                     Progress &progress);

  Evaluator &evaluator;
  Emitter &e;
  OnlineRows rows;
  /// Whether TMA brings Q. Otherwise the consumers compute it.
  bool loadsQueries = false;
  int64_t consumers = 2, slots = 2, querySlots = 1;
  Shape tiles;
  std::optional<Warpgroups> threads;
  std::optional<TmaStores> stores;
  std::unique_ptr<Multiplier> wgmma;
  Pipeline *qPipeline = nullptr, *kPipeline = nullptr, *vPipeline = nullptr;
};
} // namespace

SmallVector<Values *> HopperOnline::Progress::getParts() {
  SmallVector<Values *> parts = {&corrections, &state, &tile};
  for (Tile &each : sums)
    parts.push_back(&each.values);
  for (LeftOperand &operand : weights)
    parts.push_back(&operand.registers);
  return parts;
}

Values HopperOnline::Progress::flatten() {
  Values all;
  for (Values *part : getParts())
    all.append(*part);
  return all;
}

void HopperOnline::Progress::assign(ArrayRef<Value> values) {
  for (Values *part : getParts())
    for (Value &value : *part)
      value = values.consume_front();
}

//===----------------------------------------------------------------------===//
// Planning
//===----------------------------------------------------------------------===//

void HopperOnline::setConsumers(int64_t count) {
  consumers = count;
  queries.size = consumers * kWarpgroupRows;
  tiles = {e.algebra.countPoints(online.batch), queries.countTiles()};
}

/// A thread holds half a row of each score and output, and a quarter of a row
/// of registers for each output's 16-bit weights.
int64_t HopperOnline::countSpareRegisters() const {
  // A lone consumer's threads have 255 registers, and those of two have 240.
  // The rest of those go to addresses, the state and the softmax.
  constexpr int64_t kOfOneConsumer = 200, kOfTwoConsumers = 176;
  int64_t held = std::ssize(k) * keys.size / 2 +
                 std::ssize(v) * (columns.size / 2 + keys.size / 4);
  return (consumers == 1 ? kOfOneConsumer : kOfTwoConsumers) - held;
}

bool HopperOnline::fits() const {
  int64_t bytes = querySlots * countSlotBytes(q) +
                  slots * (countSlotBytes(k) + countSlotBytes(v)) +
                  consumers * TmaStores::kBytesPerConsumer +
                  2 * kernel::kSwizzleAlignment;
  return countSpareRegisters() >= 0 && bytes <= e.target.scratchBytes;
}

/// Starts from the largest tile, and gives up keys before queries.
bool HopperOnline::chooseTile() {
  int64_t width = getSwizzleWidth(online.getNarrowType());
  setConsumers(2);
  bool areFew = estimate(e.algebra.getProduct(tiles)) * 2 <=
                    double(e.target.processors) ||
                estimate(queries.countAll()) <= kWarpgroupRows ||
                e.hasFewResults;
  setConsumers(tune(e, "consumers", areFew ? 1 : 2, 1, 2));
  columns.size = columns.cover(width);
  keys.size = tune(e, "keys", fitPowerOfTwo(keys.countAll(), width, 2 * width),
                   width, 2 * width);
  if (!fits() || e.hasFewResults)
    keys.size = width;
  if (!fits())
    setConsumers(1);
  if (!fits())
    return false;
  for (int64_t *count : {&querySlots, &slots}) {
    ++*count;
    if (!fits())
      --*count;
  }
  return true;
}

/// So it is with attention in small windows. Nothing overlaps within a task,
/// while several blocks on mma.sync share a processor.
bool HopperOnline::hasManyShortTasks() {
  constexpr int64_t kMany = 8, kLongest = 256;
  double longest =
      std::max(estimate(queries.countAll()), estimate(keys.countAll()));
  double tasks = estimate(e.algebra.countPoints(online.batch));
  return longest <= kLongest && tasks >= double(e.target.processors) &&
         !tune(e, "wgmma",
               longest > kWarpgroupRows ||
                   tasks < double(kMany * e.target.processors),
               {0, 1});
}

Refusal HopperOnline::plan() {
  Type type = online.getNarrowType();
  const MatrixInstruction *instruction =
      type ? e.target.getWgmma(type) : nullptr;
  if (!instruction)
    return "its operands are not all of one 16-bit type";
  if (queries.countAll().getInterval().high <= instruction->m / 2)
    return "its queries fill at most half of a warpgroup's rows";
  if (online.keys.size() != 1)
    return "its keys have several axes";
  if (hasManyShortTasks())
    return "its tasks have one step each, which a block would take in turn";
  for (TileSide &depth : depths)
    depth.size = depth.cover(instruction->k);
  for (Stage &stage : getStages())
    stage.isSwizzled = true;
  if (!chooseTile())
    return "a tile does not fit in registers and shared memory";
  for (Stage &stage : llvm::concat<Stage>(k, v))
    if (Refusal refusal = stage.planTma(evaluator))
      return "the operand of its keys or values " + *refusal;
  IndexExpr few =
      std::numeric_limits<int32_t>::max() / 2 - e.algebra.getProduct(tiles);
  if (!e.canRequire(few))
    return "it may have 2^30 tiles or more";
  e.require(few);
  loadsQueries = llvm::none_of(
      q, [&](Stage &stage) { return stage.planTma(evaluator).has_value(); });
  if (!loadsQueries) {
    querySlots = 1;
    for (Stage &stage : q)
      stage.computeInRegisters();
  }
  return {};
}

//===----------------------------------------------------------------------===//
// The producer
//===----------------------------------------------------------------------===//

void HopperOnline::forEachTask(function_ref<void(const Task &)> body) {
  IndexExpr period = e.algebra.getConstant(2 * slots);
  int64_t together = rows.kept.growsWithQueries()
                         ? balanceTriangles(tiles, e.target.processors)
                         : 1;
  auto takeTile = [&](IndexExpr round, IndexExpr tile, const Values &carried) {
    rows.moveToQueries(locateTask(e, tile, tiles, together));
    auto [first, last, count] = rows.findKeyTiles(threads->lane);
    IndexExpr position = e.name(carried[0], period);
    body({round, position, first, last, count});
    return Values{e.word((position + count) % period)};
  };
  threads->forEachTile(/*zigzag=*/true, {e.zero(e.builder.getI32Type())},
                       takeTile);
}

IndexExpr HopperOnline::findNextKeys(const Task &task, Value before) {
  return rows.kept.findNext(batch, queries, keys, before, task.last,
                            /*direction=*/1);
}

void HopperOnline::load(const Task &task) {
  auto load = [&](ArrayRef<Stage> stages, Pipeline &pipeline,
                  IndexExpr position) {
    pipeline.acquire(position, countSlotBytes(stages));
    for (const Stage &stage : stages)
      stage.load(evaluator, batch, pipeline, position, threads->block);
  };
  if (loadsQueries)
    load(q, *qPipeline, task.round);
  // The consumers need each V a step later than its K.
  rows.moveToKeys(task.first);
  load(k, *kPipeline, task.position);
  auto takeStep = [&](IndexExpr step, const Values &tile) {
    auto loadNext = [&] {
      IndexExpr next = findNextKeys(task, tile[0]);
      rows.moveToKeys(next);
      load(k, *kPipeline, task.position + step + 1);
      return Values{e.word(next)};
    };
    Values next =
        e.choose({task.count - 2 - step}, loadNext, [&] { return tile; });
    rows.moveToKeys(e.name(tile[0], max(keys.countTiles(), 1)));
    load(v, *vPipeline, task.position + step);
    return next;
  };
  e.loop(task.count, {e.word(task.first)}, takeStep);
}

//===----------------------------------------------------------------------===//
// The consumers
//===----------------------------------------------------------------------===//

/// Without TMA, each consumer computes its own rows of Q.
void HopperOnline::takeQueries(const Task &task) {
  if (loadsQueries)
    return qPipeline->waitUntilFull(task.round);
  threads->syncWarpgroup();
  for (Stage &stage : q) {
    Writes writes;
    stage.shareAmong(evaluator, batch, threads->thread % kWarpgroupThreads,
                     kWarpgroupThreads, threads->group * kWarpgroupRows,
                     kWarpgroupRows);
    stage.fetch(evaluator, batch, task.round, writes);
    writeAll(e, writes);
  }
  e.create<kernel::FenceProxyAsyncOp>();
  threads->syncWarpgroup();
}

void HopperOnline::takeKeys(const Task &task, IndexExpr step, IndexExpr tile) {
  rows.moveToKeys(tile);
  rows.loadEarly(wgmma->getLayout(k[0].at(step)), countSpareRegisters());
  kPipeline->waitUntilFull(task.position + step);
}

SmallVector<Values, 2> HopperOnline::startScores(const Task &task,
                                                 IndexExpr step) {
  SmallVector<Values, 2> scores;
  for (auto [own, shared] : llvm::zip_equal(q, k)) {
    SharedTile right = shared.at(task.position + step);
    scores.push_back(
        wgmma->multiply(own.at(task.round), right, wgmma->zero(right)));
  }
  return scores;
}

OnlineRows::Step HopperOnline::weigh(ArrayRef<Values> scores, int64_t pending,
                                     IndexExpr position, Values &state) {
  SmallVector<Tile, 2> finished;
  for (auto [stage, sums] : llvm::zip_equal(k, scores))
    finished.push_back(wgmma->finish(stage.at(position), sums, pending));
  kPipeline->release(position, threads->lane);
  OnlineRows::Step step = rows.absorb(finished, state);
  // This wait is a loop, which keeps ptxas from moving the next wait for wgmma
  // up above the softmax.
  vPipeline->waitUntilFull(position);
  return step;
}

void HopperOnline::keep(const OnlineRows::Step &step, Progress &progress) {
  progress.weights.clear();
  for (auto [i, tile] : llvm::enumerate(step.weights))
    progress.weights.push_back(wgmma->hold(tile, v[i].type, i));
  progress.corrections = step.corrections;
}

SmallVector<Values, 2> HopperOnline::startOutputs(IndexExpr position,
                                                  Progress &progress) {
  for (auto [i, sums] : llvm::enumerate(progress.sums))
    rows.rescale(i, progress.corrections, sums);
  SmallVector<Values, 2> started;
  for (auto [stage, weights, sums] :
       llvm::zip_equal(v, progress.weights, progress.sums))
    started.push_back(
        wgmma->multiply(weights, stage.at(position), wgmma->resume(sums)));
  return started;
}

void HopperOnline::finishOutputs(IndexExpr position, ArrayRef<Values> sums,
                                 Progress &progress) {
  for (auto [stage, started, tile] : llvm::zip_equal(v, sums, progress.sums))
    tile = wgmma->finish(stage.at(position), started, /*pending=*/0);
  vPipeline->release(position, threads->lane);
}

void HopperOnline::compute(const Task &task) {
  auto [round, position, first, last, count] = task;
  IndexExpr zero = e.algebra.getConstant(0);
  takeQueries(task);
  TileLayout layout = wgmma->getLayout(v[0].at(zero));
  Progress progress;
  progress.sums.assign(v.size(), Tile::fill(layout, threads->getOpaqueZero()));
  progress.state = rows.start(layout);
  stores->loadEarly(batch, *threads,
                    count == 1 ? countSpareRegisters() / 2 : 0);
  progress.tile = {e.word(first)};
  takeKeys(task, zero, first);
  keep(weigh(startScores(task, zero), /*pending=*/0, position, progress.state),
       progress);

  auto takeStep = [&](IndexExpr before, const Values &carried) {
    progress.assign(carried);
    IndexExpr tile = findNextKeys(task, progress.tile[0]);
    progress.tile = {e.word(tile)};
    takeKeys(task, before + 1, tile);
    threads->waitForTurn();
    SmallVector<Values, 2> scores = startScores(task, before + 1);
    SmallVector<Values, 2> sums = startOutputs(position + before, progress);
    threads->passTurn();
    OnlineRows::Step step =
        weigh(scores, std::ssize(v), position + before + 1, progress.state);
    finishOutputs(position + before, sums, progress);
    keep(step, progress);
    return progress.flatten();
  };
  progress.assign(e.loop(count - 1, progress.flatten(), takeStep));
  if (loadsQueries)
    qPipeline->release(round, threads->lane);

  SmallVector<Values, 2> sums = startOutputs(position + count - 1, progress);
  rows.finishRows(layout, progress.state);
  finishOutputs(position + count - 1, sums, progress);
  rows.defineOutputs(progress.sums);
  stores->run(batch, *threads);
}

void HopperOnline::schedule() {
  threads.emplace(e, e.algebra.getProduct(tiles), consumers);
  qPipeline = &threads->addPipeline(querySlots);
  kPipeline = &threads->addPipeline(slots);
  vPipeline = &threads->addPipeline(slots);
  for (Stage &stage : getStages())
    stage.allocate(e, &stage.side == &queries ? querySlots : slots);
  stores.emplace(evaluator, getColumnStores(online), queries, columns);
  stores->allocate(consumers);

  auto consume = [&] {
    wgmma = makeWgmmaMultiplier(e, threads->thread);
    rows.share(threads->thread, consumers * kWarpgroupThreads, /*count=*/4);
    // The last consumer gives the first its first turn.
    e.when({threads->group - (consumers - 1)}, [&] { threads->passTurn(); });
    forEachTask([&](const Task &task) { compute(task); });
    stores->finish();
  };
  // The producer's whole warp searches a block mask.
  auto produce = [&](IndexExpr warp) {
    e.when({-warp}, [&] {
      forEachTask([&](const Task &task) {
        e.when({-threads->lane}, [&] { load(task); });
      });
    });
  };
  threads->runByWarps(produce, consume);
}

Refusal scheduleOnlineOnHopper(Evaluator &evaluator,
                               const OnlineReduction &online) {
  HopperOnline schedule(evaluator, online);
  Refusal refusal = schedule.plan();
  if (!refusal)
    schedule.schedule();
  return refusal;
}

} // namespace frit
