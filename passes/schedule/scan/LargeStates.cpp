// The schedule of a CPU for scans whose states are too large for its registers.
//
// Unrolled, such a step would have LLVM spill each element, copy it from step
// to step, and spill the broadcasts that two passes share. So the states stay
// in the thread's scratch, and the passes are loops. Lanes lie across the rows,
// and the last pass writes each element's next value where it read the last
// one.

#include "passes/schedule/scan/LargeStates.h"

#include "passes/schedule/rows/RowScheduler.h"

using namespace mlir;

namespace frit {

namespace {
class LargeStateScan : RowScheduler {
public:
  explicit LargeStateScan(Evaluator &evaluator);
  void schedule();

private:
  Access locate(size_t number, const Point &point) const;
  void readStates(const Point &point);
  void writeStates(const Point &point, const Node *Carry::*value);
  void forEachElement(ArrayRef<Point> strip, function_ref<void(Point)> body);
  void runStrip(ArrayRef<Point> strip);

  /// The range of each state, and the buffer that holds it.
  IndexExpr range;
  Values buffers;
  /// The rows of a strip, and the first row of the one that is being written.
  int64_t stripRows = 0;
  IndexExpr firstRow;
};
} // namespace

LargeStateScan::LargeStateScan(Evaluator &evaluator)
    : RowScheduler(evaluator, /*byColumns=*/true),
      range(formula.carries.front().ranges.front()) {
  // A pass can write the next states once it has all that they depend on.
  auto isLate = [&](const Carry &carry) {
    return llvm::any_of(Formula::collect(carry.next), [&](const Node *node) {
      return llvm::is_contained(passes.back().reductions, node);
    });
  };
  if (passes.empty() || passes.back().ranges != Ranges{range} ||
      llvm::any_of(formula.carries, isLate))
    passes.push_back({{range}});
}

Access LargeStateScan::locate(size_t number, const Point &point) const {
  return {buffers[number],
          point[range] * stripRows + (point[rows.back()] - firstRow),
          point.getBounds(range)};
}

void LargeStateScan::readStates(const Point &point) {
  for (auto [number, carry] : llvm::enumerate(formula.carries))
    evaluator.define(carry.state, point, e.read(locate(number, point)));
}

void LargeStateScan::writeStates(const Point &point,
                                 const Node *Carry::*value) {
  for (auto [number, carry] : llvm::enumerate(formula.carries))
    e.write(evaluator.evaluate(carry.*value, point), locate(number, point));
}

void LargeStateScan::forEachElement(ArrayRef<Point> strip,
                                    function_ref<void(Point)> body) {
  e.loop(getExtent(range), [&](IndexExpr element) {
    for (const Point &row : strip)
      body(row.with(range, element));
  });
}

void LargeStateScan::runStrip(ArrayRef<Point> strip) {
  firstRow = strip.front()[rows.back()] - e.getLane(width);
  forEachElement(strip,
                 [&](const Point &at) { writeStates(at, &Carry::initial); });
  beforeElement = [&](const RowPass &pass, const Point &at) {
    if (pass.ranges != Ranges{range})
      return;
    readStates(at);
    if (&pass == &passes.back())
      writeStates(at, &Carry::next);
  };
  e.loop(getExtent(formula.time), [&](IndexExpr step) {
    runRows(llvm::map_to_vector(
        strip, [&](const Point &row) { return row.with(formula.time, step); }));
  });

  IndexExpr after = e.algebra.makeSymbol();
  forEachElement(strip, [&](const Point &element) {
    Point at = element.with(formula.time, after);
    readStates(at);
    for (const Store &store : formula.stores)
      if (store.isFinal)
        evaluator.store(store, at);
  });
}

void LargeStateScan::schedule() {
  // A strip's states take at most half of a first-level cache of 32 KiB.
  constexpr int64_t kCachedBytes = 16 << 10, kMostVectors = 4;
  // So many independent sums hide the latency of adding.
  constexpr int64_t kSums = 8;
  IndexExpr columns = getExtent(rows.back());
  int64_t length = *getExtent(range).getConstant(), bytes = 0;
  for (const Carry &carry : formula.carries)
    bytes += length * kernel::getByteSize(carry.state->type);
  width = fitPowerOfTwo(columns, 2, getCpuLanes(e.target));
  int64_t vectors =
      fitPowerOfTwo(ceilDiv(columns, width), 1,
                    std::min(kCachedBytes / (bytes * width), kMostVectors));
  slots = layout.unroll = std::min<int64_t>(kSums / vectors, 4);
  stripRows = vectors * width;
  for (const Carry &carry : formula.carries)
    buffers.push_back(e.allocate(carry.state->type, length * stripRows));
  forEachStrip(vectors, getExtent(formula.time) * length,
               [&](ArrayRef<Point> strip) { runStrip(strip); });
}

bool scheduleLargeStates(Evaluator &evaluator) {
  const Formula &formula = evaluator.formula;
  const Target &target = evaluator.emitter.target;
  if (formula.carries.empty() || formula.rows.empty() || formula.hasTotals())
    return false;
  const Ranges &ranges = formula.carries.front().ranges;
  int64_t length =
      ranges.size() == 1 ? getExtent(ranges[0]).getConstant().value_or(0) : 0;
  // Each state takes at most this much scratch for each of its elements.
  int64_t bytes = 8 * target.vectorBytes * std::ssize(formula.carries);
  auto isAlike = [&](const Carry &carry) { return carry.ranges == ranges; };
  auto isOfState = [&](const Store &store) {
    return !store.isFinal || store.ranges == ranges;
  };
  if (length <= target.vectorRegisters ||
      length * bytes > target.scratchBytes ||
      !llvm::all_of(formula.carries, isAlike) ||
      !llvm::all_of(formula.stores, isOfState))
    return false;
  LargeStateScan(evaluator).schedule();
  return true;
}

} // namespace frit
