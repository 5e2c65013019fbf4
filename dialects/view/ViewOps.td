// Defines the `view` dialect: the primitives of class View.

#ifndef FRIT_DIALECTS_VIEW_VIEWOPS_TD
#define FRIT_DIALECTS_VIEW_VIEWOPS_TD

include "dialects/common/Constraints.td"
include "dialects/common/Interfaces.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def View_Dialect : Dialect {
  let name = "view";
  let cppNamespace = "::frit::view";
  let summary = "Primitives that only move data";
  let description = [{
    A view says, for each index of its result, which element of which operand
    is found there. It computes nothing and, once fused, copies nothing. Below,
    `o` is the result's index on an axis, `i` the operand's, and `n` the
    operand's extent.

    A size is a constant or an `index` value. A result type may be more or less
    static than the sizes imply. What the verifier cannot decide about sizes is
    checked when the function is launched.
  }];
}

class View_Op<string mnemonic, list<Trait> traits = []>
    : Op<View_Dialect, mnemonic, traits # [
        Pure, DeclareOpInterfaceMethods<PrimitiveOpInterface>,
        DeclareOpInterfaceMethods<ViewOpInterface>]> {
  let results = (outs Frit_Tensor:$result);
  let extraClassDefinition = [{
    OpClass $cppClass::getOpClass() { return OpClass::View; }
  }];
  let hasVerifier = 1;
}

def View_Start : AnyTypeOf<[Index, 0DTensorOf<[I8, I16, I32, I64]>],
                           "index or rank-0 tensor of i8, i16, i32 or i64">;

// A view that is given its result's sizes.
class View_SizedOp<string mnemonic> : View_Op<mnemonic> {
  let arguments = (ins Frit_Tensor:$source, Variadic<Index>:$sizes,
                       DenseI64ArrayAttr:$static_sizes);
  let assemblyFormat = [{
    $source `to` custom<DynamicIndexList>($sizes, $static_sizes) attr-dict
    `:` type($source) `->` type($result)
  }];
  let builders = [
    OpBuilder<(ins "::mlir::Value":$source,
                   "::llvm::ArrayRef<::mlir::OpFoldResult>":$sizes)>
  ];
  let extraClassDeclaration = [{
    ::llvm::SmallVector<::mlir::OpFoldResult> getMixedSizes();
  }];
  let hasFolder = 1;
}

def View_ReshapeOp : View_SizedOp<"reshape"> {
  let summary = "The same elements in row-major order, in another shape";
  let description = [{
    The number of elements must not change.

    ```mlir
    func.func @split_heads(%x: tensor<?x32xf32>) -> tensor<?x4x8xf32> {
      %c0 = arith.constant 0 : index
      %n = tensor.dim %x, %c0 : tensor<?x32xf32>
      %y = view.reshape %x to [%n, 4, 8] : tensor<?x32xf32> -> tensor<?x4x8xf32>
      return %y : tensor<?x4x8xf32>
    }
    ```
  }];
}

def View_ExpandOp : View_SizedOp<"expand"> {
  let summary = "Broadcasts to a larger shape";
  let description = [{
    Axes align at the right, and new leading axes repeat the source. An axis
    whose extent is the constant 1 in the source's type repeats too. Every other
    extent must stay as it is: a run-time extent never broadcasts, even if it
    turns out to be 1.

    ```mlir
    func.func @rows(%bias: tensor<8xf32>, %n: index) -> tensor<?x8xf32> {
      %y = view.expand %bias to [%n, 8] : tensor<8xf32> -> tensor<?x8xf32>
      return %y : tensor<?x8xf32>
    }
    ```
  }];
}

