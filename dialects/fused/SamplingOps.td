// The fused ops that compute each element from its position: resizing, and
// random bits.

#ifndef FRIT_DIALECTS_FUSED_SAMPLINGOPS_TD
#define FRIT_DIALECTS_FUSED_SAMPLINGOPS_TD

include "dialects/fused/FusedBase.td"

let cppNamespace = "::frit::fused" in {
def Fused_Interpolation : I32EnumAttr<"Interpolation", "a way to interpolate", [
    I32EnumAttrCase<"Nearest", 0, "nearest">,
    I32EnumAttrCase<"Linear", 1, "linear">,
    I32EnumAttrCase<"Cubic", 2, "cubic">]>;

def Fused_Coordinates : I32EnumAttr<"Coordinates", "a coordinate convention", [
    I32EnumAttrCase<"HalfPixel", 0, "half_pixel">,
    I32EnumAttrCase<"HalfPixelSymmetric", 1, "half_pixel_symmetric">,
    I32EnumAttrCase<"HalfPixelOrFirst", 2, "half_pixel_or_first">,
    I32EnumAttrCase<"AlignCorners", 3, "align_corners">,
    I32EnumAttrCase<"Asymmetric", 4, "asymmetric">]>;

def Fused_Rounding : I32EnumAttr<"Rounding", "a way to round a coordinate", [
    I32EnumAttrCase<"HalfUp", 0, "half_up">,
    I32EnumAttrCase<"HalfDown", 1, "half_down">,
    I32EnumAttrCase<"Floor", 2, "floor">,
    I32EnumAttrCase<"Ceil", 3, "ceil">]>;
}

def Fused_ResizeOp : Fused_Op<"resize"> {
  let summary = "Resamples some axes to other extents";
  let description = [{
    The result has the extents `sizes` on `axes`, by default the last ones. On
    an axis that goes from n to m elements, neither of them 0, the step s is
    n / m, or 1 / scale if `scales` is given. Position o reads at a coordinate x:

    | `coordinates` | x |
    |---|---|
    | `half_pixel`, the default | (o + ½)·s − ½ |
    | `half_pixel_symmetric` | that, plus (n − m·s) / 2 |
    | `half_pixel_or_first` | as `half_pixel`, but 0 if m is 1 |
    | `align_corners` | o·s, where s = (n − 1) / max(m − 1, 1) whatever the scale |
    | `asymmetric` | o·s |

    | Method | Result |
    |---|---|
    | `nearest` | The element at x, which is computed in f32 and rounded as `rounding` says: `half_up` (the default), `half_down`, `floor` or `ceil`. It takes any element type |
    | `linear` | The two elements around max(x, 0), each weighed by 1 − its distance |
    | `cubic` | The four elements around x, weighed by Keys's kernel with the parameter `cubic_a`, by default −0.75 |

    An index outside the axis reads the nearest element. With `exclude_outside`
    it has no weight, and the other weights are scaled to a sum of 1.
    `antialias` stretches the kernel by max(s, 1), and scales the weights
    likewise. With either flag, `linear` does not raise x to 0, and an element
    that has no weight is left out even if it is not finite.

    | To match | Use |
    |---|---|
    | PyTorch's `nearest` | `coordinates asymmetric rounding floor` |
    | PyTorch's `nearest-exact`, JAX's `nearest` | the defaults |
    | PyTorch's `antialias` without `align_corners`, JAX's `linear` and `cubic` | `antialias exclude_outside`, and `cubic_a -0.5` |
    | ONNX's `pytorch_half_pixel`, `round_prefer_floor` | `half_pixel_or_first`, `half_down` |

    ```mlir
    func.func @resize(%x: tensor<1x3x?x?xf32>) -> tensor<1x3x224x224xf32> {
      %y = fused.resize linear %x sizes [224, 224] coordinates align_corners
          : (tensor<1x3x?x?xf32>) -> tensor<1x3x224x224xf32>
      return %y : tensor<1x3x224x224xf32>
    }
    ```
  }];
  let arguments = (ins Fused_Interpolation:$method,
                       Frit_Tensor:$input,
                       Variadic<Index>:$sizes,
                       DenseI64ArrayAttr:$static_sizes,
                       Fused_List:$axes,
                       OptionalAttr<DenseF64ArrayAttr>:$scales,
                       DefaultValuedAttr<Fused_Coordinates,
                           "::frit::fused::Coordinates::HalfPixel">:$coordinates,
                       OptionalAttr<Fused_Rounding>:$rounding,
                       OptionalAttr<F64Attr>:$cubic_a,
                       UnitAttr:$exclude_outside,
                       UnitAttr:$antialias);
  let results = (outs Frit_Tensor:$result);
  let assemblyFormat = [{
    $method $input `sizes` custom<DynamicIndexList>($sizes, $static_sizes)
    oilist(`axes` custom<List>($axes) | `scales` custom<List>($scales)
           | `coordinates` $coordinates | `rounding` $rounding
           | `cubic_a` $cubic_a | `exclude_outside` $exclude_outside
           | `antialias` $antialias)
    attr-dict `:` functional-type(operands, results)
  }];
}

def Fused_RandomBitsOp : Fused_Op<"random_bits"> {
  let summary = "Two random words for each position, from a key";
  let description = [{
    Gives two tensors of the shape `sizes`. Their elements at the row-major
    position p are the two words of Threefry-2x32 with 20 rounds, for the counter
    (p mod 2³², ⌊p / 2³²⌋) and the key (`key`[0], `key`[1] + `stream`). So the
    bits are the same on every target and under every schedule. Draws that share
    a key differ in `stream`, which is below 2³² and by default 0.

    ```mlir
    func.func @random_bits(%key: tensor<2xi32>, %n: index) -> tensor<?x8xi32> {
      %a, %b = fused.random_bits %key sizes [%n, 8] stream 1
          : (tensor<2xi32>, index) -> (tensor<?x8xi32>, tensor<?x8xi32>)
      return %a : tensor<?x8xi32>
    }
    ```
  }];
  let arguments = (ins Frit_TensorOf<I32>:$key,
                       Variadic<Index>:$sizes,
                       Fused_List:$static_sizes,
                       DefaultValuedAttr<Frit_I64, "0">:$stream);
  let results = (outs Frit_TensorOf<I32>:$first, Frit_TensorOf<I32>:$second);
  let assemblyFormat = [{
    $key oilist(`sizes` custom<DynamicIndexList>($sizes, $static_sizes)
                | `stream` $stream)
    attr-dict `:` functional-type(operands, results)
  }];
}

#endif // FRIT_DIALECTS_FUSED_SAMPLINGOPS_TD
