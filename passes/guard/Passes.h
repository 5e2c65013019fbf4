// The pass that excuses a bad index whose element is discarded.

#ifndef FRIT_PASSES_GUARD_PASSES_H
#define FRIT_PASSES_GUARD_PASSES_H

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Pass/Pass.h"

namespace frit {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "passes/guard/Passes.h.inc"

} // namespace frit

#endif // FRIT_PASSES_GUARD_PASSES_H