def View_PermuteOp : View_Op<"permute"> {
  let summary = "Reorders the axes";
  let description = [{
    Axis `k` of the result is axis `permutation[k]` of the source.

    ```mlir
    func.func @channels_last(%x: tensor<3x4x5xf32>) -> tensor<4x5x3xf32> {
      %y = view.permute %x [1, 2, 0] : tensor<3x4x5xf32> -> tensor<4x5x3xf32>
      return %y : tensor<4x5x3xf32>
    }
    ```
  }];
  let arguments = (ins Frit_Tensor:$source, DenseI64ArrayAttr:$permutation);
  let assemblyFormat = [{
    $source $permutation attr-dict `:` type($source) `->` type($result)
  }];
  let builders = [
    OpBuilder<(ins "::mlir::Value":$source,
                   "::llvm::ArrayRef<int64_t>":$permutation)>
  ];
  let hasFolder = 1;
}

def View_FlipOp : View_Op<"flip", [AllTypesMatch<["source", "result"]>]> {
  let summary = "Reverses some axes";
  let description = [{
    On each of `axes`, `i = n - 1 - o`.

    ```mlir
    func.func @mirror(%x: tensor<4x?xf32>) -> tensor<4x?xf32> {
      %y = view.flip %x axes [1] : tensor<4x?xf32>
      return %y : tensor<4x?xf32>
    }
    ```
  }];
  let arguments = (ins Frit_Tensor:$source, DenseI64ArrayAttr:$axes);
  let assemblyFormat = "$source `axes` $axes attr-dict `:` type($source)";
  let hasFolder = 1;
}

def View_NarrowOp : View_Op<"narrow", [AttrSizedOperandSegments]> {
  let summary = "A slice along one axis";
  let description = [{
    On `axis`, `i = start + o * step` for `o` below `size`. The step is positive
    and 1 by default.

    A start that is a constant or an `index` must keep the slice inside the
    source. A start may also be data: a signed integer in a rank-0 tensor,
    written in parentheses with its type. If the slice does not fit there, the
    call fails, as it does for a bad index of `view.gather`.

    ```mlir
    func.func @slices(%x: tensor<2x16xf32>, %s: index, %p: tensor<i32>) -> (tensor<2x4xf32>, tensor<2x4xf32>) {
      %a = view.narrow %x axis 1 start %s size 4 step 2 : tensor<2x16xf32> -> tensor<2x4xf32>
      %b = view.narrow %x axis 1 start (%p : tensor<i32>) size 4 : tensor<2x16xf32> -> tensor<2x4xf32>
      return %a, %b : tensor<2x4xf32>, tensor<2x4xf32>
    }
    ```
  }];
  let arguments = (ins Frit_Tensor:$source, Optional<View_Start>:$start,
                       Optional<Index>:$size, Frit_I64:$axis,
                       OptionalAttr<Frit_I64>:$static_start,
                       OptionalAttr<Frit_I64>:$static_size,
                       DefaultValuedAttr<Frit_I64, "1">:$step);
  let assemblyFormat = [{
    $source `axis` $axis
    `start` custom<Start>($start, type($start), $static_start)
    `size` custom<Size>($size, $static_size) (`step` $step^)? attr-dict
    `:` type($source) `->` type($result)
  }];
  let builders = [
    OpBuilder<(ins "::mlir::Value":$source, "int64_t":$axis,
                   "::mlir::OpFoldResult":$start, "::mlir::OpFoldResult":$size,
                   CArg<"int64_t", "1">:$step)>
  ];
  let extraClassDeclaration = [{
    /// A constant, an index value, or a rank-0 tensor if `hasDataStart`.
    ::mlir::OpFoldResult getMixedStart();
    ::mlir::OpFoldResult getMixedSize();
    bool hasDataStart();
  }];
  let hasFolder = 1;
}

