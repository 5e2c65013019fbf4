// The ops of the fused dialect.
//
// The composites, the blocks that are made of them, and the recurrences.

#ifndef FRIT_DIALECTS_FUSED_FUSEDOPS_TD
#define FRIT_DIALECTS_FUSED_FUSEDOPS_TD

include "dialects/fused/FusedBase.td"
include "dialects/fused/SamplingOps.td"
include "dialects/fused/WindowOps.td"

//===----------------------------------------------------------------------===//
// Composites
//===----------------------------------------------------------------------===//

def Fused_ActivationOp : Fused_Op<"activation"> {
  let summary = "Applies a named function to each element";
  let description = [{
    | Kind | Result |
    |---|---|
    | `relu` | max(x, 0); NaN stays NaN |
    | `sigmoid` | 1 / (1 + exp(−x)) |
    | `silu` | x / (1 + exp(−x)) |
    | `gelu` | ½x · (1 + erf(x / √2)) |
    | `gelu_tanh` | ½x · (1 + tanh(√(2/π) · (x + 0.044715x³))) |
    | `rsqrt`, `recip` | 1 / √x, 1 / x |
    | `round` | the nearest integer, ties to even |
    | `tanh`, `exp`, `log`, `sqrt`, `neg`, `abs`, `sin`, `cos`, `tan`, `atan` | as named |

    `silu` and both forms of `gelu` give ∞ at ∞ and NaN at −∞, as their formulas
    do. The result type is written only where it differs from the operand's.

    ```mlir
    func.func @activation(%x: tensor<?x768xf32>) -> tensor<?x768xf32> {
      %y = fused.activation gelu %x : tensor<?x768xf32>
      return %y : tensor<?x768xf32>
    }
    ```
  }];
  let arguments = (ins Fused_Activation:$kind, Fused_Tensor:$input);
  let results = (outs Fused_Tensor:$result);
  let assemblyFormat = [{
    $kind $input attr-dict `:` custom<UnaryType>(type($input), type($result))
  }];
  let hasFolder = 1;
}

def Fused_SoftmaxOp : Fused_Op<"softmax"> {
  let summary = "Normalised exponentials along one axis";
  let description = [{
    exp(x − m) / Σ exp(x − m), where the sum and the maximum m run along `axis`.
    A row that holds NaN or ∞, or nothing but −∞, becomes NaN.

    ```mlir
    func.func @softmax(%x: tensor<?x?xf32>) -> tensor<?x?xf32> {
      %p = fused.softmax %x axis 1 : tensor<?x?xf32>
      return %p : tensor<?x?xf32>
    }
    ```
  }];
  let arguments = (ins Fused_Tensor:$input, Frit_I64:$axis);
  let results = (outs Fused_Tensor:$result);
  let assemblyFormat = [{
    $input `axis` $axis attr-dict
    `:` custom<UnaryType>(type($input), type($result))
  }];
}

class Fused_NormOp<string mnemonic>
    : Fused_Op<mnemonic, [AttrSizedOperandSegments]> {
  let arguments = (ins Fused_Tensor:$input,
                       Optional<Fused_Tensor>:$gamma,
                       Optional<Fused_Tensor>:$beta,
                       Fused_Epsilon:$eps);
  let results = (outs Fused_Tensor:$result);
  let assemblyFormat = [{
    $input (`gamma` $gamma^)? (`beta` $beta^)? (`eps` $eps^)?
    attr-dict `:` functional-type(operands, results)
  }];
}

def Fused_LayerNormOp : Fused_NormOp<"layer_norm"> {
  let summary = "Normalises the last axis to mean 0 and variance 1";
  let description = [{
    (x − mean) / √(var + ε) · γ + β, along the last axis, with the biased
    variance taken about the mean. `gamma` and `beta` broadcast, and default to
    1 and 0. `eps` defaults to 10⁻⁵.

    ```mlir
    func.func @layer_norm(%x: tensor<?x768xf32>, %g: tensor<768xf32>, %b: tensor<768xf32>)
        -> tensor<?x768xf32> {
      %y = fused.layer_norm %x gamma %g beta %b eps 1.0e-12
          : (tensor<?x768xf32>, tensor<768xf32>, tensor<768xf32>) -> tensor<?x768xf32>
      return %y : tensor<?x768xf32>
    }
    ```
  }];
}

