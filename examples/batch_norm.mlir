// Batch norm in training, which also gives the statistics of the batch.
//
//   frit-run examples/batch_norm.mlir --check --report

func.func @main(
    %x: tensor<?x16x7x7xf32> {frit.name = "x", seed.shape = [8, 16, 7, 7]},
    %gamma: tensor<16xf32> {frit.name = "gamma"}, %beta: tensor<16xf32> {frit.name = "beta"})
    -> (tensor<?x16x7x7xf32> {frit.name = "y"}, tensor<16xf32> {frit.name = "mean"},
        tensor<16xf32> {frit.name = "variance"}) {
  %y, %mean, %variance = fused.batch_norm %x gamma %gamma beta %beta axis 1
      : (tensor<?x16x7x7xf32>, tensor<16xf32>, tensor<16xf32>)
      -> (tensor<?x16x7x7xf32>, tensor<16xf32>, tensor<16xf32>)
  return %y, %mean, %variance : tensor<?x16x7x7xf32>, tensor<16xf32>, tensor<16xf32>
}
