// What the passes that rewrite primitives ask of ops and values.

#include "passes/support/Dataflow.h"

#include "dialects/common/Combiner.h"
#include "dialects/common/Verify.h"
#include "dialects/pw/PwOps.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace frit::support {

SmallVector<Operation *> getOps(Block &block) {
  return llvm::to_vector(llvm::make_pointer_range(block.without_terminator()));
}

Values getValuesRead(Operation *op) {
  // Upstream's helper needs the op to be in a function already.
  SetVector<Value> values;
  op->walk<WalkOrder::PreOrder>([&](Operation *inner) {
    for (Value operand : inner->getOperands()) {
      Operation *owner = operand.getParentBlock()->getParentOp();
      if (!owner || !op->isAncestor(owner))
        values.insert(operand);
    }
  });
  return Values(values.getArrayRef());
}

SmallVector<Operation *> keepNeeded(ArrayRef<Operation *> ops,
                                    DenseSet<Value> &roots) {
  SmallVector<Operation *> needed;
  for (Operation *op : llvm::reverse(ops)) {
    if (llvm::any_of(op->getResults(),
                     [&](Value result) { return roots.contains(result); })) {
      roots.insert_range(getValuesRead(op));
      needed.push_back(op);
    }
  }
  std::reverse(needed.begin(), needed.end());
  return needed;
}

Values cloneOps(OpBuilder &builder, ArrayRef<Operation *> ops,
                IRMapping &mapping, ValueRange wanted) {
  for (Operation *op : ops)
    builder.clone(*op, mapping);
  return llvm::map_to_vector(
      wanted, [&](Value value) { return mapping.lookupOrDefault(value); });
}

Operation *appendResult(Operation *op, Value yielded, Type type) {
  Operation *yield = op->getRegion(0).front().getTerminator();
  yield->insertOperands(yield->getNumOperands(), yielded);
  OperationState state(op->getLoc(), op->getName(), op->getOperands(),
                       op->getResultTypes(),
                       op->getAttrDictionary().getValue());
  state.addTypes(type);
  state.addRegion()->takeBody(op->getRegion(0));
  Operation *longer = OpBuilder(op).create(state);
  op->replaceAllUsesWith(longer->getResults().drop_back());
  op->erase();
  return longer;
}

bool isTensor(Value value) { return isa<TensorType>(value.getType()); }

bool isFloat(Value value) {
  return isa<FloatType>(getElementTypeOrSelf(value));
}

Type getWideType(Value value) {
  return getAccumulatorType(getElementTypeOrSelf(value));
}

int64_t getRank(Value tensor) { return getTensorType(tensor).getRank(); }

Value getCastSource(Value tensor) {
  auto op = tensor.getDefiningOp<pw::MapOp>();
  if (!op || op.getNumResults() != 1 || op.getInputs().size() != 1)
    return nullptr;
  Operation *cast = op.getYieldedValues().front().getDefiningOp();
  bool isCast = isa_and_present<arith::ExtFOp, arith::TruncFOp>(cast) &&
                cast->getOperand(0) == op.getBody()->getArgument(0);
  return isCast ? op.getInputs().front() : nullptr;
}

} // namespace frit::support
