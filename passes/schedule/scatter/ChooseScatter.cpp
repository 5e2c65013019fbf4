// Chooses how a scatter runs, and has the plainest way: each row takes its
// steps in order.
//
// Each way gives the same bits on every run. The choice depends on the sizes
// alone, and the host makes it where they are known only at run time.

#include "passes/schedule/Schedules.h"
#include "passes/schedule/emit/Accesses.h"
#include "passes/schedule/scatter/Scatter.h"
#include "passes/schedule/tiles/Tile.h"

using namespace mlir;

namespace frit {

/// The most columns of one task on a CPU.
constexpr int64_t kStrip = 256;

/// A task is a strip of the innermost rows, which each step runs along.
static void scatterInOrderOnCpu(const Launch &launch, const Scatter &scatter) {
  Emitter &e = launch.e;
  const Formula &formula = scatter.formula;
  ArrayRef<IndexExpr> rows = formula.rows;
  ArrayRef<IndexExpr> outer = rows.drop_back(scatter.hasRuns),
                      inner = rows.take_back(scatter.hasRuns);
  IndexExpr length = e.algebra.countPoints(inner);
  RunLayout layout = {fitPowerOfTwo(length, 1, getCpuLanes(e.target))};
  int64_t strip = fitPowerOfTwo(length / 4, layout.width, kStrip);
  IndexExpr strips = ceilDiv(length, strip);
  auto runTask = [&](IndexExpr task) {
    IndexExpr first = task % strips * strip;
    e.loop(scatter.steps, [&](IndexExpr step) {
      Point point = Point().with(outer, task / strips).with(formula.time, step);
      launch.evaluator.hoist(scatter.indices, inner, point);
      sweep(e, layout, first, min(length - first, strip), length, {},
            [&](ArrayRef<IndexExpr> positions, const Values &) {
              launch.evaluator.store(formula.stores,
                                     point.with(inner, positions[0]));
              return Values();
            });
    });
  };
  e.forEachTask(e.algebra.countPoints(outer) * strips, scatter.steps * strip,
                runTask);
}

/// A thread takes one vector of the rows.
static void scatterInOrderOnGpu(const Launch &launch, const Scatter &scatter) {
  constexpr int64_t kBlock = 128;
  Emitter &e = launch.e;
  const Formula &formula = scatter.formula;
  IndexExpr count = scatter.batches * scatter.width;
  int64_t lanes = scatter.countLanes(e.target);
  int64_t threads = std::min(kBlock, e.target.maxThreads);
  auto [block, thread] = e.launch(ceilDiv(count, threads * lanes), threads);
  IndexExpr position = (block * threads + thread) * lanes + e.getLane(lanes);
  Point row = Point().with(formula.rows, position);
  e.loop(scatter.steps, [&](IndexExpr step) {
    launch.evaluator.store(formula.stores, row.with(formula.time, step),
                           {count - 1 - position});
  });
}

static void scatterInOrder(LaunchSequence &sequence, const Scatter &scatter) {
  sequence.launch("scatter", [&](const Launch &launch) {
    if (sequence.target.isGpu())
      scatterInOrderOnGpu(launch, scatter);
    else
      scatterInOrderOnCpu(launch, scatter);
  });
}

/// The most steps that may combine in the destination's own memory. A 16-bit
/// float would be rounded at each, and a long sum of wider ones would drift.
static int64_t countPreciseSteps(const Scatter &scatter) {
  Type type = scatter.store.value->type;
  return getAccumulatorType(type) == type ? kLongestPlainSum : 1;
}

/// The condition that holds where one of two does.
static IndexExpr either(IndexExpr a, IndexExpr b) { return max(a, b); }

static void chooseOnCpu(LaunchSequence &sequence, const Scatter &scatter) {
  // A histogram of this many elements stays in the cache of one core.
  constexpr int64_t kSmallHistogram = 1 << 15;
  // Below this many updates, a second thread gains nothing.
  constexpr int64_t kManyUpdates = 1 << 17;
  // To sort a step costs as much as to move about this many columns.
  constexpr int64_t kWide = 32;
  IndexExpr width = scatter.width, steps = scatter.steps;
  IndexExpr size = scatter.destinations * width;
  auto inOrder = [&] { scatterInOrder(sequence, scatter); };
  auto byHistograms = [&] { scatterByHistograms(sequence, scatter); };
  auto bySegments = [&] { scatterBySegments(sequence, scatter); };

  if (scatter.rounds()) {
    // Histograms save the sort, and cost two passes over all their elements.
    Conditions histogramsPay = {
        either(kSmallHistogram - size, kWide / 4 - width),
        steps * kWide - 2 * scatter.destinations * min(width, kWide)};
    return sequence.choose({{{countPreciseSteps(scatter) - steps}, inOrder},
                            {histogramsPay, byHistograms}},
                           bySegments);
  }
  // Precision is no concern here, so only idle cores call for another way.
  IndexExpr isLarge = steps * width - kManyUpdates;
  IndexExpr hasFewTasks =
      sequence.target.processors - 1 - scatter.batches * ceilDiv(width, kStrip);
  SmallVector<LaunchSequence::Choice> choices;
  if (scatter.store.combiner)
    choices.push_back({{isLarge, hasFewTasks, kSmallHistogram - size,
                        steps - 8 * scatter.destinations},
                       byHistograms});
  choices.push_back({{isLarge, hasFewTasks, width - kWide}, bySegments});
  sequence.choose(choices, inOrder);
}

/// This many steps in order take a GPU less time than any other way.
constexpr int64_t kFewSteps = 16;

static void chooseReplacementOnGpu(LaunchSequence &sequence,
                                   const Scatter &scatter) {
  // To clear this many words costs less than to sort one step.
  constexpr int64_t kSortCost = 32;
  IndexExpr steps = scatter.steps, destinations = scatter.destinations;
  IndexExpr isDense = kSortCost * steps * scatter.width - destinations;
  auto inOrder = [&] { scatterInOrder(sequence, scatter); };
  auto inBlocks = [&] { scatterLastStepsInBlocks(sequence, scatter); };
  auto inLaunches = [&] { scatterLastSteps(sequence, scatter); };
  SmallVector<LaunchSequence::Choice> choices = {
      {{kFewSteps - steps}, inOrder},
      {fitInBlocks(scatter, sequence.target, /*histograms=*/1, destinations),
       inBlocks}};
  if (sequence.hasRoomForWorkspace)
    choices.push_back({{isDense, kMaxNarrow - steps}, inLaunches});
  sequence.choose(choices, [&] { scatterBySegments(sequence, scatter); });
}

static void chooseCombinationOnGpu(LaunchSequence &sequence,
                                   const Scatter &scatter) {
  // More columns than these share one sort well enough to beat the atomics.
  constexpr int64_t kNarrow = 3;
  // Fewer steps are one tile of a sort, and on fewer elements atomics wait.
  constexpr int64_t kManySteps = 4096, kManyElements = 4096;
  // To clear and read this many totals costs less than to sort one step.
  constexpr int64_t kSortCost = 8;
  IndexExpr steps = scatter.steps, size = scatter.destinations * scatter.width;
  auto inOrder = [&] { scatterInOrder(sequence, scatter); };
  auto inBlocks = [&] { sumInBlocksInFixedPoint(sequence, scatter); };
  auto inLaunches = [&] { sumInFixedPoint(sequence, scatter); };
  int64_t few = std::min(
      kFewSteps, scatter.rounds() ? countPreciseSteps(scatter) : kFewSteps);
  SmallVector<LaunchSequence::Choice> choices = {{{few - steps}, inOrder}};
  if (sequence.target.kind == Target::Cuda &&
      scatter.store.combiner == Combiner::Sum &&
      getAccumulatorType(scatter.store.value->type).isF32()) {
    Conditions suits = {kNarrow - scatter.width, kSortCost * steps - size};
    choices.push_back({suits, inBlocks});
    choices.back().conditions.append(
        fitInBlocks(scatter, sequence.target, kFixedPointHistograms, size));
    choices.push_back({suits, inLaunches});
    choices.back().conditions.append({steps - kManySteps,
                                      kMostFixedPointSteps - steps,
                                      scatter.batches * size - kManyElements});
  }
  sequence.choose(choices, [&] { scatterBySegments(sequence, scatter); });
}

void scheduleScatter(LaunchSequence &sequence, const Scatter &scatter) {
  if (!sequence.target.isGpu())
    chooseOnCpu(sequence, scatter);
  else if (!scatter.store.combiner)
    chooseReplacementOnGpu(sequence, scatter);
  else if (hasAtomics(scatter, sequence.target))
    scatterByAtomics(sequence, scatter);
  else
    chooseCombinationOnGpu(sequence, scatter);
}

} // namespace frit
