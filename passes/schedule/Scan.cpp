// The schedule for scans.
//
// A step is a row's passes, as the reduction schedule has them, unrolled so
// that the states stay in registers. A GPU loads what the next few steps read
// while it computes the present ones.

#include "passes/analysis/SizeAnalysis.h"
#include "passes/schedule/Accesses.h"
#include "passes/schedule/RowScheduler.h"
#include "passes/schedule/Schedules.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;

namespace frit {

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

  SmallVector<Point> getPoints(ArrayRef<IndexExpr> ranges,
                               ArrayRef<Point> rowPoints);
  SmallVector<Element, 0> findStreams(ArrayRef<Point> rowPoints);
  Values runStep(IndexExpr step, ArrayRef<Point> rowPoints, Values states);
  void runSteps(ArrayRef<Point> rowPoints);

  /// The elements of the largest state of a row.
  int64_t longest = 1;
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

/// This thread's points of a loop over `ranges`, in each of its rows.
SmallVector<Point> ScanScheduler::getPoints(ArrayRef<IndexExpr> ranges,
                                            ArrayRef<Point> rowPoints) {
  if (ranges.empty())
    return llvm::to_vector(rowPoints);
  SmallVector<Point> points;
  visit(makePass(ranges), rowPoints, e.algebra.getConstant(0),
        e.algebra.countPoints(ranges), {},
        [&](ArrayRef<Point> elements, const Values &) {
          llvm::append_range(points, elements);
          return Values();
        });
  return points;
}

/// The loads that change with the step and can be issued ahead of it.
SmallVector<ScanScheduler::Element, 0>
ScanScheduler::findStreams(ArrayRef<Point> rowPoints) {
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
    if (isCovered({}) || carry != formula.carries.end())
      for (const Point &point :
           getPoints(isCovered({}) ? Ranges() : carry->ranges, rowPoints))
        streams.push_back({node, point});
  }
  return streams;
}

Values ScanScheduler::runStep(IndexExpr step, ArrayRef<Point> rowPoints,
                              Values states) {
  for (auto [element, state] : llvm::zip_equal(carried, states))
    evaluator.define(element.first->state,
                     element.second.with(formula.time, step), state);
  runRows(llvm::map_to_vector(rowPoints, [&](const Point &row) {
    return row.with(formula.time, step);
  }));
  Value exists = e.test({getExtent(formula.time) - 1 - step});
  for (auto [element, state] : llvm::zip_equal(carried, states)) {
    Value next =
        e.broadcast(evaluator.evaluate(element.first->next,
                                       element.second.with(formula.time, step)),
                    Emitter::getWidth(state));
    state =
        exists ? e.create<arith::SelectOp>(
                     e.broadcast(exists, Emitter::getWidth(state)), next, state)
               : next;
  }
  return states;
}

void ScanScheduler::runSteps(ArrayRef<Point> rowPoints) {
  IndexExpr time = formula.time, count = getExtent(time);
  Values states;
  for (const Carry &carry : formula.carries) {
    for (const Point &point : getPoints(carry.ranges, rowPoints)) {
      carried.emplace_back(&carry, point);
      bool hasLanes = byColumns || !carry.ranges.empty();
      states.push_back(e.broadcast(evaluator.evaluate(carry.initial, point),
                                   hasLanes ? width : 1));
      evaluator.hoist(carry.next, time, point);
    }
  }

  // As many steps are loaded ahead as a few dozen registers hold.
  constexpr int64_t kStreamBytes = 160, kMostAhead = 8;
  SmallVector<Element, 0> streams;
  if (e.target.isGpu())
    streams = findStreams(rowPoints);
  auto load = [&](IndexExpr first, int64_t steps) {
    Values values;
    for (int64_t k : llvm::seq(steps))
      for (auto &[node, point] : streams)
        values.push_back(evaluator.evaluate(node, point.with(time, first + k)));
    return values;
  };
  int64_t bytes = 0;
  for (Value value : load(e.algebra.getConstant(0), 1))
    bytes +=
        std::max<int64_t>(Emitter::getWidth(value) *
                              kernel::getByteSize(getElementTypeOrSelf(value)),
                          4);
  int64_t ahead = bytes == 0
                      ? 1
                      : fitPowerOfTwo(count, 1,
                                      std::clamp<int64_t>(kStreamBytes / bytes,
                                                          1, kMostAhead));

  // The first round's loads must have the types of any other's.
  IndexExpr anyStep = e.algebra.makeDistinctRange(ceilDiv(count, ahead) + 1);
  e.indices.bind(anyStep, e.zero(e.builder.getI32Type()));
  Values start = states;
  start.append(load(anyStep * ahead, ahead));
  Values end =
      e.loop(ceilDiv(count, ahead), start, [&](IndexExpr round, Values values) {
        IndexExpr first = round * ahead;
        auto exists = e.assume(count - 1 - first);
        Values following = load(first + ahead, ahead);
        const Value *loaded = values.begin() + states.size();
        for (int64_t k : llvm::seq(ahead))
          for (auto &[node, point] : streams)
            evaluator.define(node, point.with(time, first + k), *loaded++);
        for (auto [value, old] : llvm::zip_equal(
                 following, llvm::drop_begin(values, states.size())))
          value = e.broadcast(value, Emitter::getWidth(old));
        values.resize(states.size());
        for (int64_t k : llvm::seq(ahead))
          values = runStep(first + k, rowPoints, std::move(values));
        values.append(following);
        return values;
      });

  IndexExpr after = e.algebra.makeSymbol();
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
  // each processor to have a few subgroups to switch between.
  constexpr int64_t kBlock = 128, kMostPerThread = 16, kLeastPerThread = 4,
                    kThreadsPerProcessor = 320;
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
  Point row = launchRows(std::max(
      {sharing, e.target.subgroupSize,
       fitPowerOfTwo(e.algebra.countPoints(rows) * sharing, 1, most)}));
  width = countGpuLanes();
  while (width > 1 && (longest % (width * layout.threads) != 0))
    width /= 2;
  layout.width = width;
  layout.unroll = llvm::divideCeil(longest, width * layout.threads);
  runSteps(row);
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
  ScanScheduler(evaluator,
                longest <= kLongestByColumns && byColumns.value_or(hasColumns))
      .scheduleOnCpu();
}

} // namespace frit
