// RMS normalisation of each row, in bf16.
//
//   frit-run examples/rms_norm.mlir --check --report

func.func @main(
    %x: tensor<64x1024xbf16> {frit.name = "x"},
    %gamma: tensor<1024xbf16> {frit.name = "gamma"})
    -> (tensor<64x1024xbf16> {frit.name = "y"}) {
  %y = fused.rms_norm %x gamma %gamma eps 1.0e-6
      : (tensor<64x1024xbf16>, tensor<1024xbf16>)
      -> tensor<64x1024xbf16>
  return %y : tensor<64x1024xbf16>
}
