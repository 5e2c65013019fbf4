// The mean squared error of a frozen linear layer with a low-rank adapter.

func.func @loss(
    %x: tensor<?x32xf32> {frit.name = "x"},
    %target: tensor<?x24xf32> {frit.name = "target"},
    %w: tensor<32x24xf32> {frit.name = "w"},
    %down: tensor<32x4xf32> {frit.name = "down"},
    %up: tensor<4x24xf32> {frit.name = "up"},
    %weight: f32 {frit.name = "weight"}) -> tensor<f32> {
  %y = fused.lora_matmul %x, %w, %down, %up
      : (tensor<?x32xf32>, tensor<32x24xf32>, tensor<32x4xf32>, tensor<4x24xf32>) -> tensor<?x24xf32>
  %errors = pw.map (%a = %y, %b = %target) : (tensor<?x24xf32>, tensor<?x24xf32>) -> tensor<?x24xf32> {
    %miss = arith.subf %a, %b : f32
    %square = arith.mulf %miss, %miss : f32
    %share = arith.mulf %square, %weight : f32
    pw.yield %share : f32
  }
  %loss = axis.reduce sum %errors axes [0, 1] : (tensor<?x24xf32>) -> tensor<f32>
  return %loss : tensor<f32>
}
