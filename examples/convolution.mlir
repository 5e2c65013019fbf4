// A strided convolution with channels last, and the transposed one that returns to its size.
//
//   frit-run examples/convolution.mlir --check --report

func.func @main(
    %x: tensor<2x14x14x16xf32> {frit.name = "x"},
    %w: tensor<32x16x3x3xf32> {frit.name = "w"}, %b: tensor<32xf32> {frit.name = "b"})
    -> (tensor<2x14x14x16xf32> {frit.name = "y"}) {
  %h = fused.convolution %x, %w bias %b strides [2, 2] low [1, 1] high [1, 1]
      input_axes [0, 3, 1, 2] result_axes [0, 3, 1, 2]
      : (tensor<2x14x14x16xf32>, tensor<32x16x3x3xf32>, tensor<32xf32>) -> tensor<2x7x7x32xf32>
  %y = fused.convolution %h, %w input_dilations [2, 2] low [1, 1] sizes [14, 14] flip [0, 1]
      input_axes [0, 3, 1, 2] weight_axes [1, 0, 2, 3] result_axes [0, 3, 1, 2]
      : (tensor<2x7x7x32xf32>, tensor<32x16x3x3xf32>) -> tensor<2x14x14x16xf32>
  return %y : tensor<2x14x14x16xf32>
}
