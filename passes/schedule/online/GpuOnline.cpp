// The schedule for online reductions on a GPU: flash attention, generalised.
//
// A block takes a tile of queries and walks along the keys. V is on its way to
// shared memory while the block computes Q·K, and the next K while it computes
// P·V. Scores and outputs stay in registers. Where queries are too few to fill
// the device, blocks share out the keys too.

#include "dialects/common/SizeHints.h"
#include "passes/analysis/SizeAnalysis.h"
#include "passes/schedule/emit/Accesses.h"
#include "passes/schedule/online/OnlineRows.h"
#include "passes/schedule/tiles/Multiplier.h"

using namespace mlir;

namespace frit {

namespace {
class GpuOnlinePlan : public StagedOnlineTile {
public:
  GpuOnlinePlan(const OnlineReduction &online, const Target &target)
      : StagedOnlineTile(online), target(target) {}

  Refusal planOnMma();
  Refusal planOnFma();

  int64_t threads = 0;
  /// The neighbouring threads that share a row.
  int64_t sharers = 0;
  /// Unless the products are on matrix units.
  std::optional<FmaLayout> fma;

private:
  bool fits(int64_t depthUnit, int64_t otherBytes);
  bool layOutThreads(int64_t most);

  const Target &target;
};

class GpuOnline : public GpuOnlinePlan {
public:
  GpuOnline(Evaluator &evaluator, OnlineReduction &online)
      : GpuOnlinePlan(online, evaluator.emitter.target), evaluator(evaluator),
        e(evaluator.emitter), splittable(online), rows(evaluator, *this),
        zero(e.algebra.getConstant(0)) {}

  void schedule();

private:
  int64_t countSplits();
  Writes fetch(ArrayRef<Stage> stages);
  SmallVector<Tile, 2> takeOutputs(ArrayRef<Value> &carried);
  Values takeKeys(IndexExpr number, ArrayRef<Value> carried);