def Fused_RmsNormOp : Fused_NormOp<"rms_norm"> {
  let summary = "Normalises the last axis by its root mean square";
  let description = [{
    x / √(mean(x²) + ε) · γ + β, along the last axis. `gamma` and `beta`
    broadcast, and default to 1 and 0. `eps` defaults to 10⁻⁵.

    ```mlir
    func.func @rms_norm(%x: tensor<?x4096xbf16>, %g: tensor<4096xbf16>)
        -> tensor<?x4096xbf16> {
      %y = fused.rms_norm %x gamma %g eps 1.0e-6
          : (tensor<?x4096xbf16>, tensor<4096xbf16>) -> tensor<?x4096xbf16>
      return %y : tensor<?x4096xbf16>
    }
    ```
  }];
}

def Fused_BatchNormOp : Fused_Op<"batch_norm", [AttrSizedOperandSegments]> {
  let summary = "Normalises each channel over all the other axes";
  let description = [{
    (x − mean) / √(var + ε) · γ + β, where the channels lie along `axis`, and
    the other operands are `[C]`. `gamma` and `beta` default to 1 and 0, and
    `eps` to 10⁻⁵.

    For inference, `mean` and `variance` are given. Without them, the op takes
    each channel's mean and its biased variance about that mean, and returns
    both after the result.

    ```mlir
    func.func @batch_norm(%x: tensor<?x64x8x8xf16>, %g: tensor<64xf32>)
        -> (tensor<?x64x8x8xf16>, tensor<64xf32>, tensor<64xf32>) {
      %y, %mean, %variance = fused.batch_norm %x gamma %g axis 1
          : (tensor<?x64x8x8xf16>, tensor<64xf32>)
          -> (tensor<?x64x8x8xf16>, tensor<64xf32>, tensor<64xf32>)
      return %y, %mean, %variance : tensor<?x64x8x8xf16>, tensor<64xf32>, tensor<64xf32>
    }
    ```
  }];
  let arguments = (ins Fused_Tensor:$input,
                       Optional<Fused_Tensor>:$gamma,
                       Optional<Fused_Tensor>:$beta,
                       Optional<Fused_Tensor>:$mean,
                       Optional<Fused_Tensor>:$variance,
                       Frit_I64:$axis,
                       Fused_Epsilon:$eps);
  let results = (outs Fused_Tensor:$result, Variadic<Fused_Tensor>:$statistics);
  let assemblyFormat = [{
    $input (`gamma` $gamma^)? (`beta` $beta^)? (`mean` $mean^)?
    (`variance` $variance^)? `axis` $axis (`eps` $eps^)?
    attr-dict `:` functional-type(operands, results)
  }];
}

def Fused_RopeOp : Fused_Op<"rope"> {
  let summary = "Rotary position embedding";
  let description = [{
    Rotates the first R ≤ D features of `input` `[B, H, S, D]` by the tables
    `cos` and `sin` `[S, R/2]`, and copies the rest. At each position, pair j is
    (a, b) = (x[j], x[j + R/2]), or (x[2j], x[2j + 1]) when `interleaved`, and
    becomes (a·cos − b·sin, b·cos + a·sin).

    ```mlir
    func.func @rope(%x: tensor<2x8x?x64xf16>, %cos: tensor<?x32xf32>,
        %sin: tensor<?x32xf32>) -> tensor<2x8x?x64xf16> {
      %y = fused.rope %x, %cos, %sin interleaved
          : (tensor<2x8x?x64xf16>, tensor<?x32xf32>, tensor<?x32xf32>) -> tensor<2x8x?x64xf16>
      return %y : tensor<2x8x?x64xf16>
    }
    ```
  }];
  let arguments = (ins Fused_Tensor:$input,
                       Fused_Tensor:$cos,
                       Fused_Tensor:$sin,
                       UnitAttr:$interleaved);
  let results = (outs Fused_Tensor:$result);
  let assemblyFormat = [{
    $input `,` $cos `,` $sin (`interleaved` $interleaved^)?
    attr-dict `:` functional-type(operands, results)
  }];
}

