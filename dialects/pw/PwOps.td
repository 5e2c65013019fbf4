// Defines the `pw` dialect: the primitives of class Map.

#ifndef FRIT_DIALECTS_PW_PWOPS_TD
#define FRIT_DIALECTS_PW_PWOPS_TD

include "dialects/common/Constraints.td"
include "dialects/common/Interfaces.td"
include "mlir/Interfaces/InferTypeOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Pw_Dialect : Dialect {
  let name = "pw";
  let cppNamespace = "::frit::pw";
  let summary = "Pointwise primitives";
  let description = [{
    An element of a `pw` op's result depends only on its own position and on
    the operands' elements at that position. There is no op per arithmetic
    function, since `arith` and `math` have those, and no implicit
    broadcasting, since `view.expand` says that.
  }];
  let dependentDialects = ["::mlir::arith::ArithDialect",
                           "::mlir::math::MathDialect"];
}

class Pw_Op<string mnemonic, list<Trait> traits = []>
    : Op<Pw_Dialect, mnemonic, traits # [Pure]>;

class Pw_Primitive<string mnemonic, list<Trait> traits = []>
    : Pw_Op<mnemonic, traits # [DeclareOpInterfaceMethods<PrimitiveOpInterface>]> {
  let extraClassDefinition = [{
    OpClass $cppClass::getOpClass() { return OpClass::Map; }
  }];
  let hasVerifier = 1;
}

def Pw_MapOp : Pw_Primitive<"map", [SingleBlock]> {
  let summary = "Applies a scalar function at every position";
  let description = [{
    All inputs and results have one shape. The body takes one element of each
    input and yields one element of each result. It holds scalar `arith` and
    `math` ops and `pw.check` only, and may use scalars defined above it. Every
    op in it rounds to its own result type, and integers wrap. So overflow and
    fast-math flags are refused, but for `afn` and `arcp`, which let a target
    use a cheaper transcendental or division.

    A map with no inputs fills its results, whose shape must then be static.

    ```mlir
    func.func @scaled_product(%x: tensor<?x8xf32>, %w: tensor<?x8xf32>, %s: f32) -> tensor<?x8xf32> {
      %y = pw.map (%a = %x, %b = %w) : (tensor<?x8xf32>, tensor<?x8xf32>) -> tensor<?x8xf32> {
        %c = arith.mulf %a, %b : f32
        %d = arith.mulf %c, %s : f32
        pw.yield %d : f32
      }
      return %y : tensor<?x8xf32>
    }
    ```
  }];
  let arguments = (ins Variadic<Frit_Tensor>:$inputs);
  let results = (outs Variadic<Frit_Tensor>:$results);
  let regions = (region SizedRegion<1>:$region);

  let builders = [
    OpBuilder<(ins "::mlir::ValueRange":$inputs, "MapBodyBuilder":$body)>,
    OpBuilder<(ins "::llvm::ArrayRef<int64_t>":$shape,
                   "::mlir::ValueRange":$inputs, "MapBodyBuilder":$body)>
  ];
  let extraClassDeclaration = [{
    /// The scalars that the body yields, one for each result.
    ::mlir::OperandRange getYieldedValues();
  }];
  let hasCustomAssemblyFormat = 1;
  let hasRegionVerifier = 1;
  let hasCanonicalizer = 1;
}

def Pw_YieldOp : Pw_Op<"yield", [Terminator, HasParent<"MapOp">]> {
  let summary = "Gives one element of each of a map's results";
  let description = [{
    Ends the body of a `pw.map`.

    ```mlir
    func.func @ones() -> tensor<4xf32> {
      %y = pw.map () : () -> tensor<4xf32> {
        %one = arith.constant 1.0 : f32
        pw.yield %one : f32
      }
      return %y : tensor<4xf32>
    }
    ```
  }];
  let arguments = (ins Variadic<Frit_Element>:$values);
  let assemblyFormat = "attr-dict ($values^ `:` type($values))?";
}

def Pw_CheckOp : Pw_Op<"check", [HasParent<"MapOp">,
                                 AllTypesMatch<["value", "result"]>]> {
  let summary = "Passes a scalar on, and fails the call unless a condition holds";
  let description = [{
    Stands in the body of a `pw.map`. Where `condition` is false the call runs
    on, and then fails with `message`: as an index out of range if it says
    `out_of_range`, and otherwise as a failed check. An element that no result
    of the function needs may go unchecked.

    ```mlir
    func.func @divide(%x: tensor<8xi32>, %y: tensor<8xi32>) -> tensor<8xi32> {
      %q = pw.map (%a = %x, %b = %y) : (tensor<8xi32>, tensor<8xi32>) -> tensor<8xi32> {
        %zero = arith.constant 0 : i32
        %ok = arith.cmpi ne, %b, %zero : i32
        %divisor = pw.check %b if %ok else "division by zero" : i32
        %c = arith.divsi %a, %divisor : i32
        pw.yield %c : i32
      }
      return %q : tensor<8xi32>
    }
    ```
  }];
  let arguments = (ins Frit_Element:$value, I1:$condition, StrAttr:$message,
                       UnitAttr:$out_of_range);
  let results = (outs Frit_Element:$result);
  let assemblyFormat = [{
    $value `if` $condition `else` (`out_of_range` $out_of_range^)? $message
    attr-dict `:` type($result)
  }];
}

def Pw_IotaOp : Pw_Primitive<"iota"> {
  let summary = "Each element is its own index along an axis";
  let description = [{
    The index is converted to the element type: an integer wraps, and a float
    rounds to nearest.

    ```mlir
    func.func @columns(%n: index) -> tensor<?x8xi32> {
      %i = pw.iota [%n, 8] axis 1 : tensor<?x8xi32>
      return %i : tensor<?x8xi32>
    }
    ```
  }];
  let arguments = (ins Variadic<Index>:$sizes, DenseI64ArrayAttr:$static_sizes,
                       Frit_I64:$axis);
  let results = (outs Frit_Tensor:$result);
  let assemblyFormat = [{
    custom<DynamicIndexList>($sizes, $static_sizes) `axis` $axis attr-dict
    `:` type($result)
  }];

  let builders = [
    OpBuilder<(ins "::llvm::ArrayRef<::mlir::OpFoldResult>":$sizes,
                   "int64_t":$axis, "::mlir::Type":$elementType)>
  ];
  let extraClassDeclaration = [{
    ::llvm::SmallVector<::mlir::OpFoldResult> getMixedSizes();
  }];
}

#endif // FRIT_DIALECTS_PW_PWOPS_TD
