// The pass that lets many calls share a launch.

include "mlir/Pass/PassBase.td"

def BatchCallsPass : Pass<"batch-calls", "::mlir::ModuleOp"> {
  let summary = "Makes one call of many independent calls that are alike";
  let description = [{
    Maps are alike if they differ only in extents, strides, offsets and plain
    constants, as the pieces of a concatenation and the steps of an optimizer
    do. Whatever differs becomes an argument of one kernel. Products, such as those
    for Q, K and V, and other small kernels are alike if they differ only in offsets.

    Four or more such maps, or two or more such kernels, of which none needs another,
    become one call of a kernel with a `kernel.table`. That takes the arguments of
    all of them, and is launched once. On Vulkan, maps share the kernel and not the
    launch. Calls move towards each other for this, as far as that keeps only a
    bounded amount of memory alive. No bit of a map's result changes.
  }];
  let options = [
    Option<"remarks", "remarks", "bool", "false",
           "Emit a remark for each batch">,
  ];
  let dependentDialects = ["::mlir::arith::ArithDialect"];
}
