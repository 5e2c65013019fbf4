// GELU of each element.
//
//   frit-run examples/activation.mlir --check --report

func.func @main(
    %x: tensor<64x256xf32> {frit.name = "x"})
    -> (tensor<64x256xf32> {frit.name = "y"}) {
  %y = fused.activation gelu %x : tensor<64x256xf32>
  return %y : tensor<64x256xf32>
}
