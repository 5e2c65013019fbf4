// The schedule for scans.
//
// A step is a row's passes, as the reduction schedule has them, unrolled so
// that the states stay in registers. A GPU loads what the next few steps read
// while it computes the present ones: to shared memory if it can, or else to
// registers.

#include "passes/analysis/SizeAnalysis.h"
#include "passes/schedule/Schedules.h"
#include "passes/schedule/emit/Accesses.h"
#include "passes/schedule/emit/Arithmetic.h"
#include "passes/schedule/emit/ResumableLoop.h"
#include "passes/schedule/rows/RowScheduler.h"
#include "passes/schedule/scan/LargeStates.h"
#include "passes/schedule/scan/StepTotals.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;

namespace frit {

/// The most threads in a GPU's block, and so that share a row.
static constexpr int64_t kBlock = 128;

namespace {
class ScanScheduler : RowScheduler {
public:
  ScanScheduler(Evaluator &evaluator, bool byColumns);
  void scheduleOnCpu();
  void scheduleOnGpu();

private:
  /// A node, at a point that lacks only the step.
  struct Element {
    const Node *node;
    Point point;
  };

  SmallVector<Element, 0> findStreams(ArrayRef<Point> rowPoints,
                                      StagedStreams &staged);
  void planTotals(size_t rowPoints);
  void storeTotals(ArrayRef<Point> rowPoints);
  Values startStates(ArrayRef<Point> rowPoints);
  Values runStep(IndexExpr step, ArrayRef<Point> rowPoints, Values states);
  void runSteps(ArrayRef<Point> rowPoints);
  void storeFinalStates(ArrayRef<Point> rowPoints, const Values &end);

