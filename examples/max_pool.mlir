// The pooling of a ResNet's stem, which halves each side.
//
//   frit-run examples/max_pool.mlir --check --report

func.func @main(
    %x: tensor<?x8x28x28xf32> {frit.name = "x", seed.shape = [2, 8, 28, 28]})
    -> (tensor<?x8x14x14xf32> {frit.name = "y"}) {
  %y = fused.max_pool %x window [3, 3] strides [2, 2] low [1, 1] high [1, 1]
      : (tensor<?x8x28x28xf32>) -> tensor<?x8x14x14xf32>
  return %y : tensor<?x8x14x14xf32>
}
