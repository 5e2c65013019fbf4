// The fused ops that work on sliding windows: convolution and pooling.

#ifndef FRIT_DIALECTS_FUSED_WINDOWOPS_TD
#define FRIT_DIALECTS_FUSED_WINDOWOPS_TD

include "dialects/fused/FusedBase.td"

// How the windows lie, with an entry for each axis that they slide along.
defvar Fused_WindowArguments = (ins
    Variadic<Index>:$strides, Fused_List:$static_strides,
    Variadic<Index>:$low, Fused_List:$static_low,
    Variadic<Index>:$high, Fused_List:$static_high,
    Variadic<Index>:$dilations, Fused_List:$static_dilations);

defvar Fused_WindowClauses = [{
    `strides` custom<DynamicIndexList>($strides, $static_strides)
  | `low` custom<DynamicIndexList>($low, $static_low)
  | `high` custom<DynamicIndexList>($high, $static_high)
  | `dilations` custom<DynamicIndexList>($dilations, $static_dilations)
}];

def Fused_ConvolutionOp : Fused_Op<"convolution", [AttrSizedOperandSegments]> {
  let summary = "A convolution of any rank, plain or transposed";
  let description = [{
    Takes `input` `[N, C, n...]` and `weight` `[O, I, k...]` to `[N, O, m...]`.
    With one spatial axis and one group,

    y[b, o, p] = bias[o] + Σ x[b, c, p·stride + t·dilation − low] · w[o, c, t]

    where the sum runs over the channels c and the taps t, and x is 0 outside
    its extent. These zeros are factors like any other, so their products with
    an infinite weight are NaN; with `input_dilations` they may be left out.

    | Attribute | Meaning | Default |
    |---|---|---|
    | `strides`, `dilations` | the distances between windows, and between taps | 1 |
    | `low`, `high` | the padding, which crops if it is negative. m = ⌊(low + n + high − span) / stride⌋ + 1, where span = (k − 1)·dilation + 1. At least one window must fit | 0 |
    | `sizes` | m itself, in the place of `high` | |
    | `input_dilations` | the input's elements lie d places apart, and n becomes (n − 1)·d + 1. The places between give no terms | 1 |
    | `flip` | the spatial axes, counted from 0, on which tap t meets w[k − 1 − t] | none |
    | `groups` | C = G·I and O are cut into G parts, and each part of O reads only its part of C | 1 |
    | `batch_groups` | N and O are cut into G parts, and each part of O reads only its part of N. The result's batch is N / G | 1 |
    | `input_axes`, `weight_axes`, `result_axes` | where each of the axes above lies in its tensor. Channels last is `[0, 3, 1, 2]` | `[0, 1, ...]` |

    A transposed convolution, which is also the gradient of the input, has its
    strides as `input_dilations`, and `flip`. The gradient of the weight
    exchanges the batch with the channels, the strides with the dilations, and
    `groups` with `batch_groups`.

    Integers are extended with their sign to the result's type, which may be
    wider than the input's.

    ```mlir
    func.func @convolution(%x: tensor<?x64x56x56xf16>, %w: tensor<128x64x3x3xf16>,
        %b: tensor<128xf16>) -> tensor<?x128x28x28xf16> {
      %y = fused.convolution %x, %w bias %b strides [2, 2] low [1, 1] high [1, 1]
          : (tensor<?x64x56x56xf16>, tensor<128x64x3x3xf16>, tensor<128xf16>)
          -> tensor<?x128x28x28xf16>
      return %y : tensor<?x128x28x28xf16>
    }
    ```
  }];
  let arguments = !con(
      (ins Fused_Numbers:$input, Fused_Numbers:$weight,
           Optional<Fused_Numbers>:$bias),
      Fused_WindowArguments,
      (ins Variadic<Index>:$input_dilations, Fused_List:$static_input_dilations,
           Variadic<Index>:$sizes, Fused_List:$static_sizes,
           Optional<Index>:$groups, OptionalAttr<Frit_I64>:$static_groups,
           Optional<Index>:$batch_groups,
           OptionalAttr<Frit_I64>:$static_batch_groups,
           Fused_List:$flip, Fused_List:$input_axes, Fused_List:$weight_axes,
           Fused_List:$result_axes));
  let results = (outs Fused_Numbers:$result);
  let assemblyFormat = !strconcat([{
    $input `,` $weight (`bias` $bias^)? oilist(}], Fused_WindowClauses, [{
    | `input_dilations`
      custom<DynamicIndexList>($input_dilations, $static_input_dilations)
    | `sizes` custom<DynamicIndexList>($sizes, $static_sizes)
    | `groups` custom<Number>($static_groups, $groups)
    | `batch_groups` custom<Number>($static_batch_groups, $batch_groups)
    | `flip` custom<List>($flip)
    | `input_axes` custom<List>($input_axes)
    | `weight_axes` custom<List>($weight_axes)
    | `result_axes` custom<List>($result_axes))
    attr-dict `:` functional-type(operands, results)
  }]);
}

class Fused_PoolOp<string mnemonic, dag ownArguments, string ownClauses>
    : Fused_Op<mnemonic, [AttrSizedOperandSegments]> {
  let arguments = !con(
      (ins Fused_Numbers:$input,
           Variadic<Index>:$window, DenseI64ArrayAttr:$static_window),
      Fused_WindowArguments, (ins Fused_List:$axes, UnitAttr:$ceil),
      ownArguments);
  let assemblyFormat = !strconcat([{
    $input `window` custom<DynamicIndexList>($window, $static_window)
    oilist(}], Fused_WindowClauses, [{
    | `axes` custom<List>($axes) | `ceil` $ceil | }], ownClauses, [{)
    attr-dict `:` functional-type(operands, results)
  }]);
}

