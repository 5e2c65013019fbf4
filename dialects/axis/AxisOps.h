// Declares the primitives that work along an axis. AxisOps.td describes them.

#ifndef FRIT_DIALECTS_AXIS_AXISOPS_H
#define FRIT_DIALECTS_AXIS_AXISOPS_H

#include "dialects/common/Combiner.h"
#include "dialects/common/Interfaces.h"
#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/Dialect.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

namespace frit::axis {
/// Builds one step of a scan: given the input slices and the states, returns
/// the output slices followed by the next states.
using ScanBodyBuilder = llvm::function_ref<llvm::SmallVector<mlir::Value>(
    mlir::OpBuilder &, mlir::Location, mlir::ValueRange slices,
    mlir::ValueRange states)>;
} // namespace frit::axis

#include "dialects/axis/AxisDialect.h.inc"

#define GET_OP_CLASSES
#include "dialects/axis/AxisOps.h.inc"

#endif // FRIT_DIALECTS_AXIS_AXISOPS_H
