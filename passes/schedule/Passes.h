// The passes that fit kernels to a target.

#ifndef FRIT_PASSES_SCHEDULE_PASSES_H
#define FRIT_PASSES_SCHEDULE_PASSES_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace frit {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "passes/schedule/Passes.h.inc"

} // namespace frit

#endif // FRIT_PASSES_SCHEDULE_PASSES_H
