// The conversion for CUDA.

#ifndef FRIT_CONVERSIONS_KERNELTONVVM_PASSES_H
#define FRIT_CONVERSIONS_KERNELTONVVM_PASSES_H

#include "mlir/Pass/Pass.h"

namespace frit {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "conversions/KernelToNVVM/Passes.h.inc"

/// Adds all that follows --plan-memory for CUDA.
void addCudaLoweringPasses(mlir::OpPassManager &manager);

} // namespace frit

#endif // FRIT_CONVERSIONS_KERNELTONVVM_PASSES_H
