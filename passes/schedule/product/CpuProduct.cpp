// The schedule for matrix products on a CPU.
//
// A task is a tile of the result. For each K tile of the depth it packs the
// right operand into scratch, prologue and all. Then it goes down the tile in
// strips: it packs the strip's left operand, and multiplies a register tile at
// a time, while the cache fetches for the next strip and the next right
// operand. After the last K tile, the epilogue runs over each strip's sums
// while they are near.
//
// Threads may share a large tile by its strips, which changes no sum's order.

#include "dialects/kernel/Arm.h"
#include "passes/analysis/SizeAnalysis.h"
#include "passes/schedule/emit/Accesses.h"
#include "passes/schedule/emit/DataIndices.h"
#include "passes/schedule/product/CpuProductPlan.h"
#include "passes/schedule/tiles/cpu/Packing.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;

namespace frit {

namespace {
class CpuProduct : CpuProductPlan {
public:
  CpuProduct(Evaluator &evaluator, const MatrixProduct &product,
             const DotInstruction *dot)
      : CpuProductPlan(evaluator.emitter, product, dot), evaluator(evaluator),
        strip(rows) {}

  void schedule();

private:
  TileSide getDepthFor(const Node *factor);
  int64_t findOwnRuns(const Node *factor) const;
  void packWindows();
  void packRuns(int64_t run);
  void packLeft();
  void packRight();
  void prefetchAhead(IndexExpr row, IndexExpr panel);
  int64_t countPrefetchingTiles() const;
  void prefetchRight(IndexExpr row, IndexExpr column, IndexExpr k,
                     int64_t steps);
  void multiply(IndexExpr row, IndexExpr column);
  void finish();
  void runStrip();
  void runBlocks(IndexExpr task, IndexExpr first, IndexExpr count);
  /// An expression that is not negative just in the last K tile.
  IndexExpr getSpareDepth() const {
    return depth.first + depth.size - depth.countAll();
  }
  /// Rows count from the strip's first.
  IndexExpr getLhsAddress(IndexExpr row, IndexExpr k) const {
    k = k % taps * (depth.size / taps) + k / taps;
    return lhsAlongK ? row * (countSteps() + width) + k
                     : k * (strip.size + width) + row;
  }
  IndexExpr getSumAddress(IndexExpr row, IndexExpr column) const {
    if (hasKTiles)
      row = row + stripsDone * strip.size;
    return row * (columns.size + width) + column;
  }

