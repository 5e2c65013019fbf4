// Finds a softmax that is written out in primitives.

#include "passes/matching/Softmax.h"

#include "dialects/axis/AxisOps.h"
#include "passes/analysis/SizeAnalysis.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::arith;

namespace frit::matching {

std::pair<Element, Element> matchQuotient(const Element &quotient) {
  if (quotient.get<DivFOp>())
    return {quotient.operand<DivFOp>(0), quotient.operand<DivFOp>(1)};
  for (unsigned side : {0, 1})
    if (Element factor = quotient.operand<MulFOp>(side);
        factor.operand<DivFOp>(0).is(1))
      return {quotient.operand<MulFOp>(1 - side), factor.operand<DivFOp>(1)};
  return {};
}

/// For x == special ? 0 : y, the x and the y.
static std::pair<Element, Element> matchGuard(const Element &guarded,
                                              double special) {
  Element test = guarded.operand<SelectOp>(0);
  auto compare = test.get<CmpFOp>();
  if (!compare || compare.getPredicate() != CmpFPredicate::OEQ ||
      !guarded.operand<SelectOp>(1).is(0))
    return {};
  return {test.besides<CmpFOp>([&](const Element &x) { return x.is(special); }),
          guarded.operand<SelectOp>(2)};
}

/// For a · (b == 0 ? 0 : 1 / b), the a and the b.
static std::pair<Element, Element> matchGuardedQuotient(const Element &p) {
  for (unsigned side : {0, 1}) {
    auto [total, inverse] = matchGuard(p.operand<MulFOp>(side), 0);
    if (inverse.operand<DivFOp>(0).is(1) &&
        inverse.operand<DivFOp>(1).is(total))
      return {p.operand<MulFOp>(1 - side), total};
  }
  return {};
}

std::optional<Softmax> matchSoftmax(Value weights, SizeAnalysis &sizes) {
  Element p = Element::of(weights, sizes);
  auto [term, total] = matchGuardedQuotient(p);
  bool isGuarded = bool(total);
  if (!isGuarded)
    std::tie(term, total) = matchQuotient(p);
  Element shifted = term.operand<math::ExpOp>();
  Element rowMax = shifted.operand<SubFOp>(1);
  if (isGuarded) {
    auto [tested, kept] =
        matchGuard(rowMax, -std::numeric_limits<double>::infinity());
    rowMax = kept.is(tested) ? kept : Element();
  }
  for (auto [axis, position] : llvm::enumerate(p.index)) {
    Element scores = rowMax.reduced(Combiner::Max, position);
    if (scores && scores.index == p.index &&
        sizes.getShape(scores.value) == sizes.getShape(weights) &&
        scores.is(shifted.operand<SubFOp>(0)) &&
        total.reduced(Combiner::Sum, position).is(term))
      return Softmax{weights, scores.value, int64_t(axis), isGuarded};
  }
  return std::nullopt;
}

bool Softmax::isProductUse(OpOperand &use) const {
  auto product = dyn_cast<axis::ContractOp>(use.getOwner());
  return product && product->getBlock() == Value(weights).getParentBlock() &&
         ArrayRef(axis) == (use.getOperandNumber() == 0
                                ? product.getLhsContracted()
                                : product.getRhsContracted());
}

OpOperand *Softmax::getProductUse() const {
  auto reads = llvm::make_filter_range(weights.getUses(), [](OpOperand &use) {
    return !isa<tensor::DimOp>(use.getOwner());
  });
  return llvm::hasSingleElement(reads) && isProductUse(*reads.begin())
             ? &*reads.begin()
             : nullptr;
}

} // namespace frit::matching
