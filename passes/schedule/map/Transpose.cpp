// The schedule for a map that reads along one range and writes along another.
//
// A block takes a tile of those two ranges. The loads that run the other way go
// through shared memory, and the map then finds their values there.

#include "passes/analysis/SizeAnalysis.h"
#include "passes/schedule/Schedules.h"
#include "passes/schedule/emit/Accesses.h"
#include "passes/schedule/emit/Arithmetic.h"
#include "passes/schedule/tiles/Tile.h"
#include "passes/schedule/tiles/cpu/Packing.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;

namespace frit {

namespace {
/// Writes run along the tile's columns, and the staged loads along its rows.
class Transposer {
public:
  Transposer(Evaluator &evaluator, IndexExpr across,
             ArrayRef<const Node *> loads)
      : evaluator(evaluator), e(evaluator.emitter), formula(evaluator.formula),
        rows{{across}, {}, 0}, columns{{formula.rows.back()}, {}, 0},
        loads(loads) {}

  void schedule();

private:
  bool isLarge() const;
  bool storesSingly() const;
  void chooseTile();
  Point place(IndexExpr row, IndexExpr column) const;
  void runOnCpu();
  void runOnGpu(IndexExpr thread);
  Type getHeldType(Type type) const;
  Value hold(Value value);
  Value release(Value held, Type type);
  Point restore(IndexExpr row, IndexExpr column);

