// What the schedules for scatters share.

#include "passes/schedule/scatter/Scatter.h"

#include "passes/schedule/emit/Accesses.h"
#include "passes/schedule/emit/Arithmetic.h"
#include "passes/schedule/tiles/Tile.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace frit {

static Ranges getVariables(ArrayRef<const Node *> clamps) {
  return llvm::map_to_vector<4>(clamps, std::mem_fn(&Node::variable));
}

std::optional<Scatter> Scatter::match(const Formula &formula,
                                      const Target &target) {
  if (!formula.time || formula.order || formula.stores.size() != 1 ||
      !formula.carries.empty() || !formula.getReductions().empty())
    return std::nullopt;
  const Store &store = formula.stores.front();
  auto indices = llvm::to_vector(llvm::drop_begin(formula.getInputs(store)));
  if (indices.empty() || !store.ranges.empty() || store.isTotal ||
      store.isFinal || store.address.dependsOn(formula.time))
    return std::nullopt;
  // Where the indices pick along memory, a CPU would gather and scatter each
  // vector of columns. It does better to take the rows one by one.
  bool picksAlongMemory =
      !target.isGpu() && isContiguous(store.address, indices.back()->variable);
  Ranges batch, columns;
  for (IndexExpr row : formula.rows) {
    auto varies = [&](const Node *index) { return index->dependsOn(row); };
    bool isBatch = picksAlongMemory || llvm::any_of(indices, varies);
    (isBatch ? batch : columns).push_back(row);
  }
  IndexAlgebra &algebra = formula.getAlgebra();
  return Scatter{formula,
                 store,
                 {indices.begin(), indices.end()},
                 batch,
                 columns,
                 !columns.empty() && columns.back() == formula.rows.back(),
                 !batch.empty() &&
                     isAlong(indices.front(), batch, formula.time),
                 algebra.countPoints(batch),
                 algebra.countPoints(columns),
                 getExtent(formula.time),
                 algebra.countPoints(getVariables(indices))};
}

bool Scatter::rounds() const {
  return isa<FloatType>(store.value->type) &&
         (store.combiner == Combiner::Sum ||
          store.combiner == Combiner::Product);
}

int64_t Scatter::countLanes(const Target &target) const {
  return hasRuns ? frit::countLanes(store.value, store, columns.back(),
                                    target.vectorBytes)
                 : 1;
}

/// Whether all indices are in range at `point`, and if so their destination.
static std::pair<Value, IndexExpr> readIndices(Evaluator &evaluator,
                                               ArrayRef<const Node *> indices,
                                               const Point &point) {
  Emitter &e = evaluator.emitter;
  Index coordinates;
  Value fits = e.constant(e.builder.getBoolAttr(true));
  for (const Node *index : indices) {
    IndexExpr limit = index->exprs[0];
    Value given = evaluator.evaluate(index->operands[0], point);
    if (!given.getType().isInteger(64))
      given = e.convert(given, e.indices.getType(limit));
    fits = e.apply<arith::AndIOp>(
        fits, isBelow(e, given, e.index(limit, given.getType())));
    coordinates.push_back(e.name(given, limit));
  }
  return {fits,
          e.algebra.flatten(coordinates, getExtents(getVariables(indices)))};
}

/// Evaluating a clamp writes the status word if its index is out of range.
static void reportFaults(Evaluator &evaluator, ArrayRef<const Node *> indices,
                         const Point &point) {
  for (const Node *index : indices)
    evaluator.evaluate(index, point);
}

IndexExpr Scatter::findDestination(Evaluator &evaluator,
                                   const Point &point) const {
  Emitter &e = evaluator.emitter;
  auto [fits, destination] = readIndices(evaluator, indices, point);
  auto report = [&] { reportFaults(evaluator, indices, point); };
  // A branch that is never taken costs a CPU least. On a GPU it would keep the
  // loads of several steps from being under way together.
  if (e.target.isGpu())
    report();
  else
    e.when({-1 - holds(e, fits)}, report);
  Type type = e.indices.getType(destinations + 1);
  Value inside = e.index(destination, type);
  return e.name(select(e, fits, inside, e.index(destinations, type)),
                destinations + 1);
}

void Scatter::withDestination(Evaluator &evaluator, const Point &point,
                              function_ref<void(IndexExpr)> body) const {
  std::pair<Value, IndexExpr> found = readIndices(evaluator, indices, point);
  evaluator.emitter.branch(
      holds(evaluator.emitter, found.first), [&] { body(found.second); },
      [&] { reportFaults(evaluator, indices, point); });
}

Access Scatter::locate(Evaluator &evaluator, const Point &point,
                       IndexExpr destination) const {
  Conditions exists = point.getBounds(formula.rows);
  exists.push_back(destinations - 1 - destination);
  return {evaluator.getArgument(store.target),
          point.with(getVariables(indices), destination).resolve(store.address),
          exists};
}

Value Scatter::getIdentity(Emitter &e, Type type, int64_t lanes) const {
  if (!store.combiner)
    return e.zero(type, lanes);
  return e.constant(getExactIdentity(*store.combiner, type), lanes);
}

Value Scatter::combine(Emitter &e, Value earlier, Value later) const {
  if (store.combiner)
    return frit::combine(e, *store.combiner, earlier, later);
  return e.broadcast(
      later, std::max(Emitter::getWidth(earlier), Emitter::getWidth(later)));
}

Value Scatter::apply(Emitter &e, Value old, Value total) const {
  // A 16-bit float converts to and from f64 by way of f32.
  Type type = store.value->type, middle = getAccumulatorType(type);
  old = e.convert(e.convert(old, middle), getElementTypeOrSelf(total));
  return e.convert(e.convert(combine(e, old, total), middle), type);
}

IndexExpr getFirstLane(Emitter &e, IndexExpr expr) {
  IndexExpr lane = e.findLane(expr);
  return lane ? expr.substitute(lane, e.algebra.getConstant(0)) : expr;
}

Strips::Strips(const Scatter &scatter, const Target &target,
               int64_t mostColumns)
    : outerRanges(ArrayRef(scatter.columns).drop_back(scatter.hasRuns)),
      innerRange(ArrayRef(scatter.columns).take_back(scatter.hasRuns)) {
  IndexAlgebra &algebra = scatter.formula.getAlgebra();
  IndexExpr run = algebra.countPoints(innerRange);
  lanes = fitPowerOfTwo(run, 1, getCpuLanes(target));
  // Vectors beyond the end of a run would be masked at each step.
  constexpr int64_t kMostGuessed = 4;
  int64_t most = mostColumns / lanes;
  vectors =
      fitPowerOfTwo(ceilDiv(run, lanes), 1,
                    run.getConstant() ? most : std::min(most, kMostGuessed));
  if (run.getConstant() > 0)
    vectors = cutEvenly(run, vectors * lanes, lanes) / lanes;
  outer = algebra.countPoints(outerRanges);
  perRun = ceilDiv(run, vectors * lanes);
}

SmallVector<Point> Strips::place(Emitter &e, const Point &point,
                                 IndexExpr strip) const {
  Point run = point.with(outerRanges, strip / perRun);
  return llvm::map_to_vector(llvm::seq(vectors), [&](int64_t vector) {
    return run.with(innerRange, (strip % perRun * vectors + vector) * lanes +
                                    e.getLane(lanes));
  });
}

} // namespace frit
