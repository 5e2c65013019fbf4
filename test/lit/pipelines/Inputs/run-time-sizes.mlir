// Masks, divisions by sizes, indices from data and a split reduction.

func.func @movement(%x: tensor<?x?xf32>, %low: index, %c: f32) -> (tensor<?x?xf32>, tensor<f32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %p = view.pad %x low [%low, 1] high [2, 0] fill %c : tensor<?x?xf32> -> tensor<?x?xf32>
  %n = tensor.dim %p, %c0 : tensor<?x?xf32>
  %m = tensor.dim %p, %c1 : tensor<?x?xf32>
  %f = view.flip %p axes [0] : tensor<?x?xf32>
  %y = view.reshape %f to [%m, %n] : tensor<?x?xf32> -> tensor<?x?xf32>
  %s = axis.reduce sum %y axes [0, 1] : (tensor<?x?xf32>) -> tensor<f32>
  return %y, %s : tensor<?x?xf32>, tensor<f32>
}

func.func @lookup(%table: tensor<?x16xf16>, %ids: tensor<?x16xi32>, %w: tensor<16x?xf16>) -> tensor<?x?xf16> {
  %rows = view.gather %table[%ids] axes [0] : (tensor<?x16xf16>, tensor<?x16xi32>) -> tensor<?x16xf16>
  %p = axis.contract %rows, %w over [1] x [0] : (tensor<?x16xf16>, tensor<16x?xf16>) -> tensor<?x?xf16>
  %y = fused.softmax %p axis 1 : tensor<?x?xf16>
  return %y : tensor<?x?xf16>
}
