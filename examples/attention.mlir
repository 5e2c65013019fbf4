// Causal attention in f16, with four query heads to each key head.
//
//   frit-run examples/attention.mlir --check --report

func.func @main(
    %q: tensor<1x8x96x64xf16> {frit.name = "q"},
    %k: tensor<1x2x96x64xf16> {frit.name = "k"},
    %v: tensor<1x2x96x64xf16> {frit.name = "v"})
    -> (tensor<1x8x96x64xf16> {frit.name = "y"}) {
  %y = fused.attention %q, %k, %v causal
      : (tensor<1x8x96x64xf16>, tensor<1x2x96x64xf16>, tensor<1x2x96x64xf16>)
      -> tensor<1x8x96x64xf16>
  return %y : tensor<1x8x96x64xf16>
}
