// RUN: frit-opt %s --split-input-file --verify-diagnostics

func.func @convolution_ranks(%x: tensor<1x4x8xf32>, %w: tensor<6x4xf32>) {
  // expected-error @+1 {{expected 'input' and 'weight' of one rank, at least 2, found 3 and 2}}
  fused.convolution %x, %w : (tensor<1x4x8xf32>, tensor<6x4xf32>) -> tensor<1x6x6xf32>
  return
}

// -----

func.func @weight_type(%x: tensor<1x4x8xf32>, %w: tensor<6x4x3xf16>) {
  // expected-error @+1 {{expected 'weight' to have the first operand's element type f32, found f16}}
  fused.convolution %x, %w : (tensor<1x4x8xf32>, tensor<6x4x3xf16>) -> tensor<1x6x6xf32>
  return
}

// -----

func.func @bias_kind(%x: tensor<1x4x8xf32>, %w: tensor<6x4x3xf32>, %b: tensor<6xi32>) {
  // expected-error @+1 {{expected 'bias' to hold integers if and only if 'input' does, found i32 and f32}}
  fused.convolution %x, %w bias %b : (tensor<1x4x8xf32>, tensor<6x4x3xf32>, tensor<6xi32>) -> tensor<1x6x6xf32>
  return
}

// -----

func.func @bias_length(%x: tensor<1x4x8xf32>, %w: tensor<6x4x3xf32>, %b: tensor<5xf32>) {
  // expected-error @+1 {{expected 'bias' to be [O] with O = 6 as in 'weight', found tensor<5xf32>}}
  fused.convolution %x, %w bias %b : (tensor<1x4x8xf32>, tensor<6x4x3xf32>, tensor<5xf32>) -> tensor<1x6x6xf32>
  return
}

// -----

func.func @narrower_result(%x: tensor<1x4x8xi16>, %w: tensor<6x4x3xi16>) {
  // expected-error @+1 {{expected result #0 to hold i16 or wider integers, found i8}}
  fused.convolution %x, %w : (tensor<1x4x8xi16>, tensor<6x4x3xi16>) -> tensor<1x6x6xi8>
  return
}

// -----

func.func @integer_result(%x: tensor<1x4x8xf32>, %w: tensor<6x4x3xf32>) {
  // expected-error @+1 {{expected result #0 to hold floats, found i32}}
  fused.convolution %x, %w : (tensor<1x4x8xf32>, tensor<6x4x3xf32>) -> tensor<1x6x6xi32>
  return
}

// -----

func.func @result_extent(%x: tensor<1x4x8xf32>, %w: tensor<6x4x3xf32>) {
  // expected-error @+1 {{expected result #0 to be [1, 6, 3], found tensor<1x6x6xf32>}}
  fused.convolution %x, %w strides [2] : (tensor<1x4x8xf32>, tensor<6x4x3xf32>) -> tensor<1x6x6xf32>
  return
}

// -----

func.func @channels(%x: tensor<1x4x8xf32>, %w: tensor<6x4x3xf32>) {
  // expected-error @+1 {{expected 'weight' to read 2 channels, found 4}}
  fused.convolution %x, %w groups 2 : (tensor<1x4x8xf32>, tensor<6x4x3xf32>) -> tensor<1x6x6xf32>
  return
}

// -----

func.func @groups_of_the_input(%x: tensor<1x4x8xf32>, %w: tensor<6x4x3xf32>) {
  // expected-error @+1 {{expected the channels of 'input' to be a multiple of 3 groups, found 4}}
  fused.convolution %x, %w groups 3 : (tensor<1x4x8xf32>, tensor<6x4x3xf32>) -> tensor<1x6x6xf32>
  return
}

// -----

func.func @groups_of_the_result(%x: tensor<1x4x8xf32>, %w: tensor<6x1x3xf32>) {
  // expected-error @+1 {{expected the channels of the result to be a multiple of 4 groups, found 6}}
  fused.convolution %x, %w groups 4 : (tensor<1x4x8xf32>, tensor<6x1x3xf32>) -> tensor<1x6x6xf32>
  return
}

