// Declares `--raise-to-fused`, which Passes.td describes.

#ifndef FRIT_PASSES_RAISE_PASSES_H
#define FRIT_PASSES_RAISE_PASSES_H

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Pass/Pass.h"

namespace frit {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "passes/raise/Passes.h.inc"

} // namespace frit

#endif // FRIT_PASSES_RAISE_PASSES_H
