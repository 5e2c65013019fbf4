// The pass that notes how much work a function needs.

#ifndef FRIT_PASSES_WORK_PASSES_H
#define FRIT_PASSES_WORK_PASSES_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace frit {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "passes/work/Passes.h.inc"

} // namespace frit

#endif // FRIT_PASSES_WORK_PASSES_H
