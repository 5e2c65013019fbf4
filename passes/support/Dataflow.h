// What the passes that rewrite primitives ask of ops and values.

#ifndef FRIT_PASSES_SUPPORT_DATAFLOW_H
#define FRIT_PASSES_SUPPORT_DATAFLOW_H

#include "mlir/IR/Builders.h"
#include "mlir/IR/IRMapping.h"

namespace frit::support {

using Values = llvm::SmallVector<mlir::Value>;

/// The ops of `block` before its terminator.
llvm::SmallVector<mlir::Operation *> getOps(mlir::Block &block);
/// What `op`, or an op in it, takes from outside it.
Values getValuesRead(mlir::Operation *op);
/// Those of `ops` that `roots` depend on, in order. Adds the values that they
/// read to `roots`.
llvm::SmallVector<mlir::Operation *>
keepNeeded(llvm::ArrayRef<mlir::Operation *> ops,
           llvm::DenseSet<mlir::Value> &roots);

/// Copies `ops` under `mapping`, and returns what then stands for `wanted`.
Values cloneOps(mlir::OpBuilder &builder, llvm::ArrayRef<mlir::Operation *> ops,
                mlir::IRMapping &mapping, mlir::ValueRange wanted);

/// Replaces `op`, a map or a scan, with one that also yields `yielded`, as a
/// last result of type `type`. The body and its ops move over.
mlir::Operation *appendResult(mlir::Operation *op, mlir::Value yielded,
                              mlir::Type type);

/// Follows `value` to the first operand of its op, while that is one of
/// `OpTys`.
template <typename... OpTys>
mlir::Value lookThrough(mlir::Value value) {
  while (llvm::isa_and_present<OpTys...>(value.getDefiningOp()))
    value = value.getDefiningOp()->getOperand(0);
  return value;
}

/// Whether `op`, or an op in it, is an `OpTy`.
template <typename OpTy>
bool holds(mlir::Operation *op) {
  return op->walk([](OpTy) { return mlir::WalkResult::interrupt(); })
      .wasInterrupted();
}

bool isTensor(mlir::Value value);
bool isFloat(mlir::Value value);
/// The element type in which sums of `value` are accumulated.
mlir::Type getWideType(mlir::Value value);
int64_t getRank(mlir::Value tensor);
/// The tensor that `tensor` only rounds or widens, or null.
mlir::Value getCastSource(mlir::Value tensor);

} // namespace frit::support

#endif // FRIT_PASSES_SUPPORT_DATAFLOW_H
