// The schedule for scatters.
//
// Updates of one element must be applied in order, and without atomics. Two
// rows never update the same element, so each row can take its steps by itself.
// Where the indices are the same in all rows, a GPU also deals the destinations
// out to its blocks: a block marks the steps that are its own in a bit set, and
// then takes just those, in order.

#include "passes/analysis/SizeAnalysis.h"
#include "passes/schedule/Schedules.h"
#include "passes/schedule/emit/Accesses.h"
#include "passes/schedule/emit/ResumableLoop.h"
#include "passes/schedule/tiles/Tile.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;

namespace frit {

namespace {
class Scatterer {
public:
  Scatterer(Evaluator &evaluator, ArrayRef<const Node *> indices)
      : evaluator(evaluator), e(evaluator.emitter), formula(evaluator.formula),
        indices(indices), steps(getExtent(formula.time)),
        count(e.algebra.countPoints(formula.rows)) {}

  void scheduleOnCpu();
  void scheduleOnGpu();

private:
  bool indicesVaryWith(ArrayRef<IndexExpr> ranges) const {
    return llvm::any_of(indices, [&](const Node *index) {
      return index->dependsOnAny(ranges);
    });
  }
  Value markOwnSteps(IndexExpr first, IndexExpr owner, int64_t owners);
  void dealOut(int64_t width, int64_t threads, int64_t owners);

