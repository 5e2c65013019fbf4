// Keeps on the device the scalars that the host cannot compute.

#include "passes/control/Outliner.h"

#include "dialects/common/Scalars.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;

namespace frit::control {

/// The ops of `block`, and those of its branches and loops.
static void collectOps(Block &block, SmallVectorImpl<Operation *> &ops) {
  for (Operation &op : block) {
    ops.push_back(&op);
    if (isa<scf::IfOp, scf::WhileOp>(op))
      for (Region &region : op.getRegions())
        for (Block &inner : region)
          collectOps(inner, ops);
  }
}

static bool isScalar(Value value) {
  return value.getType().isIntOrIndexOrFloat();
}

/// The floats, and the integers that come from floats, from tensors' elements
/// or from ops that the host lacks.
static DenseSet<Value> findData(Block &body, ArrayRef<Operation *> ops) {
  SetVector<Value> data;
  DenseMap<Value, SmallVector<Value, 2>> followers;
  for (Value argument : body.getArguments())
    if (isa<FloatType>(argument.getType()))
      data.insert(argument);
  for (Operation *op : ops) {
    for (Value variable : getVariables(op))
      for (OpOperand *source : getSources(variable))
        followers[source->get()].push_back(variable);
    if (isHostArithmetic(op))
      for (Value operand : op->getOperands())
        followers[operand].push_back(op->getResult(0));
    else if (!isa<scf::IfOp, scf::WhileOp>(op) && !getAskedAxis(op))
      data.insert_range(llvm::make_filter_range(op->getResults(), isScalar));
  }
  for (size_t next = 0; next < data.size(); ++next)
    data.insert_range(followers.lookup(data[next]));
  return {data.begin(), data.end()};
}

/// No tensor holds `index`.
static RankedTensorType getTensorOf(Type scalar) {
  return RankedTensorType::get(
      {},
      scalar.isIndex() ? IntegerType::get(scalar.getContext(), 64) : scalar);
}

static Value toTensor(OpBuilder &builder, Value scalar) {
  Location loc = scalar.getLoc();
  RankedTensorType type = getTensorOf(scalar.getType());
  if (scalar.getType().isIndex())
    scalar = builder.createOrFold<arith::IndexCastOp>(
        loc, type.getElementType(), scalar);
  if (auto read = scalar.getDefiningOp<tensor::ExtractOp>();
      read && read.getTensor().getType() == type)
    return read.getTensor();
  return tensor::FromElementsOp::create(builder, loc, type, scalar);
}

static void retypeAsTensor(Value variable) {
  OpBuilder builder(variable.getContext());
  builder.setInsertionPointAfterValue(variable);
  Location loc = variable.getLoc();
  Type type = variable.getType();
  variable.setType(getTensorOf(type));
  auto read = tensor::ExtractOp::create(builder, loc, variable, ValueRange());
  Value scalar = read;
  if (type.isIndex())
    scalar = arith::IndexCastOp::create(builder, loc, type, scalar);
  variable.replaceAllUsesExcept(scalar, read);
}

static LogicalResult checkType(Operation *op, Value variable) {
  Type type = variable.getType();
  if (isSupportedType(type))
    return success();
  return emitError(op->getLoc())
         << "'" << op->getName()
         << "' cannot be compiled: expected it to hand on ranked tensors and "
            "scalars of "
         << kElementTypeNames << ", or an index, found " << type;
}

LogicalResult liftScalars(FuncOp function) {
  SmallVector<Operation *> ops;
  collectOps(*function.getBody(), ops);
  DenseSet<Value> data = findData(*function.getBody(), ops);
  SetVector<OpOperand *> sources, conditions;
  SmallVector<Value> lifted;
  for (Operation *op : ops) {
    if (isa<scf::IfOp, scf::ConditionOp>(op) &&
        data.contains(op->getOperand(0)))
      conditions.insert(&op->getOpOperand(0));
    for (Value variable : getVariables(op)) {
      if (failed(checkType(op, variable)))
        return failure();
      if (data.contains(variable)) {
        lifted.push_back(variable);
        sources.insert_range(getSources(variable));
      }
    }
  }

  llvm::for_each(lifted, retypeAsTensor);
  for (OpOperand *source : sources) {
    OpBuilder builder(source->getOwner());
    source->set(toTensor(builder, source->get()));
  }
  for (OpOperand *condition : conditions) {
    OpBuilder builder(condition->getOwner());
    condition->set(FetchOp::create(builder, condition->getOwner()->getLoc(),
                                   builder.getI1Type(),
                                   toTensor(builder, condition->get())));
  }
  return success();
}

} // namespace frit::control