def Fused_MaxPoolOp : Fused_PoolOp<"max_pool",
    (ins UnitAttr:$is_unsigned, UnitAttr:$with_positions),
    "`unsigned` $is_unsigned | `with_positions` $with_positions"> {
  let summary = "The greatest element of each window";
  let description = [{
    Windows of `window` taps slide along `axes`, by default the last ones.
    `strides`, `dilations`, `low` and `high` are as in `fused.convolution`.
    `ceil` rounds the number of windows up, and then drops those that start
    beyond the input.

    Only the taps within the input take part. NaN is the greatest element, and a
    window with no element gives the lowest value of the type. Integers are
    signed unless the op says `unsigned`.

    `with_positions` returns also where the first greatest element lies in the
    input, as its row-major position among `axes`. For a window with no element,
    that is where its first tap after the low padding would lie.

    ```mlir
    func.func @max_pool(%x: tensor<?x64x112x112xf32>) -> tensor<?x64x56x56xf32> {
      %y = fused.max_pool %x window [3, 3] strides [2, 2] low [1, 1] high [1, 1]
          : (tensor<?x64x112x112xf32>) -> tensor<?x64x56x56xf32>
      return %y : tensor<?x64x56x56xf32>
    }
    ```
  }];
  let results = (outs Fused_Numbers:$result,
                      Optional<Frit_TensorOf<I64>>:$positions);
}

def Fused_AveragePoolOp : Fused_PoolOp<"average_pool",
    (ins UnitAttr:$count_padding, OptionalAttr<Frit_I64>:$divisor,
         UnitAttr:$transposed, Variadic<Index>:$sizes, Fused_List:$static_sizes),
    [{`count_padding` $count_padding | `divisor` $divisor
      | `transposed` $transposed
      | `sizes` custom<DynamicIndexList>($sizes, $static_sizes)}]> {
  let summary = "The mean of each window";
  let description = [{
    The windows are those of `fused.max_pool`. The sum of a window's elements is
    divided by

    - `divisor`, if it is given;
    - with `count_padding`, the number of its taps, less those that `ceil` lets
      reach beyond `high`;
    - otherwise, the number of its taps within the input.

    Integers are signed, and their quotient is rounded towards 0.

    `transposed` gives the gradient. The input then has an element for each
    window, and the result has the extents `sizes` on `axes`. Each element is
    divided as above, and added to every position in its window.

    ```mlir
    func.func @average_pool(%x: tensor<?x28x28x64xf16>) -> tensor<?x14x14x64xf16> {
      %y = fused.average_pool %x window [2, 2] strides [2, 2] axes [1, 2]
          : (tensor<?x28x28x64xf16>) -> tensor<?x14x14x64xf16>
      return %y : tensor<?x14x14x64xf16>
    }
    ```
  }];
  let results = (outs Fused_Numbers:$result);
}

class Fused_AdaptivePoolOp<string mnemonic, string flag> : Fused_Op<mnemonic> {
  let arguments = !con(
      (ins Fused_Tensor:$input, Variadic<Index>:$sizes,
           DenseI64ArrayAttr:$static_sizes, Fused_List:$axes),
      !dag(ins, [UnitAttr], [flag]));
  let assemblyFormat = [{
    $input `sizes` custom<DynamicIndexList>($sizes, $static_sizes)
    oilist(`axes` custom<List>($axes) | `}] # flag # "` $" # flag # [{)
    attr-dict `:` functional-type(operands, results)
  }];
}

def Fused_AdaptiveMaxPoolOp
    : Fused_AdaptivePoolOp<"adaptive_max_pool", "with_positions"> {
  let summary = "The greatest element of each of a given number of windows";
  let description = [{
    The result has the extents `sizes` on `axes`, by default the last ones. Of m
    windows over an extent n, window i runs from ⌊i·n / m⌋ up to ⌈(i + 1)·n / m⌉.
    Neither m nor n may be 0. NaN and `with_positions` are as in
    `fused.max_pool`.

    ```mlir
    func.func @adaptive_max_pool(%x: tensor<2x8x?xf32>) -> (tensor<2x8x5xf32>, tensor<2x8x5xi64>) {
      %y, %p = fused.adaptive_max_pool %x sizes [5] with_positions
          : (tensor<2x8x?xf32>) -> (tensor<2x8x5xf32>, tensor<2x8x5xi64>)
      return %y, %p : tensor<2x8x5xf32>, tensor<2x8x5xi64>
    }
    ```
  }];
  let results = (outs Fused_Tensor:$result,
                      Optional<Frit_TensorOf<I64>>:$positions);
}

def Fused_AdaptiveAveragePoolOp
    : Fused_AdaptivePoolOp<"adaptive_average_pool", "transposed"> {
  let summary = "The mean of each of a given number of windows";
  let description = [{
    The windows are those of `fused.adaptive_max_pool`. `transposed` gives the
    gradient, as in `fused.average_pool`: the input then has the extents m, and
    `sizes` gives n.

    ```mlir
    func.func @adaptive_average_pool(%x: tensor<1x512x?x?xf32>) -> tensor<1x512x7x7xf32> {
      %y = fused.adaptive_average_pool %x sizes [7, 7]
          : (tensor<1x512x?x?xf32>) -> tensor<1x512x7x7xf32>
      return %y : tensor<1x512x7x7xf32>
    }
    ```
  }];
  let results = (outs Fused_Tensor:$result);
}

#endif // FRIT_DIALECTS_FUSED_WINDOWOPS_TD
