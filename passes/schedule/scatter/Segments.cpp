// A scatter by sorted segments.
//
// The steps of each batch are sorted stably by destination, so that the updates
// of one destination are a segment. The sorted steps are cut into chunks of one
// length, however skewed the indices are, and a thread walks each chunk. The
// next launch walks the carries that those leave, and so on, until one chunk
// holds them all. So a long sum is blocked, and each destination is written
// once, from a total that was kept wide.

#include "passes/schedule/scatter/ChunkWalk.h"
#include "passes/schedule/sort/Sort.h"
#include "passes/schedule/tiles/Tile.h"

using namespace mlir;

namespace frit {

namespace {
class SegmentScatter {
public:
  SegmentScatter(LaunchSequence &sequence, const Scatter &scatter);
  void schedule();

private:
  void sortSteps();
  void forEachWalker(Emitter &e, IndexExpr count, int64_t length,
                     function_ref<void(const Walker &)> body);
  Carries getCarries(const Launch &launch, IndexExpr level, IndexExpr batch);
  void prefetchEntry(const Launch &launch, const Walker &walker,
                     const Item &item);
  void walkSteps(const Launch &launch, const Walker &walker);
  void walkCarries(const Launch &launch, const Walker &walker);

  LaunchSequence &sequence;
  const Target &target;
  const Scatter &scatter;
  ItemFormat format;
  Type totalType;
  /// The entries of a chunk of steps, and of a chunk of carries.
  int64_t stepChunk, carryChunk;
  IndexExpr chunks;
  /// The carries of one batch, in both parts.
  IndexExpr slots;
  /// The words are the sorted items, and then the destinations of the carries.
  WorkspaceId words = {}, carryTotals = {};
};
} // namespace

SegmentScatter::SegmentScatter(LaunchSequence &sequence, const Scatter &scatter)
    : sequence(sequence), target(sequence.target), scatter(scatter),
      format(ItemFormat::ofRange(scatter.formula.getContext(), target,
                                 scatter.destinations, scatter.steps)),
      totalType(scatter.store.value->type) {
  if (scatter.store.combiner)
    totalType = getAccumulatorType(totalType);
  // A sum of this many terms loses no more than a block of a reduction does.
  constexpr int64_t kCpuChunk = 256;
  // A GPU's chunks are as long as still gives each processor this many threads.
  constexpr int64_t kThreads = 2048, kShortest = 8, kLongest = 64;
  IndexExpr vectors = scatter.batches * scatter.steps * scatter.width /
                      scatter.countLanes(target);
  stepChunk = carryChunk = kCpuChunk;
  if (target.isGpu()) {
    stepChunk = fitPowerOfTwo(vectors / (target.processors * kThreads),
                              kShortest, kLongest);
    carryChunk = kLongest / 2;
  }
  chunks = ceilDiv(scatter.steps, stepChunk);
  slots = 2 * (chunks + ceilDiv(2 * chunks, carryChunk));
  if (!scatter.store.combiner)
    slots = sequence.algebra.getConstant(0);
}

void SegmentScatter::sortSteps() {
  IndexExpr steps = scatter.steps, all = scatter.batches * steps;
  sequence.check(ItemFormat::kMostPairs / max(steps, 1) - scatter.destinations,
                 "a scatter's updates times its destinations pass 2^61");
  words = sequence.reserve(format.word,
                           all * format.words + scatter.batches * slots);
  auto getKey = [&](const Launch &launch, IndexExpr batch, IndexExpr step) {
    Point point =
        Point().with(scatter.batch, batch).with(scatter.formula.time, step);
    return launch.e.index(scatter.findDestination(launch.evaluator, point),
                          format.keyType);
  };
  auto store = [&](const Launch &launch, IndexExpr batch,
                   ArrayRef<RankedItem> items) {
    for (const auto &[rank, item, exists] : items)
      format.write(launch.e, item, {launch[words], batch * steps, all}, rank,
                   exists);
  };
  sortRows(sequence, {scatter.batches, steps, steps, format, getKey, store,
                      /*takesVectors=*/false, scatter.hasInnerBatch});
}

/// Launches a walker for each of `count` chunks of `length` in each batch.
void SegmentScatter::forEachWalker(Emitter &e, IndexExpr count, int64_t length,
                                   function_ref<void(const Walker &)> body) {
  if (!target.isGpu()) {
    Strips strips(scatter, target,
                  target.vectorRegisters / 2 * getCpuLanes(target));
    IndexExpr each = strips.count();
    return e.forEachTask(
        scatter.batches * count * each,
        e.algebra.getConstant(length * strips.vectors * strips.lanes),
        [&](IndexExpr task) {
          IndexExpr batch = task / each / count;
          body({batch, task / each % count,
                strips.place(e, Point().with(scatter.batch, batch),
                             task % each)});
        });
  }
  constexpr int64_t kBlock = 128;
  int64_t lanes = scatter.countLanes(target);
  int64_t threads = std::min(kBlock, target.maxThreads);
  IndexExpr each = scatter.width / lanes, all = scatter.batches * count * each;
  auto [block, thread] = e.launch(ceilDiv(all, threads), threads);
  IndexExpr number = block * threads + thread;
  e.when({all - 1 - number}, [&] {
    IndexExpr batch = e.name(number / each / count, scatter.batches);
    body({batch,
          number / each % count,
          {scatter.place(batch, number % each * lanes + e.getLane(lanes))}});
  });
}

/// The levels take turns in two parts of each workspace. The first level leaves
/// the most carries, and the second the most of the other part.
Carries SegmentScatter::getCarries(const Launch &launch, IndexExpr level,
                                   IndexExpr batch) {
  IndexExpr start = batch * slots + level % 2 * 2 * chunks;
  return {
      {launch[words], scatter.batches * scatter.steps * format.words + start},
      {launch[carryTotals], start * scatter.width}};
}

/// Has a CPU fetch the destination of `item`, and what its update loads.
void SegmentScatter::prefetchEntry(const Launch &launch, const Walker &walker,
                                   const Item &item) {
  Emitter &e = launch.e;
  IndexExpr time = scatter.formula.time, step = format.getPosition(e, item);
  IndexExpr destination =
      e.name(format.getKey(e, item), scatter.destinations + 1);
  auto prefetch = [&](Value buffer, IndexExpr address) {
    launch.evaluator.prefetchElement(buffer, getFirstLane(e, address), Point());
  };
  for (const Point &vector : walker.vectors) {
    Point point = vector.with(time, step);
    for (const Node *node : Formula::collect(scatter.store.value))
      if (node->kind == Node::Load && node->dependsOn(time) &&
          point.places(node->exprs[0]))
        prefetch(node->source, point.resolve(node->exprs[0]));
    prefetch(scatter.store.target,
             scatter.locate(launch.evaluator, vector, destination).address);
  }
}

void SegmentScatter::walkSteps(const Launch &launch, const Walker &walker) {
  // The loads of this many vectors cover the latency of a CPU's memory.
  constexpr int64_t kVectorsAhead = 64, kMostAhead = 24;
  int64_t ahead =
      std::min(kVectorsAhead / std::ssize(walker.vectors), kMostAhead);
  Emitter &e = launch.e;
  IndexExpr steps = scatter.steps;
  ItemArray items = {launch[words], walker.batch * steps,
                     scatter.batches * steps};
  auto getDestination = [&](IndexExpr i) {
    return format.getKey(e, format.read(e, items, i));
  };
  auto getUpdates = [&](IndexExpr i, IndexExpr) {
    if (!target.isGpu())
      prefetchEntry(launch, walker,
                    format.read(e, items, min(i + ahead, steps - 1)));
    IndexExpr step =
        format.getPosition(e, format.read(e, items, min(i, steps - 1)));
    return llvm::map_to_vector(walker.vectors, [&](const Point &vector) {
      return launch.evaluator.evaluate(scatter.store.value,
                                       vector.with(scatter.formula.time, step));
    });
  };
  std::optional<Carries> carries;
  if (scatter.store.combiner && chunks.getInterval().high > 1)
    carries = getCarries(launch, launch.number, walker.batch);
  walkChunk(launch.evaluator, scatter, walker,
            {steps, getDestination, getUpdates}, stepChunk, totalType, carries);
}

void SegmentScatter::walkCarries(const Launch &launch, const Walker &walker) {
  Emitter &e = launch.e;
  IndexExpr count = 2 * countAtLevel(e, chunks, carryChunk / 2, launch.number);
  Carries from = getCarries(launch, launch.number, walker.batch);
  auto getDestination = [&](IndexExpr i) {
    return e.convert(
        e.read({from.destinations.buffer, from.destinations.address + i}),
        format.keyType);
  };
  auto getUpdates = [&](IndexExpr i, IndexExpr destination) {
    return llvm::map_to_vector(walker.vectors, [&](const Point &vector) {
      return e.read(from.locateTotal(scatter, i, vector,
                                     {scatter.destinations - 1 - destination}));
    });
  };
  e.when({count - 1 - walker.chunk * carryChunk}, [&] {
    walkChunk(launch.evaluator, scatter, walker,
              {count, getDestination, getUpdates}, carryChunk, totalType,
              getCarries(launch, launch.number + 1, walker.batch));
  });
}

void SegmentScatter::schedule() {
  sortSteps();
  IndexExpr carryChunks = ceilDiv(2 * chunks, carryChunk);
  carryTotals =
      sequence.reserve(totalType, scatter.batches * slots * scatter.width);
  sequence.launch("scatter of segments", [&](const Launch &launch) {
    forEachWalker(launch.e, chunks, stepChunk,
                  [&](const Walker &walker) { walkSteps(launch, walker); });
  });
  if (!scatter.store.combiner)
    return;
  IndexExpr levels = countLevels(chunks, carryChunk / 2);
  sequence.repeat("scatter of carries", levels, [&](const Launch &launch) {
    forEachWalker(launch.e, carryChunks, carryChunk,
                  [&](const Walker &walker) { walkCarries(launch, walker); });
  });
}

void scatterBySegments(LaunchSequence &sequence, const Scatter &scatter) {
  SegmentScatter(sequence, scatter).schedule();
}

} // namespace frit
