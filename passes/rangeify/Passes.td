// The pass that turns tensors into buffers and movement into index arithmetic.

include "mlir/Pass/PassBase.td"

def RangeifyPass : Pass<"rangeify", "::mlir::ModuleOp"> {
  let summary = "Turns each `kernel.region` into a `kernel.func`";
  let description = [{
    Walks from each region's stores to its loads, handing each value one index
    expression per axis, so that views become arithmetic on addresses and a pad
    becomes a select over masked loads. A primitive outside any region becomes a
    kernel by itself. Equal kernels of a function are written once.

    Each `func.func` becomes a `kernel.program`, which checks the sizes that must
    agree, allocates the intermediates and calls the kernels.
  }];
  let dependentDialects = ["::frit::kernel::KernelDialect",
                           "::frit::pw::PwDialect", "::frit::view::ViewDialect",
                           "::mlir::scf::SCFDialect",
                           "::mlir::tensor::TensorDialect"];
}
