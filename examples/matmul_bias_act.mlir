// A linear layer and GELU in f16. The product accumulates in f32.
//
//   frit-run examples/matmul_bias_act.mlir --check --report

func.func @main(
    %x: tensor<128x256xf16> {frit.name = "x"},
    %w: tensor<256x384xf16> {frit.name = "w", seed.std = 0.0625},
    %b: tensor<384xf16> {frit.name = "b"})
    -> (tensor<128x384xf16> {frit.name = "y"}) {
  %y = fused.matmul_bias_act %x, %w bias %b act gelu
      : (tensor<128x256xf16>, tensor<256x384xf16>, tensor<384xf16>)
      -> tensor<128x384xf16>
  return %y : tensor<128x384xf16>
}
