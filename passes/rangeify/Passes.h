// The pass that turns tensors into buffers and movement into index arithmetic.

#ifndef FRIT_PASSES_RANGEIFY_PASSES_H
#define FRIT_PASSES_RANGEIFY_PASSES_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace frit {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "passes/rangeify/Passes.h.inc"

} // namespace frit

#endif // FRIT_PASSES_RANGEIFY_PASSES_H
