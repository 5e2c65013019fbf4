// The ops and attributes that this release adds, with each of their keywords.

!v = tensor<4xf32>
!ids = tensor<4xi32>

func.func @check(%x: !v, %ids: !ids {seed.range = [1, 3]}) -> (!v, !v) {
  %rows = view.gather %x[%ids] axes [0] {view.strict} : (!v, !ids) -> !v
  %y = pw.map (%a = %x, %i = %ids) : (!v, !ids) -> !v {
    %zero = arith.constant 0 : i32
    %ok = arith.cmpi sgt, %i, %zero : i32
    %b = pw.check %a if %ok else "an id is not positive" : f32
    %c = pw.check %b if %ok else out_of_range "an id is out of range" : f32
    pw.yield %c : f32
  }
  return %rows, %y : !v, !v
}

!image = tensor<2x4x6xf32>
!short = tensor<2x4x3xf32>
!places = tensor<2x4x3xi64>

func.func @convolutions(%x: !image, %w: tensor<4x2x3xf32>, %b: !v, %u: tensor<3x4x2xf32>)
    -> (tensor<2x4x2xf32>, tensor<2x9x1xf32>) {
  %grouped = fused.convolution %x, %w bias %b strides [2] low [1] high [0] dilations [2] groups 2
      : (!image, tensor<4x2x3xf32>, !v) -> tensor<2x4x2xf32>
  %spread = fused.convolution %x, %u input_dilations [2] sizes [9] batch_groups 2 flip [0]
      input_axes [0, 1, 2] weight_axes [2, 1, 0] result_axes [2, 0, 1]
      : (!image, tensor<3x4x2xf32>) -> tensor<2x9x1xf32>
  return %grouped, %spread : tensor<2x4x2xf32>, tensor<2x9x1xf32>
}

func.func @pools(%x: !image, %ids: !ids) -> (!short, !places, tensor<3xi32>, !short, !image) {
  %max, %where = fused.max_pool %x window [3] strides [2] axes [2] ceil with_positions
      : (!image) -> (!short, !places)
  %bits = fused.max_pool %ids window [2] unsigned : (!ids) -> tensor<3xi32>
  %mean = fused.average_pool %x window [3] strides [2] low [1] count_padding : (!image) -> !short
  %back = fused.average_pool %mean window [2] strides [2] divisor 3 transposed sizes [6]
      : (!short) -> !image
  return %max, %where, %bits, %mean, %back : !short, !places, tensor<3xi32>, !short, !image
}

func.func @adaptive_pools(%x: tensor<2x4x7xf32>) -> (!short, !places, !short, !image) {
  %max, %where = fused.adaptive_max_pool %x sizes [3] axes [2] with_positions
      : (tensor<2x4x7xf32>) -> (!short, !places)
  %mean = fused.adaptive_average_pool %x sizes [3] : (tensor<2x4x7xf32>) -> !short
  %back = fused.adaptive_average_pool %mean sizes [6] transposed : (!short) -> !image
  return %max, %where, %mean, %back : !short, !places, !short, !image
}

func.func @batch_norms(%x: !image, %gamma: !v, %beta: !v) -> (!image, !v, !v, !image) {
  %y, %mean, %variance = fused.batch_norm %x gamma %gamma beta %beta axis 1
      : (!image, !v, !v) -> (!image, !v, !v)
  %z = fused.batch_norm %x mean %mean variance %variance axis 1 eps 0.25 : (!image, !v, !v) -> !image
  return %y, %mean, %variance, %z : !image, !v, !v, !image
}

func.func @resizes(%x: !image) -> (!short, !short, !short) {
  %a = fused.resize nearest %x sizes [3] axes [2] scales [0.6] coordinates asymmetric rounding ceil
      : (!image) -> !short
  %b = fused.resize linear %x sizes [3] coordinates align_corners : (!image) -> !short
  %c = fused.resize cubic %x sizes [3] cubic_a -0.5 exclude_outside antialias : (!image) -> !short
  return %a, %b, %c : !short, !short, !short
}

func.func @random(%key: tensor<2xi32>) -> (!ids, !ids) {
  %low, %high = fused.random_bits %key sizes [4] stream 7 : (tensor<2xi32>) -> (!ids, !ids)
  return %low, %high : !ids, !ids
}

func.func @sorts(%x: !v, %ids: !ids) -> (!v, !ids, tensor<2xi32>, tensor<2xi64>) {
  %a, %i = axis.sort %x axis 0 : !v -> !v, !ids
  %b, %j = axis.sort descending unsigned %ids axis 0 first 2 : !ids -> tensor<2xi32>, tensor<2xi64>
  return %a, %i, %b, %j : !v, !ids, tensor<2xi32>, tensor<2xi64>
}
