// A scan that is long enough to split, and a map that moves into it.

func.func @doubled_sums(%x: tensor<8193xf32>, %h: tensor<f32>) -> tensor<8193xf32> {
  %sums:2 = axis.scan axis 0 (%xt = %x) init (%s = %h) : (tensor<8193xf32>, tensor<f32>) -> (tensor<8193xf32>, tensor<f32>) {
    %next = pw.map (%a = %s, %b = %xt) : (tensor<f32>, tensor<f32>) -> tensor<f32> {
      %c = arith.addf %a, %b : f32
      pw.yield %c : f32
    }
    axis.yield %next, %next : tensor<f32>, tensor<f32>
  }
  %y = pw.map (%a = %sums#0) : (tensor<8193xf32>) -> tensor<8193xf32> {
    %c = arith.addf %a, %a : f32
    pw.yield %c : f32
  }
  return %y : tensor<8193xf32>
}
