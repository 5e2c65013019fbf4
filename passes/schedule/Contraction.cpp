// Finds the matrix product in a kernel.

#include "passes/schedule/Contraction.h"

#include "passes/schedule/Accesses.h"
#include "passes/schedule/Schedules.h"

using namespace mlir;

namespace frit {

TileGrid::TileGrid(const MatrixProduct &product, TileSide &rows,
                   TileSide &columns)
    : product(product), rows(rows), columns(columns) {
  IndexExpr down = ceilDiv(rows.countAll(), rows.size);
  IndexAlgebra &algebra = down.getAlgebra();
  while (!down.isMultipleOf(band))
    band /= 2;
  tiles = {algebra.countPoints(product.batch), down / band,
           ceilDiv(columns.countAll(), columns.size),
           algebra.getConstant(band)};
}

IndexExpr TileGrid::count() const {
  return tiles[0].getAlgebra().getProduct(tiles);
}

Point TileGrid::moveTo(IndexExpr tile) {
  Index at = tile.getAlgebra().unflatten(tile, tiles);
  rows.first = (at[1] * band + at[3]) * rows.size;
  columns.first = at[2] * columns.size;
  return Point().with(product.batch, at[0]);
}

/// The parts into which to cut the depth, so that the smallest tiles fill a
/// GPU.
static int64_t countSplits(Evaluator &evaluator, const MatrixProduct &product) {
  constexpr int64_t kTile = 64, kShortest = 512, kWorthALaunch = 2048;
  Emitter &e = evaluator.emitter;
  auto count = [&](const Ranges &ranges) {
    return e.algebra.countPoints(ranges);
  };
  std::optional<int64_t> depth = count(product.depth).getConstant();
  std::optional<int64_t> tiles =
      (count(product.batch) * ceilDiv(count(product.lhs.ranges), kTile) *
       ceilDiv(count(product.rhs.ranges), kTile))
          .getConstant();
  // An index that comes from the product must have the whole of it.
  bool givesIndex = llvm::any_of(evaluator.formula.getNodes(), [&](auto *node) {
    return node->kind == Node::Clamp &&
           llvm::is_contained(Formula::collect(node), product.node);
  });
  if (!e.target.isGpu() || !tiles || depth < kWorthALaunch || givesIndex ||
      !product.node->type.isF32() || e.getHostWork().sequel ||
      !e.hasRoomForBuffer())
    return 1;
  int64_t splits = std::min(e.target.processors / *tiles, *depth / kShortest);
  while (splits > 1 &&
         !(getExtent(product.depth.front()).isMultipleOf(splits) &&
           *depth / splits % 8 == 0))
    --splits;
  return splits;
}

IndexExpr countExcessDepth(const MatrixProduct &product, const Target &target) {
  // A sum may lose half of a last place at each addition. Matrix units add many
  // terms at once, and their factors are less exact.
  constexpr int64_t kMostOnRegisters = 1 << 16, kMostOnMatrixUnits = 1 << 22;
  IndexAlgebra &algebra = product.depth.front().getAlgebra();
  if (!target.isGpu() || !product.node->type.isF32())
    return algebra.getConstant(-1);
  return algebra.countPoints(product.depth) - 1 -
         (target.hasMatrixUnits(product.lhs.node->type) ? kMostOnMatrixUnits
                                                        : kMostOnRegisters);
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
                           {node->operands[0], {}, true},
                           {node->operands[1], {}, true}};
  MatrixProduct::Factor &lhs = product.lhs, &rhs = product.rhs;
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
  for (MatrixProduct::Factor *factor : {&lhs, &rhs})
    factor->alongDepth = isAlong(factor->node, product.depth, factor->ranges);
  return product;
}

bool scheduleContraction(Evaluator &evaluator) {
  const Target &target = evaluator.emitter.target;
  std::optional<MatrixProduct> product = matchProduct(evaluator.formula);
  if (!product)
    return false;
  if (int64_t splits = countSplits(evaluator, *product); splits > 1) {
    splitDepth(evaluator, product->node, splits);
    return scheduleContraction(evaluator);
  }
  product->isDeep = countExcessDepth(*product, target).getInterval().low >= 0;
  if (!target.isGpu())
    scheduleContractionOnCpu(evaluator, *product);
  else if (product->isDeep ||
           !scheduleContractionOnWarpgroups(evaluator, *product))
    scheduleContractionOnGpu(evaluator, *product);
  return true;
}

} // namespace frit
