// The pass that lays out a program's intermediates.

#ifndef FRIT_PASSES_MEMORY_PASSES_H
#define FRIT_PASSES_MEMORY_PASSES_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace frit {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "passes/memory/Passes.h.inc"

} // namespace frit

#endif // FRIT_PASSES_MEMORY_PASSES_H
