// The passes that reshape scans before fusion.

#ifndef FRIT_PASSES_SCANS_PASSES_H
#define FRIT_PASSES_SCANS_PASSES_H

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Pass/Pass.h"

namespace frit {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "passes/scans/Passes.h.inc"

} // namespace frit

#endif // FRIT_PASSES_SCANS_PASSES_H
