// Where tensors lie: their strides, and the pieces of a whole.

#include "passes/fusion/Plan.h"

#include "dialects/view/ViewOps.h"
#include "passes/analysis/GroupFormula.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;

namespace frit {

SmallVector<OpOperand *, 2> getReads(Value tensor) {
  SmallVector<OpOperand *, 2> reads;
  for (OpOperand &use : tensor.getUses())
    if (!isa<tensor::DimOp>(use.getOwner()))
      reads.push_back(&use);
  return reads;
}

Shape getStridesWithInnermost(Shape shape, int64_t axis) {
  IndexExpr stride = shape[axis];
  Shape strides(shape.size(), stride.getAlgebra().getConstant(1));
  for (int64_t outer : llvm::reverse(llvm::seq(std::ssize(shape))))
    if (outer != axis)
      strides[outer] = std::exchange(stride, stride * shape[outer]);
  return strides;
}

bool isComputed(Value tensor) {
  Operation *op = tensor.getDefiningOp();
  return op &&
         (isFusible(op) || isStoredInPieces(op) || isa<kernel::RegionOp>(op));
}

/// Whether `op` writes its results wherever it is told to.
static bool storesAnywhere(Operation *op) {
  if (auto region = dyn_cast<kernel::RegionOp>(op))
    return computesEachElement(region);
  return isFusible(op) && !isa<view::UpdateOp>(op) &&
         isa<ViewOpInterface, pw::MapOp>(op);
}

void separatePieces(func::FuncOp function) {
  function.walk([&](Operation *whole) {
    if (!isStoredInPieces(whole) || whole->getParentOfType<kernel::RegionOp>())
      return;
    OpBuilder builder(whole);
    for (OpOperand &piece : whole->getOpOperands()) {
      Operation *op = piece.get().getDefiningOp();
      if (op && op->getBlock() == whole->getBlock() && storesAnywhere(op) &&
          piece.get().hasOneUse())
        continue;
      piece.set(copyTensor(builder, whole->getLoc(), piece.get()));
    }
  });
}

} // namespace frit
