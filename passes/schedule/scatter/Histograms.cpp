// A scatter by histograms, for a CPU and few destinations.
//
// Each chunk of the steps combines its updates in a histogram of its own, which
// has an element for each destination and column. The histograms are then
// combined, in their order, with the destination. Sums and products of floats
// are kept in f64, so a chunk may be of any length.

#include "passes/schedule/scatter/Scatter.h"
#include "passes/schedule/tiles/Tile.h"

using namespace mlir;

namespace frit {

namespace {
class HistogramScatter {
public:
  HistogramScatter(const Launch &launch, const Scatter &scatter, Type type,
                   Value histograms)
      : evaluator(launch.evaluator), e(launch.e), scatter(scatter), type(type),
        histograms(histograms), size(scatter.destinations * scatter.width),
        strips(scatter, e.target, getCpuLanes(e.target)) {}

  /// Fills the histogram at `start` from `count` steps, from `first` on.
  void fill(IndexExpr start, IndexExpr batch, IndexExpr first, IndexExpr count);
  /// Applies `chunks` histograms, from `start` on, to `count` destinations.
  void apply(IndexExpr start, IndexExpr chunks, IndexExpr batch,
             IndexExpr first, IndexExpr count);

private:
  void forEachVector(const Point &point,
                     function_ref<void(const Point &)> body);
  Access locate(IndexExpr start, IndexExpr destination, const Point &at);

  Evaluator &evaluator;
  Emitter &e;
  const Scatter &scatter;
  Type type;
  Value histograms;
  IndexExpr size;
  Strips strips;
};
} // namespace

void HistogramScatter::forEachVector(const Point &point,
                                     function_ref<void(const Point &)> body) {
  e.loop(strips.count(), [&](IndexExpr strip) {
    llvm::for_each(strips.place(e, point, strip), body);
  });
}

Access HistogramScatter::locate(IndexExpr start, IndexExpr destination,
                                const Point &at) {
  return {histograms,
          start + destination * scatter.width + scatter.getColumn(at),
          at.getBounds(scatter.columns)};
}

void HistogramScatter::fill(IndexExpr start, IndexExpr batch, IndexExpr first,
                            IndexExpr count) {
  sweep(e, {getCpuLanes(e.target)}, e.algebra.getConstant(0), size, size, {},
        [&](ArrayRef<IndexExpr> positions, const Values &) {
          e.write(
              scatter.getIdentity(e, type, 1),
              {histograms, start + positions[0], {size - 1 - positions[0]}});
          return Values();
        });
  Type middle = getAccumulatorType(scatter.store.value->type);
  auto take = [&](IndexExpr step) {
    Point point = Point()
                      .with(scatter.batch, batch)
                      .with(scatter.formula.time, e.name(step, scatter.steps));
    scatter.withDestination(evaluator, point, [&](IndexExpr destination) {
      forEachVector(point, [&](const Point &at) {
        Value update =
            e.convert(evaluator.evaluate(scatter.store.value, at), middle);
        Access total = locate(start, destination, at);
        e.write(scatter.combine(e, e.read(total), e.convert(update, type)),
                total);
      });
    });
  };
  // A step of one vector takes no longer than the loop's own branch.
  sweep(e, {.unroll = strips.count() == 1 ? 4 : 1}, first, max(count, 0),
        scatter.steps, {}, [&](ArrayRef<IndexExpr> steps, const Values &) {
          llvm::for_each(steps, take);
          return Values();
        });
}

void HistogramScatter::apply(IndexExpr start, IndexExpr chunks, IndexExpr batch,
                             IndexExpr first, IndexExpr count) {
  auto applyAt = [&](IndexExpr destination, const Point &at) {
    Access place = scatter.locate(evaluator, at, destination);
    auto read = [&](IndexExpr chunk) {
      Access total = locate(start + chunk * size, destination, at);
      total.conditions = place.conditions;
      return e.read(total);
    };
    Value total =
        e.loop(chunks - 1, {read(e.algebra.getConstant(0))},
               [&](IndexExpr chunk, const Values &earlier) {
                 return Values{scatter.combine(e, earlier[0], read(chunk + 1))};
               })[0];
    e.write(scatter.apply(e, e.read(place), total), place);
  };
  // Without columns, the lanes lie along the destinations.
  bool isFlat = scatter.columns.empty() && scatter.indices.size() == 1;
  sweep(e, {isFlat ? getCpuLanes(e.target) : 1}, first, count,
        scatter.destinations, {},
        [&](ArrayRef<IndexExpr> destinations, const Values &) {
          forEachVector(Point().with(scatter.batch, batch),
                        [&](const Point &at) { applyAt(destinations[0], at); });
          return Values();
        });
}

void scatterByHistograms(LaunchSequence &sequence, const Scatter &scatter) {
  // A chunk has at least this many updates, and this many for each element.
  constexpr int64_t kFewestUpdates = 1 << 14, kUpdatesPerElement = 4;
  // The destinations of one task that applies the histograms.
  constexpr int64_t kPiece = 256;
  auto [batches, steps, destinations] =
      std::tuple(scatter.batches, scatter.steps, scatter.destinations);
  Type type = getAccumulatorType(scatter.store.value->type);
  if (scatter.rounds())
    type = Float64Type::get(type.getContext());
  IndexExpr size = destinations * scatter.width;
  IndexExpr zero = sequence.algebra.getConstant(0);
  IndexExpr chunks =
      max(min(steps * scatter.width /
                  max(kUpdatesPerElement * size, kFewestUpdates),
              ceilDiv(sequence.target.processors, max(batches, 1))),
          1);

  int64_t most = size.getInterval().high;
  if (chunks == 1 &&
      most <= sequence.target.scratchBytes / kernel::getByteSize(type))
    return sequence.launch("scatter by histograms", [&](const Launch &launch) {
      HistogramScatter histogram(launch, scatter, type,
                                 launch.e.allocate(type, most));
      launch.e.forEachTask(
          batches, steps * scatter.width, [&](IndexExpr batch) {
            histogram.fill(zero, batch, zero, steps);
            histogram.apply(zero, chunks, batch, zero, destinations);
          });
    });

  WorkspaceId histograms = sequence.reserve(type, batches * chunks * size);
  sequence.launch("scatter by histograms", [&](const Launch &launch) {
    HistogramScatter histogram(launch, scatter, type, launch[histograms]);
    IndexExpr each = ceilDiv(steps, chunks);
    launch.e.forEachTask(batches * chunks, each * scatter.width,
                         [&](IndexExpr task) {
                           IndexExpr first = task % chunks * each;
                           histogram.fill(task * size, task / chunks, first,
                                          min(steps - first, each));
                         });
  });
  sequence.launch("scatter of histograms", [&](const Launch &launch) {
    HistogramScatter histogram(launch, scatter, type, launch[histograms]);
    IndexExpr pieces = ceilDiv(destinations, kPiece);
    launch.e.forEachTask(
        batches * pieces, kPiece * scatter.width * chunks, [&](IndexExpr task) {
          IndexExpr batch = task / pieces, first = task % pieces * kPiece;
          histogram.apply(batch * chunks * size, chunks, batch, first,
                          min(destinations - first, kPiece));
        });
  });
}

} // namespace frit
