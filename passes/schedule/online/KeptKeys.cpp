// What the index algebra can prove about the masks of an online reduction.

#include "passes/schedule/online/KeptKeys.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"

#include <cmath>

using namespace mlir;

namespace frit {

//===----------------------------------------------------------------------===//
// Comparisons of positions
//===----------------------------------------------------------------------===//

using Positions = DenseMap<const Node *, IndexExpr>;

/// The integer `node` as an index expression, or null.
static IndexExpr asPosition(const Node *node, const Positions &known,
                            IndexAlgebra &algebra) {
  if (node->kind == Node::Index)
    return node->exprs[0];
  if (node->is<arith::ConstantOp>())
    return algebra.getConstant(
        node->attributes.getAs<IntegerAttr>("value").getInt());
  if (node->operands.empty())
    return {};
  IndexExpr a = known.lookup(node->operands.front());
  IndexExpr b = known.lookup(node->operands.back());
  if (!a || !b)
    return {};
  if (node->is<arith::ExtSIOp>() || node->is<arith::TruncIOp>())
    return a;
  return node->is<arith::AddIOp>()   ? a + b
         : node->is<arith::SubIOp>() ? a - b
         : node->is<arith::MulIOp>() ? a * b
                                     : IndexExpr();
}

/// Whether `position` is its node's value, without wrapping. Sizes are far
/// below 2^63, so it is enough that what multiplies them is small.
static bool fits(IndexExpr position, Type type) {
  auto [low, high] = position.getInterval();
  unsigned bits = type.getIntOrFloatBitWidth();
  if (bits < 64)
    return llvm::isIntN(bits, low) && llvm::isIntN(bits, high);
  return llvm::all_of(position.getTerms(), [](const Term &term) {
    return term.factors.size() <= 1 &&
           llvm::isIntN(term.factors.empty() ? 30 : 4, term.coefficient);
  });
}

/// What is not negative just where the `i1` `node` is true; empty if unknown.
static Conditions asConditions(const Node *node, const Positions &known) {
  if (node->kind == Node::Mask)
    return Conditions(ArrayRef(node->exprs));
  if (!node->is<arith::CmpIOp>())
    return {};
  IndexExpr a = known.lookup(node->operands[0]);
  IndexExpr b = known.lookup(node->operands[1]);
  if (!a || !b)
    return {};
  using enum arith::CmpIPredicate;
  switch (node->attributes.getAs<arith::CmpIPredicateAttr>("predicate")
              .getValue()) {
  case sge:
    return {a - b};
  case sgt:
    return {a - b - 1};
  case sle:
    return {b - a};
  case slt:
    return {b - a - 1};
  default:
    return {};
  }
}

//===----------------------------------------------------------------------===//
// Constant folding
//===----------------------------------------------------------------------===//

/// A float, or a truth as 0 or 1.
using Folded = std::optional<double>;

/// Values at masked keys are not read, so what is unknown counts as finite.
static Folded fold(const Node *node, ArrayRef<Folded> operands) {
  if (node->kind != Node::Scalar)
    return {};
  if (node->is<arith::ConstantOp>() && node->type.isInteger(1))
    return node->attributes.getAs<BoolAttr>("value").getValue();
  if (operands.empty())
    return node->getFloat();
  Folded a = operands.front(), b = operands.back();
  auto isInfinite = [](Folded x) { return x && std::isinf(*x); };
  if (node->is<arith::SelectOp>())
    return a ? operands[*a != 0 ? 1 : 2] : operands[1] == b ? b : Folded();
  if (node->is<arith::MulFOp>() || node->is<arith::AndIOp>())
    return a && b ? *a * *b : a == 0 || b == 0 ? 0 : Folded();
  if (node->is<arith::OrIOp>() && node->type.isInteger(1))
    return a == 1 || b == 1 ? 1 : a && b ? 0 : Folded();
  if (node->is<arith::XOrIOp>() && node->type.isInteger(1))
    return a && b ? *a != *b : Folded();
  if (node->is<arith::AddFOp>() || node->is<arith::SubFOp>()) {
    double sum =
        a.value_or(0) + (node->is<arith::AddFOp>() ? 1 : -1) * b.value_or(0);
    return isInfinite(a) || isInfinite(b) ? sum : Folded();
  }
  if (node->is<arith::DivFOp>())
    return a == 0 || (a && isInfinite(b)) ? *a / b.value_or(1)
           : isInfinite(a) && b           ? *a / *b
                                          : Folded();
  if (!a || (*a != 0 && *a != 1 && !isInfinite(a)))
    return {};
  if (node->is<math::ExpOp>())
    return std::exp(*a);
  if (node->is<arith::NegFOp>())
    return -*a;
  bool isCast = node->is<arith::ExtFOp>() || node->is<arith::TruncFOp>() ||
                node->is<arith::UIToFPOp>();
  return isCast ? a : Folded();
}

/// Whether all terms are zero if `mask` has this value.
static bool zeroesTerms(const OnlineReduction &online,
                        ArrayRef<const Node *> terms, const Node *mask,
                        bool value) {
  DenseMap<const Node *, Folded> folded = {{mask, value}};
  auto run = [&](const Node *root) {
    for (const Node *node : Formula::collect(root))
      if (!folded.contains(node))
        folded.insert({node, fold(node, llvm::map_to_vector(
                                            node->operands, [&](auto *operand) {
                                              return folded.at(operand);
                                            }))});
    return folded.at(root);
  };
  if (online.rowMax) {
    if (run(online.rowMax->operands[0]) != -HUGE_VAL)
      return false;
    folded[online.weight] = 0;
  }
  return llvm::all_of(terms, [&](const Node *term) { return run(term) == 0; });
}

KeptKeys::KeptKeys(Formula &formula, const OnlineReduction &online)
    : formula(formula), online(online) {
  if (online.keys.size() != 1)
    return;
  SmallVector<const Node *> terms = online.getTerms(), roots = terms;
  if (online.rowMax)
    roots.push_back(online.rowMax->operands[0]);
  auto isLinear = [&](IndexExpr condition) {
    auto hasFixedStride = [&](IndexExpr range) {
      std::optional<IndexExpr> stride = condition.getStride(range);
      return stride && stride->getConstant();
    };
    return hasFixedStride(online.keys[0]) && hasFixedStride(online.query) &&
           llvm::all_of(condition.getRanges(), [&](const Atom *range) {
             return range->expr == online.keys[0] ||
                    llvm::is_contained(formula.rows, range->expr);
           });
  };

  Positions positions;
  for (const Node *node : Formula::collect(roots)) {
    if (!node->type.isInteger())
      continue;
    if (!node->type.isInteger(1)) {
      IndexExpr position = asPosition(node, positions, formula.getAlgebra());
      if (position && fits(position, node->type))
        positions[node] = position;
      continue;
    }
    Conditions conditions = asConditions(node, positions);
    if (conditions.empty() || !node->dependsOn(online.keys[0]) ||
        !llvm::all_of(conditions, isLinear))
      continue;
    bool value = zeroesTerms(online, terms, node, false);
    if (value)
      kept.append(conditions);
    else if (conditions.size() == 1 && zeroesTerms(online, terms, node, true))
      kept.push_back(-1 - conditions[0]);
    else
      continue;
    unmasked[node] = formula.getConstant(
        cast<TypedAttr>(BoolAttr::get(formula.getContext(), value)), node->loc);
  }
}

//===----------------------------------------------------------------------===//
// Tiles
//===----------------------------------------------------------------------===//

static int64_t getStride(IndexExpr condition, IndexExpr range) {
  return *condition.getStride(range)->getConstant();
}

/// The greatest or least value that `condition` has at `key`, for `queries`.
IndexExpr KeptKeys::getExtreme(IndexExpr condition, const Point &batch,
                               const TileSide &queries, IndexExpr key,
                               bool greatest) const {
  bool atLast = (getStride(condition, online.query) > 0) == greatest;
  Point point = queries.place(
      batch, key.getAlgebra().getConstant(atLast ? queries.size - 1 : 0));
  return point.with(online.keys[0], key).resolve(condition);
}

std::pair<IndexExpr, IndexExpr> KeptKeys::findTiles(const Point &batch,
                                                    const TileSide &queries,
                                                    int64_t size) const {
  IndexExpr zero = formula.getAlgebra().getConstant(0), first = zero;
  IndexExpr last = formula.getAlgebra().countPoints(online.keys) - 1;
  for (IndexExpr condition : kept) {
    IndexExpr room = getExtreme(condition, batch, queries, zero, true);
    if (int64_t stride = getStride(condition, online.keys[0]); stride < 0)
      last = min(last, room / -stride);
    else if (stride > 0)
      first = max(first, ceilDiv(-room, stride));
  }
  return {first / size, max(last / size - first / size + 1, 1)};
}

Conditions KeptKeys::keepSome(const Point &batch, const TileSide &queries,
                              const TileSide &keys) const {
  return llvm::map_to_vector<4>(kept, [&](IndexExpr condition) {
    bool atLast = getStride(condition, online.keys[0]) > 0;
    return getExtreme(condition, batch, queries,
                      keys.first + (atLast ? keys.size - 1 : 0), true);
  });
}

Conditions KeptKeys::keepAll(const Point &batch, const TileSide &queries,
                             const TileSide &keys) const {
  return llvm::map_to_vector<4>(kept, [&](IndexExpr condition) {
    bool atLast = getStride(condition, online.keys[0]) < 0;
    return getExtreme(condition, batch, queries,
                      keys.first + (atLast ? keys.size - 1 : 0), false);
  });
}

const Node *KeptKeys::withoutMasks(const Node *node) {
  return formula.replace(node, unmasked);
}

bool KeptKeys::growsWithQueries() const {
  return llvm::any_of(kept, [&](IndexExpr condition) {
    return getStride(condition, online.query) > 0;
  });
}

} // namespace frit
