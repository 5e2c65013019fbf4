// The passes that group primitives into kernels.

#ifndef FRIT_PASSES_FUSION_PASSES_H
#define FRIT_PASSES_FUSION_PASSES_H

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Pass/Pass.h"

namespace frit {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "passes/fusion/Passes.h.inc"

/// Puts each primitive of `function` that is in no `kernel.region` into one.
mlir::LogicalResult fuseByClass(mlir::func::FuncOp function,
                                const FuseByClassPassOptions &options);

} // namespace frit

#endif // FRIT_PASSES_FUSION_PASSES_H
