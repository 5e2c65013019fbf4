// The roles of a block's threads, and the pipelines between them.

#include "passes/schedule/tiles/hopper/Warpgroups.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;

namespace frit {

static constexpr int64_t kWarpsInGroup = kWarpgroupThreads / kWarpThreads;
/// The first ids of the named barriers, of which each consumer has one of each
/// kind. Id 0 is `kernel.barrier`'s.
static constexpr int64_t kTurnBarriers = 1, kWarpgroupBarriers = 4;
static constexpr int64_t kConsumersBarrier = 7;
/// Those of the two states of a handover.
static constexpr int64_t kHandoverBarriers = 14;

//===----------------------------------------------------------------------===//
// Pipeline
//===----------------------------------------------------------------------===//

Pipeline::Pipeline(Emitter &emitter, int64_t slots, int64_t cluster,
                   Arrivals arrivals)
    : e(emitter), slots(slots), cluster(cluster), arrivals(arrivals),
      barriers(e.allocate(e.builder.getI64Type(), 2 * slots)) {}

void Pipeline::initialize(int64_t consumers) {
  if (arrivals.readers == 0)
    arrivals.readers = cluster * consumers * kWarpsInGroup;
  for (int64_t k : llvm::seq(2 * slots))
    e.create<kernel::MbarrierInitOp>(barriers, e.word(e.algebra.getConstant(k)),
                                     k < slots ? arrivals.writers
                                               : arrivals.readers);
}

/// A slot's first use waits on parity 1. A new mbarrier has parity 0, so that
/// wait ends at once.
void Pipeline::waitUntilEmpty(IndexExpr position) {
  Value empty = e.word(slots + position % slots);
  e.create<kernel::MbarrierWaitOp>(barriers, empty,
                                   e.word((position / slots + 1) % 2));
}

void Pipeline::acquire(IndexExpr position, int64_t bytes) {
  waitUntilEmpty(position);
  e.create<kernel::MbarrierArriveOp>(
      barriers, e.word(position % slots),
      e.builder.getI32IntegerAttr(int32_t(bytes)), /*block=*/Value());
}

void Pipeline::fill(IndexExpr position, IndexExpr lane) {
  Value full = e.word(position % slots);
  e.barrier(/*warp=*/true);
  e.when({-lane}, [&] {
    e.create<kernel::MbarrierArriveOp>(barriers, full, /*bytes=*/nullptr,
                                       /*block=*/Value());
  });
}

std::pair<Value, Value> Pipeline::getFullBarrier(IndexExpr position) {
  return {barriers, e.word(position % slots)};
}

void Pipeline::drain(IndexExpr position) {
  e.loop(slots, [&](IndexExpr k) { waitUntilEmpty(position + k); });
}

void Pipeline::waitUntilFull(IndexExpr position) {
  Value full = e.word(position % slots);
  e.create<kernel::MbarrierWaitOp>(barriers, full,
                                   e.word(position / slots % 2));
}

/// Each producer of a cluster writes to all its blocks, so lane `l` tells the
/// producer of block `l`.
void Pipeline::release(IndexExpr position, IndexExpr lane) {
  Value empty = e.word(slots + position % slots);
  e.when({cluster - 1 - lane}, [&] {
    e.create<kernel::MbarrierArriveOp>(barriers, empty, /*bytes=*/nullptr,
                                       cluster > 1 ? e.word(lane) : Value());
  });
}

//===----------------------------------------------------------------------===//
// Warpgroups
//===----------------------------------------------------------------------===//

Warpgroups::Warpgroups(Emitter &emitter, IndexExpr tiles, int64_t consumers,
                       int64_t cluster, int64_t epilogueWarps,
                       int64_t producers)
    : e(emitter), tiles(tiles),
      blocks(min(tiles, e.target.processors / cluster * cluster)),
      consumers(consumers), cluster(cluster), epilogueWarps(epilogueWarps),
      producers(producers) {
  std::tie(block, thread) = e.launch(blocks, countWarps() * kWarpThreads);
  lane = thread % kWarpThreads;
  if (cluster > 1)
    e.setCluster(cluster);
}

int64_t Warpgroups::countWarps() const {
  return (consumers + producers + epilogueWarps / kWarpsInGroup) *
         kWarpsInGroup;
}

Pipeline &Warpgroups::addPipeline(int64_t slots, Arrivals arrivals) {
  return pipelines.emplace_back(e, slots, cluster, arrivals);
}

void Warpgroups::run(function_ref<void()> produce, function_ref<void()> consume,
                     function_ref<void()> runEpilogues) {
  runByWarps([&](IndexExpr own) { e.when({-own, -lane}, produce); }, consume,
             runEpilogues);
}

void Warpgroups::runByWarps(function_ref<void(IndexExpr)> produce,
                            function_ref<void()> consume,
                            function_ref<void()> runEpilogues) {
  e.when({-thread}, [&] {
    for (Pipeline &pipeline : pipelines)
      pipeline.initialize(consumers);
    e.create<kernel::FenceProxyAsyncOp>();
  });
  e.create<kernel::BarrierOp>(/*warp=*/false, /*cluster=*/cluster > 1);

  // Three warpgroups start with 168 registers a thread: 504 = 24 + 2 * 240.
  // Four start with 128: 512 = 24 + 2 * 168 + 152. A warpgroup changes as one,
  // so a producer with epilogue warps beside it has none to give.
  constexpr int kRegistersOfThree = 504, kEpilogueRegisters = 152;
  int consumerRegisters =
      epilogueWarps ? 168 : (kRegistersOfThree - producerRegisters) / 2;
  auto setRegisters = [&](int count) {
    if (consumers == 2 && epilogueWarps % kWarpsInGroup == 0)
      e.create<kernel::SetMaxNRegOp>(count, count != producerRegisters);
  };
  int64_t warps = consumers * kWarpsInGroup;
  warp = e.create<kernel::WarpIdOp>(e.builder.getI32Type());
  IndexExpr any = e.name(warp, e.algebra.getConstant(countWarps()));
  IndexExpr amongEpilogue = any - (countWarps() - epilogueWarps);
  auto asProducer = [&] {
    setRegisters(producerRegisters);
    produce(any - warps);
  };
  auto asEpilogue = [&] {
    setRegisters(kEpilogueRegisters);
    IndexExpr count = e.algebra.getConstant(epilogueWarps);
    thread = e.name(e.word(amongEpilogue), count) * kWarpThreads + lane;
    runEpilogues();
  };
  auto asOther = [&] { e.branch(amongEpilogue, asEpilogue, asProducer); };
  auto asConsumer = [&] {
    setRegisters(consumerRegisters);
    thread = e.name(warp, e.algebra.getConstant(warps)) * kWarpThreads + lane;
    group = thread / kWarpgroupThreads;
    consume();
  };
  e.branch(any - warps, asOther, asConsumer);
}

void Warpgroups::waitForTurn() {
  if (consumers > 1)
    e.create<kernel::NamedBarrierOp>(e.word(kTurnBarriers + group),
                                     2 * kWarpgroupThreads, /*arrive=*/false);
}

void Warpgroups::passTurn() {
  if (consumers > 1)
    e.create<kernel::NamedBarrierOp>(
        e.word(kTurnBarriers + (group + 1) % consumers), 2 * kWarpgroupThreads,
        /*arrive=*/true);
}

void Warpgroups::syncWarpgroup() {
  e.create<kernel::NamedBarrierOp>(e.word(kWarpgroupBarriers + group),
                                   kWarpgroupThreads);
}

void Warpgroups::syncConsumers() {
  e.create<kernel::NamedBarrierOp>(
      e.word(e.algebra.getConstant(kConsumersBarrier)),
      consumers * kWarpgroupThreads);
}

void Warpgroups::syncHandover(Handover state, bool wait) const {
  IndexExpr id = e.algebra.getConstant(kHandoverBarriers + int64_t(state));
  int64_t warps = consumers * kWarpsInGroup + epilogueWarps;
  e.create<kernel::NamedBarrierOp>(e.word(id), warps * kWarpThreads,
                                   /*arrive=*/!wait);
}

Value Warpgroups::getOpaqueZero() {
  Value bits = e.apply<arith::ShRUIOp>(
      warp, e.constant(e.builder.getI32IntegerAttr(16)));
  return e.broadcast(e.create<arith::BitcastOp>(e.builder.getF32Type(), bits),
                     2);
}

IndexExpr Warpgroups::getOffsetInRound(IndexExpr round, bool zigzag) const {
  return zigzag ? block + round % 2 * (blocks - 1 - 2 * block) : block;
}

IndexExpr Warpgroups::countRounds(bool zigzag) const {
  if (tiles == blocks)
    return e.algebra.getConstant(1);
  IndexExpr last = tiles - 1 - getOffsetInRound(tiles / blocks, zigzag);
  return e.name(last / blocks, tiles) + 1;
}

void Warpgroups::forEachTile(bool zigzag, Values carried, TileBody body) {
  auto takeRound = [&](IndexExpr round, Values values) {
    // A tile's number is less than `tiles`, though the algebra cannot prove it.
    IndexExpr first =
        e.name(e.apply<arith::MulIOp>(e.word(round), e.word(blocks)), tiles);
    return body(round, e.name(first + getOffsetInRound(round, zigzag), tiles),
                std::move(values));
  };
  e.loop(countRounds(zigzag), std::move(carried), takeRound);
}

} // namespace frit
