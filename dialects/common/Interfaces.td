// The interfaces through which passes see primitives.

#ifndef FRIT_DIALECTS_COMMON_INTERFACES_TD
#define FRIT_DIALECTS_COMMON_INTERFACES_TD

include "mlir/IR/OpBase.td"

def PrimitiveOpInterface : OpInterface<"PrimitiveOpInterface"> {
  let cppNamespace = "::frit";
  let description = [{
    An op on tensors that can join a fusion. Whether two primitives fuse follows
    from their classes.
  }];
  let methods = [
    InterfaceMethod<"Returns the op's class.", "::frit::OpClass", "getOpClass">,
    InterfaceMethod<[{
        Returns the extents of each result, and tells `sizes` what must hold of
        the operands' extents. What cannot be proved is checked at launch.
      }],
      "::llvm::SmallVector<::frit::Shape>", "inferShapes",
      (ins "::frit::SizeContext &":$sizes)>,
  ];
}

def ViewOpInterface : OpInterface<"ViewOpInterface"> {
  let cppNamespace = "::frit";
  let description = [{
    A primitive with one result, each element of which is an element of an
    operand.
  }];
  let methods = [
    InterfaceMethod<[{
        Says where the result's element at `index` comes from: from the first of
        the returned reads whose conditions hold. One always does.
      }],
      "::llvm::SmallVector<::frit::ViewRead>", "mapIndex",
      (ins "::llvm::ArrayRef<::frit::IndexExpr>":$index,
           "::frit::IndexContext &":$context)>,
  ];
}

#endif // FRIT_DIALECTS_COMMON_INTERFACES_TD
