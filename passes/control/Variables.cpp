// How values pass through branches and loops.

#include "passes/control/Variables.h"

#include "passes/rangeify/ProgramSignature.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;

namespace frit::control {

SmallVector<Value> getVariables(Operation *op) {
  SmallVector<Value> variables;
  if (auto loop = dyn_cast<scf::WhileOp>(op)) {
    llvm::append_range(variables, loop.getBeforeArguments());
    llvm::append_range(variables, loop.getAfterArguments());
  }
  if (isa<scf::IfOp, scf::WhileOp>(op))
    llvm::append_range(variables, op->getResults());
  return variables;
}

SmallVector<OpOperand *, 2> getSources(Value value) {
  auto argument = dyn_cast<BlockArgument>(value);
  Operation *op =
      argument ? argument.getOwner()->getParentOp() : value.getDefiningOp();
  unsigned k = argument ? argument.getArgNumber()
                        : cast<OpResult>(value).getResultNumber();
  if (auto branch = dyn_cast<scf::IfOp>(op))
    return {&branch.thenYield()->getOpOperand(k),
            &branch.elseYield()->getOpOperand(k)};
  auto loop = dyn_cast<scf::WhileOp>(op);
  if (!loop)
    return {};
  if (argument && argument.getOwner() == loop.getBeforeBody())
    return {&loop->getOpOperand(k), &loop.getYieldOp()->getOpOperand(k)};
  return {&loop.getConditionOp().getArgsMutable()[k]};
}

std::optional<int64_t> getAskedAxis(Operation *op) {
  auto dim = dyn_cast_if_present<tensor::DimOp>(op);
  if (!dim || !dim.getSource().getType().hasRank())
    return std::nullopt;
  std::optional<int64_t> axis = dim.getConstantIndex();
  bool exists =
      axis && *axis >= 0 && *axis < dim.getSource().getType().getRank();
  return exists ? axis : std::nullopt;
}

bool isPlain(const Parameter &parameter) {
  return parameter.strides.empty() &&
         (parameter.alignment == 0 || parameter.alignment >= kGpuAlignment);
}

} // namespace frit::control
