// Keeps the derivatives of a block's values, and applies rules to its ops.

#include "passes/autodiff/Rules.h"

#include "dialects/common/Verify.h"
#include "dialects/pw/PwOps.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

#include "passes/autodiff/Interfaces.cpp.inc"

namespace frit::autodiff {

bool Derivatives::isActive(Value value) const {
  return primal.active.contains(value);
}

LogicalResult emitNoDerivative(Operation *op) {
  return emitError(op->getLoc())
         << "'" << op->getName()
         << "' has no derivative, but a result depends through it on an "
            "argument that is differentiated";
}

Value Derivatives::getOrZero(Value value) {
  if (Value derivative = get(value))
    return derivative;
  if (isa<TensorType>(value.getType()))
    return fullLike(builder(value), 0).get(value.getType());
  if (mode == Reverse)
    return fullLike(builder(value), 0);
  return Scalar(builder, value).like(0);
}

Value convertOnce(Expansion &e, Value tensor, Type type) {
  Type from = getElementTypeOrSelf(tensor);
  if (from == type)
    return tensor;
  Value source = getCastSource(tensor);
  if (source && getElementTypeOrSelf(source) == type &&
      type.getIntOrFloatBitWidth() < from.getIntOrFloatBitWidth())
    return source;
  Block *block = e.getInsertionBlock();
  for (Operation *user : tensor.getUsers())
    if (user->getBlock() == block && isa<pw::MapOp>(user) &&
        getCastSource(user->getResult(0)) &&
        getElementTypeOrSelf(user->getResult(0)) == type &&
        (e.getInsertionPoint() == block->end() ||
         user->isBeforeInBlock(&*e.getInsertionPoint())))
      return user->getResult(0);
  return e(tensor).as(type);
}

Tensor sumAll(const Tensor &x) {
  return sumOut(x, getOtherAxes(x.getRank(), {}));
}

void Derivatives::add(Value value, Value term) {
  if (!term || !isActive(value) || !isFloat(value))
    return;
  Type element = getElementTypeOrSelf(value);
  Value total = get(value);
  auto plus = [&](Elements x) { return (x[0].to(element) + x[1].to(element)); };
  if (!isa<TensorType>(term.getType())) {
    Scalar x(builder, term);
    total = total ? plus({{builder, total}, x}) : x.to(element);
  } else {
    total = total ? map(builder, {total, term}, plus)
                  : convertOnce(builder, term, element);
    if (isa<TensorType>(value.getType()) && total.getType() != value.getType())
      total = builder(total).get(value.getType());
  }
  known[value] = total;
}

static bool isScalarOp(Operation *op) {
  StringRef dialect = op->getName().getDialectNamespace();
  return (dialect == "arith" || dialect == "math" || isa<pw::CheckOp>(op)) &&
         op->getResult(0).getType().isIntOrIndexOrFloat();
}

LogicalResult Derivatives::applyRule(Operation *op) {
  if (llvm::none_of(op->getResults(), [&](Value result) {
        return isActive(result) && isFloat(result);
      }))
    return success();
  Values given = mode == Reverse ? Values(op->getResults()) : getValuesRead(op);
  // An active value that is no float never has a tangent, and hides one.
  if (llvm::none_of(given, [&](Value value) {
        return get(value) || (isActive(value) && !isFloat(value));
      }))
    return success();
  if (auto rules = dyn_cast<DifferentiableOpInterface>(op))
    return mode == Reverse ? rules.buildVjp(*this) : rules.buildJvp(*this);
  return isScalarOp(op) ? differentiateScalar(*this, op) : emitNoDerivative(op);
}

LogicalResult Derivatives::sweep(ArrayRef<Operation *> ops) {
  Location outer = builder.getLoc();
  for (size_t k : llvm::seq(ops.size())) {
    Operation *op = ops[mode == Reverse ? ops.size() - 1 - k : k];
    builder.setLoc(op->getLoc());
    builder.tf32 = allowsTf32(op);
    if (failed(applyRule(op)))
      return failure();
  }
  builder.setLoc(outer);
  return success();
}

} // namespace frit::autodiff
