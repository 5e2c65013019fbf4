// The derivative of a map, from those of the scalar ops in it.

#include "passes/autodiff/Rules.h"

#include "dialects/pw/PwOps.h"

#include "mlir/IR/IRMapping.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace frit::autodiff {

namespace {
/// Differentiates scalar ops into a block aside, and makes a map of each
/// derivative. So each reads only the tensors that it needs, and fuses alone.
class ElementDerivatives {
public:
  ElementDerivatives(Derivatives &outer, ArrayRef<Operation *> ops)
      : inner(outer.nest()), e(outer.builder), ops(ops) {}

  /// Says that `element` is an element of `tensor`.
  void bind(Value element, Value tensor) { tensors[element] = tensor; }

  /// Starts the derivative of `element` at a tensor's elements, or a scalar.
  void seed(Value element, Value derivative) {
    if (derivative && isa<TensorType>(derivative.getType())) {
      Value tensor = derivative;
      derivative = aside.addArgument(getElementTypeOrSelf(tensor), e.getLoc());
      bind(derivative, tensor);
    }
    OpBuilder::InsertionGuard guard(e);
    e.setInsertionPointToEnd(&aside);
    inner.add(element, derivative);
  }

  LogicalResult sweep() {
    OpBuilder::InsertionGuard guard(e);
    e.setInsertionPointToEnd(&aside);
    LogicalResult swept = inner.sweep(ops);
    llvm::append_range(ops, llvm::make_pointer_range(aside));
    return swept;
  }

  /// The derivative of `element` as a tensor with the shape of `like`, or null.
  Value outline(Value element, Value like) {
    Value root = inner.get(element);
    if (!root || tensors.contains(root))
      return tensors.lookup(root);
    if (auto cast = root.getDefiningOp<arith::TruncFOp>())
      if (Value tensor = tensors.lookup(cast.getIn()))
        return convertOnce(e, tensor, root.getType());
    DenseSet<Value> read = {root};
    SmallVector<Operation *> needed = keepNeeded(ops, read);
    Values elements, inputs;
    for (auto [each, tensor] : tensors) {
      if (read.contains(each)) {
        elements.push_back(each);
        inputs.push_back(tensor);
      }
    }
    if (inputs.empty())
      inputs.push_back(fullLike(e(like), 0));
    return map(e, inputs, [&](Elements x) {
      IRMapping mapping;
      for (auto [old, now] : llvm::zip(elements, x))
        mapping.map(old, Value(now));
      return Scalar(e, cloneOps(e, needed, mapping, root).front());
    });
  }

private:
  Derivatives inner;
  Expansion &e;
  SmallVector<Operation *> ops;
  Block aside;
  llvm::MapVector<Value, Value> tensors;
};
} // namespace

LogicalResult differentiateScalar(Derivatives &d, Operation *op) {
  if (d.mode == Derivatives::Forward || isa<pw::MapOp>(op->getParentOp()) ||
      llvm::none_of(op->getResults(), [&](Value result) {
        return d.get(result) && isa<TensorType>(d.get(result).getType());
      }))
    return differentiateElement(d, op);
  ElementDerivatives elements(d, op);
  for (Value result : op->getResults())
    elements.seed(result, d.get(result));
  if (failed(elements.sweep()))
    return failure();
  for (Value operand : getValuesRead(op))
    d.add(operand, elements.outline(operand, operand));
  return success();
}

static LogicalResult differentiateMap(Derivatives &d, pw::MapOp op) {
  bool isReverse = d.mode == Derivatives::Reverse;
  if (isReverse && d.primal.softmaxes.contains(op.getResult(0))) {
    pullBackSoftmax(d, d.primal.softmaxes.at(op.getResult(0)));
    return success();
  }

  // Each element with its tensor. A scalar from above stands for itself.
  SmallVector<std::pair<Value, Value>> inputs, results;
  ElementDerivatives elements(d, getOps(*op.getBody()));
  for (auto [element, tensor] :
       llvm::zip_equal(op.getBody()->getArguments(), op.getInputs())) {
    elements.bind(element, tensor);
    inputs.emplace_back(element, tensor);
  }
  for (Value read : getValuesRead(op))
    if (!isa<TensorType>(read.getType()))
      inputs.emplace_back(read, read);
  for (auto [element, tensor] :
       llvm::zip_equal(op.getYieldedValues(), op.getResults()))
    results.emplace_back(element, tensor);

  for (auto [element, value] : isReverse ? results : inputs)
    elements.seed(element, d.get(value));
  if (failed(elements.sweep()))
    return failure();
  for (auto [element, value] : isReverse ? inputs : results) {
    Value term = elements.outline(element, op.getResult(0));
    if (term && element == value)
      term = sumAll(d.builder(term));
    d.add(value, term);
  }
  return success();
}

void registerMapRules(DialectRegistry &registry) {
  registry.addExtension(+[](MLIRContext *context, pw::PwDialect *) {
    attach<pw::MapOp, differentiateMap>(*context);
  });
}

} // namespace frit::autodiff
