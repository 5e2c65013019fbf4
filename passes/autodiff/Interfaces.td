// The interface through which `--vjp` and `--jvp` differentiate an op.

#ifndef FRIT_PASSES_AUTODIFF_INTERFACES_TD
#define FRIT_PASSES_AUTODIFF_INTERFACES_TD

include "mlir/IR/OpBase.td"

def DifferentiableOpInterface : OpInterface<"DifferentiableOpInterface"> {
  let cppNamespace = "::frit::autodiff";
  let description = [{
    An op with derivative rules, whatever its dialect. An op that is unfusable
    needs none: its expansion is differentiated. If it has both interfaces, its
    own rules are used.

    A rule builds with `derivatives.builder`, may use the op's operands and
    results, and leaves the op as it is. On failure, it emits an error.
  }];
  let methods = [
    InterfaceMethod<[{
        Adds to the cotangents of the operands, given those of the results, of
        which at least one is not zero.
      }],
      "::llvm::LogicalResult", "buildVjp",
      (ins "::frit::autodiff::Derivatives &":$derivatives), "", [{
        return ::frit::autodiff::emitNoDerivative($_op);
      }]>,
    InterfaceMethod<[{
        Adds to the tangents of the results, given those of the operands, of
        which at least one is not zero.
      }],
      "::llvm::LogicalResult", "buildJvp",
      (ins "::frit::autodiff::Derivatives &":$derivatives), "", [{
        return ::frit::autodiff::emitNoDerivative($_op);
      }]>,
  ];
}

#endif // FRIT_PASSES_AUTODIFF_INTERFACES_TD