def Fused_AttentionOp : Fused_Op<"attention", [AttrSizedOperandSegments]> {
  let summary = "Scaled dot-product attention";
  let description = [{
    Takes `query` `[B, H, Lq, D]`, `key` `[B, G, Lk, D]` and `value`
    `[B, G, Lk, Dv]` to `[B, H, Lq, Dv]`. H is a multiple of G, and query head h
    uses key head ⌊h·G/H⌋. For query i and key j, in this order:

    1. s = scale · ⟨q, k⟩. `scale` is a number or a float value, by default 1/√D.
    2. With `softcap` c, s becomes c · tanh(s / c).
    3. `bias` is added.
    4. Keys are dropped unless every mask keeps them. With p = i + Lk − Lq,
       `causal` keeps j ≤ p, `window` w keeps p − w ≤ j, and `mask` keeps those
       where it is true.
    5. The softmax of s over the keys weighs the values.

    `bias` and `mask` broadcast to `[B, H, Lq, Lk]`. A row with no key kept, or
    with every score −∞, gives 0.

    ```mlir
    func.func @attention(%q: tensor<1x8x?x64xbf16>, %k: tensor<1x2x?x64xbf16>,
        %v: tensor<1x2x?x64xbf16>) -> tensor<1x8x?x64xbf16> {
      %o = fused.attention %q, %k, %v causal window 256 softcap 30.0
          : (tensor<1x8x?x64xbf16>, tensor<1x2x?x64xbf16>, tensor<1x2x?x64xbf16>)
          -> tensor<1x8x?x64xbf16>
      return %o : tensor<1x8x?x64xbf16>
    }
    ```
  }];
  let arguments = (ins Fused_Tensor:$query,
                       Fused_Tensor:$key,
                       Fused_Tensor:$value,
                       Optional<Fused_Tensor>:$bias,
                       Optional<Frit_TensorOf<I1>>:$mask,
                       Optional<Fused_Float>:$dynamic_scale,
                       OptionalAttr<F64Attr>:$scale,
                       OptionalAttr<F64Attr>:$softcap,
                       UnitAttr:$causal,
                       OptionalAttr<Frit_I64>:$window);
  let results = (outs Fused_Tensor:$result);
  let assemblyFormat = [{
    $query `,` $key `,` $value (`bias` $bias^)? (`mask` $mask^)?
    oilist(`scale` custom<Number>($scale, $dynamic_scale) | `softcap` $softcap
           | `causal` $causal | `window` $window)
    attr-dict `:` functional-type(operands, results)
  }];
  let hasFolder = 1;
}

//===----------------------------------------------------------------------===//
// Blocks
//===----------------------------------------------------------------------===//

def Fused_MatmulBiasActOp : Fused_Op<"matmul_bias_act"> {
  let summary = "A linear layer with an optional activation";
  let description = [{
    act(x·W + b), for `input` `[..., K]` and `weight` `[K, N]`. `bias` broadcasts
    to the result, `[..., N]`. `act` is any kind of `fused.activation`.

    ```mlir
    func.func @matmul_bias_act(%x: tensor<?x768xf16>, %w: tensor<768x3072xf16>,
        %b: tensor<3072xf16>) -> tensor<?x3072xf16> {
      %y = fused.matmul_bias_act %x, %w bias %b act gelu
          : (tensor<?x768xf16>, tensor<768x3072xf16>, tensor<3072xf16>) -> tensor<?x3072xf16>
      return %y : tensor<?x3072xf16>
    }
    ```
  }];
  let arguments = (ins Fused_Tensor:$input,
                       Fused_Tensor:$weight,
                       Optional<Fused_Tensor>:$bias,
                       OptionalAttr<Fused_Activation>:$act);
  let results = (outs Fused_Tensor:$result);
  let assemblyFormat = [{
    $input `,` $weight (`bias` $bias^)? (`act` $act^)?
    attr-dict `:` functional-type(operands, results)
  }];
}

