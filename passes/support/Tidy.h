// Removes what would keep a tensor alive for nothing.

#ifndef FRIT_PASSES_SUPPORT_TIDY_H
#define FRIT_PASSES_SUPPORT_TIDY_H

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace frit::support {

/// Erases unused ops, and the unused inputs, states and outputs of scans.
void eraseDeadCode(mlir::Block &block);

/// Writes sizes in terms of the arguments, and then erases dead code.
llvm::LogicalResult resolveSizes(mlir::func::FuncOp function);

} // namespace frit::support

#endif // FRIT_PASSES_SUPPORT_TIDY_H