  Evaluator &evaluator;
  TileSide strip;
  /// How many strips this call has taken through the K tile.
  IndexExpr stripsDone;
  /// The tile of the right operand that this thread is likely to pack next.
  TileSide nextDepth, nextColumns;
  Value lhs, sums;
  std::optional<CpuPanels> rhs;
  Point batch;
};
} // namespace

/// The K tile, as `factor` is to be packed from it. If the index algebra saw
/// that the tile starts with a run, it would take the address of a factor that
/// is one run apart, and no longer find it contiguous.
TileSide CpuProduct::getDepthFor(const Node *factor) {
  TileSide side = depth;
  if (hasKTiles && findRaggedRun() && isOneRun(factor))
    side.first = e.name(depth.first, depth.countAll());
  return side;
}

/// The length of the short runs in which `factor` lies along the depth, if the
/// K tile holds them whole; otherwise 0.
int64_t CpuProduct::findOwnRuns(const Node *factor) const {
  int64_t run = findRaggedRun();
  return run && depth.size % run == 0 && !isOneRun(factor) ? run : 0;
}

/// Each row of the strip gets the channels of one tap after another.
void CpuProduct::packWindows() {
  e.loop(strip.countValid(), [&](IndexExpr row) {
    auto inside = e.assume(strip.countAll() - 1 - strip.first - row);
    for (int64_t tap : llvm::seq(taps))
      for (int64_t first = 0; first < depth.size / taps; first += width) {
        IndexExpr k = (first + e.getLane(width)) * taps + tap;
        Value value = evaluator.evaluate(
            product.lhs.node, depth.place(strip.place(batch, row), k));
        e.write(e.convert(value, type), {lhs, getLhsAddress(row, k)});
      }
  });
}

/// A vector that spanned two runs would be gathered. So each run has vectors of
/// its own, and the next run overwrites their spare lanes.
void CpuProduct::packRuns(int64_t run) {
  e.loop(depth.countValid() / run, [&](IndexExpr step) {
    Point start = depth.place(batch, step * run);
    for (int64_t offset : llvm::seq(strip.size))
      for (int64_t first = 0; first < run; first += width) {
        IndexExpr row = e.algebra.getConstant(offset),
                  k = first + e.getLane(width);
        Value value = evaluator.evaluate(
            product.lhs.node,
            strip.place(start, row).with(depth.ranges.back(), k));
        e.write(e.convert(value, type),
                {lhs, getLhsAddress(row, step * run + k)});
      }
  });
}

void CpuProduct::packLeft() {
  TileSide side = getDepthFor(product.lhs.node);
  if (taps > 1)
    packWindows();
  else if (int64_t run = findOwnRuns(product.lhs.node); run && lhsAlongK)
    packRuns(run);
  else if (lhsAlongK)
    packTile(evaluator, product.lhs.node, batch, strip, side, false, lhs,
             [&](IndexExpr row, IndexExpr k) { return getLhsAddress(row, k); },
             {dot, &side});
  else
    packTile(evaluator, product.lhs.node, batch, side, strip, false, lhs,
             [&](IndexExpr k, IndexExpr row) { return getLhsAddress(row, k); },
             {dot, &side});
}

void CpuProduct::packRight() {
  const Node *node = product.rhs.node;
  if (int64_t run = findOwnRuns(node); run && rhsAlongK)
    rhs->packRuns(evaluator, node, batch, depth, columns, run);
  else
    rhs->pack(evaluator, node, batch, getDepthFor(node), columns, rhsAlongK);
}

/// Each register tile prefetches its share of the next strip's left operand,
/// and what its own epilogue will touch.
void CpuProduct::prefetchAhead(IndexExpr row, IndexExpr panel) {
  int64_t panels = columns.size / panelWidth;
  TileSide next = strip.getPart(e.algebra.getConstant(strip.size), strip.size);
  if (lhsAlongK) {
    auto share =
        int64_t(llvm::alignTo(llvm::divideCeil(depth.size, panels), width));
    prefetchTile(evaluator, product.lhs.node, {}, batch, next,
                 depth.getPart(panel * share, share));
  } else {
    auto share = int64_t(llvm::divideCeil(depth.size, panels * width));
    prefetchTile(
        evaluator, product.lhs.node, {}, batch,
        depth.getPart((row / panelHeight * panels + panel) * share, share),
        next);
  }
  ArrayRef<Store> stores = evaluator.formula.stores;
  e.when({getSpareDepth()}, [&] {
    prefetchTile(evaluator, getValues(stores), stores, batch,
                 strip.getPart(row, panelHeight),
                 columns.getPart(panel * panelWidth, panelWidth));
  });
}

/// The first register tiles of a K tile share the prefetching of the next.
int64_t CpuProduct::countPrefetchingTiles() const {
  constexpr int64_t kMostRows = 128;
  return columns.size / panelWidth *
         llvm::divideCeilSigned(std::min({countRows(), rows.size, kMostRows}),
                                panelHeight);
}

/// Prefetches the runs of the next right operand that fall to a register tile's
/// `steps` from `k` on.
void CpuProduct::prefetchRight(IndexExpr row, IndexExpr column, IndexExpr k,
                               int64_t steps) {
  TileSide runs = nextDepth, along = nextColumns;
  if (rhsAlongK)
    std::swap(runs, along);
  int64_t share = llvm::divideCeilSigned(runs.size, countPrefetchingTiles());
  IndexExpr tile = (stripsDone * strip.size + row) / panelHeight *
                       (columns.size / panelWidth) +
                   column / panelWidth;
  e.when({runs.size - 1 - tile * share}, [&] {
    prefetchTile(evaluator, product.rhs.node, {}, batch,
                 runs.getPart(tile * share + k * share / depth.size,
                              llvm::divideCeilSigned(share * steps * stepDepth,
                                                     depth.size)),
                 along);
  });
}

/// Adds one K tile's products to the register tile at these offsets.
void CpuProduct::multiply(IndexExpr row, IndexExpr column) {
  auto left = [&](int64_t i, IndexExpr k) {
    return Access{lhs, getLhsAddress(row + i, k)};
  };
  auto add = [&](int64_t i, IndexExpr at, Value value) {
    Access sum = {sums, getSumAddress(row + i, at)};
    if (depth.first != 0) {
      Value before = e.selectWhere({depth.first - 1}, e.read(sum),
                                   e.builder.getZeroAttr(type));
      value = combine(e.builder, e.loc, Combiner::Sum, before, value);
    }
    e.write(value, sum);
  };
  // A few lines are prefetched at once, and more of them between the steps.
  constexpr int64_t kMostAtOnce = 256;
  int64_t unroll = taps > 1 ? taps : hasFma() || isArm(e.target) ? 4 : 2;
  bool hasNext = hasKTiles || columns.countTiles() != 1;
  bool isSpread = hasNext && countSteps() * columns.size >
                                 kMostAtOnce * countPrefetchingTiles();
  if (hasNext && !isSpread)
    prefetchRight(row, column, e.algebra.getConstant(0), countSteps());
  auto prefetch = [&](IndexExpr k) { prefetchRight(row, column, k, unroll); };
  rhs->multiply(panelHeight, column, depth.countValid(), left, add, unroll,
                isSpread ? function_ref<void(IndexExpr)>(prefetch) : nullptr);
}

void CpuProduct::finish() {
  e.loop(strip.countValid(), [&](IndexExpr row) {
    auto inside = e.assume(strip.countAll() - 1 - strip.first - row);
    columns.forEachVector(e, width, [&](IndexExpr column) {
      Point point = columns.place(strip.place(batch, row), column);
      evaluator.define(product.node, point,
                       e.convert(e.read({sums, getSumAddress(row, column)}),
                                 product.node->type));
      evaluator.store(evaluator.formula.stores, point);
    });
  });
}

void CpuProduct::runStrip() {
  packLeft();
  e.loop(ceilDiv(strip.countValid(), panelHeight), [&](IndexExpr i) {
    e.loop(ceilDiv(columns.countValid(), panelWidth), [&](IndexExpr j) {
      prefetchAhead(i * panelHeight, j);
      multiply(i * panelHeight, j * panelWidth);
    });
  });
  e.when({getSpareDepth()}, [&] { finish(); });
}

/// Runs `count` parts of a task, from `first` on. The rows that there are at
/// run time are dealt evenly to the parts of all tiles.
void CpuProduct::runBlocks(IndexExpr task, IndexExpr first, IndexExpr count) {
  Shape tiles = countTiles();
  Index at = e.algebra.unflatten(task, tiles);
  batch = placeDataIndices(evaluator, product.node,
                           Point().with(product.batch, at[0]));
  columns.first = at[1] * columns.size;
  int64_t each = countStripsInPart(), parts = countParts();
  IndexExpr strips = ceilDiv(rows.countAll(), strip.size);
  auto findStrip = [&](IndexExpr part) {
    return each * ceilDiv((at[2] * parts + part) * ceilDiv(strips, each),
                          max(tiles[2], 1) * parts);
  };
  IndexExpr begin = e.name(findStrip(first), strips + each);
  IndexExpr own =
      min(min(findStrip(first + count), strips) - begin, parts * each);
  // With no depth, one K tile still has to write the zeros.
  tiles.push_back(max(depth.countTiles(), 1));
  auto runKTile = [&](IndexExpr kTile) {
    depth.first = kTile * depth.size;
    Index next = e.algebra.unflatten(task * tiles[3] + kTile + 1, tiles);
    nextColumns = columns;
    nextColumns.first = e.name(next[1], tiles[1]) * columns.size;
    nextDepth = depth;
    nextDepth.first = e.name(next[3], tiles[3]) * depth.size;
    packRight();
    e.loop(own, [&](IndexExpr i) {
      stripsDone = i;
      strip.first = e.name(begin + i, strips) * strip.size;
      runStrip();
    });
  };
  e.when({own - 1}, [&] { e.loop(tiles[3], runKTile); });
}

void CpuProduct::schedule() {
  plan(evaluator.formula.stores);
  strip.size = stripHeight;
  strip.multiple = rows.multiple;
  lhs = e.allocate(type, countLhs());
  rhs.emplace(e, type, depth.size, columns.size, panelWidth, dot);
  sums = e.allocate(type, countSums());
  IndexExpr tasks = e.algebra.getProduct(countTiles());
  if (countParts() > 1)
    return e.forEachTaskInParts(
        tasks, countParts(),
        [&](IndexExpr task, IndexExpr first, IndexExpr count) {
          runBlocks(task, first, count);
        });
  // A multiply-add counts for a fraction of an element of a map.
  IndexExpr work = depth.countAll() * (rows.size * columns.size / 16 + 1);
  e.forEachTask(tasks, work, [&](IndexExpr task) {
    runBlocks(task, e.algebra.getConstant(0), e.algebra.getConstant(1));
  });
}

void scheduleProductOnCpu(Evaluator &evaluator, const MatrixProduct &product) {
  // A right operand that runs along the depth is transposed as it is packed.
  // If windows give a long depth, that costs more than transposing the results.
  auto count = [&](const Ranges &ranges) {
    return estimate(evaluator.emitter.algebra.countPoints(ranges));
  };
  MatrixProduct best = product;
  if (product.depth.size() > 1 && count(product.depth) >= kLongDepth &&
      countOuterTaps(product, evaluator.emitter.target) == 1 &&
      isPackedAlong(product.rhs, product.depth,
                    getCpuLanes(evaluator.emitter.target)) &&
      count(product.rhs.ranges) > count(product.lhs.ranges) &&
      count(product.lhs.ranges) >=
          double(getCpuLanes(evaluator.emitter.target)))
    std::swap(best.lhs, best.rhs);
  const DotInstruction *dot =
      findDotInstruction(evaluator.emitter, widenToWord(product.node->type),
                         best.lhs.node, best.rhs.node);
  CpuProduct(evaluator, best, dot).schedule();
}

} // namespace frit