// -----

func.func @groups_of_the_batch(%x: tensor<1x4x8xf32>, %w: tensor<6x4x3xf32>) {
  // expected-error @+1 {{expected the batch of 'input' to be a multiple of 2 groups, found 1}}
  fused.convolution %x, %w batch_groups 2 : (tensor<1x4x8xf32>, tensor<6x4x3xf32>) -> tensor<1x6x6xf32>
  return
}

// -----

func.func @no_groups(%x: tensor<1x4x8xf32>, %w: tensor<6x4x3xf32>) {
  // expected-error @+1 {{expected 'groups' to be positive, found 0}}
  fused.convolution %x, %w groups 0 : (tensor<1x4x8xf32>, tensor<6x4x3xf32>) -> tensor<1x6x6xf32>
  return
}

// -----

func.func @both_groups(%x: tensor<1x4x8xf32>, %w: tensor<6x4x3xf32>) {
  // expected-error @+1 {{expected 'groups' or 'batch_groups', found both}}
  fused.convolution %x, %w groups 2 batch_groups 2 : (tensor<1x4x8xf32>, tensor<6x4x3xf32>) -> tensor<1x6x6xf32>
  return
}

// -----

func.func @list_length(%x: tensor<1x4x8xf32>, %w: tensor<6x4x3xf32>) {
  // expected-error @+1 {{expected 1 entries in 'strides', found [1, 1]}}
  fused.convolution %x, %w strides [1, 1] : (tensor<1x4x8xf32>, tensor<6x4x3xf32>) -> tensor<1x6x6xf32>
  return
}

// -----

func.func @zero_dilation(%x: tensor<1x4x8xf32>, %w: tensor<6x4x3xf32>) {
  // expected-error @+1 {{expected 'input_dilations' to be from 1 to 2^48, found [0]}}
  fused.convolution %x, %w input_dilations [0] : (tensor<1x4x8xf32>, tensor<6x4x3xf32>) -> tensor<1x6x6xf32>
  return
}

// -----

func.func @missing_value(%x: tensor<1x4x8xf32>, %w: tensor<6x4x3xf32>) {
  // expected-error @+1 {{expected a value for each ? in 'low' [?], found 0}}
  fused.convolution %x, %w {static_low = array<i64: -9223372036854775808>} : (tensor<1x4x8xf32>, tensor<6x4x3xf32>) -> tensor<1x6x6xf32>
  return
}

// -----

func.func @huge_span(%x: tensor<1x4x8xf32>, %w: tensor<6x4x3xf32>) {
  // expected-error @+1 {{expected a span of at most 2^48, found 3 steps of 281474976710656}}
  fused.convolution %x, %w dilations [281474976710656] : (tensor<1x4x8xf32>, tensor<6x4x3xf32>) -> tensor<1x6x6xf32>
  return
}

// -----

func.func @no_taps(%x: tensor<1x4x8xf32>, %w: tensor<6x4x0xf32>) {
  // expected-error @+1 {{expected a window of at least one tap, found 0}}
  fused.convolution %x, %w : (tensor<1x4x8xf32>, tensor<6x4x0xf32>) -> tensor<1x6x6xf32>
  return
}

// -----

func.func @no_room(%x: tensor<1x4x8xf32>, %w: tensor<6x4x3xf32>) {
  // expected-error @+1 {{expected room for a window that spans 3, found a padded extent of 2}}
  fused.convolution %x, %w low [-3] high [-3] : (tensor<1x4x8xf32>, tensor<6x4x3xf32>) -> tensor<1x6x6xf32>
  return
}

// -----

func.func @high_and_sizes(%x: tensor<1x4x8xf32>, %w: tensor<6x4x3xf32>) {
  // expected-error @+1 {{expected 'high' or 'sizes', found both}}
  fused.convolution %x, %w high [0] sizes [6] : (tensor<1x4x8xf32>, tensor<6x4x3xf32>) -> tensor<1x6x6xf32>
  return
}

// -----

