// The pass that lets many calls share a launch.

#ifndef FRIT_PASSES_BATCH_PASSES_H
#define FRIT_PASSES_BATCH_PASSES_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace frit {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "passes/batch/Passes.h.inc"

} // namespace frit

#endif // FRIT_PASSES_BATCH_PASSES_H
