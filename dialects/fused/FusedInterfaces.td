// The "expand me" interface.
//
// The interface through which `--unfuse` expands an op, of any dialect.

#ifndef FRIT_DIALECTS_FUSED_FUSEDINTERFACES_TD
#define FRIT_DIALECTS_FUSED_FUSEDINTERFACES_TD

include "mlir/IR/OpBase.td"

def UnfusableOpInterface : OpInterface<"UnfusableOpInterface"> {
  let cppNamespace = "::frit::fused";
  let description = [{
    An op that means its expansion into simpler ops. `--unfuse` expands every op
    with this interface, whatever its dialect, so an op from another project
    needs nothing else to reach fusion and every target.
  }];
  let methods = [
    InterfaceMethod<[{
        Builds the expansion at the builder's insertion point and returns one
        value for each result, of that result's type. The op itself stays as it
        is. The expansion may hold other unfusable ops, which are expanded in
        their turn. On failure, emits an error.
      }],
      "::mlir::FailureOr<::llvm::SmallVector<::mlir::Value>>", "unfuse",
      (ins "::mlir::OpBuilder &":$builder)>
  ];
}

#endif // FRIT_DIALECTS_FUSED_FUSEDINTERFACES_TD
