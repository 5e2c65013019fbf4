// Writes affine expressions as arithmetic on sizes.

#include "conversions/LinalgToFrit/Domain.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"

using namespace mlir;

namespace frit::importer {

Size evaluate(Expansion &e, AffineExpr expr, ArrayRef<Size> operands,
              unsigned numDims) {
  if (auto constant = dyn_cast<AffineConstantExpr>(expr))
    return constant.getValue();
  if (auto dim = dyn_cast<AffineDimExpr>(expr))
    return operands[dim.getPosition()];
  if (auto symbol = dyn_cast<AffineSymbolExpr>(expr))
    return operands[numDims + symbol.getPosition()];

  auto binary = cast<AffineBinaryOpExpr>(expr);
  Size x = evaluate(e, binary.getLHS(), operands, numDims);
  Size y = evaluate(e, binary.getRHS(), operands, numDims);
  if (expr.getKind() == AffineExprKind::Add)
    return x + y;
  if (expr.getKind() == AffineExprKind::Mul)
    return x * y;
  // A divisor that is not positive stays in the IR, where the analysis refuses
  // it.
  if (y.isStatic() && y.getStatic() <= 0)
    y = {e, y.getValue(e)};
  if (expr.getKind() == AffineExprKind::CeilDiv)
    return ceilDiv(x, y);
  Size quotient = floorDiv(x, y);
  return expr.getKind() == AffineExprKind::FloorDiv ? quotient
                                                    : x - quotient * y;
}

Results importAffine(Expansion &e, Operation *op) {
  AffineMap map = op->getAttrOfType<AffineMapAttr>("map").getValue();
  Sizes operands = getSizes(e, getAsOpFoldResult(op->getOperands()));
  Size result = evaluate(e, map.getResult(0), operands, map.getNumDims());
  for (AffineExpr expr : map.getResults().drop_front()) {
    Size next = evaluate(e, expr, operands, map.getNumDims());
    result =
        isa<affine::AffineMinOp>(op) ? min(result, next) : max(result, next);
  }
  return SmallVector<Value>{result.getValue(e)};
}

} // namespace frit::importer
