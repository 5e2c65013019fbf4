// The passes that settle arithmetic.
//
// They run on a module with a `kernel.target`, between scheduling and the
// conversion to that target, and change the bodies of its entries.

#ifndef FRIT_PASSES_MATH_PASSES_H
#define FRIT_PASSES_MATH_PASSES_H

#include "mlir/Pass/Pass.h"

namespace frit {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "passes/math/Passes.h.inc"

/// Adds these passes in their order.
void addMathPasses(mlir::OpPassManager &manager);

} // namespace frit

#endif // FRIT_PASSES_MATH_PASSES_H