def View_PadOp : View_Op<"pad", [
    AttrSizedOperandSegments,
    TypesMatchWith<"the fill has the source's element type", "source", "fill",
                   "::mlir::getElementTypeOrSelf($_self)">]> {
  let summary = "Surrounds a tensor with a scalar";
  let description = [{
    On each axis, `i = o - low`, and the extent becomes `low + n + high`. Where
    some `i` is outside the source, the element is `fill`. A negative amount
    crops.

    ```mlir
    func.func @margins(%x: tensor<2x5xf32>, %h: index, %c: f32) -> tensor<2x?xf32> {
      %y = view.pad %x low [0, 3] high [0, %h] fill %c : tensor<2x5xf32> -> tensor<2x?xf32>
      return %y : tensor<2x?xf32>
    }
    ```
  }];
  let arguments = (ins Frit_Tensor:$source, Frit_Element:$fill,
                       Variadic<Index>:$low, Variadic<Index>:$high,
                       DenseI64ArrayAttr:$static_low,
                       DenseI64ArrayAttr:$static_high);
  let assemblyFormat = [{
    $source `low` custom<DynamicIndexList>($low, $static_low)
    `high` custom<DynamicIndexList>($high, $static_high) `fill` $fill attr-dict
    `:` type($source) `->` type($result)
  }];
  let builders = [
    OpBuilder<(ins "::mlir::Value":$source,
                   "::llvm::ArrayRef<::mlir::OpFoldResult>":$low,
                   "::llvm::ArrayRef<::mlir::OpFoldResult>":$high,
                   "::mlir::Value":$fill)>
  ];
  let extraClassDeclaration = [{
    ::llvm::SmallVector<::mlir::OpFoldResult> getMixedLow();
    ::llvm::SmallVector<::mlir::OpFoldResult> getMixedHigh();
  }];
  let hasFolder = 1;
}

// A view that joins tensors along an axis.
class View_JoinOp<string mnemonic> : View_Op<mnemonic> {
  let arguments = (ins Variadic<Frit_Tensor>:$inputs, Frit_I64:$axis);
  let assemblyFormat = [{
    $inputs `axis` $axis attr-dict `:` functional-type($inputs, $result)
  }];
  let builders = [
    OpBuilder<(ins "::mlir::ValueRange":$inputs, "int64_t":$axis)>
  ];
}

def View_ConcatOp : View_JoinOp<"concat"> {
  let summary = "Joins tensors along an axis that they have";
  let description = [{
    The inputs agree on every other axis. An element of the result reads only
    the input that it comes from.

    ```mlir
    func.func @append(%a: tensor<?x8xf32>, %b: tensor<1x8xf32>) -> tensor<?x8xf32> {
      %y = view.concat %a, %b axis 0 : (tensor<?x8xf32>, tensor<1x8xf32>) -> tensor<?x8xf32>
      return %y : tensor<?x8xf32>
    }
    ```
  }];
  let hasFolder = 1;
}

def View_StackOp : View_JoinOp<"stack"> {
  let summary = "Joins tensors of one shape along a new axis";
  let description = [{
    `axis` is the new axis's position in the result, and the index on it
    chooses the input.

    ```mlir
    func.func @pairs(%a: tensor<8xf32>, %b: tensor<8xf32>) -> tensor<8x2xf32> {
      %y = view.stack %a, %b axis 1 : (tensor<8xf32>, tensor<8xf32>) -> tensor<8x2xf32>
      return %y : tensor<8x2xf32>
    }
    ```
  }];
}

def View_WindowOp : View_Op<"window"> {
  let summary = "Sliding windows along one axis";
  let description = [{
    On `axis`, `i = o * stride + w * dilation`, where `w`, below `size`, is the
    index on a new last axis. A window spans `(size - 1) * dilation + 1`
    elements, which the source must have, and there are
    `(n - span) / stride + 1` windows, rounding down. Stride and dilation are 1
    by default. A contraction over `w` is a convolution; a reduction is pooling.

    ```mlir
    func.func @max_pool(%x: tensor<4x9xf32>) -> tensor<4x4xf32> {
      %w = view.window %x axis 1 size 3 stride 2 : tensor<4x9xf32> -> tensor<4x4x3xf32>
      %y = axis.reduce max %w axes [2] : (tensor<4x4x3xf32>) -> tensor<4x4xf32>
      return %y : tensor<4x4xf32>
    }
    ```
  }];
  let arguments = (ins Frit_Tensor:$source, Frit_I64:$axis, Frit_I64:$size,
                       DefaultValuedAttr<Frit_I64, "1">:$stride,
                       DefaultValuedAttr<Frit_I64, "1">:$dilation);
  let assemblyFormat = [{
    $source `axis` $axis `size` $size (`stride` $stride^)?
    (`dilation` $dilation^)? attr-dict `:` type($source) `->` type($result)
  }];
  let builders = [
    OpBuilder<(ins "::mlir::Value":$source, "int64_t":$axis, "int64_t":$size,
                   CArg<"int64_t", "1">:$stride, CArg<"int64_t", "1">:$dilation)>
  ];
}

