// The pass that lays out a program's intermediates.

include "mlir/Pass/PassBase.td"

def PlanMemoryPass : Pass<"plan-memory", "::mlir::ModuleOp"> {
  let summary = "Places intermediates in one workspace, by lifetime";
  let description = [{
    Turns each `kernel.alloc` into a `kernel.slice` of the program's
    `kernel.workspace`. Buffers that are never needed at the same time share
    memory. Offsets are constants where the sizes are.
  }];
  let dependentDialects = ["::frit::kernel::KernelDialect",
                           "::mlir::arith::ArithDialect"];
}
