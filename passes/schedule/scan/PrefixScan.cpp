// The schedule for running sums, maxima and the like.
//
// A row is taken a tile of steps at a time. The tile's terms are combined as a
// tree: within a vector, then across a warp, and then across the warps. Only
// the tile's total waits for the tile before it.
//
// If the rows are too few for the device, each is also cut into chunks. A first
// launch leaves the total of each chunk, and in the second each chunk starts
// from the totals before it. All of that depends on the sizes and the target
// alone, so the bits are the same on every run.

#include "passes/schedule/scan/ScalarScans.h"

#include "passes/schedule/emit/Arithmetic.h"
#include "passes/schedule/tiles/Tile.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;

namespace frit {

namespace {
/// The combination of the values before one's own, and that of all of them.
/// A null value stands for the identity.
struct Prefix {
  Value before, all;
};

class PrefixScan : PrefixPlan {
public:
  PrefixScan(Evaluator &evaluator, const PrefixPlan &plan)
      : PrefixPlan(plan), evaluator(evaluator), e(evaluator.emitter),
        formula(evaluator.formula), steps(getExtent(formula.time)),
        rows(e.algebra.countPoints(formula.rows)),
        sharer(e.algebra.getConstant(0)) {}

  /// The words that the totals of all chunks but the last take.
  IndexExpr countPartials() const { return rows * (chunks - 1) * countWords(); }
  void addUpChunks(Value partials);
  void scanChunks(Value partials);

private:
  using TileBody = function_ref<Values(ArrayRef<Point>, Values)>;

  void forEachChunk(IndexExpr count, bool backwards, function_ref<void()> body);
  Values forEachTile(Values carried, TileBody body);

  Value getNeutral(const RunningTotal &total, int64_t lanes = 1);
  Value join(const RunningTotal &total, Value a, Value b);
  void advance(const RunningTotal &total, MutableArrayRef<Value> state,
               Value term);
  Value readTerm(const RunningTotal &total, const Point &point);
  Value shiftLanes(const RunningTotal &total, Value vector, int64_t by);
  Value scanLanes(const RunningTotal &total, Value vector);
  Prefix scanWarp(const RunningTotal &total, Value own);
  Prefix scanBlock(const RunningTotal &total, Value ofWarp);
  Value joinAcrossThreads(const RunningTotal &total, Value own);

  int64_t countWords() const { return 2 * std::ssize(totals); }
  Access locate(Value partials, IndexExpr ofChunk, size_t number) const;
  void writePartial(Value value, Access access);
  Value readPartial(Type type, Access access);
  Values findStart(Value partials);
  Values scanTile(ArrayRef<Point> points, Values states);
  void storeFinalStates(const Values &states);

