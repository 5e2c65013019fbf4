// The conversion for CPUs.

#ifndef FRIT_CONVERSIONS_KERNELTOLLVM_PASSES_H
#define FRIT_CONVERSIONS_KERNELTOLLVM_PASSES_H

#include "mlir/Pass/Pass.h"

namespace frit {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "conversions/KernelToLLVM/Passes.h.inc"

/// Adds all that follows --plan-memory for a CPU.
void addCpuLoweringPasses(mlir::OpPassManager &manager);

} // namespace frit

#endif // FRIT_CONVERSIONS_KERNELTOLLVM_PASSES_H