  Evaluator &evaluator;
  Emitter &e;
  const Formula &formula;
  ArrayRef<const Node *> indices;
  IndexExpr steps, count;
};
} // namespace

static constexpr int64_t kWordBits = 32;

/// A task is a strip of the innermost rows, which each step runs along.
void Scatterer::scheduleOnCpu() {
  constexpr int64_t kStrip = 256;
  ArrayRef<IndexExpr> rows = formula.rows;
  bool hasRuns = !rows.empty() && !indicesVaryWith(rows.back());
  ArrayRef<IndexExpr> outer = rows.drop_back(hasRuns),
                      inner = rows.take_back(hasRuns);
  IndexExpr length = e.algebra.countPoints(inner);
  RunLayout layout = {fitPowerOfTwo(length, 1, getCpuLanes(e.target))};
  int64_t strip = fitPowerOfTwo(length / 4, layout.width, kStrip);
  IndexExpr strips = ceilDiv(length, strip);
  e.forEachTask(
      e.algebra.countPoints(outer) * strips, steps * strip,
      [&](IndexExpr task) {
        IndexExpr first = task % strips * strip;
        e.loop(steps, [&](IndexExpr step) {
          Point point =
              Point().with(outer, task / strips).with(formula.time, step);
          evaluator.hoist(indices, inner, point);
          sweep(e, layout, first, min(length - first, strip), length, {},
                [&](ArrayRef<IndexExpr> positions, const Values &) {
                  evaluator.store(formula.stores,
                                  point.with(inner, positions[0]));
                  return Values();
                });
        });
      });
}

/// The word whose bits say which of the steps from `first` on belong to
/// `owner`.
Value Scatterer::markOwnSteps(IndexExpr first, IndexExpr owner,
                              int64_t owners) {
  Type word = e.builder.getI32Type();
  auto constant = [&](int64_t value) {
    return e.index(e.algebra.getConstant(value), word);
  };
  auto mark = [&](ArrayRef<IndexExpr> bits, Values marks) {
    for (IndexExpr bit : bits) {
      Point point = Point().with(formula.time, first + bit);
      // Any function of the destination will do; this one spreads strided ones.
      constexpr int64_t kMultiplier = 0x9E3779B1;
      Value hash = constant(0);
      for (const Node *index : indices)
        hash = e.create<arith::MulIOp>(
            e.create<arith::AddIOp>(
                hash, e.convert(evaluator.evaluate(index, point), word)),
            constant(kMultiplier));
      hash = e.create<arith::ShRUIOp>(
          hash, constant(kWordBits - llvm::Log2_64(owners)));
      Value isOwn = e.create<arith::CmpIOp>(arith::CmpIPredicate::eq, hash,
                                            e.index(owner, word));
      Value set = e.create<arith::ShLIOp>(e.create<arith::ExtUIOp>(word, isOwn),
                                          e.index(bit, word));
      marks[0] = e.create<arith::OrIOp>(
          marks[0], e.selectWhere(point.getBounds(formula.time), set,
                                  e.builder.getZeroAttr(word)));
    }
    return marks;
  };
  IndexExpr bits = e.algebra.getConstant(kWordBits);
  return sweep(e, {.unroll = 8}, e.algebra.getConstant(0), bits, bits,
               {constant(0)}, mark)[0];
}

void Scatterer::dealOut(int64_t width, int64_t threads, int64_t owners) {
  IndexExpr strips = ceilDiv(count, threads * width);
  auto launched = e.launch(strips * owners, threads);
  IndexExpr block = launched.first, thread = launched.second;
  IndexExpr position =
      (block % strips * threads + thread) * width + e.getLane(width);
  Point row = Point().with(formula.rows, position);
  Conditions exists = {count - 1 - position};
  Value marks = e.allocate(e.builder.getI32Type(), threads);
  ResumableLoop rounds(e, ceilDiv(steps, threads * kWordBits),
                       /*innerSteps=*/threads * (kWordBits + 3));
  rounds.loop([&](IndexExpr round) {
    IndexExpr first = round * threads * kWordBits;
    Value own =
        markOwnSteps(first + thread * kWordBits, block / strips, owners);
    e.barrier();
    e.write(own, {marks, thread});
    e.barrier();
    e.loop(threads, [&](IndexExpr word) {
      e.forEachBit(e.read({marks, word}), [&](IndexExpr bit) {
        IndexExpr step = first + word * kWordBits + bit;
        auto marked = e.assume(steps - 1 - step);
        evaluator.store(formula.stores, row.with(formula.time, step), exists);
      });
    });
  });
}

void Scatterer::scheduleOnGpu() {
  constexpr int64_t kBlock = 256, kStepsPerOwner = 16;
  ArrayRef<IndexExpr> rows = formula.rows;
  int64_t width = rows.empty() || indicesVaryWith(rows.back())
                      ? 1
                      : countLanes(getValues(formula.stores), formula.stores,
                                   rows.back(), e.target.vectorBytes);
  int64_t most = std::min(kBlock, e.target.maxThreads);
  int64_t threads = fitPowerOfTwo(
      count / width, std::min<int64_t>(llvm::bit_floor<uint64_t>(most), 64),
      most);
  double strips = estimate(ceilDiv(count, threads * width));
  int64_t owners =
      fitPowerOfTwo(steps / kStepsPerOwner, 1,
                    int64_t(double(8 * e.target.processors) / strips));
  if (owners > 1 && !indicesVaryWith(rows))
    return dealOut(width, threads, owners);
  if (owners > 1)
    e.miss("parallel updates", "its indices differ from row to row");

  auto [block, thread] = e.launch(ceilDiv(count, threads * width), threads);
  IndexExpr position = (block * threads + thread) * width + e.getLane(width);
  Point row = Point().with(rows, position);
  ResumableLoop(e, steps, /*innerSteps=*/0).loop([&](IndexExpr step) {
    evaluator.store(formula.stores, row.with(formula.time, step),
                    {count - 1 - position});
  });
}

bool scheduleScatter(Evaluator &evaluator) {
  const Formula &formula = evaluator.formula;
  if (formula.stores.size() != 1 || !formula.stores[0].ranges.empty() ||
      !formula.carries.empty() || !formula.getReductions().empty())
    return false;
  auto inputs = formula.getInputs(formula.stores[0]);
  if (inputs.size() == 1)
    return false;
  Scatterer scatterer(evaluator, ArrayRef(inputs).drop_front());
  evaluator.emitter.target.isGpu() ? scatterer.scheduleOnGpu()
                                   : scatterer.scheduleOnCpu();
  return true;
}

} // namespace frit
