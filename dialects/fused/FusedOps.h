// The fused dialect.
//
// The named blocks of neural networks, and the interface that expands them.

#ifndef FRIT_DIALECTS_FUSED_FUSEDOPS_H
#define FRIT_DIALECTS_FUSED_FUSEDOPS_H

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/Dialect.h"
#include "mlir/IR/OpDefinition.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/Interfaces/InferTypeOpInterface.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

namespace frit::fused {
class Checker;

/// The type that an op with these operand and result types computes in: f64 if
/// any of them holds f64, and otherwise f32.
mlir::FloatType getComputeType(mlir::TypeRange operands,
                               mlir::TypeRange results = {});

/// The axes that an op lists, or by default the last `count` of `rank`.
llvm::SmallVector<int64_t> getAxesOrLast(llvm::ArrayRef<int64_t> axes,
                                         size_t count, size_t rank);
} // namespace frit::fused

#include "dialects/fused/FusedDialect.h.inc"
#include "dialects/fused/FusedEnums.h.inc"
#include "dialects/fused/FusedInterfaces.h.inc"

#define GET_OP_CLASSES
#include "dialects/fused/FusedOps.h.inc"

#endif // FRIT_DIALECTS_FUSED_FUSEDOPS_H
