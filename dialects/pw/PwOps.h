// Declares the pointwise primitives. PwOps.td describes them.

#ifndef FRIT_DIALECTS_PW_PWOPS_H
#define FRIT_DIALECTS_PW_PWOPS_H

#include "dialects/common/Interfaces.h"
#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/Dialect.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/Interfaces/InferTypeOpInterface.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

namespace frit::pw {
/// Builds the body of a map: given one element of each input, returns one
/// element of each result.
using MapBodyBuilder = llvm::function_ref<llvm::SmallVector<mlir::Value>(
    mlir::OpBuilder &, mlir::Location, mlir::ValueRange)>;

/// Whether there is a `pw.check` within `op`.
bool holdsChecks(mlir::Operation *op);
} // namespace frit::pw

#include "dialects/pw/PwDialect.h.inc"

#define GET_OP_CLASSES
#include "dialects/pw/PwOps.h.inc"

#endif // FRIT_DIALECTS_PW_PWOPS_H