func.func @layout(%x: tensor<1x4x8xf32>, %w: tensor<6x4x3xf32>) {
  // expected-error @+1 {{expected 'result_axes' to be 3 distinct axes below 3, found [0, 1, 1]}}
  fused.convolution %x, %w result_axes [0, 1, 1] : (tensor<1x4x8xf32>, tensor<6x4x3xf32>) -> tensor<1x6x6xf32>
  return
}

// -----

func.func @flip(%x: tensor<1x4x8xf32>, %w: tensor<6x4x3xf32>) {
  // expected-error @+1 {{expected 'flip' to be 1 distinct axes below 1, found [1]}}
  fused.convolution %x, %w flip [1] : (tensor<1x4x8xf32>, tensor<6x4x3xf32>) -> tensor<1x6x6xf32>
  return
}

// -----

func.func @window_rank(%x: tensor<1x4x8xf32>) {
  // expected-error @+1 {{expected from 1 to 3 entries in 'window', found 4}}
  fused.max_pool %x window [1, 1, 1, 1] : (tensor<1x4x8xf32>) -> tensor<1x4x8xf32>
  return
}

// -----

func.func @axes_order(%x: tensor<1x4x8xf32>) {
  // expected-error @+1 {{expected 'axes' in increasing order, found [2, 1]}}
  fused.max_pool %x window [1, 1] axes [2, 1] : (tensor<1x4x8xf32>) -> tensor<1x4x8xf32>
  return
}

// -----

func.func @unsigned_floats(%x: tensor<1x4x8xf32>) {
  // expected-error @+1 {{expected integers with 'unsigned', found f32}}
  fused.max_pool %x window [1] unsigned : (tensor<1x4x8xf32>) -> tensor<1x4x8xf32>
  return
}

// -----

func.func @no_positions(%x: tensor<1x4x8xf32>) {
  // expected-error @+1 {{expected 2 result(s), found 1}}
  fused.max_pool %x window [1] with_positions : (tensor<1x4x8xf32>) -> tensor<1x4x8xf32>
  return
}

// -----

func.func @wider_maxima(%x: tensor<8xi8>) {
  // expected-error @+1 {{expected result #0 to hold i8, found i32}}
  fused.max_pool %x window [1] : (tensor<8xi8>) -> tensor<8xi32>
  return
}

// -----

func.func @divisor(%x: tensor<1x4x8xf32>) {
  // expected-error @+1 {{expected a 'divisor' other than 0, found 0}}
  fused.average_pool %x window [1] divisor 0 : (tensor<1x4x8xf32>) -> tensor<1x4x8xf32>
  return
}

// -----

func.func @transposed(%x: tensor<1x4x8xf32>) {
  // expected-error @+1 {{expected both 'transposed' and 'sizes', found only one}}
  fused.average_pool %x window [1] transposed : (tensor<1x4x8xf32>) -> tensor<1x4x8xf32>
  return
}

// -----

func.func @windows_of_the_transposed(%x: tensor<5xf32>) {
  // expected-error @+1 {{expected an element for each of 1 windows, found 5}}
  fused.average_pool %x window [2] transposed sizes [2] : (tensor<5xf32>) -> tensor<2xf32>
  return
}

// -----

func.func @no_windows(%x: tensor<1x4x8xf32>) {
  // expected-error @+1 {{expected 'sizes' to be from 1 to 2^48, found [0]}}
  fused.adaptive_max_pool %x sizes [0] : (tensor<1x4x8xf32>) -> tensor<1x4x8xf32>
  return
}

// -----

func.func @no_elements(%x: tensor<1x4x0xf32>) {
  // expected-error @+1 {{expected elements on axis 2 of 'input', found none}}
  fused.adaptive_average_pool %x sizes [8] : (tensor<1x4x0xf32>) -> tensor<1x4x8xf32>
  return
}

// -----

func.func @channel_axis(%x: tensor<1x4x8xf32>) {
  // expected-error @+1 {{expected 'axis' to be in [0, 3), found 3}}
  fused.batch_norm %x axis 3 : (tensor<1x4x8xf32>) -> tensor<1x4x8xf32>
  return
}

