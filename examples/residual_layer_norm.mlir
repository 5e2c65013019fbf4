// Adds a residual and a bias, and normalises each row.
//
//   frit-run examples/residual_layer_norm.mlir --check --report

func.func @main(
    %x: tensor<64x768xf32> {frit.name = "x"},
    %residual: tensor<64x768xf32> {frit.name = "residual"},
    %bias: tensor<768xf32> {frit.name = "bias"},
    %gamma: tensor<768xf32> {frit.name = "gamma"},
    %beta: tensor<768xf32> {frit.name = "beta"})
    -> (tensor<64x768xf32> {frit.name = "y"}) {
  %y = fused.residual_layer_norm %x, %residual bias %bias gamma %gamma beta %beta
      : (tensor<64x768xf32>, tensor<64x768xf32>, tensor<768xf32>, tensor<768xf32>,
         tensor<768xf32>)
      -> tensor<64x768xf32>
  return %y : tensor<64x768xf32>
}