  /// The elements of the largest state of a row.
  int64_t longest = 1;
  std::optional<StepTotals> totals;
  /// The rows that add up their parts of the totals among themselves.
  int64_t group = 1;
  SmallVector<std::pair<const Carry *, Point>, 0> carried;
};
} // namespace

/// The elements of the largest state of a row.
static int64_t countLongestState(const Formula &formula) {
  int64_t longest = 1;
  for (const Carry &carry : formula.carries)
    longest = std::max(
        longest,
        formula.getAlgebra().countPoints(carry.ranges).getInterval().high);
  return longest;
}

ScanScheduler::ScanScheduler(Evaluator &evaluator, bool byColumns)
    : RowScheduler(evaluator, byColumns), longest(countLongestState(formula)) {}

/// The loads that change with the step and can be issued ahead of it, but for
/// those that `staged` takes on.
SmallVector<ScanScheduler::Element, 0>
ScanScheduler::findStreams(ArrayRef<Point> rowPoints, StagedStreams &staged) {
  // If each step stores whole states, a copy queues behind those writes and
  // keeps the whole block waiting.
  bool storesStates = llvm::any_of(formula.stores, [](const Store &store) {
    return !store.ranges.empty() && !store.isFinal && !store.isTotal;
  });
  SmallVector<Element, 0> streams;
  for (const Node *node : formula.getNodes()) {
    if (node->kind != Node::Load || !node->dependsOn(formula.time) ||
        !node->inputs.empty())
      continue;
    auto isCovered = [&](ArrayRef<IndexExpr> inner) {
      return llvm::all_of(node->ranges, [&](IndexExpr range) {
        return range == formula.time || llvm::is_contained(rows, range) ||
               llvm::is_contained(inner, range);
      });
    };
    const Carry *carry = llvm::find_if(
        formula.carries, [&](auto &c) { return isCovered(c.ranges); });
    if (!isCovered({}) && carry == formula.carries.end())
      continue;
    Ranges inner = isCovered({}) ? Ranges() : makePass(carry->ranges).ranges;
    if (storesStates || !staged.add(node, inner))
      for (const Point &point : getPoints(inner, rowPoints))
        streams.push_back({node, point});
  }
  return streams;
}

/// A group is a CPU's strip, or what a GPU's warp has of the last range.
void ScanScheduler::planTotals(size_t rowPoints) {
  if (!formula.hasTotals())
    return;
  if (StepTotals::findSummed(formula) == rows.back()) {
    if (byColumns)
      group = int64_t(rowPoints) * width;
    while (2 * group * layout.threads <= e.target.subgroupSize &&
           getExtent(rows.back()).isMultipleOf(2 * group))
      group *= 2;
  }
  totals.emplace(evaluator, group);
}

void ScanScheduler::storeTotals(ArrayRef<Point> rowPoints) {
  bool isStrip = byColumns && group > 1;
  auto gather = [&](Accumulator &accumulator, const Values &own) {
    return isStrip ? accumulator.mergeLanes(own)
           : group > 1
               ? threadMerger->merge(accumulator, own, layout.threads, group)
               : own;
  };
  SmallVector<Point> points = getPoints(totals->getRanges(), rowPoints);
  size_t together = isStrip ? rowPoints.size() : 1;
  for (size_t first = 0; first < points.size(); first += together) {
    Conditions acts;
    if (!isStrip) {
      acts = points[first].getBounds(rows);
      acts.push_back(-(points[first][rows.back()] % group));
    }
    if (totals->getRanges().empty())
      acts.append(isFirstThread());
    totals->store(ArrayRef(points).slice(first, together), acts, gather);
  }
}

Values ScanScheduler::runStep(IndexExpr step, ArrayRef<Point> rowPoints,
                              Values states) {
  for (auto [element, state] : llvm::zip_equal(carried, states))
    evaluator.define(element.first->state,
                     element.second.with(formula.time, step), state);
  SmallVector<Point> now =
      llvm::map_to_vector(rowPoints, [&](const Point &row) {
        return row.with(formula.time, step);
      });
  runRows(now);
  if (totals)
    storeTotals(now);
  Value exists = e.test({getExtent(formula.time) - 1 - step});
  for (auto [element, state] : llvm::zip_equal(carried, states)) {
    Value next =
        e.broadcast(evaluator.evaluate(element.first->next,
                                       element.second.with(formula.time, step)),
                    Emitter::getWidth(state));
    state = exists ? select(e, exists, next, state) : next;
  }
  return states;
}

/// Fills `carried`, and computes ahead of the steps what they all share.
Values ScanScheduler::startStates(ArrayRef<Point> rowPoints) {
  IndexExpr time = formula.time;
  // Even a reduction that no step changes is taken in each step.
  bool canHoist = llvm::all_of(formula.getReductions(), [&](const Node *node) {
    return node->dependsOn(time);
  });
  Values states;
  carried.clear();
  for (const Carry &carry : formula.carries) {
    for (const Point &point : getPoints(carry.ranges, rowPoints)) {
      carried.emplace_back(&carry, point);
      bool hasLanes = byColumns || !carry.ranges.empty();
      states.push_back(e.broadcast(evaluator.evaluate(carry.initial, point),
                                   hasLanes ? width : 1));
      if (canHoist)
        evaluator.hoist(carry.next, time, point);
    }
  }
  return states;
}

/// How many of `count` steps are loaded ahead, if each has the values `ofStep`
/// in registers: as many as eighty registers hold.
static int64_t countStepsAhead(IndexExpr count, const Values &ofStep,
                               StagedStreams &staged) {
  constexpr int64_t kStreamBytes = 320, kMostAhead = 8;
  int64_t bytes = 0;
  for (Value value : ofStep)
    bytes +=
        std::max<int64_t>(Emitter::getWidth(value) *
                              kernel::getByteSize(getElementTypeOrSelf(value)),
                          4);
  int64_t most = ofStep.empty() && staged.empty() ? 1 : kMostAhead;
  if (!ofStep.empty())
    most = std::min(most, kStreamBytes / bytes);
  if (!staged.empty())
    most = std::min(most, staged.getMostSteps());
  return fitPowerOfTwo(count, 1, most);
}

void ScanScheduler::runSteps(ArrayRef<Point> rowPoints) {
  IndexExpr time = formula.time, count = getExtent(time);
  planTotals(rowPoints.size());
  Values states = startStates(rowPoints);

  SmallVector<Element, 0> streams;
  StagedStreams staged(evaluator, blockRows);
  if (e.target.isGpu())
    streams = findStreams(rowPoints, staged);
  auto load = [&](IndexExpr first, int64_t steps) {
    Values values;
    for (int64_t k : llvm::seq(steps))
      for (auto &[node, point] : streams)
        values.push_back(evaluator.evaluate(node, point.with(time, first + k)));
    return values;
  };
  int64_t ahead =
      countStepsAhead(count, load(e.algebra.getConstant(0), 1), staged);
  staged.start(ahead);

  // The first round's loads must have the types of any other's.
  IndexExpr anyStep = e.algebra.makeDistinctRange(ceilDiv(count, ahead) + 1);
  e.indices.bind(anyStep, e.zero(e.builder.getI32Type()));
  IndexExpr rounds = ceilDiv(count, ahead);
  Values start = states;
  start.append(load(anyStep * ahead, ahead));
  auto takeRound = [&](IndexExpr round, Values values) {
    IndexExpr first = round * ahead;
    auto exists = e.assume(count - 1 - first);
    // The last round loads its own steps again, which saves a mask.
    IndexExpr next = e.name(min(round + 1, rounds - 1), rounds);
    Values loaded(ArrayRef(values).drop_front(states.size()));
    values.resize(states.size());
    staged.enter(round);
    Value *slot = loaded.begin();
    for (int64_t k : llvm::seq(ahead)) {
      auto getStepPoints = [&](ArrayRef<IndexExpr> inner) {
        return getPoints(inner, rowPoints.front().with(time, first + k));
      };
      staged.define(getStepPoints, round, k);
      for (auto [stream, value] :
           llvm::zip(streams, ArrayRef(slot, loaded.end())))
        evaluator.define(stream.node, stream.point.with(time, first + k),
                         value);
      values = runStep(first + k, rowPoints, std::move(values));
      // Each load takes the place of the one that has just been used.
      for (Value value : load(next * ahead + k, 1)) {
        *slot = e.broadcast(value, Emitter::getWidth(*slot));
        ++slot;
      }
    }
    values.append(loaded);
    return values;
  };
  // A guess at the loops of a step: its passes over a state are unrolled.
  constexpr int64_t kInnerSteps = 8;
  ResumableLoop(e, rounds, ahead * kInnerSteps)
      .loop(start, takeRound,
            [&](const Values &end) { storeFinalStates(rowPoints, end); });
}

void ScanScheduler::storeFinalStates(ArrayRef<Point> rowPoints,
                                     const Values &end) {
  IndexExpr time = formula.time, after = e.algebra.makeSymbol();
  for (auto [element, state] : llvm::zip(carried, end))
    evaluator.define(element.first->state, element.second.with(time, after),
                     state);
  for (const Store &store : formula.stores)
    if (store.isFinal)
      for (const Point &point : getPoints(store.ranges, rowPoints))
        evaluator.store(store, point.with(time, after),
                        store.ranges.empty() ? isFirstThread() : Conditions());
}

void ScanScheduler::scheduleOnCpu() {
  IndexExpr work = getExtent(formula.time) * longest;
  IndexExpr length = e.algebra.getConstant(longest);
  if (byColumns) {
    // Short states leave registers for more rows, whose steps overlap.
    IndexExpr columns = getExtent(rows.back());
    width = fitPowerOfTwo(columns, 2, getCpuLanes(e.target));
    layout.unroll = longest;
    slots = fitPowerOfTwo(length / 8, 1, 4);
    return forEachStrip(fitPowerOfTwo(ceilDiv(columns, width), 1,
                                      std::max<int64_t>(8 / longest, 1)),
                        work,
                        [&](ArrayRef<Point> points) { runSteps(points); });
  }
  width = layout.width = fitPowerOfTwo(length, 1, getCpuLanes(e.target));
  layout.unroll = llvm::divideCeil(longest, width);
  e.forEachTask(e.algebra.countPoints(rows), work,
                [&](IndexExpr task) { runSteps(Point().with(rows, task)); });
}

void ScanScheduler::scheduleOnGpu() {
  // Enough threads share a row for each to hold a little of its state, and for
  // each processor to have a few warps to switch between.
  constexpr int64_t kMostPerThread = 16;
  constexpr int64_t kLeastPerThread = 4, kThreadsPerProcessor = 320;
  auto most = int64_t(llvm::bit_floor<uint64_t>(
      std::min({kBlock, e.target.maxThreads, e.target.scratchBytes / 32})));
  most = std::max(most, e.target.subgroupSize);
  double count = estimate(e.algebra.countPoints(rows));
  int64_t sharing = 1;
  while (sharing < most &&
         (longest > sharing * kMostPerThread ||
          (longest >= 2 * sharing * kLeastPerThread &&
           count * double(sharing) <
               double(e.target.processors * kThreadsPerProcessor))))
    sharing *= 2;
  layout.threads = sharing;
  SmallVector<Point> row = launchRows(std::max(
      {sharing, e.target.subgroupSize,
       fitPowerOfTwo(e.algebra.countPoints(rows) * sharing, 1, most)}));
  width = countGpuLanes();
  while (width > 1 && (longest % (width * layout.threads) != 0))
    width /= 2;
  layout.width = width;
  layout.unroll = llvm::divideCeil(longest, width * layout.threads);
  runSteps(row);
}

/// A row's states stay in registers, or on a CPU in the first-level cache.
Refusal planScan(const Formula &formula, const Target &target) {
  constexpr int64_t kRegistersPerThread = 32, kElementsOnCpu = 4096;
  int64_t room = target.isGpu()
                     ? kRegistersPerThread * std::min(target.maxThreads, kBlock)
                     : kElementsOnCpu;
  for (const Carry &carry : formula.carries) {
    int64_t size =
        formula.getAlgebra().countPoints(carry.ranges).getInterval().high;
    if (size > room)
      return "a slice of its state is not known to fit on chip";
    room -= size;
  }
  return {};
}

void scheduleScan(Evaluator &evaluator, std::optional<bool> byColumns) {
  // By columns, a CPU holds a vector for each element of a row's state.
  constexpr int64_t kLongestByColumns = 256;
  const Formula &formula = evaluator.formula;
  if (evaluator.emitter.target.isGpu())
    return ScanScheduler(evaluator, /*byColumns=*/false).scheduleOnGpu();
  int64_t longest = countLongestState(formula);
  bool hasColumns =
      !formula.rows.empty() && estimate(getExtent(formula.rows.back())) >=
                                   double(std::min<int64_t>(longest, 8));
  hasColumns = longest <= kLongestByColumns && byColumns.value_or(hasColumns);
  if (!hasColumns || !scheduleLargeStates(evaluator))
    ScanScheduler(evaluator, hasColumns).scheduleOnCpu();
}

} // namespace frit
