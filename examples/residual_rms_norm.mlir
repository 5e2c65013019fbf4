// A pre-norm model's step: the new residual stream, and its normalised form.
//
//   frit-run examples/residual_rms_norm.mlir --check --report

func.func @main(
    %x: tensor<64x1024xf32> {frit.name = "x"},
    %residual: tensor<64x1024xf32> {frit.name = "residual"},
    %gamma: tensor<1024xf32> {frit.name = "gamma"})
    -> (tensor<64x1024xf32> {frit.name = "y"},
        tensor<64x1024xf32> {frit.name = "sum"}) {
  %y, %sum = fused.residual_rms_norm %x, %residual gamma %gamma eps 1.0e-6 with_sum
      : (tensor<64x1024xf32>, tensor<64x1024xf32>, tensor<1024xf32>)
      -> (tensor<64x1024xf32>, tensor<64x1024xf32>)
  return %y, %sum : tensor<64x1024xf32>, tensor<64x1024xf32>
}
