// A dialect that Frit has never heard of, with one op.

include "dialects/common/Constraints.td"
include "dialects/common/Interfaces.td"
include "mlir/Interfaces/SideEffectInterfaces.td"
include "passes/autodiff/Interfaces.td"

def Toy_Dialect : Dialect {
  let name = "toy";
}

def Toy_RollOp : Op<Toy_Dialect, "roll", [
    Pure, AllTypesMatch<["source", "result"]>,
    DeclareOpInterfaceMethods<PrimitiveOpInterface>,
    DeclareOpInterfaceMethods<ViewOpInterface>,
    DeclareOpInterfaceMethods<DifferentiableOpInterface, ["buildVjp"]>]> {
  let summary = "Shifts the last axis, and wraps around";
  let arguments = (ins Frit_Tensor:$source, Frit_I64:$shift);
  let results = (outs Frit_Tensor:$result);
  let assemblyFormat = "$source `by` $shift attr-dict `:` type($source)";
}
