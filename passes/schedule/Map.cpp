// The schedule for maps: vectors along the range that is contiguous in memory.

#include "passes/analysis/SizeAnalysis.h"
#include "passes/schedule/Accesses.h"
#include "passes/schedule/Schedules.h"
#include "passes/schedule/Tiles.h"

using namespace mlir;

namespace frit {

/// A task is a piece of one run of the innermost range.
static void scheduleOnCpu(Evaluator &evaluator) {
  constexpr int64_t kPiece = 1 << 14;
  Emitter &e = evaluator.emitter;
  const Formula &formula = evaluator.formula;
  ArrayRef<IndexExpr> outer = ArrayRef(formula.rows).drop_back();
  IndexExpr inner = formula.rows.back(), length = getExtent(inner);
  IndexExpr pieces = ceilDiv(length, kPiece);
  RunLayout layout = {fitPowerOfTwo(length, 2, getCpuLanes(e.target))};

  e.forEachTask(
      e.algebra.countPoints(outer) * pieces, min(length, kPiece),
      [&](IndexExpr task) {
        Point run = Point().with(outer, task / pieces);
        auto inside =
            e.assume(outer.empty() ? length : run.getBounds(outer[0])[0]);
        evaluator.hoist(getValues(formula.stores), inner, run);
        IndexExpr first = task % pieces * kPiece;
        sweep(e, layout, first, min(length - first, kPiece), length, {},
              [&](ArrayRef<IndexExpr> positions, const Values &) {
                evaluator.store(formula.stores, run.with(inner, positions[0]));
                return Values();
              });
      });
}

/// A thread takes a few vectors of the flattened ranges, a block's width apart.
static void scheduleOnGpu(Evaluator &evaluator) {
  Emitter &e = evaluator.emitter;
  const Formula &formula = evaluator.formula;
  IndexExpr count = e.algebra.countPoints(formula.rows);
  int64_t width =
      countLanes(getValues(formula.stores), formula.stores, formula.rows.back(),
                 e.target.vectorBytes, /*hasTail=*/formula.rows.size() == 1);
  int64_t threads =
      llvm::bit_floor<uint64_t>(std::min<int64_t>(e.target.maxThreads, 256));
  // More loads in flight pay once there are blocks enough for every processor.
  bool isLarge =
      !count.getConstant() ||
      estimate(count) >= double(16 * e.target.processors * threads * width);
  int64_t unroll = !isLarge ? 1 : width > 2 ? 2 : 4;
  int64_t perBlock = threads * unroll * width;

  auto [block, thread] = e.launch(ceilDiv(count, perBlock), threads);
  SmallVector<Point> points;
  for (int64_t k : llvm::seq(unroll))
    points.push_back(Point().with(
        formula.rows,
        block * perBlock + (k * threads + thread) * width + e.getLane(width)));
  auto store = [&] { evaluator.store(formula.stores, points); };
  if (count.isMultipleOf(width))
    return store();
  // Only the last block has to mask single lanes.
  e.branch(count - (block + 1) * perBlock, store, store);
}

void scheduleMap(Evaluator &evaluator) {
  Emitter &e = evaluator.emitter;
  if (evaluator.formula.rows.empty()) {
    e.launch(e.algebra.getConstant(1), 1);
    return evaluator.store(evaluator.formula.stores, Point());
  }
  e.target.isGpu() ? scheduleOnGpu(evaluator) : scheduleOnCpu(evaluator);
}

} // namespace frit
