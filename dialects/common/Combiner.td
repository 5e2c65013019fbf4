// How reductions and scatters combine two values.

#ifndef FRIT_DIALECTS_COMMON_COMBINER_TD
#define FRIT_DIALECTS_COMMON_COMBINER_TD

include "mlir/IR/EnumAttr.td"

def Combiner : I32EnumAttr<"Combiner", "an associative combiner", [
    I32EnumAttrCase<"Sum", 0, "sum">,
    I32EnumAttrCase<"Product", 1, "product">,
    I32EnumAttrCase<"Max", 2, "max">,
    I32EnumAttrCase<"Min", 3, "min">,
    I32EnumAttrCase<"UMax", 4, "umax">,
    I32EnumAttrCase<"UMin", 5, "umin">,
    I32EnumAttrCase<"Any", 6, "any">,
    I32EnumAttrCase<"All", 7, "all">,
    I32EnumAttrCase<"ArgMax", 8, "argmax">,
    I32EnumAttrCase<"ArgMin", 9, "argmin">,
    I32EnumAttrCase<"UArgMax", 10, "uargmax">,
    I32EnumAttrCase<"UArgMin", 11, "uargmin">,
  ]> {
  let cppNamespace = "::frit";
}

#endif // FRIT_DIALECTS_COMMON_COMBINER_TD
