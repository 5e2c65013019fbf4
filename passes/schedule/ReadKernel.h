// Reads a `kernel.func` into a formula.

#ifndef FRIT_PASSES_SCHEDULE_READKERNEL_H
#define FRIT_PASSES_SCHEDULE_READKERNEL_H

#include "dialects/kernel/KernelOps.h"
#include "passes/analysis/Formula.h"

namespace frit {

/// An `index` argument, which is taken to be `multiple` times `symbol`.
struct SizeArgument {
  unsigned position;
  IndexExpr symbol;
  int64_t multiple = 1;
};

/// Gives each `index` argument of `kernel` a symbol.
llvm::SmallVector<SizeArgument> makeSizeArguments(kernel::FuncOp kernel,
                                                  IndexAlgebra &algebra);

/// The formula's buffers and scalars are the kernel's arguments. Emits an error
/// if the kernel does not have the form that `kernel.func` describes.
mlir::LogicalResult readKernel(kernel::FuncOp kernel,
                               llvm::ArrayRef<SizeArgument> sizes,
                               Formula &formula);

} // namespace frit

#endif // FRIT_PASSES_SCHEDULE_READKERNEL_H