class Fused_ResidualNormOp<string mnemonic>
    : Fused_Op<mnemonic, [AttrSizedOperandSegments]> {
  let arguments = (ins Fused_Tensor:$input,
                       Fused_Tensor:$residual,
                       Optional<Fused_Tensor>:$bias,
                       Optional<Fused_Tensor>:$gamma,
                       Optional<Fused_Tensor>:$beta,
                       Fused_Epsilon:$eps,
                       UnitAttr:$with_sum);
  let results = (outs Fused_Tensor:$result, Optional<Fused_Tensor>:$sum);
  let assemblyFormat = [{
    $input `,` $residual (`bias` $bias^)? (`gamma` $gamma^)? (`beta` $beta^)?
    oilist(`eps` $eps | `with_sum` $with_sum)
    attr-dict `:` functional-type(operands, results)
  }];
}

def Fused_ResidualLayerNormOp : Fused_ResidualNormOp<"residual_layer_norm"> {
  let summary = "Adds a residual and a bias, then applies layer_norm";
  let description = [{
    layer_norm(x + residual + b), with `gamma`, `beta` and `eps` as in
    `fused.layer_norm`. `residual` has the shape of `input`, and `bias`
    broadcasts. `with_sum` returns the sum too; the norm reads it unrounded.

    ```mlir
    func.func @residual_layer_norm(%x: tensor<?x768xf32>, %r: tensor<?x768xf32>,
        %g: tensor<768xf32>, %b: tensor<768xf32>) -> tensor<?x768xf32> {
      %y = fused.residual_layer_norm %x, %r gamma %g beta %b
          : (tensor<?x768xf32>, tensor<?x768xf32>, tensor<768xf32>, tensor<768xf32>)
          -> tensor<?x768xf32>
      return %y : tensor<?x768xf32>
    }
    ```
  }];
}

def Fused_ResidualRmsNormOp : Fused_ResidualNormOp<"residual_rms_norm"> {
  let summary = "Adds a residual and a bias, then applies rms_norm";
  let description = [{
    rms_norm(x + residual + b), with `gamma`, `beta` and `eps` as in
    `fused.rms_norm`. `residual` has the shape of `input`, and `bias`
    broadcasts. `with_sum` returns the sum too; the norm reads it unrounded.

    ```mlir
    func.func @residual_rms_norm(%x: tensor<?x4096xbf16>, %r: tensor<?x4096xbf16>,
        %g: tensor<4096xbf16>) -> (tensor<?x4096xbf16>, tensor<?x4096xbf16>) {
      %y, %sum = fused.residual_rms_norm %x, %r gamma %g eps 1.0e-6 with_sum
          : (tensor<?x4096xbf16>, tensor<?x4096xbf16>, tensor<4096xbf16>)
          -> (tensor<?x4096xbf16>, tensor<?x4096xbf16>)
      return %y, %sum : tensor<?x4096xbf16>, tensor<?x4096xbf16>
    }
    ```
  }];
}

def Fused_SwigluOp : Fused_Op<"swiglu"> {
  let summary = "Gates one half of the last axis by the other";
  let description = [{
    silu(gate) · up. The last axis, which must be even, splits into [up, gate],
    or [gate, up] with `gate_first`.

    ```mlir
    func.func @swiglu(%x: tensor<?x2048xf32>) -> tensor<?x1024xbf16> {
      %y = fused.swiglu %x gate_first : tensor<?x2048xf32> -> tensor<?x1024xbf16>
      return %y : tensor<?x1024xbf16>
    }
    ```
  }];
  let arguments = (ins Fused_Tensor:$input, UnitAttr:$gate_first);
  let results = (outs Fused_Tensor:$result);
  let assemblyFormat = [{
    $input (`gate_first` $gate_first^)? attr-dict
    `:` type($input) `->` type($result)
  }];
}

