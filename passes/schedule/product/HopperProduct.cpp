// The schedule for matrix products by TMA and wgmma.
//
// The producer runs ahead through the K tiles of one tile after another, so the
// next tile's operands arrive during the epilogue. Two blocks whose tiles lie
// one above the other form a cluster, and each loads half of the right operand
// for both.
//
// TMA cannot widen a quantised operand. For one of those, all threads of the
// producer's warpgroup load its codes some K tiles ahead, and write its slot.
// Beside one narrow consumer there are three such producers, which take the K
// tiles in turn.

#include "dialects/common/Scalars.h"
#include "passes/analysis/SizeAnalysis.h"
#include "passes/schedule/emit/DataIndices.h"
#include "passes/schedule/emit/Tunables.h"
#include "passes/schedule/product/Product.h"
#include "passes/schedule/tiles/Multiplier.h"
#include "passes/schedule/tiles/hopper/EpilogueWarps.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;

namespace frit {

/// The registers of a producer that widens codes. Each consumer then has 192 of
/// the usual 240.
static constexpr int kWideningRegisters = 120, kLostRegisters = 48;

namespace {
class HopperProduct : ProductTile {
public:
  HopperProduct(Evaluator &evaluator, const MatrixProduct &product)
      : ProductTile(product), evaluator(evaluator), e(evaluator.emitter),
        product(product), lhs(product.lhs.node, rows, depth),
        rhs(product.rhs.node, columns, depth),
        epilogue(evaluator, product.node, rows, columns) {}

  Refusal plan();
  double estimateCycles();
  void schedule();

private:
  Refusal padSides(bool padsAll);
  Refusal plan(bool padsAll);
  bool orderRowsAsLoaded();
  IndexExpr countTiles() { return TileOrder(product, *this).count(); }
  int64_t countSlotBytes() const {
    return lhs.getSlotBytes() + rhs.getSlotBytes();
  }
  int64_t countStoreBytes() const {
    return rows.size / kWarpgroupRows * TmaStores::kBytesPerConsumer;
  }
  void planEpilogue();
  bool handsOver();
  int64_t countProducers() const;
  void chooseTile(const MatrixInstruction &wgmma);
  int64_t countMostSlots(int64_t epilogueBytes) const;
  void chooseSlots();
  Refusal planStages();
  /// The tensor cores' sums of 8-bit floats keep fewer bits than an f32 has.
  bool promotes() const { return isFp8(lhs.type); }
  /// A consumer's sums and its epilogue's loads share this many registers.
  int64_t countFreeRegisters() const {
    constexpr int64_t kUsual = 192, kAmongFourWarpgroups = 88;
    if (countProducers() > 1)
      return kAmongFourWarpgroups;
    return computed.empty() ? kUsual : kUsual - kLostRegisters;
  }
  Tile multiply(const Warpgroups &threads, Pipeline &pipeline, IndexExpr first);
  Tile multiplyAndPromote(const Warpgroups &threads, Pipeline &pipeline,
                          IndexExpr first);
  IndexExpr getFirstPosition(IndexExpr round);
  void loadByTma(const Warpgroups &threads, Pipeline &pipeline,
                 const Point &batch, IndexExpr position);
  void produce(Warpgroups &threads, Pipeline &pipeline);
  void producePatches(Warpgroups &threads, Pipeline &pipeline,
                      IndexExpr producer, IndexExpr thread);