// -----

func.func @gamma(%x: tensor<1x4x8xf32>, %g: tensor<8xf32>) {
  // expected-error @+1 {{expected 'gamma' to be [C] with C = 4 as in 'input', found tensor<8xf32>}}
  fused.batch_norm %x gamma %g axis 1 : (tensor<1x4x8xf32>, tensor<8xf32>) -> tensor<1x4x8xf32>
  return
}

// -----

func.func @lone_mean(%x: tensor<1x4x8xf32>, %m: tensor<4xf32>) {
  // expected-error @+1 {{expected both 'mean' and 'variance', found only one}}
  fused.batch_norm %x mean %m axis 1 : (tensor<1x4x8xf32>, tensor<4xf32>) -> tensor<1x4x8xf32>
  return
}

// -----

func.func @no_statistics(%x: tensor<1x4x8xf32>) {
  // expected-error @+1 {{expected 3 result(s), found 1}}
  fused.batch_norm %x axis 1 : (tensor<1x4x8xf32>) -> tensor<1x4x8xf32>
  return
}

// -----

func.func @linear_integers(%x: tensor<4xi8>) {
  // expected-error @+1 {{expected floats with 'linear', found i8}}
  fused.resize linear %x sizes [8] : (tensor<4xi8>) -> tensor<8xi8>
  return
}

// -----

func.func @rounding(%x: tensor<1x4x8xf32>) {
  // expected-error @+1 {{expected 'nearest' with 'rounding', found 'cubic'}}
  fused.resize cubic %x sizes [8] rounding floor : (tensor<1x4x8xf32>) -> tensor<1x4x8xf32>
  return
}

// -----

func.func @antialias(%x: tensor<1x4x8xf32>) {
  // expected-error @+1 {{expected 'linear' or 'cubic' with 'antialias' and 'exclude_outside', found 'nearest'}}
  fused.resize nearest %x sizes [8] antialias : (tensor<1x4x8xf32>) -> tensor<1x4x8xf32>
  return
}

// -----

func.func @cubic_a(%x: tensor<1x4x8xf32>) {
  // expected-error @+1 {{expected 'cubic' with 'cubic_a', found 'linear'}}
  fused.resize linear %x sizes [8] cubic_a -0.5 : (tensor<1x4x8xf32>) -> tensor<1x4x8xf32>
  return
}

// -----

func.func @infinite_cubic_a(%x: tensor<1x4x8xf32>) {
  // expected-error @+1 {{expected 'cubic_a' to be finite}}
  fused.resize cubic %x sizes [8] cubic_a 0x7FF0000000000000 : (tensor<1x4x8xf32>) -> tensor<1x4x8xf32>
  return
}

// -----

func.func @scale_count(%x: tensor<1x4x8xf32>) {
  // expected-error @+1 {{expected 1 entries in 'scales', found 2}}
  fused.resize linear %x sizes [8] scales [1.0, 1.0] : (tensor<1x4x8xf32>) -> tensor<1x4x8xf32>
  return
}

// -----

func.func @zero_scale(%x: tensor<1x4x8xf32>) {
  // expected-error @+1 {{expected 'scales' to be from 2^-48 to 2^48, found 0}}
  fused.resize linear %x sizes [8] scales [0.0] : (tensor<1x4x8xf32>) -> tensor<1x4x8xf32>
  return
}

// -----

func.func @key(%x: tensor<3xi32>) {
  // expected-error @+1 {{expected 'key' to be [2], found tensor<3xi32>}}
  fused.random_bits %x sizes [8] : (tensor<3xi32>) -> (tensor<8xi32>, tensor<8xi32>)
  return
}

// -----

func.func @stream(%x: tensor<2xi32>) {
  // expected-error @+1 {{expected 'stream' to be in [0, 2^32), found -1}}
  fused.random_bits %x sizes [8] stream -1 : (tensor<2xi32>) -> (tensor<8xi32>, tensor<8xi32>)
  return
}
