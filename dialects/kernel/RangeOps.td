// Fusion groups, and their rangeified form.

#ifndef FRIT_DIALECTS_KERNEL_RANGEOPS_TD
#define FRIT_DIALECTS_KERNEL_RANGEOPS_TD

include "dialects/common/Combiner.td"
include "dialects/kernel/KernelBase.td"

def Kernel_RegionOp : Kernel_Op<"region", [RecursiveMemoryEffects, SingleBlock,
                                           NoRegionArguments]> {
  let summary = "Primitives that become one kernel";
  let description = [{
    The body uses values from above, and yields each of its values that is used
    outside it. `boundary` says why the group does not reach further.

    ```mlir
    func.func @double(%x: tensor<8xf32>) -> tensor<8xf32> {
      %y = kernel.region -> tensor<8xf32> {
        %0 = view.flip %x axes [0] : tensor<8xf32>
        kernel.yield %0 : tensor<8xf32>
      }
      return %y : tensor<8xf32>
    }
    ```
  }];
  let arguments = (ins OptionalAttr<StrAttr>:$boundary);
  let results = (outs Variadic<AnyRankedTensor>:$results);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = "`->` type($results) $region attr-dict";
  let hasVerifier = 1;
}

def Kernel_YieldOp : Kernel_Op<"yield", [Pure, Terminator]> {
  let summary = "Hands values to the op around it";
  let description = "Ends the body of a region, reduction or contraction.";
  let arguments = (ins Variadic<AnyType>:$values);
  let assemblyFormat = "attr-dict ($values^ `:` type($values))?";
}

def Kernel_FuncOp : Kernel_FunctionOp<"func",
    (ins OptionalAttr<Kernel_Report>:$report)> {
  let summary = "A kernel, element by element";
  let description = [{
    The arguments are the input buffers, the output buffers, then sizes and
    scalars. A buffer may promise `kernel.align`, in bytes. An `index` marked
    `kernel.size` is not negative.

    The body is one `kernel.parallel` over the kernel's rows, which holds its
    reductions, and one more `kernel.parallel` for each output that is wider
    than a row. Every op stands at the outermost level where its operands exist.
    So in an online reduction, a `kernel.contract` gives the score within each
    reduction over the keys, and another stands within the loop of the stores.

    ```mlir
    kernel.func @row_sums(%x: !kernel.buffer<f32>, %y: !kernel.buffer<f32>) {
      kernel.parallel (%i < 4) {
        %sum = kernel.reduce sum (%j < 8) -> f32 {
          %0 = kernel.load %x[%i * 8 + %j] : <f32>
          kernel.yield %0 : f32
        }
        kernel.store %sum, %y[%i] : <f32>
      }
    }
    ```
  }];
}

// An op whose body has one `index` argument per range. The extents are the
// results of an affine map.
class Kernel_RangeOp<string mnemonic, dag own, list<Trait> traits = []>
    : Kernel_Op<mnemonic, traits # [RecursiveMemoryEffects, SingleBlock]> {
  let arguments = !con(own, (ins AffineMapAttr:$map,
                                 Variadic<Index>:$mapOperands));
  let regions = (region SizedRegion<1>:$region);
  let hasCustomAssemblyFormat = 1;
  let hasVerifier = 1;
}

def Kernel_ParallelOp : Kernel_RangeOp<"parallel", (ins), [NoTerminator]> {
  let summary = "Runs its body at each point of some ranges, in any order";
  let description = "Each range runs from 0 up to its extent.";
}

def Kernel_ReduceOp : Kernel_RangeOp<"reduce", (ins Combiner:$combiner)> {
  let summary = "Combines the value that its body yields at each point";
  let description = [{
    The result has the yielded type, or is the `i64` row-major position of the
    chosen point.
  }];
  let results = (outs Kernel_Scalar:$result);
}

def Kernel_ContractOp : Kernel_RangeOp<"contract", (ins)> {
  let summary = "Sums the products of the two values that its body yields";
  let description = [{
    The factors are widened to the result's type first. Unlike a `kernel.reduce`
    of products, this may use fused multiply-adds and matrix units.
  }];
  let results = (outs Kernel_Scalar:$result);
}

def Kernel_StateOp : Kernel_RangeOp<"state", (ins)> {
  let summary = "A row's own buffer, for a `kernel.scan` to carry";
  let description = [{
    The body yields the first value of each element. The buffer is addressed by
    the row-major position in ranges of these extents, and in no other way.

    Within the scan it makes a *line*: a buffer for that step alone, which a
    `kernel.contract` reads as one of its factors.
  }];
  let results = (outs Res<Kernel_Buffer, "", [MemAlloc]>:$result);
}

