// The schedule for matrix products on a target with warpgroups.
//
// The producer runs ahead through the slabs of one tile after another, so the
// next tile's factors arrive during the epilogue. Two blocks whose tiles lie
// one above the other each fetch half of the right factor, for both.

#include "passes/analysis/SizeAnalysis.h"
#include "passes/schedule/Contraction.h"
#include "passes/schedule/GpuTiles.h"
#include "passes/schedule/Warpgroups.h"

using namespace mlir;

namespace frit {

namespace {
class WarpgroupProduct {
public:
  WarpgroupProduct(Evaluator &evaluator, const MatrixProduct &product)
      : evaluator(evaluator), e(evaluator.emitter), product(product),
        rows{product.lhs.ranges, {}, 0}, columns{product.rhs.ranges, {}, 0},
        depth{product.depth, {}, kPanel},
        lhs(evaluator, product.lhs.node, rows, depth),
        rhs(evaluator, product.rhs.node, columns, depth) {}

  bool plan();
  void schedule();

private:
  double estimateCycles();
  void chooseTile();
  Values multiply(const Warpgroups &threads, Ring &ring, IndexExpr first);

  Evaluator &evaluator;
  Emitter &e;
  const MatrixProduct &product;
  TileSide rows, columns, depth;
  PanelFactor lhs, rhs;
  IndexExpr slabs;
  int64_t cluster = 1, stages = 0;
};
} // namespace

double WarpgroupProduct::estimateCycles() {
  // What a processor does in a cycle.
  constexpr double kMultiplyAdds = 2048, kBytesIn = 56, kResultsOut = 16;
  constexpr double kLatency = 600;
  auto results = double(rows.size * columns.size);
  double slab =
      std::max(results * kPanel / kMultiplyAdds,
               double(rows.size + columns.size) * kPanel * 2 / kBytesIn);
  double tiles = estimate(TileGrid(product, rows, columns).count());
  return std::ceil(tiles / double(e.target.processors)) *
         (estimate(slabs) * slab + results / kResultsOut + kLatency);
}

void WarpgroupProduct::chooseTile() {
  rows.size = columns.size = kPanel;
  if (e.hasFewResults)
    return;
  std::tuple<double, int64_t, int64_t> best = {HUGE_VAL, 0, 0};
  for (int64_t down : {128, 64}) {
    for (int64_t across : {256, 192, 128, 64}) {
      rows.size = down;
      columns.size = across;
      if (estimateCycles() < std::get<0>(best))
        best = {estimateCycles(), down, across};
    }
  }
  std::tie(std::ignore, rows.size, columns.size) = best;
}

bool WarpgroupProduct::plan() {
  // No box spans two runs of a side, so each run is padded to whole boxes.
  for (TileSide *side : {&rows, &columns, &depth}) {
    if (side->ranges.size() == 1)
      continue;
    IndexExpr run = getExtent(side->ranges.back());
    if (estimate(ceilDiv(run, kPanel)) * kPanel > 1.5 * estimate(run))
      return false;
    side->multiple = kPanel;
  }
  slabs = ceilDiv(depth.countAll(), kPanel);
  chooseTile();
  IndexExpr tiles = TileGrid(product, rows, columns).count();
  if (ceilDiv(rows.countAll(), rows.size).isMultipleOf(2) &&
      columns.size > kPanel &&
      estimate(tiles) * 2 > double(e.target.processors) &&
      e.target.processors > 1)
    cluster = 2;

  constexpr int64_t kMostStages = 8;
  int64_t room = e.target.scratchBytes - 2 * kernel::kPanelAlignment -
                 rows.size / kGroupRows * PanelStores::kBytesPerGroup;
  stages =
      std::min(room / (lhs.getStageBytes() + rhs.getStageBytes()), kMostStages);
  // Scratch that is left over lets the next launch start beside this one.
  IndexExpr used = ceilDiv(tiles, e.target.processors) * slabs;
  if (e.hasFewResults)
    used = min(used, 2 * slabs);
  stages = std::min(stages, std::max<int64_t>(used.getInterval().high, 2));
  IndexExpr fits = std::numeric_limits<int32_t>::max() - tiles * slabs;
  if (stages < 2 || !e.canRequire(fits) || !lhs.plan() || !rhs.plan(cluster))
    return false;
  e.require(fits);
  return true;
}

/// Each slab is released once the product of the next is under way.
Values WarpgroupProduct::multiply(const Warpgroups &threads, Ring &ring,
                                  IndexExpr first) {
  auto start = [&](IndexExpr position, ValueRange sums) {
    ring.awaitFilled(position);
    return rhs.multiply(position, lhs, position, threads.group, sums);
  };
  Values sums =
      e.loop(slabs - 1, start(first, {}), [&](IndexExpr k, Values before) {
        Values after = start(first + k + 1, before);
        awaitProducts(e, {}, /*pending=*/1);
        ring.release(first + k, threads.lane);
        return after;
      });
  sums = awaitProducts(e, sums, /*pending=*/0);
  ring.release(first + slabs - 1, threads.lane);
  return sums;
}

void WarpgroupProduct::schedule() {
  int64_t consumers = rows.size / kGroupRows;
  TileGrid grid(product, rows, columns);
  Warpgroups threads(e, grid.count(), consumers, cluster);
  Ring &ring = threads.addRing(stages);
  PanelStores stores(evaluator, evaluator.formula.stores, rows, columns);
  lhs.allocate(stages);
  rhs.allocate(stages);
  stores.allocate(consumers);
  // Only a position's remainder matters, and that stays small.
  auto getFirst = [&](IndexExpr round) {
    return e.name(round * slabs % (2 * stages),
                  e.algebra.getConstant(2 * stages));
  };

  auto loadTile = [&](IndexExpr round, IndexExpr tile, const Values &) {
    Point batch = grid.moveTo(tile);
    IndexExpr first = getFirst(round);
    e.loop(slabs, [&](IndexExpr slab) {
      depth.first = slab * kPanel;
      ring.reserve(first + slab, lhs.getStageBytes() + rhs.getStageBytes());
      lhs.load(batch, ring, first + slab, threads.block);
      rhs.load(batch, ring, first + slab, threads.block);
    });
    return Values();
  };
  auto produce = [&] {
    threads.forEachTile(/*uneven=*/false, {}, loadTile);
    // The other block must find this one's signals to the end.
    if (cluster > 1)
      ring.drain(getFirst(threads.countRounds(/*uneven=*/false)));
  };

  auto computeTile = [&](IndexExpr round, IndexExpr tile, const Values &) {
    constexpr int64_t kRegisters = 192;
    Point batch = grid.moveTo(tile);
    stores.prefetch(batch, threads, kRegisters - columns.size / 2);
    Values sums = multiply(threads, ring, getFirst(round));
    Patch patch = getFragmentPatch(e, threads.thread, columns.size);
    for (auto [point, sum] :
         llvm::zip_equal(patch.place(batch, rows, columns), sums))
      evaluator.define(product.node, point, sum);
    stores.run(batch, threads);
    return Values();
  };
  threads.run(produce, [&] {
    threads.forEachTile(/*uneven=*/false, {}, computeTile);
    stores.finish();
  });
}

bool scheduleContractionOnWarpgroups(Evaluator &evaluator,
                                     const MatrixProduct &product) {
  Type factor = product.lhs.node->type;
  if (!evaluator.emitter.target.warpgroups || !product.node->type.isF32() ||
      (!factor.isF16() && !factor.isBF16()))
    return false;
  WarpgroupProduct schedule(evaluator, product);
  if (!schedule.plan())
    return false;
  schedule.schedule();
  return true;
}

} // namespace frit