def Fused_LoraMatmulOp : Fused_Op<"lora_matmul"> {
  let summary = "A linear layer with a low-rank update";
  let description = [{
    x·W + scale · ((x·A)·B), for `input` `[..., K]`, `weight` `[K, N]`, `down`
    (A) `[K, R]` and `up` (B) `[R, N]`. `scale` is a number or a float value, by
    default 1.

    ```mlir
    func.func @lora_matmul(%x: tensor<?x512xf32>, %w: tensor<512x512xf32>,
        %a: tensor<512x8xf32>, %b: tensor<8x512xf32>) -> tensor<?x512xf32> {
      %y = fused.lora_matmul %x, %w, %a, %b scale 0.5
          : (tensor<?x512xf32>, tensor<512x512xf32>, tensor<512x8xf32>, tensor<8x512xf32>)
          -> tensor<?x512xf32>
      return %y : tensor<?x512xf32>
    }
    ```
  }];
  let arguments = (ins Fused_Tensor:$input,
                       Fused_Tensor:$weight,
                       Fused_Tensor:$down,
                       Fused_Tensor:$up,
                       Optional<Fused_Float>:$dynamic_scale,
                       OptionalAttr<F64Attr>:$scale);
  let results = (outs Fused_Tensor:$result);
  let assemblyFormat = [{
    $input `,` $weight `,` $down `,` $up
    oilist(`scale` custom<Number>($scale, $dynamic_scale))
    attr-dict `:` functional-type(operands, results)
  }];
  let hasFolder = 1;
}

def Fused_AttentionBlockOp
    : Fused_Op<"attention_block", [AttrSizedOperandSegments]> {
  let summary = "Multi-head self-attention with its projections";
  let description = [{
    For `input` `[B, S, E]` and H `heads`:

    1. x·Wqkv + b, with Wqkv `[E, 3·H·D]`, splits into Q, K and V in that order,
       each `[B, S, H·D]` seen as `[B, H, S, D]`.
    2. With `rope`, Q and K are rotated as by `fused.rope`, which `interleaved`
       is passed to.
    3. `fused.attention`, with the scale 1/√D and optionally `causal`. The key
       `mask` `[B, S]` keeps a key where it is true, or at least 0.5; integers
       are read as signed.
    4. The heads are merged, and ·Wout + b, with Wout `[H·D, N]`, gives
       `[B, S, N]`.

    Each bias is optional and broadcasts.

    ```mlir
    func.func @attention_block(%x: tensor<?x?x64xf32>, %wqkv: tensor<64x192xf32>,
        %bqkv: tensor<192xf32>, %wout: tensor<64x64xf32>, %keep: tensor<?x?xi1>)
        -> tensor<?x?x64xf32> {
      %y = fused.attention_block %x qkv(%wqkv, %bqkv) out(%wout) mask %keep heads 4 causal
          : (tensor<?x?x64xf32>, tensor<64x192xf32>, tensor<192xf32>, tensor<64x64xf32>,
             tensor<?x?xi1>) -> tensor<?x?x64xf32>
      return %y : tensor<?x?x64xf32>
    }
    ```
  }];
  let arguments = (ins Fused_Tensor:$input,
                       Fused_Tensor:$qkv_weight, Optional<Fused_Tensor>:$qkv_bias,
                       Fused_Tensor:$out_weight, Optional<Fused_Tensor>:$out_bias,
                       Optional<Frit_Tensor>:$mask,
                       Optional<Fused_Tensor>:$cos, Optional<Fused_Tensor>:$sin,
                       Frit_I64:$heads,
                       UnitAttr:$causal,
                       UnitAttr:$interleaved);
  let results = (outs Fused_Tensor:$result);
  let assemblyFormat = [{
    $input
    `qkv` `(` $qkv_weight (`,` $qkv_bias^)? `)`
    `out` `(` $out_weight (`,` $out_bias^)? `)`
    (`mask` $mask^)? (`rope` `(` $cos^ `,` $sin `)`)?
    `heads` $heads oilist(`causal` $causal | `interleaved` $interleaved)
    attr-dict `:` functional-type(operands, results)
  }];
}

