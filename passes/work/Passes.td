// The pass that notes how much work a function needs.

include "mlir/Pass/PassBase.td"

def CountWorkPass : Pass<"count-work", "::mlir::ModuleOp"> {
  let summary = "Notes the least work that each function's ops need";
  let description = [{
    Counts the operations of each op from its meaning, and the elements that it
    takes from other ops. Views are free. A term of a sum is not needed if a
    factor is padding or an inserted zero, and a map needs only the elements
    that are read from it. Run-time sizes count as their hints.

    The counts go into the function's attribute `kernel.least`, by the ops'
    locations, and no op changes. `--rangeify` reports them beside the work of
    each kernel, so the report shows what the passes between have added. A
    function that has the attribute keeps it.
  }];
}