  Evaluator &evaluator;
  Emitter &e;
  const Formula &formula;
  TileSide rows, columns;
  SmallVector<const Node *> loads;
  Values buffers;
  int64_t threads = 1, pitch = 0;
  Point origin;
};
} // namespace

static constexpr int64_t kSide = 64;

/// Whether each processor has several whole tiles to do.
bool Transposer::isLarge() const {
  int64_t each = e.target.isGpu() ? 4 : 8;
  return estimate(e.algebra.countPoints(formula.rows)) >=
         double(each * kSide * kSide * e.target.processors);
}

/// Whether no store is a vector, and all that varies both ways is staged.
bool Transposer::storesSingly() const {
  return countLanes({}, formula.stores, columns.ranges[0],
                    e.target.vectorBytes) == 1 &&
         llvm::all_of(formula.getNodes(), [&](const Node *node) {
           return node->kind != Node::Load || llvm::is_contained(loads, node) ||
                  !node->dependsOn(rows.ranges[0]) ||
                  !node->dependsOn(columns.ranges[0]);
         });
}

void Transposer::chooseTile() {
  int64_t least = e.target.isGpu() ? 4 : getCpuLanes(e.target);
  auto fit = [&](const TileSide &side, int64_t most) {
    return fitPowerOfTwo(getExtent(side.ranges[0]), least, most);
  };
  rows.size = fit(rows, kSide);
  columns.size = fit(columns, kSide);
  // Where one side is short, the other makes up a full block's work.
  if (e.target.isGpu() && isLarge()) {
    rows.size = fit(rows, kSide * kSide / columns.size);
    columns.size = fit(columns, kSide * kSide / rows.size);
  }
  int64_t bytes = 0;
  for (const Node *load : loads)
    bytes += kernel::getByteSize(widenToWord(load->type));
  // A CPU's prefetcher needs long runs, and a large tile still fits its cache.
  if (!e.target.isGpu() && rows.size == kSide && isLarge()) {
    rows.size = fit(rows, 4 * kSide);
    columns.size = fit(columns, 2 * kSide);
  }
  // On a GPU an odd pitch spreads a column over the banks.
  auto getPitch = [&] { return columns.size + e.target.isGpu(); };
  // Several of a GPU's blocks must fit side by side, to hide each other's
  // loads.
  int64_t room = e.target.scratchBytes / (e.target.isGpu() ? 4 : 1), most = 256;
  for (; rows.size * getPitch() * bytes + 256 > room &&
         std::max(rows.size, columns.size) > least;
       most = 128)
    (rows.size >= columns.size ? rows.size : columns.size) /= 2;
  pitch = getPitch();
  // Where stores are single elements, each thread's addresses must serve more.
  if (e.target.isGpu() && rows.size == kSide && columns.size == kSide &&
      storesSingly())
    most = 128;
  if (e.target.isGpu())
    threads = std::min<int64_t>(
        {most, int64_t(llvm::bit_floor<uint64_t>(e.target.maxThreads)),
         rows.size * columns.size});
}

/// A GPU's shared memory holds the bits of a narrow float, which then need no
/// rounding.
Type Transposer::getHeldType(Type type) const {
  return widenToWord(e.target.isGpu() && type.getIntOrFloatBitWidth() < 32
                         ? e.builder.getIntegerType(32)
                         : type);
}

Value Transposer::hold(Value value) {
  Type type = getElementTypeOrSelf(value), held = getHeldType(type);
  if (held.isInteger())
    value = bitcast(e, value,
                    e.builder.getIntegerType(type.getIntOrFloatBitWidth()));
  return e.convert(value, held);
}

Value Transposer::release(Value held, Type type) {
  if (!getElementTypeOrSelf(held).isInteger())
    return e.convert(held, type);
  Type bits = e.builder.getIntegerType(type.getIntOrFloatBitWidth());
  return bitcast(e, e.convert(held, bits), type);
}

/// The point at these offsets, with the staged loads defined at it.
Point Transposer::restore(IndexExpr row, IndexExpr column) {
  Point point = place(row, column);
  for (auto [load, buffer] : llvm::zip_equal(loads, buffers))
    evaluator.define(
        load, point,
        release(e.read({buffer, row * pitch + column}), load->type));
  return point;
}

Point Transposer::place(IndexExpr row, IndexExpr column) const {
  return columns.place(rows.place(origin, row), column);
}

/// The runs of a tile are too many and too short for the processor's own
/// prefetcher, so loads and stores each prefetch what comes a little later.
void Transposer::runOnCpu() {
  constexpr int64_t kRowsAhead = 6, kFewRows = 16;
  int64_t width = getCpuLanes(e.target);
  bool hasFewColumns = estimate(columns.countAll()) <= kSide;
  for (auto [load, buffer] : llvm::zip_equal(loads, buffers)) {
    auto prefetchAhead = [&](IndexExpr row, IndexExpr column) {
      for (int64_t k : llvm::seq(isLarge() ? width : 0))
        evaluator.prefetchElement(load->source, load->exprs[0],
                                  hasFewColumns
                                      ? place(row + rows.size, column + k)
                                      : place(row, column + width + k));
    };
    packTile(
        evaluator, load, origin, rows, columns, /*transpose=*/true, buffer,
        [&](IndexExpr row, IndexExpr column) { return row * pitch + column; },
        /*words=*/{}, prefetchAhead);
  }
  e.loop(rows.countValid(), [&](IndexExpr row) {
    auto inside = e.assume(rows.countAll() - 1 - rows.first - row);
    columns.forEachVector(e, width, [&](IndexExpr column) {
      IndexExpr last = column - e.getLane(width) + width - 1;
      Point ahead = rows.size > kFewRows ? place(row + kRowsAhead, last)
                                         : place(row, last + columns.size);
      if (isLarge())
        for (const Store &store : formula.stores)
          evaluator.prefetchElement(store.target, store.address, ahead);
      evaluator.store(formula.stores, restore(row, column));
    });
  });
}

void Transposer::runOnGpu(IndexExpr thread) {
  int64_t most = rows.size * columns.size / threads;
  SmallVector<TileShare> results = shareTile(
      e, rows.size, columns.size,
      std::min(most, countLanes(getValues(formula.stores), formula.stores,
                                columns.ranges[0], e.target.vectorBytes)),
      thread, threads);
  // The other loads need not wait for the tile.
  constexpr int64_t kRegisters = 16;
  auto others = llvm::filter_to_vector(formula.getNodes(), [&](auto *node) {
    return node->kind == Node::Load && !llvm::is_contained(loads, node);
  });
  auto getPoint = [&](auto &vector) {
    return place(vector.row, vector.column);
  };
  evaluator.loadEarly(others, llvm::map_to_vector(results, getPoint),
                      kRegisters);

  for (auto [load, buffer] : llvm::zip_equal(loads, buffers)) {
    auto share = [&](int64_t width) {
      return shareTile(e, columns.size, rows.size, width, thread, threads);
    };
    auto turn = [&](const TileShare &vector) {
      return place(vector.column, vector.row);
    };
    // Lanes that cannot be read together are better spread over threads.
    int64_t width = std::min(
        most, countLanes(load, {}, rows.ranges[0], e.target.vectorBytes));
    if (!e.isWholeVector(*evaluator.getAccess(load, turn(share(width)[0]))))
      width = 1;
    SmallVector<TileShare> vectors = share(width);
    Values values;
    for (const TileShare &vector : vectors)
      values.push_back(evaluator.evaluate(load, turn(vector)));
    for (auto [vector, value] : llvm::zip_equal(vectors, values))
      e.write(hold(value), {buffer, vector.column * pitch + vector.row});
  }
  e.barrier();

  SmallVector<Point> points;
  for (const TileShare &vector : results)
    points.push_back(restore(vector.row, vector.column));
  evaluator.store(formula.stores, points);
}

void Transposer::schedule() {
  chooseTile();
  for (const Node *load : loads)
    buffers.push_back(e.allocate(getHeldType(load->type), rows.size * pitch));
  Ranges others(ArrayRef(formula.rows).drop_back());
  llvm::erase(others, rows.ranges[0]);
  Shape tiles = {e.algebra.countPoints(others),
                 ceilDiv(getExtent(rows.ranges[0]), rows.size),
                 ceilDiv(getExtent(columns.ranges[0]), columns.size)};
  auto moveTo = [&](IndexExpr tile) {
    Index at = e.algebra.unflatten(tile, tiles);
    origin = Point().with(others, at[0]);
    rows.first = at[1] * rows.size;
    columns.first = at[2] * columns.size;
  };
  IndexExpr count = e.algebra.getProduct(tiles);
  if (e.target.isGpu()) {
    auto [block, thread] = e.launch(count, threads);
    moveTo(block);
    return runOnGpu(thread);
  }
  e.forEachTask(count, e.algebra.getConstant(rows.size * columns.size),
                [&](IndexExpr tile) {
                  moveTo(tile);
                  runOnCpu();
                });
}

bool scheduleTranspose(Evaluator &evaluator, bool forced) {
  constexpr size_t kMaxLoads = 4;
  constexpr double kShortest = 8;
  const Formula &formula = evaluator.formula;
  if (formula.rows.size() < 2)
    return false;
  auto isLong = [&](IndexExpr range) {
    return forced || estimate(getExtent(range)) >= kShortest;
  };
  // Past its cache, a GPU would fetch a short run once for each of its
  // elements. That still costs less than blocks with next to nothing to do.
  constexpr double kCached = 1 << 23, kLeastTile = 512;
  IndexExpr along = formula.rows.back();
  auto isHuge = [&](IndexExpr range) {
    return evaluator.emitter.target.isGpu() &&
           estimate(formula.getAlgebra().countPoints(formula.rows)) > kCached &&
           estimate(getExtent(range) * getExtent(along)) >= kLeastTile;
  };
  SmallVector<const Node *> best;
  IndexExpr across;
  for (IndexExpr range : ArrayRef(formula.rows).drop_back()) {
    SmallVector<const Node *> loads;
    for (const Node *node : formula.getNodes())
      if (node->kind == Node::Load && loads.size() < kMaxLoads &&
          isContiguous(node->exprs[0], range) &&
          node->exprs[0].dependsOn(along) &&
          !isContiguous(node->exprs[0], along) &&
          llvm::none_of(Formula::collect(node), [](const Node *input) {
            return input->kind == Node::Clamp;
          }))
        loads.push_back(node);
    if ((isLong(range) || isHuge(range)) && isLong(along) &&
        loads.size() > best.size()) {
      best = loads;
      across = range;
    }
  }
  if (best.empty())
    return false;
  Transposer(evaluator, across, best).schedule();
  return true;
}

} // namespace frit
