// Declares `--vjp` and `--jvp`, which Passes.td describes.

#ifndef FRIT_PASSES_AUTODIFF_PASSES_H
#define FRIT_PASSES_AUTODIFF_PASSES_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace frit {

/// Attaches `DifferentiableOpInterface` to the primitives. The passes do so
/// themselves.
void registerDerivativeRules(mlir::DialectRegistry &registry);

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "passes/autodiff/Passes.h.inc"

} // namespace frit

#endif // FRIT_PASSES_AUTODIFF_PASSES_H