def Fused_TransformerLayerOp
    : Fused_Op<"transformer_layer", [AttrSizedOperandSegments]> {
  let summary = "BERT's post-norm encoder layer";
  let description = [{
    For `input` `[B, S, E]`:

    - h = layer_norm(x + attention_block(x); γ₁, β₁, ε₁)
    - y = layer_norm(h + act(h·Wup + b)·Wdown + b; γ₂, β₂, ε₂)

    `qkv`, `out`, `mask`, `rope`, `heads`, `causal` and `interleaved` are those
    of `fused.attention_block`, with Wout `[H·D, E]`. Wup is `[E, F]` and Wdown
    `[F, E]`. Each bias and each β is optional, and 0 if absent. `act` defaults
    to `gelu`, and `eps1` and `eps2` to 10⁻⁵.

    ```mlir
    func.func @transformer_layer(%x: tensor<?x?x64xf32>, %wqkv: tensor<64x192xf32>,
        %wout: tensor<64x64xf32>, %g1: tensor<64xf32>, %b1: tensor<64xf32>,
        %wup: tensor<64x256xf32>, %wdown: tensor<256x64xf32>, %g2: tensor<64xf32>,
        %b2: tensor<64xf32>, %keep: tensor<?x?xi1>) -> tensor<?x?x64xf32> {
      %y = fused.transformer_layer %x qkv(%wqkv) out(%wout) norm1(%g1, %b1)
          up(%wup) down(%wdown) norm2(%g2, %b2) mask %keep heads 4 act relu
          : (tensor<?x?x64xf32>, tensor<64x192xf32>, tensor<64x64xf32>, tensor<64xf32>,
             tensor<64xf32>, tensor<64x256xf32>, tensor<256x64xf32>, tensor<64xf32>,
             tensor<64xf32>, tensor<?x?xi1>) -> tensor<?x?x64xf32>
      return %y : tensor<?x?x64xf32>
    }
    ```
  }];
  let arguments = (ins Fused_Tensor:$input,
                       Fused_Tensor:$qkv_weight, Optional<Fused_Tensor>:$qkv_bias,
                       Fused_Tensor:$out_weight, Optional<Fused_Tensor>:$out_bias,
                       Fused_Tensor:$gamma1, Optional<Fused_Tensor>:$beta1,
                       Fused_Tensor:$up_weight, Optional<Fused_Tensor>:$up_bias,
                       Fused_Tensor:$down_weight, Optional<Fused_Tensor>:$down_bias,
                       Fused_Tensor:$gamma2, Optional<Fused_Tensor>:$beta2,
                       Optional<Frit_Tensor>:$mask,
                       Optional<Fused_Tensor>:$cos, Optional<Fused_Tensor>:$sin,
                       Frit_I64:$heads,
                       UnitAttr:$causal,
                       UnitAttr:$interleaved,
                       DefaultValuedAttr<Fused_Activation, "Activation::Gelu">:$act,
                       Fused_Epsilon:$eps1,
                       Fused_Epsilon:$eps2);
  let results = (outs Fused_Tensor:$result);
  let assemblyFormat = [{
    $input
    `qkv` `(` $qkv_weight (`,` $qkv_bias^)? `)`
    `out` `(` $out_weight (`,` $out_bias^)? `)`
    `norm1` `(` $gamma1 (`,` $beta1^)? `)`
    `up` `(` $up_weight (`,` $up_bias^)? `)`
    `down` `(` $down_weight (`,` $down_bias^)? `)`
    `norm2` `(` $gamma2 (`,` $beta2^)? `)`
    (`mask` $mask^)? (`rope` `(` $cos^ `,` $sin `)`)?
    `heads` $heads
    oilist(`causal` $causal | `interleaved` $interleaved | `act` $act
           | `eps1` $eps1 | `eps2` $eps2)
    attr-dict `:` functional-type(operands, results)
  }];
}

//===----------------------------------------------------------------------===//
// Recurrences
//===----------------------------------------------------------------------===//

