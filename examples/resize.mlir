// Shrinks images, with a filter that widens to prevent aliasing.
//
//   frit-run examples/resize.mlir --check --report

func.func @main(
    %x: tensor<?x75x100xf32> {frit.name = "x", seed.shape = [3, 75, 100]})
    -> (tensor<?x32x32xf32> {frit.name = "y"}) {
  %y = fused.resize linear %x sizes [32, 32] antialias exclude_outside
      : (tensor<?x75x100xf32>) -> tensor<?x32x32xf32>
  return %y : tensor<?x32x32xf32>
}
