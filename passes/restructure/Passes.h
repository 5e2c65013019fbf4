// The passes that choose how to compute, by rewriting and marking primitives.

#ifndef FRIT_PASSES_RESTRUCTURE_PASSES_H
#define FRIT_PASSES_RESTRUCTURE_PASSES_H

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Pass/Pass.h"

namespace frit {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "passes/restructure/Passes.h.inc"

} // namespace frit

#endif // FRIT_PASSES_RESTRUCTURE_PASSES_H
