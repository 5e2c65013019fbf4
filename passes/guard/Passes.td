// The pass that excuses a bad index whose element is discarded.

include "mlir/Pass/PassBase.td"

def GuardReadsPass : Pass<"guard-reads", "::mlir::func::FuncOp"> {
  let summary = "Moves the check of an index to the select that may discard its element";
  let description = [{
    Applies to a `view.gather`, or a `view.narrow` whose start is data, if its
    result goes nowhere but through maps and views into the choices of
    `arith.select`s. Its indices are clamped, and a `pw.check` fails the call
    only where a select keeps an element whose index was out of range. A read
    with the attribute `view.strict` is left alone.
  }];
  let dependentDialects = ["::frit::pw::PwDialect", "::frit::view::ViewDialect",
                           "::mlir::tensor::TensorDialect"];
}