  Evaluator &evaluator;
  Emitter &e;
  Formula &formula;
  IndexExpr steps, rows;
  /// This thread's row, chunk, and place among those that share the two.
  IndexExpr row, chunk, sharer, thread;
  Point rowPoint;
  int64_t threads = 1;
};
} // namespace

//===----------------------------------------------------------------------===//
// Who takes which steps
//===----------------------------------------------------------------------===//

/// Launches the entry for the first `count` chunks of each row.
void PrefixScan::forEachChunk(IndexExpr count, bool backwards,
                              function_ref<void()> body) {
  if (!e.target.isGpu())
    return e.forEachTask(rows * count, min(length, steps), [&](IndexExpr task) {
      row = count == 1 ? task : e.name(task / count, rows);
      chunk = e.name(task % count, count);
      rowPoint = Point().with(formula.rows, row);
      body();
    });

  constexpr int64_t kLeastBlock = 128;
  int64_t team = columns * getSharing();
  threads = std::max(
      {team, e.target.subgroupSize,
       std::min<int64_t>(kLeastBlock,
                         llvm::bit_floor<uint64_t>(e.target.maxThreads))});
  int64_t teams = threads / team;
  IndexExpr groups = ceilDiv(rows, columns);
  IndexExpr blocks = ceilDiv(groups * count, teams), block;
  std::tie(block, thread) = e.launch(blocks, threads);
  if (backwards)
    block = blocks - 1 - block;
  IndexExpr group = block * teams + thread / team;
  chunk = e.algebra.getConstant(0);
  if (count != 1 || formula.rows.empty()) {
    chunk = e.name(group / groups, count + (teams - 1));
    group = e.name(group % groups, groups);
  }
  row = group * columns + thread % columns;
  sharer = thread / columns % getSharing();
  rowPoint = Point().with(formula.rows, row);
  body();
}

/// A warp takes a stretch of each tile, and its threads take turns in that.
Values PrefixScan::forEachTile(Values carried, TileBody body) {
  auto visit = [&](ArrayRef<IndexExpr> positions, Values values) {
    auto place = [&](IndexExpr at) { return rowPoint.with(formula.time, at); };
    return body(llvm::map_to_vector(positions, place), std::move(values));
  };
  IndexExpr first = chunk * length;
  if (!e.target.isGpu())
    return sweep(e, {.width = width, .unroll = unroll}, first,
                 chunks == 1 ? steps : min(length, steps - first), steps,
                 std::move(carried), visit);

  // All threads of a block take the same number of tiles, as barriers require.
  IndexExpr own = sharer / inWarp * (unroll * inWarp) + sharer % inWarp;
  return e.loop(length / getTile(), std::move(carried),
                [&](IndexExpr tile, Values values) {
                  SmallVector<IndexExpr> positions;
                  for (int64_t k : llvm::seq(unroll))
                    positions.push_back(first + tile * getTile() +
                                        (own + k * inWarp) * width +
                                        e.getLane(width));
                  return visit(positions, std::move(values));
                });
}

//===----------------------------------------------------------------------===//
// Combining
//===----------------------------------------------------------------------===//

static TypedAttr getNeutralAttr(const RunningTotal &total) {
  return getExactIdentity(total.combiner, total.term->type);
}

Value PrefixScan::getNeutral(const RunningTotal &total, int64_t lanes) {
  return e.constant(getNeutralAttr(total), lanes);
}

Value PrefixScan::join(const RunningTotal &total, Value a, Value b) {
  if (!a || !b)
    return a ? a : b;
  return combine(e, total.combiner, a, b);
}

/// Has a `state`, which is a value and what it has lost, take in `term`.
void PrefixScan::advance(const RunningTotal &total,
                         MutableArrayRef<Value> state, Value term) {
  Value before = state[0];
  Value corrected = total.lost ? join(total, term, state[1]) : term;
  state[0] = join(total, before, corrected);
  if (!total.lost)
    return;
  Type type = total.term->type;
  int64_t lanes = Emitter::getWidth(before);
  Value added = e.create<arith::SubFOp>(state[0], before);
  // An infinite total must stay so, and not become NaN.
  Value isFinite = e.create<arith::CmpFOp>(
      arith::CmpFPredicate::OLT, e.create<math::AbsFOp>(added),
      e.constant(FloatAttr::get(type, HUGE_VAL), lanes));
  state[1] = e.create<arith::SelectOp>(
      isFinite, e.create<arith::SubFOp>(corrected, added), e.zero(type, lanes));
}

Value PrefixScan::readTerm(const RunningTotal &total, const Point &point) {
  return e.broadcast(e.selectWhere(point.getBounds(formula.time),
                                   evaluator.evaluate(total.term, point),
                                   getNeutralAttr(total)),
                     width);
}

/// Moves each lane `by` lanes up, and fills the first ones with the identity.
Value PrefixScan::shiftLanes(const RunningTotal &total, Value vector,
                             int64_t by) {
  if (by >= width)
    return {};
  return e.create<vector::ShuffleOp>(
      getNeutral(total, width), vector,
      llvm::to_vector(llvm::seq(width - by, 2 * width - by)));
}

/// Combines each lane with all before it.
Value PrefixScan::scanLanes(const RunningTotal &total, Value vector) {
  for (int64_t by = 1; by < width; by *= 2)
    vector = join(total, shiftLanes(total, vector, by), vector);
  return vector;
}

/// Each round joins neighbouring groups of threads in pairs.
Prefix PrefixScan::scanWarp(const RunningTotal &total, Value own) {
  Type type = own.getType(), word = widenToWord(type);
  Prefix prefix = {{}, own};
  for (int64_t group = 1; group < inWarp; group *= 2) {
    Value other =
        e.convert(e.create<kernel::ShuffleOp>(word, e.convert(prefix.all, word),
                                              group * columns),
                  type);
    Value earlier =
        e.selectWhere({sharer / group % 2 - 1}, other, getNeutralAttr(total));
    prefix = {join(total, earlier, prefix.before),
              join(total, prefix.all, other)};
  }
  return prefix;
}

/// The warps exchange their totals through shared memory.
Prefix PrefixScan::scanBlock(const RunningTotal &total, Value ofWarp) {
  if (warps == 1)
    return {{}, ofWarp};
  Type type = ofWarp.getType(), word = widenToWord(type);
  Value shared = e.allocate(word, threads / inWarp);
  IndexExpr team = thread / (columns * getSharing());
  auto getSlot = [&](IndexExpr warp) {
    return (team * warps + warp) * columns + thread % columns;
  };
  // The first barrier keeps this write behind the reads of the last tile.
  e.barrier();
  e.write(e.convert(ofWarp, word),
          {shared, getSlot(sharer / inWarp), {-(sharer % inWarp)}});
  e.barrier();
  Prefix prefix = {getNeutral(total), {}};
  for (int64_t warp : llvm::seq(warps)) {
    if (warp > 0)
      prefix.before = e.create<arith::SelectOp>(
          e.test({sharer / inWarp - warp}), prefix.all, prefix.before);
    Value other = e.read({shared, getSlot(e.algebra.getConstant(warp))});
    prefix.all = join(total, prefix.all, e.convert(other, type));
  }
  return prefix;
}

Value PrefixScan::joinAcrossThreads(const RunningTotal &total, Value own) {
  return scanBlock(total, scanWarp(total, own).all).all;
}

//===----------------------------------------------------------------------===//
// The totals of the chunks
//===----------------------------------------------------------------------===//

Access PrefixScan::locate(Value partials, IndexExpr ofChunk,
                          size_t number) const {
  return {partials,
          (row * (chunks - 1) + ofChunk) * countWords() + 2 * int64_t(number),
          {rows - 1 - row, chunks - 2 - ofChunk}};
}

/// The buffer holds f32, so a value goes there as the bits of one or two.
void PrefixScan::writePartial(Value value, Access access) {
  for (Value word :
       splitIntoWords(e, e.convert(value, widenToWord(value.getType())))) {
    e.write(bitcast(e, word, e.builder.getF32Type()), access);
    access.address = access.address + 1;
  }
}

Value PrefixScan::readPartial(Type type, Access access) {
  Type wide = widenToWord(type);
  Values words(countWordsOf(wide));
  for (Value &word : words) {
    word = bitcast(e, e.read(access), e.builder.getI32Type());
    access.address = access.address + 1;
  }
  return e.convert(joinWords(e, words, wide), type);
}

void PrefixScan::addUpChunks(Value partials) {
  forEachChunk(chunks - 1, /*backwards=*/false, [&] {
    Values start;
    for (const RunningTotal &total : totals)
      start.append(2, getNeutral(total, width));
    Values sums = forEachTile(start, [&](ArrayRef<Point> points, Values lanes) {
      for (auto [number, total] : llvm::enumerate(totals)) {
        Value ofTile;
        for (const Point &point : points)
          ofTile = join(total, ofTile, readTerm(total, point));
        advance(total, MutableArrayRef(lanes).slice(2 * number, 2), ofTile);
      }
      return lanes;
    });
    for (auto [number, total] : llvm::enumerate(totals)) {
      Value own = e.extract(scanLanes(total, sums[2 * number]), width - 1);
      Access place = locate(partials, chunk, number);
      place.conditions.push_back(-sharer);
      writePartial(joinAcrossThreads(total, own), place);
    }
  });
}

/// The states before this chunk: for each total, its value and what it lost.
Values PrefixScan::findStart(Value partials) {
  Values states;
  for (auto [number, total] : llvm::enumerate(totals)) {
    Value lost = total.lost ? evaluator.evaluate(total.lost->initial, rowPoint)
                            : getNeutral(total);
    states.append({evaluator.evaluate(total.carry->initial, rowPoint), lost});
    if (!partials)
      continue;
    auto addPartial = [&](IndexExpr round, const Values &sum) -> Values {
      IndexExpr earlier = round * getSharing() + sharer;
      Access place = locate(partials, earlier, number);
      place.conditions.push_back(chunk - 1 - earlier);
      return {join(total, sum[0],
                   e.selectWhere(place.conditions,
                                 readPartial(total.term->type, place),
                                 getNeutralAttr(total)))};
    };
    Values own = e.loop(ceilDiv(chunks - 1, getSharing()), {getNeutral(total)},
                        addPartial);
    advance(total, MutableArrayRef(states).take_back(2),
            joinAcrossThreads(total, own[0]));
  }
  return states;
}

//===----------------------------------------------------------------------===//
// The scan
//===----------------------------------------------------------------------===//

Values PrefixScan::scanTile(ArrayRef<Point> points, Values states) {
  for (auto [number, total] : llvm::enumerate(totals)) {
    MutableArrayRef<Value> state = MutableArrayRef(states).slice(2 * number, 2);
    Values vectors, offsets;
    for (const Point &point : points)
      vectors.push_back(readTerm(total, point));
    Value ofWarp;
    for (Value &vector : vectors) {
      vector = scanLanes(total, vector);
      auto [before, all] = scanWarp(total, e.extract(vector, width - 1));
      offsets.push_back(join(total, ofWarp, before));
      ofWarp = join(total, ofWarp, all);
    }
    auto [before, ofTile] = scanBlock(total, ofWarp);
    if (total.lost)
      before = join(total, state[1], before);
    // The large total comes last, so that a sum rounds at its scale only once.
    for (auto [point, vector, offset] : llvm::zip(points, vectors, offsets)) {
      Value earlier = join(total, before, offset);
      auto define = [&](const Node *node, Value lanes) {
        Value value = join(total, state[0], join(total, earlier, lanes));
        evaluator.define(node, point, e.broadcast(value, width));
      };
      define(total.carry->state, shiftLanes(total, vector, 1));
      define(total.carry->next, vector);
    }
    advance(total, state, ofTile);
  }
  evaluator.store(
      llvm::filter_to_vector<2>(
          formula.stores, [](const Store &store) { return !store.isFinal; }),
      points);
  return states;
}

void PrefixScan::storeFinalStates(const Values &states) {
  Point after = rowPoint.with(formula.time, e.algebra.makeSymbol());
  for (auto [number, total] : llvm::enumerate(totals))
    evaluator.define(total.carry->state, after, states[2 * number]);
  for (const Store &store : formula.stores)
    if (store.isFinal)
      evaluator.store(store, after,
                      {-sharer, chunk - (chunks - 1), chunks - 1 - chunk});
}

void PrefixScan::scanChunks(Value partials) {
  // The cache still holds what the first launch has read last.
  forEachChunk(chunks, /*backwards=*/bool(partials), [&] {
    storeFinalStates(forEachTile(findStart(partials),
                                 [&](ArrayRef<Point> points, Values states) {
                                   return scanTile(points, std::move(states));
                                 }));
  });
}

bool schedulePrefixScan(Evaluator &evaluator) {
  Emitter &e = evaluator.emitter;
  std::optional<PrefixPlan> plan =
      planPrefixScan(evaluator.formula, e.target, e.hasRoomForBuffer());
  if (!plan)
    return false;
  PrefixScan first(evaluator, *plan);
  if (plan->chunks == 1) {
    first.scanChunks({});
    return true;
  }
  first.addUpChunks(e.addSecondLaunch(
      first.countPartials(), [plan](Evaluator &second, Value partials) {
        PrefixScan(second, *plan).scanChunks(partials);
      }));
  return true;
}

} // namespace frit