def Kernel_ScanOp : Kernel_RangeOp<"scan", (ins), [NoTerminator]> {
  let summary = "Runs a row's loops once for each step of one range, in order";
  let description = [{
    Within a step, a load from a `kernel.state` gives what the step before it
    stored. Only stores of the final states follow the scan.

    ```mlir
    kernel.func @cumsum(%x: !kernel.buffer<f32>, %y: !kernel.buffer<f32>) {
      %zero = arith.constant 0.0 : f32
      kernel.parallel (%i < 4) {
        %sum = kernel.state () -> !kernel.buffer<f32, shared> {
          kernel.yield %zero : f32
        }
        kernel.scan (%t < 100) {
          %0 = kernel.load %sum[0] : <f32, shared>
          %1 = kernel.load %x[%t * 4 + %i] : <f32>
          %2 = arith.addf %0, %1 : f32
          kernel.store %2, %y[%t * 4 + %i] : <f32>
          kernel.store %2, %sum[0] : <f32, shared>
        }
      }
    }
    ```
  }];
}

def Kernel_SortOp : Kernel_RangeOp<"sort",
    (ins UnitAttr:$descending, UnitAttr:$is_unsigned)> {
  let summary = "Stores the elements of a row in the order of their keys";
  let description = [{
    The two ranges are a position and a rank. The body yields a key, which does
    not depend on the rank. The positions are ordered by their keys, as in
    `axis.sort`. The stores are made for each rank, with the position that has
    that rank. The op is the last in the loop over the rows, and holds no loop.

    ```mlir
    kernel.func @top_2(%x: !kernel.buffer<f32>, %y: !kernel.buffer<f32>) {
      kernel.parallel (%i < 4) {
        kernel.sort (%j < 8, %rank < 2) {
          %0 = kernel.load %x[%i * 8 + %j] : <f32>
          kernel.store %0, %y[%i * 2 + %rank] : <f32>
          kernel.yield %0 : f32
        } {descending}
      }
    }
    ```
  }];
}

// An op that evaluates index expressions, written as an affine map in place.
class Kernel_IndexingOp<string mnemonic, dag own, list<Trait> traits = []>
    : Kernel_Op<mnemonic, traits> {
  let arguments = !con(own, (ins AffineMapAttr:$map,
                                 Variadic<Index>:$mapOperands));
  let hasVerifier = 1;
}

def Kernel_IndexOp : Kernel_IndexingOp<"index", (ins), [Pure]> {
  let summary = "The value of an index expression";
  let description = "`%0 = kernel.index [%i * 8 + %j] : i32`";
  let results = (outs AnyTypeOf<[I32, I64]>:$result);
  let assemblyFormat = [{
    custom<Expressions>($map, $mapOperands) attr-dict `:` type($result)
  }];
}

def Kernel_MaskOp : Kernel_IndexingOp<"mask", (ins), [Pure]> {
  let summary = "Whether no index expression is negative";
  let description = "`kernel.mask [%i - 3, -%i + 10]` holds for 3 <= i <= 10.";
  let results = (outs I1:$result);
  let assemblyFormat = "custom<Expressions>($map, $mapOperands) attr-dict";
}

def Kernel_LoadOp : Kernel_IndexingOp<"load",
    (ins Arg<Kernel_Buffer, "", [MemRead]>:$buffer, Optional<I1>:$mask),
    [AttrSizedOperandSegments, TypesMatchWith<"result is an element", "buffer",
     "result", "::llvm::cast<BufferType>($_self).getElementType()">]> {
  let summary = "Reads one element";
  let description = [{
    Where the mask, a `kernel.mask`, is false, nothing is read and the result is
    zero.
  }];
  let results = (outs Kernel_Scalar:$result);
  let assemblyFormat = [{
    $buffer `` custom<Expressions>($map, $mapOperands) (`if` $mask^)? attr-dict
    `:` type($buffer)
  }];
}

def Kernel_StoreOp : Kernel_IndexingOp<"store",
    (ins Kernel_Scalar:$value,
         Arg<Kernel_Buffer, "", [MemRead, MemWrite]>:$buffer,
         OptionalAttr<Combiner>:$combiner, UnitAttr:$total),
    [TypesMatchWith<"value is an element", "buffer", "value",
     "::llvm::cast<BufferType>($_self).getElementType()">]> {
  let summary = "Writes one element";
  let description = [{
    With a combiner, the value is combined with the element that is there. Two
    points write the same address only in different steps of a `kernel.scan`,
    or in a `total`: there the element becomes the sum, in f32, of the values of
    all rows that have its address. Nothing is written if a `kernel.clamp` in
    the address was given a value out of range.
  }];
  let assemblyFormat = [{
    (`total` $total^)? ($combiner^)? $value `,` $buffer ``
    custom<Expressions>($map, $mapOperands) attr-dict `:` type($buffer)
  }];
}

def Kernel_ClampOp : Kernel_IndexingOp<"clamp",
    (ins AnySignlessInteger:$value, Arg<Kernel_Buffer, "", [MemWrite]>:$status,
         I32Attr:$code, Optional<I1>:$mask), [AttrSizedOperandSegments]> {
  let summary = "Makes an index of a signed integer from data";
  let description = [{
    The result lies from 0 up to the limit. If the value lay outside, and the
    mask holds, `code` is written to the status word.
  }];
  let results = (outs Index:$result);
  let assemblyFormat = [{
    $value `below` custom<Expressions>($map, $mapOperands) (`if` $mask^)?
    `else` $code `to` $status attr-dict `:` type($value) `,` type($status)
  }];
}

#endif // FRIT_DIALECTS_KERNEL_RANGEOPS_TD
