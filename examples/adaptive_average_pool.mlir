// Brings feature maps of any size to 7 by 7, as VGG does before its classifier.
//
//   frit-run examples/adaptive_average_pool.mlir --check --report

func.func @main(
    %x: tensor<1x8x?x?xf32> {frit.name = "x", seed.shape = [1, 8, 10, 23]})
    -> (tensor<1x8x7x7xf32> {frit.name = "y"}) {
  %y = fused.adaptive_average_pool %x sizes [7, 7]
      : (tensor<1x8x?x?xf32>) -> tensor<1x8x7x7xf32>
  return %y : tensor<1x8x7x7xf32>
}
