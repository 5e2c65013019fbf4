// Masks from data, which a few samples judge for a whole tile.

#include "passes/schedule/online/BlockMasks.h"

#include "passes/schedule/emit/Arithmetic.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;

namespace frit {

/// The n by which `address` varies with `range` only as range / n does; 0 if it
/// does not vary. Smaller blocks would take too many loads for a tile.
static std::optional<int64_t> findSide(IndexExpr address, IndexExpr range) {
  constexpr int64_t kSmallestSide = 16;
  int64_t side = 0;
  for (const Term &term : address.getTerms()) {
    for (const Atom *atom : term.factors) {
      if (!atom->expr.dependsOn(range))
        continue;
      if (atom->kind != Atom::Quotient || atom->lhs != range || side != 0)
        return std::nullopt;
      side = atom->rhs.getConstant().value_or(0);
      if (side < kSmallestSide)
        return std::nullopt;
    }
  }
  return side;
}

std::optional<BlockMask> BlockMask::match(const Node *node,
                                          const OnlineReduction &online) {
  if (!node->is<arith::CmpIOp>() || !node->operands[1]->ranges.empty())
    return std::nullopt;
  const Node *load = node->operands[0];
  auto varies = [](const Node *input) { return !input->ranges.empty(); };
  if (load->kind != Node::Load || llvm::any_of(load->inputs, varies))
    return std::nullopt;
  std::optional<int64_t> queries = findSide(load->exprs[0], online.query);
  std::optional<int64_t> keys = findSide(load->exprs[0], online.keys[0]);
  if (!queries || !keys || *queries + *keys == 0)
    return std::nullopt;
  return BlockMask{node, *queries, *keys};
}

/// An offset into `tile` for each block of `side` positions that it meets.
/// Nothing is loaded past the last position, so the last offset must not pass
/// it.
static SmallVector<IndexExpr, 2> sample(const TileSide &tile, int64_t side) {
  IndexAlgebra &algebra = tile.first.getAlgebra();
  SmallVector<IndexExpr, 2> offsets = {algebra.getConstant(0)};
  if (side == 0 || tile.size == 1)
    return offsets;
  if (side == 1)
    return {offsets.front(), tile.countValid() - 1};
  for (int64_t offset = side; offset < tile.size; offset += side)
    offsets.push_back(algebra.getConstant(offset));
  int64_t smaller = std::min(side, tile.size);
  if (std::max(side, tile.size) % smaller != 0 ||
      !tile.first.isMultipleOf(smaller))
    offsets.push_back(tile.countValid() - 1);
  return offsets;
}

IndexExpr BlockMask::holdsIn(Evaluator &evaluator, const Point &batch,
                             const TileSide &down, const TileSide &across,
                             bool everywhere) const {
  Emitter &e = evaluator.emitter;
  TileLayout samples = {sample(down, queries), sample(across, keys)};
  // If false is the value, it is everywhere just if true is nowhere.
  bool conjoins = everywhere == value;
  Value all;
  SmallVector<Point> points = samples.place(batch, down, across);
  for (const Point &point : points) {
    Value own = evaluator.evaluate(node, point);
    if (all && conjoins)
      own = e.apply<arith::AndIOp>(all, own);
    else if (all)
      own = e.apply<arith::OrIOp>(all, own);
    all = own;
  }
  IndexExpr verdict = value ? holds(e, all) : -1 - holds(e, all);
  if (!moving)
    return verdict;
  Value first = evaluator.evaluate(moving, points.front());
  IndexExpr wraps = holds(
      e, e.create<arith::CmpIOp>(arith::CmpIPredicate::sgt, first,
                                 evaluator.evaluate(moving, points.back())));
  return everywhere ? min(verdict, -1 - wraps) : max(verdict, wraps);
}

void BlockMask::defineOnce(Evaluator &evaluator, const Point &batch,
                           const TileSide &down, const TileSide &across,
                           ArrayRef<Point> points) const {
  TileLayout samples = {sample(down, queries), sample(across, keys)};
  if (samples.size() > 1)
    return;
  Value own = evaluator.evaluate(node, samples.place(batch, down, across)[0]);
  for (const Point &point : points)
    evaluator.define(node, point, own);
}

} // namespace frit
