// One BERT encoder layer with four heads. `keep` is true for the keys to attend to.
//
//   frit-run examples/transformer_layer.mlir --check --report

func.func @main(
    %x: tensor<2x64x256xf32> {frit.name = "x"},
    %wqkv: tensor<256x768xf32> {frit.name = "wqkv", seed.std = 0.0625},
    %bqkv: tensor<768xf32> {frit.name = "bqkv", seed.std = 0.0625},
    %wout: tensor<256x256xf32> {frit.name = "wout", seed.std = 0.0625},
    %bout: tensor<256xf32> {frit.name = "bout", seed.std = 0.0625},
    %gamma1: tensor<256xf32> {frit.name = "gamma1"},
    %beta1: tensor<256xf32> {frit.name = "beta1"},
    %wup: tensor<256x1024xf32> {frit.name = "wup", seed.std = 0.0625},
    %bup: tensor<1024xf32> {frit.name = "bup", seed.std = 0.0625},
    %wdown: tensor<1024x256xf32> {frit.name = "wdown", seed.std = 0.03125},
    %bdown: tensor<256xf32> {frit.name = "bdown", seed.std = 0.0625},
    %gamma2: tensor<256xf32> {frit.name = "gamma2"},
    %beta2: tensor<256xf32> {frit.name = "beta2"},
    %keep: tensor<2x64xi1> {frit.name = "keep"})
    -> (tensor<2x64x256xf32> {frit.name = "y"}) {
  %y = fused.transformer_layer %x
      qkv(%wqkv, %bqkv) out(%wout, %bout) norm1(%gamma1, %beta1)
      up(%wup, %bup) down(%wdown, %bdown) norm2(%gamma2, %beta2)
      mask %keep heads 4 eps1 1.0e-12 eps2 1.0e-12
      : (tensor<2x64x256xf32>, tensor<256x768xf32>, tensor<768xf32>,
         tensor<256x256xf32>, tensor<256xf32>, tensor<256xf32>, tensor<256xf32>,
         tensor<256x1024xf32>, tensor<1024xf32>, tensor<1024x256xf32>, tensor<256xf32>,
         tensor<256xf32>, tensor<256xf32>, tensor<2x64xi1>)
      -> tensor<2x64x256xf32>
  return %y : tensor<2x64x256xf32>
}
