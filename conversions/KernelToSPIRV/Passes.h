// The passes that lower scheduled kernels for Vulkan.

#ifndef FRIT_CONVERSIONS_KERNELTOSPIRV_PASSES_H
#define FRIT_CONVERSIONS_KERNELTOSPIRV_PASSES_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace frit {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "conversions/KernelToSPIRV/Passes.h.inc"

/// Adds all that a Vulkan target needs after `--plan-memory`.
void addVulkanLoweringPasses(mlir::OpPassManager &passes);

/// Spares the caller the dialect's headers, which are slow to compile.
void registerSPIRVDialect(mlir::DialectRegistry &registry);

} // namespace frit

#endif // FRIT_CONVERSIONS_KERNELTOSPIRV_PASSES_H
