// The pipeline that brings a GPU product's factors through scratch.

#include "passes/schedule/GpuProduct.h"

#include "passes/analysis/SizeAnalysis.h"
#include "passes/schedule/Accesses.h"

using namespace mlir;

namespace frit {

/// Picks the largest tile that leaves a block for each processor.
void GpuProduct::chooseTile(int64_t leastRows, int64_t leastColumns,
                            int64_t most) {
  IndexExpr m = e.algebra.countPoints(lhs.side.ranges);
  IndexExpr n = e.algebra.countPoints(rhs.side.ranges);
  int64_t &rows = lhs.side.size = fitPowerOfTwo(m, leastRows, most);
  int64_t &columns = rhs.side.size = fitPowerOfTwo(n, leastColumns, most);
  IndexExpr batch = e.algebra.countPoints(product.batch);
  while (estimate(batch * ceilDiv(m, rows) * ceilDiv(n, columns)) <
             double(e.target.processors) &&
         (rows > leastRows || columns > leastColumns))
    (rows > leastRows && (rows >= columns || columns == leastColumns)
         ? rows
         : columns) /= 2;
}

int64_t GpuProduct::layOutStage() {
  // Rows that are 16 bytes longer than a power of two fall in different banks.
  int64_t bytes = kernel::getByteSize(staged), padding = 16 / bytes;
  for (StagedFactor *operand : {&lhs, &rhs}) {
    int64_t inner = operand->depthInnermost ? depth.size : operand->side.size;
    operand->pitch = inner + padding;
    operand->stageSize =
        operand->pitch * (depth.size * operand->side.size / inner);
  }
  return (lhs.stageSize + rhs.stageSize) * bytes;
}

void GpuProduct::launch() {
  // Blocks that run together take a few rows of tiles, and so share their
  // reads.
  IndexExpr down =
      ceilDiv(e.algebra.countPoints(lhs.side.ranges), lhs.side.size);
  IndexExpr across =
      ceilDiv(e.algebra.countPoints(rhs.side.ranges), rhs.side.size);
  int64_t band = 16;
  while (!down.isMultipleOf(band))
    band /= 2;
  Shape tiles = {e.algebra.countPoints(product.batch), down / band, across,
                 e.algebra.getConstant(band)};
  IndexExpr block;
  std::tie(block, thread) = e.launch(e.algebra.getProduct(tiles), threads);
  Index at = e.algebra.unflatten(block, tiles);
  origin = Point().with(product.batch, at[0]);
  lhs.side.first = (at[1] * band + at[3]) * lhs.side.size;
  rhs.side.first = at[2] * rhs.side.size;
}

/// This thread's vectors of a slab; `row` is along the operand's side, and
/// `column` along the depth.
SmallVector<TileShare> GpuProduct::share(const StagedFactor &operand) {
  if (operand.factor.alongDepth)
    return shareTile(e, operand.side.size, depth.size, operand.width, thread,
                     threads);
  auto vectors = shareTile(e, depth.size, operand.side.size, operand.width,
                           thread, threads);
  for (TileShare &vector : vectors)
    std::swap(vector.row, vector.column);
  return vectors;
}

Point GpuProduct::place(const StagedFactor &operand, IndexExpr slab,
                        TileShare &vector) {
  return operand.side.place(origin, vector.row)
      .with(depth.ranges, slab * depth.size + vector.column);
}

bool GpuProduct::canCopy(const StagedFactor &operand) {
  const Node *node = operand.factor.node;
  IndexExpr slab = e.algebra.makeRange(e.algebra.makeSymbol());
  return e.target.asyncCopy && node->type == staged &&
         operand.depthInnermost == operand.factor.alongDepth &&
         node->dependsOn(depth.ranges.front()) &&
         llvm::all_of(share(operand), [&](TileShare &vector) {
           auto access =
               evaluator.getAccess(node, place(operand, slab, vector));
           return access && vector.exists.isNonNegative() &&
                  e.isWholeVector(*access);
         });
}

/// Starts on a slab. The writes that it returns are due before the slab is
/// used.
GpuProduct::Writes GpuProduct::fetch(IndexExpr slab) {
  Writes writes;
  for (StagedFactor *operand : {&lhs, &rhs}) {
    const Node *node = operand->factor.node;
    for (TileShare &vector : share(*operand)) {
      Point point = place(*operand, slab, vector);
      IndexExpr address =
          operand->getAddress(slab % stages, vector.row, vector.column);
      if (operand->async) {
        e.copyAsync(*evaluator.getAccess(node, point), operand->scratch,
                    address);
        continue;
      }
      // Beyond the depth both factors must be zero, which masked loads are.
      Value value = e.convert(evaluator.evaluate(node, point), staged);
      if (node->kind != Node::Load || !node->dependsOn(depth.ranges.front()))
        value = e.selectWhere(point.getBounds(depth.ranges), value,
                              e.builder.getZeroAttr(staged));
      writes.push_back({value, {operand->scratch, address, {vector.exists}}});
    }
  }
  if (lhs.async || rhs.async)
    e.create<kernel::CommitCopiesOp>();
  return writes;
}

int64_t GpuProduct::countStoreLanes() {
  return countLanes({}, evaluator.formula.stores, rhs.side.ranges.back(),
                    e.target.vectorBytes);
}

void GpuProduct::store(IndexExpr row, IndexExpr column, Value sums) {
  Point point = rhs.side.place(lhs.side.place(origin, row), column);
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
  for (StagedFactor *operand : {&lhs, &rhs}) {
    const TileSide &along = operand->factor.alongDepth ? depth : operand->side;
    operand->width = std::min(along.size, countLanes(operand->factor.node, {},
                                                     along.ranges.back(),
                                                     e.target.vectorBytes));
    operand->async = canCopy(*operand);
  }
  IndexExpr slabs = ceilDiv(e.algebra.countPoints(depth.ranges), depth.size);
  bool async = lhs.async || rhs.async;
  if (lhs.async && rhs.async)
    stages = std::min({available / layOutStage(), kMostStages,
                       std::min(slabs.getInterval().high, kMostStages) + 1});
  for (StagedFactor *operand : {&lhs, &rhs})
    operand->scratch = e.allocate(staged, stages * operand->stageSize);

  auto deposit = [&](const Writes &writes) {
    for (const auto &[value, access] : writes)
      e.write(value, access);
  };
  auto fillPipeline = [&] {
    for (int64_t slab : llvm::seq(stages - 1))
      deposit(fetch(e.algebra.getConstant(slab)));
  };
  e.branch(e.algebra.countPoints(depth.ranges) - 1, fillPipeline, [] {});
  finish(e.loop(slabs, startSums(), [&](IndexExpr slab, Values sums) {
    if (async)
      e.create<kernel::AwaitCopiesOp>(stages - 2);
    e.barrier();
    Writes writes = slabs == 1 ? Writes() : fetch(slab + (stages - 1));
    sums = multiply(slab % stages, std::move(sums));
    deposit(writes);
    return sums;
  }));
  if (async)
    e.create<kernel::AwaitCopiesOp>(0);
}

void scheduleContractionOnGpu(Evaluator &evaluator,
                              const MatrixProduct &product) {
  if (!scheduleOnMatrixUnits(evaluator, product))
    scheduleOnRegisterTiles(evaluator, product);
}

} // namespace frit
