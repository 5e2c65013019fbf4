// What a CPU does for its rows beyond the passes that all targets share.

#include "passes/schedule/RowScheduler.h"

#include "passes/analysis/SizeAnalysis.h"
#include "passes/schedule/Accesses.h"

using namespace mlir;

namespace frit {

/// Where rows read far more than they write, the order of the largest load
/// counts, and not that of the stores.
void RowScheduler::orderRowsByLoads() {
  const Node *largest = nullptr;
  auto count = [&](const Node *load) {
    return estimate(e.algebra.countPoints(load->ranges));
  };
  for (const Node *node : formula.getNodes())
    if (node->kind == Node::Load && (!largest || count(node) > count(largest)))
      largest = node;
  if (!largest || passes.size() != 1 || !passes.front().stores.empty())
    return;
  llvm::SmallDenseMap<IndexExpr, double> strides;
  for (IndexExpr row : rows) {
    std::optional<IndexExpr> stride = largest->exprs[0].getStride(row);
    if (!stride || *stride == 0)
      return;
    strides[row] = std::abs(estimate(*stride));
  }
  llvm::sort(rows, [&](IndexExpr a, IndexExpr b) {
    return std::pair(-strides[a], a.getAge()) <
           std::pair(-strides[b], b.getAge());
  });
}

/// A long row that its masks leave whole takes a path without them. So do all
/// chunks of a split reduction but the last.
void RowScheduler::runRowsOnCpu(ArrayRef<Point> points) {
  constexpr int64_t kShortest = 64;
  Conditions dropped, whole;
  for (const Node *node : formula.getNodes()) {
    if (node->kind != Node::Mask)
      continue;
    for (IndexExpr condition : node->exprs) {
      IndexExpr least = findLeastInRow(formula, condition);
      if (least && !least.isNegative() &&
          !(byColumns && least.dependsOn(rows.back())) &&
          (condition - least).getInterval().high >= kShortest) {
        dropped.push_back(condition);
        whole.push_back(points.front().resolve(least));
      }
    }
  }
  auto run = [&](const Conditions &conditions) {
    auto trusted = evaluator.trust(conditions);
    runRows(points);
    return Values();
  };
  e.choose(whole, [&] { return run(dropped); }, [&] { return run({}); });
}

/// Whether lanes lie across the rows, while `pass` writes along them. A pass of
/// several stores would compute what they share again for each.
bool RowScheduler::writesAcrossLanes(const RowPass &pass) const {
  constexpr double kShortest = 8;
  return byColumns && !e.target.isGpu() && !formula.time && width >= 4 &&
         pass.ranges.size() == 1 && pass.stores.size() == 1 &&
         estimate(getExtent(pass.ranges[0])) >= kShortest &&
         isContiguous(pass.stores[0].address, pass.ranges[0]);
}

/// Collects squares of values, and turns each so that it is stored as vectors.
void RowScheduler::storeTurned(const RowPass &pass, ArrayRef<Point> points) {
  IndexExpr range = pass.ranges[0], lane = e.getLane(width);
  const Store &store = pass.stores[0];
  Type type = e.getScratchType(store.value->type);
  Value scratch = e.allocate(type, width * width);
  auto storeSquare = [&](const Point &point, IndexExpr first) {
    e.loop(width, [&](IndexExpr k) {
      Value value =
          evaluator.evaluate(store.value, point.with(range, first + k));
      e.write(e.convert(value, type), {scratch, k * width + lane});
    });
    Values square;
    for (int64_t k : llvm::seq(width))
      square.push_back(e.read({scratch, k * width + lane}));
    transposeInRegisters(e, square);
    for (int64_t k : llvm::seq(width)) {
      Point at = point.with(rows.back(), point[rows.back()] - lane + k)
                     .with(range, first + lane);
      evaluator.define(store.value, at,
                       e.convert(square[k], store.value->type));
      evaluator.store(store, at);
    }
  };
  e.loop(ceilDiv(getExtent(range), width), [&](IndexExpr step) {
    for (const Point &point : points)
      storeSquare(point, step * width);
  });
}

} // namespace frit
