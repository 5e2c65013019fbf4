// The schedule for kernels that also add up values over all their rows.
//
// A few blocks stay on each processor of a GPU and take the rows in turns, as
// the reduction schedule would, while they load the next. Each thread keeps the
// sums of its columns in registers. A second launch adds up those of all
// blocks.

#include "passes/schedule/Schedules.h"
#include "passes/schedule/emit/Accesses.h"
#include "passes/schedule/rows/RowScheduler.h"
#include "passes/schedule/scan/StepTotals.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;

namespace frit {

namespace {
class TotalsScheduler : RowScheduler {
public:
  explicit TotalsScheduler(Evaluator &evaluator);
  void schedule();

private:
  void chooseLayout();
  Point getRow(IndexExpr turn) const {
    return Point().with(rows, turn * blocks * rowsPerBlock + firstRow);
  }
  Values load(const Point &row);
  Values addRows(IndexExpr first, IndexExpr count);
  void storePartials(IndexExpr round, const Values &sums);
  IndexExpr getAddress(size_t number, IndexExpr owner) const;
  void addSecondLaunch();

  /// Has the totals as its stores.
  RowPass summed;
  SmallVector<Accumulator, 0> accumulators;
  /// The loads that can be issued a turn ahead.
  SmallVector<const Node *> streams;
  int64_t threads = 0, rowsPerBlock = 0, blocks = 0;
  IndexExpr block, thread, firstRow;
  Value partials;
};
} // namespace

TotalsScheduler::TotalsScheduler(Evaluator &evaluator)
    : RowScheduler(evaluator, /*byColumns=*/false) {
  for (const Store &store : formula.stores) {
    if (!store.isTotal)
      continue;
    summed.ranges = makePass(store.ranges).ranges;
    summed.stores.push_back(store);
    accumulators.emplace_back(evaluator,
                              formula.add({.kind = Node::Reduce,
                                           .type = e.builder.getF32Type(),
                                           .operands = {store.value},
                                           .exprs = llvm::to_vector<2>(rows)}));
  }
  for (const Node *node : formula.getNodes())
    if (node->kind == Node::Load && node->inputs.empty() &&
        node->dependsOnAny(rows) &&
        llvm::all_of(node->ranges, [&](IndexExpr range) {
          return llvm::is_contained(rows, range) ||
                 llvm::is_contained(summed.ranges, range);
        }))
      streams.push_back(node);
}

void TotalsScheduler::chooseLayout() {
  constexpr int64_t kBlock = 256, kWidestRow = 512;
  constexpr int64_t kMostVectors = 4, kMostSums = 72;
  passes.push_back(summed);
  width = layout.width = countGpuLanes();
  passes.pop_back();
  auto most = int64_t(llvm::bit_floor<uint64_t>(
      std::min({kWidestRow, e.target.maxThreads, e.target.scratchBytes / 64})));
  IndexExpr vectors = ceilDiv(e.algebra.countPoints(summed.ranges), width);
  int64_t each = std::clamp<int64_t>(
      kMostSums / (width * std::ssize(accumulators)), 1, kMostVectors);
  layout.threads = fitPowerOfTwo(ceilDiv(vectors, each), 1, most);
  layout.unroll = *ceilDiv(vectors, layout.threads).getConstant();
  threads =
      std::max({layout.threads, e.target.subgroupSize, std::min(kBlock, most)});
  rowsPerBlock = threads / layout.threads;
  blocks = std::clamp<int64_t>(
      ceilDiv(e.algebra.countPoints(rows), rowsPerBlock).getInterval().high, 1,
      2 * e.target.processors);
}

Values TotalsScheduler::load(const Point &row) {
  Values values;
  for (const Point &point : getPoints(summed.ranges, row))
    for (const Node *node : streams)
      values.push_back(
          e.broadcast(evaluator.evaluate(node, point),
                      node->dependsOnAny(summed.ranges) ? width : 1));
  return values;
}

/// Runs `count` turns. Returns, for each of this thread's points, each sum.
Values TotalsScheduler::addRows(IndexExpr first, IndexExpr count) {
  Values start = load(getRow(first));
  size_t loads = start.size();
  for (size_t left = getPoints(summed.ranges, getRow(first)).size(); left--;)
    for (Accumulator &accumulator : accumulators)
      start.append(accumulator.start(width));

  Values end = e.loop(count, start, [&](IndexExpr turn, const Values &values) {
    Point row = getRow(first + turn);
    SmallVector<Point> points = getPoints(summed.ranges, row);
    ArrayRef<Value> carried = values;
    for (const Point &point : points)
      for (const Node *node : streams)
        evaluator.define(node, point, carried.consume_front());
    Values next = load(getRow(first + turn + 1));
    runRows(row);
    for (const Point &point : points)
      for (Accumulator &accumulator : accumulators)
        next.append(accumulator.add(carried.consume_front(), point));
    return next;
  });
  return Values(ArrayRef(end).drop_front(loads));
}

/// Each block has a row of partial sums for each total.
IndexExpr TotalsScheduler::getAddress(size_t number, IndexExpr owner) const {
  return (int64_t(number) * blocks + owner) *
             e.algebra.countPoints(summed.ranges) +
         e.algebra.flatten(summed.ranges);
}

void TotalsScheduler::storePartials(IndexExpr round, const Values &sums) {
  ThreadMerger merger(e, thread, threads);
  const Value *sum = sums.begin();
  for (const Point &point : getPoints(summed.ranges, getRow(round))) {
    for (auto [number, accumulator] : llvm::enumerate(accumulators)) {
      Value own =
          merger.merge(accumulator, {*sum++}, layout.threads, rowsPerBlock)[0];
      Access slot = {partials, point.resolve(getAddress(number, block)),
                     point.getBounds(summed.ranges)};
      slot.conditions.push_back(layout.threads - 1 - thread);
      Access earlier = slot;
      earlier.conditions.push_back(round - 1);
      e.write(accumulator.merge(own, e.broadcast(e.read(earlier), width))[0],
              slot);
    }
  }
}

void TotalsScheduler::addSecondLaunch() {
  IndexExpr part = e.algebra.makeRange(e.algebra.getConstant(blocks));
  auto addresses =
      llvm::map_to_vector(llvm::seq(accumulators.size()), [&](size_t number) {
        return getAddress(number, part);
      });
  partials = e.addSecondLaunch(
      e.algebra.countPoints(summed.ranges) * (blocks * std::ssize(addresses)),
      [=, summed = summed](Evaluator &second, Value buffer) {
        scheduleSumsOfParts(second, summed.ranges, summed.stores, addresses,
                            part, buffer);
      });
}

void TotalsScheduler::schedule() {
  chooseLayout();
  addSecondLaunch();
  std::tie(block, thread) = e.launch(e.algebra.getConstant(blocks), threads);
  shareRows(thread, threads);
  firstRow = block * rowsPerBlock + thread / layout.threads;

  // A long sum is added up in rounds, to bound its rounding error.
  constexpr int64_t kTurnsPerRound = 256;
  IndexExpr turns = ceilDiv(e.algebra.countPoints(rows), blocks * rowsPerBlock);
  e.loop(max(ceilDiv(turns, kTurnsPerRound), 1), [&](IndexExpr round) {
    IndexExpr first = round * kTurnsPerRound;
    storePartials(round, addRows(first, min(turns - first, kTurnsPerRound)));
  });
}

void scheduleSumsOfParts(Evaluator &evaluator, const Ranges &rows,
                         ArrayRef<Store> totals, ArrayRef<IndexExpr> addresses,
                         IndexExpr part, Value buffer) {
  Formula &formula = evaluator.formula;
  Type f32 = Float32Type::get(formula.getContext());
  formula.rows = rows;
  formula.time = {};
  formula.carries.clear();
  formula.stores.clear();
  for (auto [total, address] : llvm::zip_equal(totals, addresses)) {
    const Node *sum = formula.add({.kind = Node::Load,
                                   .type = f32,
                                   .exprs = {address},
                                   .source = buffer});
    if (part != 0)
      sum = formula.add({.kind = Node::Reduce,
                         .type = f32,
                         .operands = {sum},
                         .exprs = {part}});
    if (total.value->type != f32)
      sum = formula.apply<arith::TruncFOp>(sum->loc, total.value->type, sum);
    formula.stores.push_back({sum, total.target, total.address, {}});
  }
  scheduleReduction(evaluator, /*byColumns=*/true);
}

Refusal planTotals(const Formula &formula, const Target &target) {
  constexpr int64_t kMostPerThread = 64;
  int64_t sums = 0;
  for (const Store &store : formula.stores)
    if (store.isTotal)
      sums += formula.getAlgebra().countPoints(store.ranges).getInterval().high;
  if (sums > std::min(kMostTotals, kMostPerThread * target.maxThreads))
    return "its sums over all rows would not fit in registers";
  return {};
}

void scheduleTotals(Evaluator &evaluator) {
  TotalsScheduler(evaluator).schedule();
}

Refusal checkTotals(const Formula &formula, const Target &target) {
  const Store *first =
      llvm::find_if(formula.stores, std::mem_fn(&Store::isTotal));
  if (first == formula.stores.end())
    return {};
  auto isOdd = [&](const Store &store) {
    return store.isTotal &&
           (store.ranges != first->ranges || store.combiner || store.isFinal ||
            !getAccumulatorType(store.value->type).isF32());
  };
  if (llvm::any_of(formula.stores, isOdd) || hasLines(formula) ||
      hasNestedReductions(formula))
    return "its totals must be plain sums in f32, and share one loop";
  if (formula.time)
    return StepTotals::findSummed(formula)
               ? Refusal()
               : "a step's totals must all sum over one range of the rows";
  int64_t columns =
      formula.getAlgebra().countPoints(first->ranges).getConstant().value_or(0);
  auto variesWithRows = [&](const Store &store) {
    return store.isTotal && llvm::any_of(formula.rows, [&](IndexExpr row) {
             return store.address.dependsOn(row);
           });
  };
  if (!target.isGpu() || formula.rows.empty() || columns < 2 ||
      columns > kMostTotals || llvm::any_of(formula.stores, variesWithRows))
    return "totals outside a scan need a GPU, and must sum all rows to a few "
           "columns";
  return {};
}

} // namespace frit
