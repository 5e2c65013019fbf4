// The pipeline that brings a GPU product's factors through scratch.

#include "passes/schedule/GpuProduct.h"

#include "passes/analysis/SizeAnalysis.h"
#include "passes/schedule/Accesses.h"
#include "passes/schedule/Turns.h"

using namespace mlir;

namespace frit {

/// Picks the largest tile that leaves a block for each processor.
void GpuProduct::chooseTile(int64_t leastRows, int64_t leastColumns,
                            int64_t most) {
  IndexExpr m = rows.countAll(), n = columns.countAll();
  int64_t &down = rows.size = fitPowerOfTwo(m, leastRows, most);
  int64_t &across = columns.size = fitPowerOfTwo(n, leastColumns, most);
  IndexExpr batch = e.algebra.countPoints(product.batch);
  while ((e.hasFewResults ||
          estimate(batch * ceilDiv(m, down) * ceilDiv(n, across)) <
              double(e.target.processors)) &&
         (down > leastRows || across > leastColumns))
    (down > leastRows && (down >= across || across == leastColumns) ? down
                                                                    : across) /=
        2;
}

void GpuProduct::launch() {
  TileGrid grid(product, rows, columns);
  IndexExpr block;
  std::tie(block, thread) = e.launch(grid.count(), threads);
  origin = grid.moveTo(block);
}

/// Starts on a slab.
Writes GpuProduct::fetch(IndexExpr slab) {
  Writes writes;
  depth.first = slab * depth.size;
  lhs.fetch(origin, slab % stages, writes);
  rhs.fetch(origin, slab % stages, writes);
  if (lhs.async || rhs.async)
    e.create<kernel::CommitCopiesOp>();
  return writes;
}

int64_t GpuProduct::countStoreLanes() {
  return countLanes({}, evaluator.formula.stores, columns.ranges.back(),
                    e.target.vectorBytes);
}

void GpuProduct::store(IndexExpr row, IndexExpr column, Value sums) {
  Point point = columns.place(rows.place(origin, row), column);
  evaluator.define(product.node, point, e.convert(sums, product.node->type));
  evaluator.store(evaluator.formula.stores, point);
}

void GpuProduct::schedule() {
  chooseLayout();
  constexpr int64_t kSlack = 256, kMostStages = 4;
  int64_t available = e.target.scratchBytes - reserved - kSlack;
  while (2 * layOutStage() > available && depth.size > leastDepth)
    depth.size /= 2;
  launch();
  depth.first = e.algebra.makeRange(e.algebra.makeSymbol()) * depth.size;
  lhs.shareAmong(thread, threads, origin);
  rhs.shareAmong(thread, threads, origin);
  IndexExpr slabs = ceilDiv(e.algebra.countPoints(depth.ranges), depth.size);
  bool async = lhs.async || rhs.async;
  if (lhs.async && rhs.async)
    stages = std::min({available / layOutStage(), kMostStages,
                       std::min(slabs.getInterval().high, kMostStages) + 1});
  for (StagedFactor *operand : {&lhs, &rhs})
    operand->scratch = e.allocate(operand->type, stages * operand->stageSize);

  Turns turns(e, slabs, /*innerSteps=*/depth.size + 1);
  auto fillPipeline = [&] {
    for (int64_t slab : llvm::seq(stages - 1))
      deposit(e, fetch(turns.getFirstStep() + slab));
  };
  e.branch(e.algebra.countPoints(depth.ranges) - 1, fillPipeline, [] {});
  auto takeSlab = [&](IndexExpr slab, Values sums) {
    if (async)
      e.create<kernel::AwaitCopiesOp>(stages - 2);
    e.barrier();
    Writes writes = slabs == 1 ? Writes() : fetch(slab + (stages - 1));
    sums = multiply(slab % stages, std::move(sums));
    deposit(e, writes);
    return sums;
  };
  turns.loop(startSums(), takeSlab, [&](const Values &sums) { finish(sums); });
  if (async)
    e.create<kernel::AwaitCopiesOp>(0);
}

void scheduleContractionOnGpu(Evaluator &evaluator,
                              const MatrixProduct &product) {
  if (product.isDeep || !scheduleOnMatrixUnits(evaluator, product))
    scheduleOnRegisterTiles(evaluator, product);
}

} // namespace frit
