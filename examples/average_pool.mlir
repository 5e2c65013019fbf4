// Smooths images with channels last. The padding does not count, so the edges stay as bright.
//
//   frit-run examples/average_pool.mlir --check --report

func.func @main(
    %x: tensor<?x14x14x8xf32> {frit.name = "x", seed.shape = [2, 14, 14, 8]})
    -> (tensor<?x14x14x8xf32> {frit.name = "y"}) {
  %y = fused.average_pool %x window [3, 3] low [1, 1] high [1, 1] axes [1, 2]
      : (tensor<?x14x14x8xf32>) -> tensor<?x14x14x8xf32>
  return %y : tensor<?x14x14x8xf32>
}