  Evaluator &evaluator;
  Emitter &e;
  OnlineReduction &splittable;
  OnlineRows rows;
  IndexExpr zero;
  std::unique_ptr<Multiplier> multiplier;
};
} // namespace

//===----------------------------------------------------------------------===//
// Planning
//===----------------------------------------------------------------------===//

static constexpr StringLiteral kTooLarge =
    "a tile of its operands does not fit in shared memory";
/// Without matrix units, a step takes this much depth, and at least this many
/// threads share a row.
static constexpr int64_t kDepthLanes = 4, kFewestSharers = 8;

bool GpuOnlinePlan::fits(int64_t depthUnit, int64_t otherBytes) {
  constexpr int64_t kAlignment = 64, kSmallBuffers = 256;
  for (TileSide &depth : depths)
    depth.size = depth.cover(depthUnit);
  int64_t bytes = otherBytes + kSmallBuffers;
  for (const Stage &stage : getStages())
    bytes += stage.getSlotBytes() + kAlignment;
  return bytes <= target.scratchBytes;
}

/// A warp has 16 queries, and four threads share each.
Refusal GpuOnlinePlan::planOnMma() {
  constexpr int64_t kMostColumns = 128;
  Type type = online.getNarrowType();
  if (!type || !target.chainsMma(type))
    return "its operands are not all of one 16-bit type that it takes";
  sharers = 4;
  columns.size = columns.cover(kFragment);
  queries.size = fitPowerOfTwo(queries.countAll(), kFragment, 64);
  threads = queries.size / kFragment * target.subgroupSize;
  bool isWide = columns.size * std::ssize(v) > kMostColumns;
  keys.size = fitPowerOfTwo(keys.countAll(), kFragment, isWide ? 32 : 64);
  for (; keys.size >= kFragment; keys.size /= 2)
    if (fits(kFragment, countMmaBytes(target, queries.size)))
      return {};
  return kTooLarge.str();
}

/// A thread has a few rows, and of each every `sharers`-th key and vector of
/// columns. Returns whether the tile fits.
bool GpuOnlinePlan::layOutThreads(int64_t most) {
  int64_t down = std::min(queries.size, most / kFewestSharers);
  sharers = std::min(most / down, keys.size);
  threads = down * sharers;
  int64_t lanes = countLanes({}, getColumnStores(online), online.columns.back(),
                             target.vectorBytes);
  while (lanes > 1 && (lanes > 4 || columns.cover(1) % (sharers * lanes) != 0))
    lanes /= 2;
  columns.size = columns.cover(sharers * lanes);
  fma = {.grid = {queries.size, down, sharers},
         .columnLanes = lanes,
         .depthLanes = kDepthLanes,
         .heldDepth = keys.size};
  // The weights pass through shared memory, as may a value of each thread.
  int64_t words = std::ssize(v) * queries.size * fma->getHeldPitch() + threads;
  return fits(kDepthLanes, words * int64_t(sizeof(float)));
}

Refusal GpuOnlinePlan::planOnFma() {
  constexpr int64_t kMostSums = 64;
  for (Stage &stage : getStages()) {
    stage.type = Float32Type::get(stage.type.getContext());
    stage.isKMajor = &stage.depth != &keys;
  }
  int64_t most =
      llvm::bit_floor<uint64_t>(std::min<int64_t>(target.maxThreads, 128));
  int64_t fewest = std::max<int64_t>(target.subgroupSize / kFewestSharers, 4);
  queries.size = fitPowerOfTwo(queries.countAll(), fewest, 64);
  keys.size = fitPowerOfTwo(keys.countAll(), kFewestSharers, 32);
  while (queries.size > fewest &&
         queries.size * columns.cover(1) * std::ssize(v) > kMostSums * most)
    queries.size /= 2;
  while (!layOutThreads(most)) {
    if (keys.size > kFewestSharers &&
        (keys.size >= queries.size || queries.size <= fewest))
      keys.size /= 2;
    else if (queries.size > fewest)
      queries.size /= 2;
    else
      return kTooLarge.str();
  }
  return {};
}

Refusal planOnlineOnGpu(const OnlineReduction &online, const Target &target) {
  return GpuOnlinePlan(online, target).planOnFma();
}

int64_t GpuOnline::countSplits() {
  constexpr int64_t kFewestKeys = 512, kKeysPerSplit = 64, kMostSplits = 64;
  IndexExpr down = queries.countTiles();
  int64_t blocks =
      getLikelyValue(e.algebra.countPoints(online.batch) * down).value_or(0);
  int64_t most = getLikelyValue(keys.countAll())
                     .value_or(keys.countAll().getInterval().high);
  if (blocks <= 0 || most < kFewestKeys || !e.hasRoomForBuffer() ||
      (most == Interval::kInfinity && down != 1))
    return 1;
  if (2 * blocks > e.target.processors)
    return 1;
  return std::min({llvm::divideCeilSigned(2 * e.target.processors, blocks),
                   most / kKeysPerSplit, kMostSplits});
}

//===----------------------------------------------------------------------===//
// The main loop
//===----------------------------------------------------------------------===//

Writes GpuOnline::fetch(ArrayRef<Stage> stages) {
  Writes writes;
  for (const Stage &stage : stages)
    stage.fetch(evaluator, batch, zero, writes);
  if (e.target.asyncCopy)
    e.create<kernel::CpAsyncCommitOp>();
  return writes;
}

/// The loop carries each output's sums, and then the state, which this leaves.
SmallVector<Tile, 2> GpuOnline::takeOutputs(ArrayRef<Value> &carried) {
  TileLayout layout = multiplier->getLayout(v[0].at(zero));
  return llvm::map_to_vector<2>(v, [&](const Stage &) {
    return Tile::generate(layout,
                          [&](auto...) { return carried.consume_front(); });
  });
}

Values GpuOnline::takeKeys(IndexExpr number, ArrayRef<Value> carried) {
  SmallVector<Tile, 2> outputs = takeOutputs(carried), scores;
  Values state(carried), next;
  auto multiply = [&](const LeftOperand &left, const Stage &right,
                      Values sums) {
    sums = multiplier->multiply(left, right.at(zero), std::move(sums));
    return multiplier->finish(right.at(zero), sums, /*pending=*/0);
  };

  rows.moveToKeys(number);
  Writes writes = fetch(v);
  for (auto [own, shared] : llvm::zip_equal(q, k)) {
    LeftOperand left = multiplier->preload(own.at(zero));
    scores.push_back(multiply(left, shared, multiplier->zero(shared.at(zero))));
  }
  OnlineRows::Step step = rows.absorb(scores, state);
  SmallVector<LeftOperand, 2> weights;
  for (auto [i, tile] : llvm::enumerate(step.weights))
    weights.push_back(multiplier->hold(tile, v[i].type, i));
  finishFetches(e, writes);

  keys.first = (number + 1) * keys.size;
  writes = fetch(k);
  for (auto [i, sums] : llvm::enumerate(outputs)) {
    rows.rescale(i, step.corrections, sums);
    next.append(multiply(weights[i], v[i], multiplier->resume(sums)).values);
  }
  finishFetches(e, writes);
  next.append(state);
  return next;
}

void GpuOnline::schedule() {
  int64_t splits = countSplits();
  IndexExpr split;
  if (splits > 1) {
    split = splitKeys(evaluator, splittable, splits);
    // A part has few tiles, so its time is the latency of one. Smaller tiles
    // also give more parts something to do, if most keys are masked.
    constexpr int64_t kKeysOfPart = 32;
    keys.size = std::min(keys.size, kKeysOfPart);
  }
  Shape tiles = {e.algebra.countPoints(online.batch), queries.countTiles()};
  auto [block, thread] = e.launch(e.algebra.getProduct(tiles), threads);
  multiplier =
      fma ? makeFmaMultiplier(e, thread, *fma)
          : makeMmaMultiplier(e, thread,
                              {queries.size, queries.size / kFragment, 1});
  rows.share(thread, threads, sharers);
  rows.moveToQueries(e.algebra.unflatten(block, tiles));

  auto [first, count] = rows.findShareOfKeys(
      split, e.target.kind == Target::Cuda ? thread % e.target.subgroupSize
                                           : IndexExpr());
  keys.first = first * keys.size;
  for (Stage &stage : getStages()) {
    Refusal refusal = stage.shareAmong(evaluator, batch, thread, threads);
    if (refusal && e.target.asyncCopy && !fma && &stage.side != &queries)
      e.miss("cp.async", "a tile of its keys or values " + *refusal);
    stage.allocate(e, /*slots=*/1);
  }
  writeAll(e, fetch(q));
  finishFetches(e, fetch(k));

  TileLayout layout = multiplier->getLayout(v[0].at(zero));
  Values carried(
      v.size() * layout.size(),
      e.zero(e.builder.getF32Type(), e.countLanes(layout.columns[0])));
  carried.append(rows.start(multiplier->getLayout(k[0].at(zero))));
  carried = e.loop(count, carried, [&](IndexExpr step, const Values &before) {
    return takeKeys(first + step, before);
  });
  ArrayRef<Value> state = carried;
  SmallVector<Tile, 2> outputs = takeOutputs(state);
  rows.finish(Values(state), outputs);
}

void scheduleOnlineOnGpu(Evaluator &evaluator, OnlineReduction online) {
  GpuOnline schedule(evaluator, online);
  if (Refusal refusal = schedule.planOnMma()) {
    missMma(evaluator.emitter, *refusal);
    schedule.planOnFma();
  }
  schedule.schedule();
}

} // namespace frit
