// Batch norm in training, which also gives the statistics of the batch.
//
//   frit-run examples/batch_norm.mlir --check --report

func.func @main(
    %x: tensor<8x16x7x7xf32> {frit.name = "x"},
    %gamma: tensor<16xf32> {frit.name = "gamma"}, %beta: tensor<16xf32> {frit.name = "beta"})
    -> (tensor<8x16x7x7xf32> {frit.name = "y"}, tensor<16xf32> {frit.name = "mean"},
        tensor<16xf32> {frit.name = "variance"}) {
  %y, %mean, %variance = fused.batch_norm %x gamma %gamma beta %beta axis 1
      : (tensor<8x16x7x7xf32>, tensor<16xf32>, tensor<16xf32>)
      -> (tensor<8x16x7x7xf32>, tensor<16xf32>, tensor<16xf32>)
  return %y, %mean, %variance : tensor<8x16x7x7xf32>, tensor<16xf32>, tensor<16xf32>
}
