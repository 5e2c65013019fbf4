// Gates the first half of each row by the second, and casts to bf16.
//
//   frit-run examples/swiglu.mlir --check --report

func.func @main(
    %x: tensor<64x1024xf32> {frit.name = "x"})
    -> (tensor<64x512xbf16> {frit.name = "y"}) {
  %y = fused.swiglu %x : tensor<64x1024xf32> -> tensor<64x512xbf16>
  return %y : tensor<64x512xbf16>
}
