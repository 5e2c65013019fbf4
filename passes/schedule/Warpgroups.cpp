// The roles of a block's threads, and the rings between them.

#include "passes/schedule/Warpgroups.h"

#include "passes/schedule/GpuTiles.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;

namespace frit {

//===----------------------------------------------------------------------===//
// Ring
//===----------------------------------------------------------------------===//

Ring::Ring(Emitter &emitter, int64_t stages, int64_t cluster)
    : e(emitter), stages(stages), cluster(cluster),
      signals(e.allocate(e.builder.getI64Type(), 2 * stages)) {}

Value Ring::word(IndexExpr expr) {
  return e.index(expr, e.builder.getI32Type());
}

void Ring::initialize(int64_t consumers) {
  int64_t subgroups = cluster * consumers * kGroupThreads / 32;
  for (int64_t signal : llvm::seq(2 * stages))
    e.create<kernel::InitSignalOp>(signals, word(e.algebra.getConstant(signal)),
                                   signal < stages ? 1 : subgroups);
}

/// The first time round, a signal is not in an odd phase, and nothing waits.
void Ring::awaitEmptied(IndexExpr position) {
  Value signal = word(stages + position % stages);
  e.create<kernel::AwaitSignalOp>(signals, signal,
                                  word((position / stages + 1) % 2));
}

void Ring::reserve(IndexExpr position, int64_t bytes) {
  awaitEmptied(position);
  e.create<kernel::ArriveOp>(signals, word(position % stages),
                             e.builder.getI32IntegerAttr(int32_t(bytes)),
                             /*block=*/Value());
}

std::pair<Value, Value> Ring::getFilled(IndexExpr position) {
  return {signals, word(position % stages)};
}

void Ring::drain(IndexExpr position) {
  e.loop(stages, [&](IndexExpr k) { awaitEmptied(position + k); });
}

void Ring::awaitFilled(IndexExpr position) {
  Value signal = word(position % stages);
  e.create<kernel::AwaitSignalOp>(signals, signal, word(position / stages % 2));
}

/// In a cluster each producer writes to all blocks, and so must hear from all.
void Ring::release(IndexExpr position, IndexExpr lane) {
  Value signal = word(stages + position % stages);
  e.when({cluster - 1 - lane}, [&] {
    e.create<kernel::ArriveOp>(signals, signal, /*bytes=*/nullptr,
                               cluster > 1 ? word(lane) : Value());
  });
}

//===----------------------------------------------------------------------===//
// Warpgroups
//===----------------------------------------------------------------------===//

Warpgroups::Warpgroups(Emitter &emitter, IndexExpr tiles, int64_t consumers,
                       int64_t cluster)
    : e(emitter), tiles(tiles),
      blocks(min(tiles, e.target.processors / cluster * cluster)),
      consumers(consumers), cluster(cluster) {
  std::tie(block, thread) = e.launch(blocks, (consumers + 1) * kGroupThreads);
  lane = thread % 32;
  if (cluster > 1)
    e.setCluster(cluster);
}

Ring &Warpgroups::addRing(int64_t stages) {
  return rings.emplace_back(e, stages, cluster);
}

void Warpgroups::run(function_ref<void()> produce,
                     function_ref<void()> consume) {
  e.when({-thread}, [&] {
    for (Ring &ring : rings)
      ring.initialize(consumers);
    e.create<kernel::PublishOp>();
  });
  e.create<kernel::BarrierOp>(/*subgroup=*/false, /*cluster=*/cluster > 1);

  // Three warpgroups start with 168 registers each.
  auto setRegisters = [&](bool more) {
    if (consumers == 2)
      e.create<kernel::SetRegistersOp>(more ? 240 : 24, more);
  };
  int64_t subgroups = consumers * kGroupThreads / 32;
  subgroup = e.create<kernel::SubgroupIdOp>(e.builder.getI32Type());
  IndexExpr any = e.name(subgroup, e.algebra.getConstant(subgroups + 4));
  auto asProducer = [&] {
    setRegisters(/*more=*/false);
    e.when({subgroups - any, -lane}, produce);
  };
  auto asConsumer = [&] {
    setRegisters(/*more=*/true);
    thread = e.name(subgroup, e.algebra.getConstant(subgroups)) * 32 + lane;
    group = thread / kGroupThreads;
    consume();
  };
  e.branch(any - subgroups, asProducer, asConsumer);
}

Value Warpgroups::getOpaqueZero() {
  Value bits = e.apply<arith::ShRUIOp>(
      subgroup, e.constant(e.builder.getI32IntegerAttr(16)));
  return e.broadcast(e.create<arith::BitcastOp>(e.builder.getF32Type(), bits),
                     2);
}

IndexExpr Warpgroups::getPlace(IndexExpr round, bool uneven) const {
  return uneven ? block + round % 2 * (blocks - 1 - 2 * block) : block;
}

IndexExpr Warpgroups::countRounds(bool uneven) const {
  if (tiles == blocks)
    return e.algebra.getConstant(1);
  IndexExpr last = tiles - 1 - getPlace(tiles / blocks, uneven);
  return e.name(last / blocks, tiles) + 1;
}

void Warpgroups::forEachTile(bool uneven, Values carried, TileBody body) {
  e.loop(countRounds(uneven), std::move(carried),
         [&](IndexExpr round, Values values) {
           // No sum passes the number of tiles, though the algebra cannot tell.
           IndexExpr first = e.name(
               e.apply<arith::MulIOp>(e.index(round, e.builder.getI32Type()),
                                      e.index(blocks, e.builder.getI32Type())),
               tiles);
           return body(round, e.name(first + getPlace(round, uneven), tiles),
                       std::move(values));
         });
}

Values awaitProducts(Emitter &e, ValueRange sums, int64_t pending) {
  Values done =
      e.create<kernel::AwaitProductsOp>(sums.getTypes(), sums, pending)
          .getResults();
  Values pairs;
  for (size_t k = 0; k < done.size(); k += 2)
    pairs.push_back(e.pack(ArrayRef(done).slice(k, 2)));
  return toPatchOrder(pairs);
}

} // namespace frit
