// The unfuse pass.
//
// Declares `--unfuse` and `--bound-heads`, which Passes.td describes.

#ifndef FRIT_PASSES_UNFUSE_PASSES_H
#define FRIT_PASSES_UNFUSE_PASSES_H

#include "mlir/Pass/Pass.h"

namespace frit {

/// Attaches `UnfusableOpInterface` to the `fused` ops. The pass does so itself.
void registerUnfuseRules(mlir::DialectRegistry &registry);

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "passes/unfuse/Passes.h.inc"

} // namespace frit

#endif // FRIT_PASSES_UNFUSE_PASSES_H
