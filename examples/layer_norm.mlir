// Layer normalisation of each row.
//
//   frit-run examples/layer_norm.mlir --check --report

func.func @main(
    %x: tensor<64x768xf32> {frit.name = "x"},
    %gamma: tensor<768xf32> {frit.name = "gamma"},
    %beta: tensor<768xf32> {frit.name = "beta"})
    -> (tensor<64x768xf32> {frit.name = "y"}) {
  %y = fused.layer_norm %x gamma %gamma beta %beta eps 1.0e-12
      : (tensor<64x768xf32>, tensor<768xf32>, tensor<768xf32>)
      -> tensor<64x768xf32>
  return %y : tensor<64x768xf32>
}
