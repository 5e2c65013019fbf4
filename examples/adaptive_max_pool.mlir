// Five maxima of a sequence of any length.
//
//   frit-run examples/adaptive_max_pool.mlir --check --report

func.func @main(
    %x: tensor<4x8x?xf32> {frit.name = "x", seed.shape = [4, 8, 37]})
    -> (tensor<4x8x5xf32> {frit.name = "y"}) {
  %y = fused.adaptive_max_pool %x sizes [5]
      : (tensor<4x8x?xf32>) -> tensor<4x8x5xf32>
  return %y : tensor<4x8x5xf32>
}
