// Rotates the first 32 of each head's 64 features by position.
//
//   frit-run examples/rope.mlir --check --report

func.func @main(
    %x: tensor<2x4x48x64xf32> {frit.name = "x"},
    %cos: tensor<48x16xf32> {frit.name = "cos", seed.range = [-1.0, 1.0]},
    %sin: tensor<48x16xf32> {frit.name = "sin", seed.range = [-1.0, 1.0]})
    -> (tensor<2x4x48x64xf32> {frit.name = "y"}) {
  %y = fused.rope %x, %cos, %sin
      : (tensor<2x4x48x64xf32>, tensor<48x16xf32>, tensor<48x16xf32>)
      -> tensor<2x4x48x64xf32>
  return %y : tensor<2x4x48x64xf32>
}
