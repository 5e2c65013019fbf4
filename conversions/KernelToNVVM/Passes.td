// The conversion for CUDA.

#ifndef FRIT_CONVERSIONS_KERNELTONVVM_PASSES_TD
#define FRIT_CONVERSIONS_KERNELTONVVM_PASSES_TD

include "mlir/Pass/PassBase.td"

def ConvertKernelToNVVMPass
    : Pass<"convert-kernel-to-nvvm", "::mlir::ModuleOp"> {
  let summary = "Converts entries to the LLVM and NVVM dialects, for CUDA";
  let description = [{
    Moves the body of each `kernel.entry` to a kernel in the nested module
    `@device`. Each parameter is a pointer, or a scalar in the low bytes of 64
    bits. `kernel.shared` is dynamic shared memory. Runs after `--expand-casts`.
  }];
  let dependentDialects = ["::mlir::LLVM::LLVMDialect",
                           "::mlir::NVVM::NVVMDialect",
                           "::mlir::arith::ArithDialect",
                           "::mlir::cf::ControlFlowDialect"];
}

#endif // FRIT_CONVERSIONS_KERNELTONVVM_PASSES_TD