  Evaluator &evaluator;
  Emitter &e;
  const MatrixProduct &product;
  Stage lhs, rhs;
  /// The stages that the producer's threads write, and those that TMA does.
  SmallVector<Stage *, 2> computed, copied;
  EpilogueWarps epilogue;
  bool isLong = false, mayHandOver = false;
  IndexExpr kTiles;
  /// Not negative if the K tiles of all tiles can be counted in 32 bits.
  IndexExpr fits;
  int64_t cluster = 1, slots = 0;
};
} // namespace

/// Finds whether the epilogue would keep the consumers from their products for
/// long, and whether warps of its own should then take it.
void HopperProduct::planEpilogue() {
  // Less than this hides behind the consumers' own stores.
  constexpr int64_t kFewOps = 12, kFewBytes = 2;
  bool movesMuch =
      epilogue.countLoadedBytes() > kFewBytes ||
      !TmaStores(evaluator, evaluator.formula.stores, rows, columns)
           .areAllBoxed();
  isLong = epilogue.canTakeOver() && computed.empty() && !promotes() &&
           (movesMuch || epilogue.countOps() > kFewOps);
  // Those warps are fewer than the consumers, and load a column's values anew
  // for each row. On an H200 it takes this many K tiles to hide them.
  auto fewestKTiles = double(4 + epilogue.countBroadcastLoads());
  bool pays = movesMuch || evaluator.formula.stores.size() > 1 ||
              estimate(kTiles) >= fewestKTiles;
  mayHandOver = isLong && tune(e, "handover", pays, {0, 1});
}

/// A block's last epilogue overlaps nothing, so it must have several.
bool HopperProduct::handsOver() {
  return mayHandOver && rows.size == 2 * kWarpgroupRows &&
         estimate(countTiles()) > double(e.target.processors);
}

/// An mbarrier has only two phases, so a producer may skip no more positions
/// than there are slots. Between two tiles it may skip nearly two turns.
static int64_t countFewestSlots(int64_t producers) {
  return std::max<int64_t>(2 * producers - 1, 2);
}

/// Four warpgroups have 128 registers a thread, which is enough for a producer,
/// and for a consumer of 128 columns.
int64_t HopperProduct::countProducers() const {
  constexpr int64_t kProducers = 3, kMostColumns = 128;
  bool hasRoom =
      rows.size == kWarpgroupRows && columns.size <= kMostColumns &&
      !promotes() && e.target.maxThreads > kProducers * kWarpgroupThreads &&
      std::min(countMostSlots(countStoreBytes()), kTiles.getInterval().low) >=
          countFewestSlots(kProducers);
  return !computed.empty() && hasRoom ? kProducers : 1;
}

double HopperProduct::estimateCycles() {
  // A K tile of f32 has half as many steps, and each takes twice as long.
  constexpr double kHalvesInRow = 64;
  auto results = double(rows.size * columns.size);
  double kTile = std::max(results * kHalvesInRow / HopperRates::kMultiplyAdds,
                          double(countSlotBytes()) / HopperRates::kBytesIn);
  // Four warps widen about this many elements in a cycle. That is reckoned from
  // 3 instructions for each, of which half issue at half the rate.
  constexpr double kWidened = 24;
  double widened = 0;
  for (const Stage *stage : computed)
    widened += double(stage->side.size * depth.size);
  kTile = std::max(kTile, widened / kWidened);
  double rounds =
      std::ceil(estimate(countTiles()) / double(e.target.processors));
  double tile = estimate(kTiles) * kTile + results / HopperRates::kResultsOut +
                HopperRates::kLatency;
  // Each of four schedulers issues one op of one warp in a cycle.
  double ops =
      isLong ? results * double(epilogue.countOps()) / kWarpThreads : 0;
  if (!handsOver())
    return rounds * (tile + ops / 4);
  double own = ops / double(epilogue.countWarps());
  return (rounds - 1) * std::max(tile, own) + tile + own;
}

/// A tile has the rows of one or two consumers.
void HopperProduct::chooseTile(const MatrixInstruction &wgmma) {
  rows.size = columns.size = wgmma.m;
  if (e.hasFewResults)
    return;
  planEpilogue();
  // Two sets of sums take a register for each column.
  int64_t widest =
      promotes() ? countFreeRegisters() / wgmma.m * wgmma.m : wgmma.n;
  std::tuple<double, int64_t, int64_t> best = {HUGE_VAL, 0, 0};
  for (rows.size = 2 * wgmma.m; rows.size > 0; rows.size -= wgmma.m)
    for (columns.size = widest; columns.size > 0; columns.size -= wgmma.m)
      if (estimateCycles() < std::get<0>(best))
        best = {estimateCycles(), rows.size, columns.size};
  SmallVector<int64_t> widths;
  for (int64_t width = widest; width > 0; width -= wgmma.m)
    widths.push_back(width);
  rows.size = tune(e, "rows", std::get<1>(best), wgmma.m, 2 * wgmma.m);
  columns.size = tune(e, "columns", std::get<2>(best), widths);
}

int64_t HopperProduct::countMostSlots(int64_t epilogueBytes) const {
  constexpr int64_t kMostSlots = 8;
  int64_t room = e.target.scratchBytes - 2 * kernel::kSwizzleAlignment;
  return std::min((room - epilogueBytes) / countSlotBytes(), kMostSlots);
}

void HopperProduct::chooseSlots() {
  // Shared memory that is left over lets the next launch start beside this one.
  IndexExpr used = ceilDiv(countTiles(), e.target.processors) * kTiles;
  if (e.hasFewResults)
    used = min(used, 2 * kTiles);
  slots = std::min(
      countMostSlots(handsOver() ? epilogue.countBytes() : countStoreBytes()),
      std::max<int64_t>(used.getInterval().high, 2));
  // It also serves as the first-level cache. There an epilogue's loads, and a
  // run of codes along the depth, take up whole lines while on their way.
  if (computed.empty() && epilogue.countLoadedBytes() > 0)
    slots = std::min(slots, std::max<int64_t>(kTiles.getInterval().high, 2));
  if (countProducers() > 1 && computed.front()->isKMajor)
    slots = std::min(slots, countFewestSlots(countProducers()));
}

/// No box spans two runs of the side along its rows, so each run is padded to
/// whole boxes. Across its rows, only a box of im2col mode spans runs.
Refusal HopperProduct::padSides(bool padsAll) {
  for (auto [side, isInner] :
       {std::pair(&rows, !lhs.isKMajor), std::pair(&columns, !rhs.isKMajor),
        std::pair(&depth, lhs.isKMajor || rhs.isKMajor)}) {
    side->multiple = 1;
    if (side->ranges.size() == 1 || !(isInner || padsAll))
      continue;
    int64_t box = isInner ? depth.size : kWarpgroupRows;
    IndexExpr run = getExtent(side->ranges.back());
    // The short axes of packed codes may be one axis for all that TMA moves.
    if (fillsBoxes(estimate(run), double(box)))
      side->multiple = box;
    else if (computed.empty())
      return "one of its sides has several axes, and the last is too short to "
             "fill TMA's boxes";
  }
  return {};
}

Refusal HopperProduct::planStages() {
  for (Stage *stage : copied)
    if (Refusal refusal =
            stage->planTma(evaluator, stage == &rhs ? cluster : 1))
      return (stage == &rhs ? "its right operand " : "its left operand ") +
             *refusal;
  for (Stage *stage : computed)
    stage->planPatches(evaluator, kWarpgroupThreads);
  return {};
}

/// The rows come in the order of the results. In that of the left operand they
/// may be one axis to TMA, and the epilogue can store them anywhere. Returns
/// whether the two orders differ.
bool HopperProduct::orderRowsAsLoaded() {
  if (lhs.node->kind != Node::Load || !lhs.isKMajor)
    return false;
  auto getStride = [&](IndexExpr range) {
    std::optional<IndexExpr> stride = lhs.node->exprs[0].getStride(range);
    return stride && stride->getRanges().empty() ? estimate(*stride) : 0;
  };
  llvm::sort(rows.ranges, [&](IndexExpr a, IndexExpr b) {
    return getStride(a) > getStride(b);
  });
  return rows.ranges != product.lhs.ranges;
}

/// A depth of several axes is a sign of windows, whose lines seldom fill boxes.
Refusal HopperProduct::plan() {
  bool padsAll = depth.ranges.size() == 1;
  Refusal refusal = plan(padsAll);
  if (!refusal || !plan(!padsAll))
    return {};
  return orderRowsAsLoaded() && !plan(/*padsAll=*/false) ? Refusal() : refusal;
}

Refusal HopperProduct::plan(bool padsAll) {
  const MatrixInstruction *wgmma = e.target.getWgmma(lhs.type);
  if (!wgmma || !hasSumsFor(lhs.type, product.node->type))
    return explainType(e.target, lhs.type, product.node->type);
  if (lhs.type.isF32() && !(lhs.isKMajor && rhs.isKMajor))
    return "an operand of f32 is not contiguous along the depth";
  if (product.isDeep)
    return kTooDeep.str();
  computed.clear();
  copied.clear();
  for (Stage *stage : {&lhs, &rhs}) {
    // wgmma cannot transpose bytes.
    bool isByte = kernel::getByteSize(stage->type) == 1;
    bool isComputed = !stage->type.isF32() && stage->followCodes() &&
                      (stage->node->kind != Node::Load || !stage->isKMajor);
    if (isByte && !isComputed && !stage->isKMajor)
      return "an operand of 8 bits is not contiguous along the depth";
    stage->isKMajor |= isByte;
    stage->isSwizzled = true;
    (isComputed ? computed : copied).push_back(stage);
  }
  depth.size = getSwizzleWidth(lhs.type);
  if (Refusal refusal = padSides(padsAll))
    return refusal;
  kTiles = countKTiles();
  chooseTile(*wgmma);
  bool isPaired = computed.empty() &&
                  ceilDiv(rows.countAll(), rows.size).isMultipleOf(2) &&
                  columns.size > wgmma->m && e.target.processors > 1 &&
                  estimate(countTiles()) * 2 > double(e.target.processors);
  cluster = isPaired ? tune(e, "cluster", 2, 1, 2) : 1;
  chooseSlots();
  slots = tune(e, "slots", slots, countFewestSlots(countProducers()), slots);
  if (slots < 2)
    return "two K tiles do not fit in shared memory";
  if (Refusal refusal = planStages())
    return refusal;
  fits = std::numeric_limits<int32_t>::max() - countTiles() * kTiles;
  if (!e.canRequire(fits))
    return "it may have 2^31 K tiles or more";
  return {};
}

/// Each slot is released once the product of the next is under way.
Tile HopperProduct::multiply(const Warpgroups &threads, Pipeline &pipeline,
                             IndexExpr first) {
  std::unique_ptr<Multiplier> wgmma = makeWgmmaMultiplier(e, threads.thread);
  auto start = [&](IndexExpr position, Values sums) {
    pipeline.waitUntilFull(position);
    return wgmma->multiply(lhs.at(position), rhs.at(position), std::move(sums));
  };
  SharedTile right = rhs.at(first);
  Values sums = start(first, wgmma->zero(right));
  sums = e.loop(kTiles - 1, sums, [&](IndexExpr k, Values before) {
    Values after = start(first + k + 1, std::move(before));
    wgmma->finish(right, {}, /*pending=*/1);
    pipeline.release(first + k, threads.lane);
    return after;
  });
  Tile results = wgmma->finish(right, sums, /*pending=*/0);
  pipeline.release(first + kTiles - 1, threads.lane);
  return results;
}

/// Each K tile, of 128 steps, is summed by itself and then added in f32. The
/// other consumer has the tensor cores meanwhile.
Tile HopperProduct::multiplyAndPromote(const Warpgroups &threads,
                                       Pipeline &pipeline, IndexExpr first) {
  std::unique_ptr<Multiplier> wgmma = makeWgmmaMultiplier(e, threads.thread);
  SharedTile right = rhs.at(first);
  Tile totals =
      Tile::fill(wgmma->getLayout(right), e.zero(product.node->type, 2));
  totals.values =
      e.loop(kTiles, totals.values, [&](IndexExpr k, Values before) {
        pipeline.waitUntilFull(first + k);
        Values sums = wgmma->multiply(lhs.at(first + k), rhs.at(first + k),
                                      wgmma->zero(right));
        Tile part = wgmma->finish(right, sums, /*pending=*/0);
        pipeline.release(first + k, threads.lane);
        for (auto [total, pair] : llvm::zip_equal(before, part.values))
          total = e.create<arith::AddFOp>(total, pair);
        return before;
      });
  return totals;
}

/// A position gives a slot and a parity, so it is kept modulo twice the slots.
IndexExpr HopperProduct::getFirstPosition(IndexExpr round) {
  return e.name(round * kTiles % (2 * slots), e.algebra.getConstant(2 * slots));
}

void HopperProduct::loadByTma(const Warpgroups &threads, Pipeline &pipeline,
                              const Point &batch, IndexExpr position) {
  int64_t bytes = 0;
  for (const Stage *stage : copied)
    bytes += stage->getSlotBytes();
  pipeline.acquire(position, bytes);
  for (const Stage *stage : copied)
    stage->load(evaluator, batch, pipeline, position, threads.block);
}

void HopperProduct::produce(Warpgroups &threads, Pipeline &pipeline) {
  TileOrder order(product, *this);
  auto loadTile = [&](IndexExpr round, IndexExpr tile, const Values &) {
    Point batch = placeDataIndices(evaluator, product.node, order.moveTo(tile));
    IndexExpr first = getFirstPosition(round);
    e.loop(kTiles, [&](IndexExpr k) {
      moveToKTile(k);
      loadByTma(threads, pipeline, batch, first + k);
    });
    return Values();
  };
  threads.forEachTile(/*zigzag=*/false, {}, loadTile);
  // The other block arrives at this one's mbarriers, so it must stay till then.
  if (cluster > 1)
    pipeline.drain(getFirstPosition(threads.countRounds(/*zigzag=*/false)));
}

/// A step of the loop takes several K tiles. As soon as it has written one, it
/// loads the one that the next step will need in the same registers.
void HopperProduct::producePatches(Warpgroups &threads, Pipeline &pipeline,
                                   IndexExpr producer, IndexExpr thread) {
  constexpr int64_t kWordsAhead = 64, kMostAhead = 4;
  int64_t words =
      std::max<int64_t>(lhs.countPatchWords() + rhs.countPatchWords(), 1);
  int64_t producers = countProducers();
  IndexExpr turns = ceilDiv(kTiles, producers);
  int64_t ahead = fitPowerOfTwo(
      turns, 1, std::clamp<int64_t>(kWordsAhead / words, 1, kMostAhead));
  TileOrder order(product, *this);
  auto takeTile = [&](IndexExpr round, IndexExpr tile, const Values &) {
    Point batch = placeDataIndices(evaluator, product.node, order.moveTo(tile));
    IndexExpr first = getFirstPosition(round);
    auto load = [&](IndexExpr turn, Values &codes) {
      moveToKTile(turn * producers + producer);
      for (const Stage *stage : computed)
        stage->loadPatches(batch, thread, codes);
    };
    auto write = [&](IndexExpr k, ArrayRef<Value> codes) {
      moveToKTile(k);
      if (!copied.empty())
        e.when({-thread},
               [&] { loadByTma(threads, pipeline, batch, first + k); });
      pipeline.waitUntilEmpty(first + k);
      for (const Stage *stage : computed)
        stage->writePatches(e, batch, thread, first + k, codes);
      e.create<kernel::FenceProxyAsyncOp>();
      pipeline.fill(first + k, threads.lane);
    };
    Values start;
    for (int64_t k : llvm::seq(ahead))
      load(e.algebra.getConstant(k), start);
    size_t each = start.size() / ahead;
    e.loop(ceilDiv(turns, ahead), start,
           [&](IndexExpr step, const Values &codes) {
             Values next;
             for (int64_t within : llvm::seq(ahead)) {
               IndexExpr turn = step * ahead + within;
               IndexExpr k = turn * producers + producer;
               e.when({kTiles - 1 - k}, [&] {
                 write(e.name(k, kTiles),
                       ArrayRef(codes).slice(within * each, each));
               });
               load(turn + ahead, next);
             }
             return next;
           });
    return Values();
  };
  threads.forEachTile(/*zigzag=*/false, {}, takeTile);
}

void HopperProduct::schedule() {
  e.require(fits);
  int64_t consumers = rows.size / kWarpgroupRows;
  TileOrder order(product, *this);
  Warpgroups threads(e, order.count(), consumers, cluster,
                     handsOver() ? epilogue.countWarps() : 0, countProducers());
  constexpr int64_t kWarps = kWarpgroupThreads / kWarpThreads;
  Pipeline &pipeline = threads.addPipeline(
      slots, {(computed.empty() ? 0 : kWarps) + (copied.empty() ? 0 : 1)});
  lhs.allocate(e, slots);
  rhs.allocate(e, slots);
  auto loadTiles = [&] { produce(threads, pipeline); };
  auto forEachTile = [&](function_ref<void(IndexExpr, const Point &)> body) {
    threads.forEachTile(/*zigzag=*/false, {},
                        [&](IndexExpr round, IndexExpr tile, const Values &) {
                          body(round, order.moveTo(tile));
                          return Values();
                        });
  };
  auto defineProduct = [&](IndexExpr round, const Point &batch) {
    IndexExpr first = getFirstPosition(round);
    Tile sums = promotes() ? multiplyAndPromote(threads, pipeline, first)
                           : multiply(threads, pipeline, first);
    for (Value &pair : sums.values)
      pair = e.convert(pair, product.node->type);
    evaluator.define(product.node, sums.layout.place(batch, rows, columns),
                     sums.values);
  };

  if (handsOver()) {
    epilogue.allocate();
    auto computeTile = [&](IndexExpr round, const Point &batch) {
      epilogue.loadEarly(batch, threads);
      defineProduct(round, batch);
      epilogue.handOver(batch, threads);
    };
    auto storeTile = [&](IndexExpr, const Point &batch) {
      epilogue.run(batch, threads);
    };
    threads.run(
        loadTiles, [&] { forEachTile(computeTile); },
        [&] { forEachTile(storeTile); });
    return;
  }

  TmaStores stores(evaluator, evaluator.formula.stores, rows, columns);
  stores.allocate(consumers);
  auto computeTile = [&](IndexExpr round, const Point &batch) {
    int64_t sums = promotes() ? columns.size : columns.size / 2;
    stores.loadEarly(batch, threads, countFreeRegisters() - sums);
    defineProduct(round, batch);
    stores.run(batch, threads);
  };
  auto consume = [&] {
    forEachTile(computeTile);
    stores.finish();
  };
  if (computed.empty())
    return threads.run(loadTiles, consume);
  threads.producerRegisters = kWideningRegisters;
  auto widenTiles = [&](IndexExpr warp) {
    IndexExpr own =
        e.name(e.word(warp), e.algebra.getConstant(countProducers() * kWarps));
    producePatches(threads, pipeline, own / kWarps,
                   own % kWarps * kWarpThreads + threads.lane);
  };
  threads.runByWarps(widenTiles, consume);
}

std::optional<double> estimateOnHopper(Evaluator &evaluator,
                                       const MatrixProduct &product) {
  HopperProduct schedule(evaluator, product);
  if (schedule.plan())
    return std::nullopt;
  return schedule.estimateCycles();
}

Refusal scheduleProductOnHopper(Evaluator &evaluator,
                                const MatrixProduct &product) {
  HopperProduct schedule(evaluator, product);
  Refusal refusal = schedule.plan();
  if (!refusal)
    schedule.schedule();
  return refusal;
}

} // namespace frit
