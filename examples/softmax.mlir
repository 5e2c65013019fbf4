// Softmax of each row. One compiled module serves every size.
//
//   frit-run examples/softmax.mlir --check --report

func.func @main(
    %x: tensor<?x?xf32> {frit.name = "x", seed.shape = [33, 1000]})
    -> (tensor<?x?xf32> {frit.name = "y"}) {
  %y = fused.softmax %x axis 1 : tensor<?x?xf32>
  return %y : tensor<?x?xf32>
}
