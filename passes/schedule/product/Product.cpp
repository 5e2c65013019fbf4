// Finds the matrix product in a kernel, and picks its path.

#include "passes/schedule/product/Product.h"

#include "dialects/kernel/Arm.h"
#include "passes/analysis/SizeAnalysis.h"
#include "passes/schedule/Schedules.h"
#include "passes/schedule/emit/Accesses.h"
#include "passes/schedule/tiles/Multiplier.h"

using namespace mlir;

namespace frit {

TileOrder::TileOrder(const MatrixProduct &product, ProductTile &tile)
    : product(product), tile(tile) {
  IndexExpr down = ceilDiv(tile.rows.countAll(), tile.rows.size);
  IndexAlgebra &algebra = down.getAlgebra();
  // The two tiles of a cluster must lie in one band.
  int64_t unit = down.isMultipleOf(2) ? 2 : 1;
  while (!down.isMultipleOf(band))
    band -= unit;
  counts = {algebra.countPoints(product.batch) * product.splits, down / band,
            ceilDiv(tile.columns.countAll(), tile.columns.size),
            algebra.getConstant(band)};
}

IndexExpr TileOrder::count() const {
  return counts[0].getAlgebra().getProduct(counts);
}

Point TileOrder::moveTo(IndexExpr number) {
  Index at = number.getAlgebra().unflatten(number, counts);
  tile.rows.first = (at[1] * band + at[3]) * tile.rows.size;
  tile.columns.first = at[2] * tile.columns.size;
  tile.part = at[0] % product.splits;
  Point batch = Point().with(product.batch, at[0] / product.splits);
  return product.part ? batch.with(product.part, tile.part) : batch;
}

IndexExpr countExcessDepth(const MatrixProduct &product, const Target &target) {
  // A sum may lose half of a last place at each addition. Matrix units add many
  // terms at once, and their operands are less exact.
  constexpr int64_t kMostOnRegisters = 1 << 16, kMostOnMatrixUnits = 1 << 22;
  IndexAlgebra &algebra = product.depth.front().getAlgebra();
  if (!target.isGpu() || !product.node->type.isF32())
    return algebra.getConstant(-1);
  return ceilDiv(algebra.countPoints(product.depth), product.splits) - 1 -
         (hasMma(target, product.lhs.node->type, product.node->type)
              ? kMostOnMatrixUnits
              : kMostOnRegisters);
}

/// A K tile needs a vector of channels for each tap, however small scratch is.
/// NEON loads successive steps of the left operand as one vector.
int64_t getMostOuterTaps(const Target &target) {
  constexpr int64_t kLeastScratch = 1 << 18;
  return isArm(target) || target.scratchBytes < kLeastScratch
             ? 1
             : kLongestPlainSum / getCpuLanes(target);
}

bool fillsVectors(double run, int64_t lanes) {
  constexpr double kMostPadding = 1.25;
  return std::ceil(run / double(lanes)) * double(lanes) <= kMostPadding * run;
}

bool fillsBoxes(double run, double box) {
  constexpr double kMostPadding = 1.5;
  return std::ceil(run / box) * box <= kMostPadding * run;
}

/// Has the operand's side end in the range along which it is loaded, if that is
/// one of its own. The codes in one word must stay neighbours.
static void putRunLast(MatrixProduct::Operand &operand,
                       ArrayRef<IndexExpr> depth) {
  Ranges &ranges = operand.ranges;
  if (ranges.size() == 1 || isAlong(operand.node, depth, ranges) ||
      (operand.node->kind != Node::Load &&
       isQuantized(operand.node, ranges, Ranges(depth))))
    return;
  auto *run = llvm::find_if(ranges, [&](IndexExpr range) {
    return isAlong(operand.node, range, ranges);
  });
  if (run != ranges.end())
    std::rotate(run, run + 1, ranges.end());
}

std::optional<MatrixProduct> matchProduct(const Formula &formula) {
  SmallVector<const Node *> reductions = formula.getReductions();
  if (reductions.size() != 1 || reductions[0]->kind != Node::Contract ||
      reductions[0]->exprs.empty() ||
      llvm::any_of(formula.stores,
                   [](auto &store) { return !store.ranges.empty(); }))
    return std::nullopt;

  const Node *node = reductions[0];
  MatrixProduct product = {node,
                           {},
                           Ranges(ArrayRef(node->exprs)),
                           {node->operands[0], {}},
                           {node->operands[1], {}}};
  MatrixProduct::Operand &lhs = product.lhs, &rhs = product.rhs;
  bool endsInLhs = false;
  for (IndexExpr range : formula.rows) {
    bool inLhs = lhs.node->dependsOn(range), inRhs = rhs.node->dependsOn(range);
    (inLhs == inRhs ? product.batch
     : inLhs        ? lhs.ranges
                    : rhs.ranges)
        .push_back(range);
    if (inLhs != inRhs)
      endsInLhs = inLhs;
  }
  if (lhs.ranges.empty() || rhs.ranges.empty())
    return std::nullopt;
  if (endsInLhs)
    std::swap(lhs, rhs);
  for (MatrixProduct::Operand *operand : {&lhs, &rhs})
    if (estimate(formula.getAlgebra().countPoints(product.depth)) >= kLongDepth)
      putRunLast(*operand, product.depth);
  return product;
}

bool hasNarrowGroups(const MatrixProduct &product, const Target &target) {
  auto isNarrow = [](const MatrixProduct::Operand &operand) {
    return operand.ranges.size() == 1 &&
           estimate(getExtent(operand.ranges[0])) <= kWidestStencilGroup;
  };
  IndexAlgebra &algebra = product.depth.front().getAlgebra();
  return target.isGpu() && !product.batch.empty() && product.depth.size() > 1 &&
         estimate(algebra.countPoints(product.depth)) < kLongDepth &&
         (isNarrow(product.lhs) || isNarrow(product.rhs));
}

bool scheduleContraction(Evaluator &evaluator) {
  Emitter &e = evaluator.emitter;
  std::optional<MatrixProduct> product = matchProduct(evaluator.formula);
  if (!product ||
      (hasNarrowGroups(*product, e.target) && isStencil(evaluator.formula)))
    return false;
  splitDepth(evaluator, *product);
  product->isDeep = countExcessDepth(*product, e.target).getInterval().low >= 0;
  if (!e.target.isGpu()) {
    scheduleProductOnCpu(evaluator, *product);
    return true;
  }
  if (e.target.warpgroups) {
    Refusal refusal = scheduleProductOnHopper(evaluator, *product);
    if (!refusal)
      return true;
    e.miss("wgmma", *refusal);
  }
  scheduleProductOnGpu(evaluator, *product);
  return true;
}

} // namespace frit
