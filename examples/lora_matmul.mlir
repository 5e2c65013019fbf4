// A linear layer with a rank-8 adapter, whose strength is chosen at run time.
//
//   frit-run examples/lora_matmul.mlir --check --report

func.func @main(
    %x: tensor<64x256xf32> {frit.name = "x"},
    %w: tensor<256x256xf32> {frit.name = "w", seed.std = 0.0625},
    %a: tensor<256x8xf32> {frit.name = "a", seed.std = 0.0625},
    %b: tensor<8x256xf32> {frit.name = "b"},
    %scale: f32 {frit.name = "scale", seed.value = 0.5})
    -> (tensor<64x256xf32> {frit.name = "y"}) {
  %y = fused.lora_matmul %x, %w, %a, %b scale %scale
      : (tensor<64x256xf32>, tensor<256x256xf32>, tensor<256x8xf32>, tensor<8x256xf32>,
         f32)
      -> tensor<64x256xf32>
  return %y : tensor<64x256xf32>
}