def Fused_SelectiveScanOp : Fused_Op<"selective_scan"> {
  let summary = "Mamba's selective state-space recurrence";
  let description = [{
    Takes `input` (x) and `delta` (Δ) `[B, S, C]`, `decay` (A) `[C, N]`, and
    `write` (P) and `read` (Q) `[B, S, N]`. At each of the S steps:

    - h[c, n] ← exp(Δ[c]·A[c, n]) · h[c, n] + Δ[c]·P[n]·x[c]
    - y[c] = Σₙ Q[n]·h[c, n]

    The state h `[B, C, N]` starts from `state`, or from 0. The results are y
    `[B, S, C]` and the final state, in f32 or f64. Running two halves of a
    sequence with the state passed on equals running it whole.

    ```mlir
    func.func @selective_scan(%x: tensor<2x?x64xf32>, %delta: tensor<2x?x64xf32>,
        %a: tensor<64x16xf32>, %p: tensor<2x?x16xf32>, %q: tensor<2x?x16xf32>,
        %h0: tensor<2x64x16xf32>) -> (tensor<2x?x64xf32>, tensor<2x64x16xf32>) {
      %y, %h = fused.selective_scan %x, %delta, %a, %p, %q state %h0
          : (tensor<2x?x64xf32>, tensor<2x?x64xf32>, tensor<64x16xf32>, tensor<2x?x16xf32>,
             tensor<2x?x16xf32>, tensor<2x64x16xf32>) -> (tensor<2x?x64xf32>, tensor<2x64x16xf32>)
      return %y, %h : tensor<2x?x64xf32>, tensor<2x64x16xf32>
    }
    ```
  }];
  let arguments = (ins Fused_Tensor:$input,
                       Fused_Tensor:$delta,
                       Fused_Tensor:$decay,
                       Fused_Tensor:$write,
                       Fused_Tensor:$read,
                       Optional<Fused_Tensor>:$initial_state);
  let results = (outs Fused_Tensor:$result,
                      Fused_State:$final_state);
  let assemblyFormat = [{
    $input `,` $delta `,` $decay `,` $write `,` $read (`state` $initial_state^)?
    attr-dict `:` functional-type(operands, results)
  }];
}

def Fused_GatedDeltaNetOp : Fused_Op<"gated_delta_net"> {
  let summary = "The gated delta rule, a linear attention";
  let description = [{
    Takes `query` and `key` `[B, S, H, N]`, `value` `[B, S, H, Nv]`, and `gate`
    (g) and `beta` (β) `[B, S, H]`. Each head holds a matrix M, key by value. At
    each of the S steps:

    - M ← exp(g) · M
    - d = β · (v − kᵀM)
    - M ← M + k·dᵀ
    - y = qᵀM / √N

    The state M `[B, H, N, Nv]` starts from `state`, or from 0. The results are
    y `[B, S, H, Nv]` and the final state, in f32 or f64. Running two halves of
    a sequence with the state passed on equals running it whole.

    ```mlir
    func.func @gated_delta_net(%q: tensor<2x?x4x32xbf16>, %k: tensor<2x?x4x32xbf16>,
        %v: tensor<2x?x4x32xbf16>, %g: tensor<2x?x4xf32>, %beta: tensor<2x?x4xbf16>)
        -> (tensor<2x?x4x32xbf16>, tensor<2x4x32x32xf32>) {
      %y, %m = fused.gated_delta_net %q, %k, %v, %g, %beta
          : (tensor<2x?x4x32xbf16>, tensor<2x?x4x32xbf16>, tensor<2x?x4x32xbf16>,
             tensor<2x?x4xf32>, tensor<2x?x4xbf16>) -> (tensor<2x?x4x32xbf16>, tensor<2x4x32x32xf32>)
      return %y, %m : tensor<2x?x4x32xbf16>, tensor<2x4x32x32xf32>
    }
    ```
  }];
  let arguments = (ins Fused_Tensor:$query,
                       Fused_Tensor:$key,
                       Fused_Tensor:$value,
                       Fused_Tensor:$gate,
                       Fused_Tensor:$beta,
                       Optional<Fused_Tensor>:$initial_state);
  let results = (outs Fused_Tensor:$result,
                      Fused_State:$final_state);
  let assemblyFormat = [{
    $query `,` $key `,` $value `,` $gate `,` $beta (`state` $initial_state^)?
    attr-dict `:` functional-type(operands, results)
  }];
}

#endif // FRIT_DIALECTS_FUSED_FUSEDOPS_TD