def View_GatherOp : View_Op<"gather"> {
  let summary = "Reads at indices that are data";
  let description = [{
    On `axes[k]`, `i` is the signed integer that `indices[k]` holds at the
    result's position. On every other axis `i = o`, and the extent is the
    source's. The source, the indices and the result have one rank, and the
    indices have the result's shape.

    An index out of range reads the nearest element, and the call fails. It does
    not fail if an `arith.select` discards what was read, with nothing but maps
    and views between the two, unless the op has the unit attribute
    `view.strict`. An indexed axis may be empty only if the result is.

    ```mlir
    func.func @embed(%table: tensor<100x8xf32>, %ids: tensor<5x1xi32>) -> tensor<5x8xf32> {
      %i = view.expand %ids to [5, 8] : tensor<5x1xi32> -> tensor<5x8xi32>
      %y = view.gather %table[%i] axes [0] : (tensor<100x8xf32>, tensor<5x8xi32>) -> tensor<5x8xf32>
      return %y : tensor<5x8xf32>
    }
    ```
  }];
  let arguments = (ins Frit_Tensor:$source, Variadic<Frit_IndexTensor>:$indices,
                       DenseI64ArrayAttr:$axes);
  let assemblyFormat = [{
    $source `[` $indices `]` `axes` $axes attr-dict
    `:` functional-type(operands, results)
  }];
  let builders = [
    OpBuilder<(ins "::mlir::Value":$source, "::mlir::ValueRange":$indices,
                   "::llvm::ArrayRef<int64_t>":$axes)>
  ];
}

def View_UpdateOp : View_Op<"update"> {
  let summary = "A tensor with one slice replaced";
  let description = [{
    The result is `dest`, but for the indices from `start` on along `axis`,
    which hold `slice`. The two agree on every other axis. The start is as in
    `view.narrow`. If it is data and the slice does not fit there, the result is
    `dest`, and the call fails.

    ```mlir
    func.func @cache(%keys: tensor<4x64xf32>, %new: tensor<4x1xf32>, %p: index) -> tensor<4x64xf32> {
      %y = view.update %keys with %new axis 1 start %p : (tensor<4x64xf32>, tensor<4x1xf32>) -> tensor<4x64xf32>
      return %y : tensor<4x64xf32>
    }
    ```
  }];
  let arguments = (ins Frit_Tensor:$dest, Frit_Tensor:$slice,
                       Optional<View_Start>:$start, Frit_I64:$axis,
                       OptionalAttr<Frit_I64>:$static_start);
  let assemblyFormat = [{
    $dest `with` $slice `axis` $axis
    `start` custom<Start>($start, type($start), $static_start) attr-dict
    `:` `(` type($dest) `,` type($slice) `)` `->` type($result)
  }];
  let builders = [
    OpBuilder<(ins "::mlir::Value":$dest, "::mlir::Value":$slice,
                   "int64_t":$axis, "::mlir::OpFoldResult":$start)>
  ];
  let extraClassDeclaration = [{
    /// A constant, an index value, or a rank-0 tensor if `hasDataStart`.
    ::mlir::OpFoldResult getMixedStart();
    bool hasDataStart();
  }];
  let hasFolder = 1;
}

#endif // FRIT_DIALECTS_VIEW_VIEWOPS_TD
