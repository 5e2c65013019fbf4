// A residual convolution block in TOSA. docs/embedding.md shows how to compile it.
func.func @main(%x: tensor<2x8x8x4xf32>, %w: tensor<4x3x3x4xf32>, %b: tensor<4xf32>,
                %dw: tensor<3x3x4x2xf32>, %db: tensor<8xf32>) -> tensor<2x2x2x8xf32> {
  %zero = "tosa.const"() {values = dense<0.0> : tensor<1xf32>} : () -> tensor<1xf32>
  %c = tosa.conv2d %x, %w, %b, %zero, %zero
      {acc_type = f32, pad = array<i64: 1, 1, 1, 1>, stride = array<i64: 1, 1>, dilation = array<i64: 1, 1>}
      : (tensor<2x8x8x4xf32>, tensor<4x3x3x4xf32>, tensor<4xf32>, tensor<1xf32>, tensor<1xf32>) -> tensor<2x8x8x4xf32>
  %r = tosa.clamp %c {min_val = 0.0 : f32, max_val = 6.0 : f32} : (tensor<2x8x8x4xf32>) -> tensor<2x8x8x4xf32>
  %s = tosa.add %r, %x : (tensor<2x8x8x4xf32>, tensor<2x8x8x4xf32>) -> tensor<2x8x8x4xf32>
  %d = tosa.depthwise_conv2d %s, %dw, %db, %zero, %zero
      {acc_type = f32, pad = array<i64: 0, 1, 0, 1>, stride = array<i64: 2, 2>, dilation = array<i64: 1, 1>}
      : (tensor<2x8x8x4xf32>, tensor<3x3x4x2xf32>, tensor<8xf32>, tensor<1xf32>, tensor<1xf32>) -> tensor<2x4x4x8xf32>
  %g = tosa.sigmoid %d : (tensor<2x4x4x8xf32>) -> tensor<2x4x4x8xf32>
  %p = tosa.max_pool2d %g {kernel = array<i64: 2, 2>, stride = array<i64: 2, 2>, pad = array<i64: 0, 0, 0, 0>}
      : (tensor<2x4x4x8xf32>) -> tensor<2x2x2x8xf32>
  return %p : tensor<2x2x2x8xf32>
}
