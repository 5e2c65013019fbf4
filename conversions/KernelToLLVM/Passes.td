// The conversion for CPUs.

#ifndef FRIT_CONVERSIONS_KERNELTOLLVM_PASSES_TD
#define FRIT_CONVERSIONS_KERNELTOLLVM_PASSES_TD

include "mlir/Pass/PassBase.td"

def ConvertKernelToLLVMPass
    : Pass<"convert-kernel-to-llvm", "::mlir::ModuleOp"> {
  let summary = "Converts entries to the LLVM dialect, for a CPU";
  let description = [{
    Moves the body of each `kernel.entry` to the nested module `@device`, as
    `void name(const uint64_t *arguments, int64_t block, void *scratch, int64_t count)`.
    Each argument is a pointer, or a scalar in the low bytes of its slot. Runs
    after `--expand-casts`.
  }];
  let dependentDialects = ["::mlir::LLVM::LLVMDialect",
                           "::mlir::arith::ArithDialect",
                           "::mlir::cf::ControlFlowDialect",
                           "::mlir::scf::SCFDialect"];
}

#endif // FRIT_CONVERSIONS_KERNELTOLLVM_PASSES_TD
