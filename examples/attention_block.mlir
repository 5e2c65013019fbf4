// Causal self-attention with four heads, rotary positions and both projections.
//
//   frit-run examples/attention_block.mlir --check --report

func.func @main(
    %x: tensor<2x32x256xf32> {frit.name = "x"},
    %wqkv: tensor<256x768xf32> {frit.name = "wqkv", seed.std = 0.0625},
    %bqkv: tensor<768xf32> {frit.name = "bqkv", seed.std = 0.0625},
    %wout: tensor<256x256xf32> {frit.name = "wout", seed.std = 0.0625},
    %cos: tensor<32x32xf32> {frit.name = "cos", seed.range = [-1.0, 1.0]},
    %sin: tensor<32x32xf32> {frit.name = "sin", seed.range = [-1.0, 1.0]})
    -> (tensor<2x32x256xf32> {frit.name = "y"}) {
  %y = fused.attention_block %x qkv(%wqkv, %bqkv) out(%wout)
      rope(%cos, %sin) heads 4 causal
      : (tensor<2x32x256xf32>, tensor<256x768xf32>, tensor<768xf32>,
         tensor<256x256xf32>, tensor<32x32xf32>, tensor<32x32xf32>)
      -> tensor<2x32x256xf32>
  return %y : tensor<2x32x256xf32>
}
