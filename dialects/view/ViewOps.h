// Declares the primitives that only move data. ViewOps.td describes them.

#ifndef FRIT_DIALECTS_VIEW_VIEWOPS_H
#define FRIT_DIALECTS_VIEW_VIEWOPS_H

#include "dialects/common/Interfaces.h"
#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/Dialect.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

#include "dialects/view/ViewDialect.h.inc"

#define GET_OP_CLASSES
#include "dialects/view/ViewOps.h.inc"

#endif // FRIT_DIALECTS_VIEW_VIEWOPS_H
