// The mean squared error of a small Mamba-like model: projections of the input
// steer a selective scan, and a last one reads it out.

func.func @loss(
    %x: tensor<?x128x8xf32> {frit.name = "x"},
    %target: tensor<?x128x8xf32> {frit.name = "target"},
    %step: tensor<8x8xf32> {frit.name = "step"},
    %rate: tensor<8x4xf32> {frit.name = "rate"},
    %write: tensor<8x4xf32> {frit.name = "write"},
    %read: tensor<8x4xf32> {frit.name = "read"},
    %bias: tensor<4xf32> {frit.name = "bias"},
    %head: tensor<8x8xf32> {frit.name = "head"},
    %weight: f32 {frit.name = "weight"}) -> tensor<f32> {
  %delta = fused.matmul_bias_act %x, %step act sigmoid
      : (tensor<?x128x8xf32>, tensor<8x8xf32>) -> tensor<?x128x8xf32>
  %p = fused.matmul_bias_act %x, %write bias %bias
      : (tensor<?x128x8xf32>, tensor<8x4xf32>, tensor<4xf32>) -> tensor<?x128x4xf32>
  %q = fused.matmul_bias_act %x, %read bias %bias
      : (tensor<?x128x8xf32>, tensor<8x4xf32>, tensor<4xf32>) -> tensor<?x128x4xf32>
  %speed = fused.activation exp %rate : tensor<8x4xf32>
  %decay = fused.activation neg %speed : tensor<8x4xf32>
  %mixed, %state = fused.selective_scan %x, %delta, %decay, %p, %q
      : (tensor<?x128x8xf32>, tensor<?x128x8xf32>, tensor<8x4xf32>, tensor<?x128x4xf32>, tensor<?x128x4xf32>)
      -> (tensor<?x128x8xf32>, tensor<?x8x4xf32>)
  %y = fused.matmul_bias_act %mixed, %head : (tensor<?x128x8xf32>, tensor<8x8xf32>) -> tensor<?x128x8xf32>
  %errors = pw.map (%a = %y, %b = %target) : (tensor<?x128x8xf32>, tensor<?x128x8xf32>) -> tensor<?x128x8xf32> {
    %miss = arith.subf %a, %b : f32
    %square = arith.mulf %miss, %miss : f32
    %share = arith.mulf %square, %weight : f32
    pw.yield %share : f32
  }
  %loss = axis.reduce sum %errors axes [0, 1, 2] : (tensor<?x128x8xf32>) -> tensor<f32>
  return %loss : tensor<f32>
}
