// RUN: frit-opt %s --split-input-file --verify-diagnostics

func.func @reshape_count(%x: tensor<6xf32>) {
  // expected-error @+1 {{expected sizes that hold the source's 6 elements, found 8}}
  %y = view.reshape %x to [2, 4] : tensor<6xf32> -> tensor<2x4xf32>
  return
}

// -----

func.func @reshape_negative_size(%x: tensor<6xf32>) {
  // expected-error @+1 {{expected sizes to be at least 0, found -1}}
  %y = view.reshape %x to [2, -1] : tensor<6xf32> -> tensor<2x?xf32>
  return
}

// -----

func.func @reshape_overflow(%x: tensor<0xf32>) {
  // expected-error @+1 {{expected sizes whose product is at most 2^48}}
  %y = view.reshape %x to [4294967296, 4294967296] : tensor<0xf32> -> tensor<?x?xf32>
  return
}

// -----

func.func @reshape_size_count(%x: tensor<6xf32>, %n: index) {
  // expected-error @+1 {{expected 0 run-time sizes, found 1}}
  %y = "view.reshape"(%x, %n) {static_sizes = array<i64: 6>} : (tensor<6xf32>, index) -> tensor<6xf32>
  return
}

// -----

func.func @reshape_element_type(%x: tensor<6xf32>) {
  // expected-error @+1 {{expected the result to have type 'tensor<6xf32>', found 'tensor<6xi32>'}}
  %y = view.reshape %x to [6] : tensor<6xf32> -> tensor<6xi32>
  return
}

// -----

func.func @expand_drops_axis(%x: tensor<1x6xf32>) {
  // expected-error @+1 {{expected at least the source's 2 axes, found 1}}
  %y = view.expand %x to [6] : tensor<1x6xf32> -> tensor<6xf32>
  return
}

// -----

func.func @expand_extent(%x: tensor<2xf32>) {
  // expected-error @+1 {{expected axis 0 of the source to have extent 1 or 4, found 2}}
  %y = view.expand %x to [2, 4] : tensor<2xf32> -> tensor<2x4xf32>
  return
}

// -----

func.func @expand_result(%x: tensor<1xf32>) {
  // expected-error @+1 {{expected the result to have type 'tensor<2x4xf32>', found 'tensor<8xf32>'}}
  %y = view.expand %x to [2, 4] : tensor<1xf32> -> tensor<8xf32>
  return
}

// -----

func.func @permute_length(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{expected a permutation of 2 axes, found 1}}
  %y = view.permute %x [0] : tensor<2x3xf32> -> tensor<2xf32>
  return
}

// -----

func.func @permute_repeats(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{expected axes to be distinct, found 0 twice}}
  %y = view.permute %x [0, 0] : tensor<2x3xf32> -> tensor<2x2xf32>
  return
}

// -----

func.func @permute_result(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{expected the result to have type 'tensor<3x2xf32>', found 'tensor<2x3xf32>'}}
  %y = view.permute %x [1, 0] : tensor<2x3xf32> -> tensor<2x3xf32>
  return
}

// -----

func.func @flip_axis(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{expected axes in [0, 2), found -1}}
  %y = view.flip %x axes [-1] : tensor<2x3xf32>
  return
}

// -----

func.func @narrow_axis(%x: tensor<f32>) {
  // expected-error @+1 {{expected axis in [0, 0), found 0}}
  %y = view.narrow %x axis 0 start 0 size 1 : tensor<f32> -> tensor<f32>
  return
}

// -----

func.func @narrow_negative_start(%x: tensor<8xf32>) {
  // expected-error @+1 {{expected start to be at least 0, found -1}}
  %y = view.narrow %x axis 0 start -1 size 1 : tensor<8xf32> -> tensor<1xf32>
  return
}

// -----

func.func @narrow_negative_size(%x: tensor<8xf32>) {
  // expected-error @+1 {{expected size to be at least 0, found -2}}
  %y = view.narrow %x axis 0 start 0 size -2 : tensor<8xf32> -> tensor<?xf32>
  return
}

// -----

func.func @narrow_step(%x: tensor<8xf32>) {
  // expected-error @+1 {{expected step to be at least 1, found 0}}
  %y = view.narrow %x axis 0 start 0 size 2 step 0 : tensor<8xf32> -> tensor<2xf32>
  return
}

// -----

func.func @narrow_huge_step(%x: tensor<?xf32>) {
  // expected-error @+1 {{expected step to be at most 2^48, found 9223372036854775807}}
  %y = view.narrow %x axis 0 start 0 size 2 step 9223372036854775807 : tensor<?xf32> -> tensor<2xf32>
  return
}

// -----

func.func @narrow_past_end(%x: tensor<8xf32>) {
  // expected-error @+1 {{expected an extent of at least 9 on axis 0, found 'tensor<8xf32>'}}
  %y = view.narrow %x axis 0 start 2 size 3 step 3 : tensor<8xf32> -> tensor<3xf32>
  return
}

// -----

func.func @narrow_fits_at_no_start(%x: tensor<8xf32>, %p: tensor<i32>) {
  // expected-error @+1 {{expected an extent of at least 9 on axis 0, found 'tensor<8xf32>'}}
  %y = view.narrow %x axis 0 start (%p : tensor<i32>) size 9 : tensor<8xf32> -> tensor<9xf32>
  return
}

// -----

func.func @narrow_start_type(%x: tensor<8xf32>, %p: tensor<1xi32>) {
  // expected-error @+1 {{must be index or rank-0 tensor of i8, i16, i32 or i64, but got 'tensor<1xi32>'}}
  %y = view.narrow %x axis 0 start (%p : tensor<1xi32>) size 1 : tensor<8xf32> -> tensor<1xf32>
  return
}

// -----

func.func @narrow_without_start(%x: tensor<8xf32>) {
  // expected-error @+1 {{expected a constant or a run-time start, found neither}}
  %y = "view.narrow"(%x) {axis = 0, static_size = 1, operandSegmentSizes = array<i32: 1, 0, 0>} : (tensor<8xf32>) -> tensor<1xf32>
  return
}

// -----

func.func @narrow_result(%x: tensor<8xf32>) {
  // expected-error @+1 {{expected the result to have type 'tensor<2xf32>', found 'tensor<3xf32>'}}
  %y = view.narrow %x axis 0 start 0 size 2 : tensor<8xf32> -> tensor<3xf32>
  return
}

// -----

func.func @pad_amount_count(%x: tensor<8xf32>, %c: f32) {
  // expected-error @+1 {{expected 1 low and high amounts, found 2 and 1}}
  %y = view.pad %x low [0, 0] high [0] fill %c : tensor<8xf32> -> tensor<8xf32>
  return
}

// -----

func.func @pad_crops_too_much(%x: tensor<8xf32>, %c: f32) {
  // expected-error @+1 {{expected the padded extent of axis 0 to be at least 0, found -1}}
  %y = view.pad %x low [-4] high [-5] fill %c : tensor<8xf32> -> tensor<?xf32>
  return
}

// -----

func.func @pad_huge_amount(%x: tensor<8xf32>, %c: f32) {
  // expected-error @+1 {{expected high amounts to be at most 2^48, found 9223372036854775807}}
  %y = view.pad %x low [0] high [9223372036854775807] fill %c : tensor<8xf32> -> tensor<?xf32>
  return
}

// -----

func.func @pad_fill_type(%x: tensor<8xf32>, %c: f16) {
  // expected-error @+1 {{the fill has the source's element type}}
  %y = "view.pad"(%x, %c) {static_low = array<i64: 0>, static_high = array<i64: 0>, operandSegmentSizes = array<i32: 1, 1, 0, 0>} : (tensor<8xf32>, f16) -> tensor<8xf32>
  return
}

// -----

func.func @pad_result(%x: tensor<8xf32>, %c: f32) {
  // expected-error @+1 {{expected the result to have type 'tensor<11xf32>', found 'tensor<10xf32>'}}
  %y = view.pad %x low [1] high [2] fill %c : tensor<8xf32> -> tensor<10xf32>
  return
}

// -----

func.func @concat_nothing() {
  // expected-error @+1 {{expected at least one input, found none}}
  %y = view.concat axis 0 : () -> tensor<0xf32>
  return
}

// -----

func.func @concat_axis(%x: tensor<8xf32>) {
  // expected-error @+1 {{expected axis in [0, 1), found 1}}
  %y = view.concat %x, %x axis 1 : (tensor<8xf32>, tensor<8xf32>) -> tensor<16xf32>
  return
}

// -----

func.func @concat_element_types(%x: tensor<8xf32>, %w: tensor<8xf16>) {
  // expected-error @+1 {{expected the inputs to have one element type, found 'f32' and 'f16'}}
  %y = view.concat %x, %w axis 0 : (tensor<8xf32>, tensor<8xf16>) -> tensor<16xf32>
  return
}

// -----

func.func @concat_other_extent(%x: tensor<2x3xf32>, %w: tensor<4x5xf32>) {
  // expected-error @+1 {{expected the inputs to agree on axis 1, found 'tensor<2x3xf32>' and 'tensor<4x5xf32>'}}
  %y = view.concat %x, %w axis 0 : (tensor<2x3xf32>, tensor<4x5xf32>) -> tensor<6x3xf32>
  return
}

// -----

func.func @concat_result(%x: tensor<8xf32>) {
  // expected-error @+1 {{expected the result to have type 'tensor<16xf32>', found 'tensor<8xf32>'}}
  %y = view.concat %x, %x axis 0 : (tensor<8xf32>, tensor<8xf32>) -> tensor<8xf32>
  return
}

// -----

func.func @stack_axis(%x: tensor<8xf32>) {
  // expected-error @+1 {{expected axis in [0, 2), found 2}}
  %y = view.stack %x axis 2 : (tensor<8xf32>) -> tensor<8x1xf32>
  return
}

// -----

func.func @stack_extent(%x: tensor<8xf32>, %w: tensor<7xf32>) {
  // expected-error @+1 {{expected the inputs to agree on axis 0, found 'tensor<8xf32>' and 'tensor<7xf32>'}}
  %y = view.stack %x, %w axis 0 : (tensor<8xf32>, tensor<7xf32>) -> tensor<2x8xf32>
  return
}

// -----

func.func @stack_result(%x: tensor<8xf32>) {
  // expected-error @+1 {{expected the result to have type 'tensor<8x2xf32>', found 'tensor<2x8xf32>'}}
  %y = view.stack %x, %x axis 1 : (tensor<8xf32>, tensor<8xf32>) -> tensor<2x8xf32>
  return
}

// -----

func.func @window_axis(%x: tensor<8xf32>) {
  // expected-error @+1 {{expected axis in [0, 1), found 1}}
  %y = view.window %x axis 1 size 1 : tensor<8xf32> -> tensor<8x1xf32>
  return
}

// -----

func.func @window_size(%x: tensor<8xf32>) {
  // expected-error @+1 {{expected size to be at least 1, found 0}}
  %y = view.window %x axis 0 size 0 : tensor<8xf32> -> tensor<9x0xf32>
  return
}

// -----

func.func @window_stride(%x: tensor<8xf32>) {
  // expected-error @+1 {{expected stride to be at least 1, found 0}}
  %y = view.window %x axis 0 size 2 stride 0 : tensor<8xf32> -> tensor<?x2xf32>
  return
}

// -----

func.func @window_dilation(%x: tensor<8xf32>) {
  // expected-error @+1 {{expected dilation to be at least 1, found -1}}
  %y = view.window %x axis 0 size 2 dilation -1 : tensor<8xf32> -> tensor<?x2xf32>
  return
}

// -----

func.func @window_span(%x: tensor<8xf32>) {
  // expected-error @+1 {{expected an extent of at least 9 on axis 0, found 'tensor<8xf32>'}}
  %y = view.window %x axis 0 size 3 dilation 4 : tensor<8xf32> -> tensor<0x3xf32>
  return
}

// -----

func.func @window_result(%x: tensor<8xf32>) {
  // expected-error @+1 {{expected the result to have type 'tensor<3x3xf32>', found 'tensor<4x3xf32>'}}
  %y = view.window %x axis 0 size 3 stride 2 : tensor<8xf32> -> tensor<4x3xf32>
  return
}

// -----

func.func @gather_without_indices(%x: tensor<8xf32>) {
  // expected-error @+1 {{expected at least one index tensor, found none}}
  %y = view.gather %x[] axes [] : (tensor<8xf32>) -> tensor<8xf32>
  return
}

// -----

func.func @gather_index_type(%x: tensor<8xf32>, %i: tensor<2xi1>) {
  // expected-error @+1 {{of i8, i16, i32 or i64 values, but got 'tensor<2xi1>'}}
  %y = view.gather %x[%i] axes [0] : (tensor<8xf32>, tensor<2xi1>) -> tensor<2xf32>
  return
}

// -----

func.func @gather_axis_count(%x: tensor<8x8xf32>, %i: tensor<2x2xi32>) {
  // expected-error @+1 {{expected one axis for each of 1 index tensors, found 2}}
  %y = view.gather %x[%i] axes [0, 1] : (tensor<8x8xf32>, tensor<2x2xi32>) -> tensor<2x2xf32>
  return
}

// -----

func.func @gather_axis_repeats(%x: tensor<8x8xf32>, %i: tensor<2x8xi32>) {
  // expected-error @+1 {{expected axes to be distinct, found 0 twice}}
  %y = view.gather %x[%i, %i] axes [0, 0] : (tensor<8x8xf32>, tensor<2x8xi32>, tensor<2x8xi32>) -> tensor<2x8xf32>
  return
}

// -----

func.func @gather_rank(%x: tensor<8xf32>, %i: tensor<2x2xi32>) {
  // expected-error @+1 {{expected the indexed tensor and the elements moved to have one rank, found 'tensor<8xf32>' and 'tensor<2x2xi32>'}}
  %y = view.gather %x[%i] axes [0] : (tensor<8xf32>, tensor<2x2xi32>) -> tensor<2x2xf32>
  return
}

// -----

func.func @gather_other_extent(%x: tensor<8x3xf32>, %i: tensor<2x2xi32>) {
  // expected-error @+1 {{expected the indexed tensor and the elements moved to agree on axis 1, found 'tensor<8x3xf32>' and 'tensor<2x2xi32>'}}
  %y = view.gather %x[%i] axes [0] : (tensor<8x3xf32>, tensor<2x2xi32>) -> tensor<2x2xf32>
  return
}

// -----

func.func @gather_from_nothing(%x: tensor<0xf32>, %i: tensor<2xi32>) {
  // expected-error @+1 {{expected indexed axis 0 not to be empty, found 'tensor<0xf32>'}}
  %y = view.gather %x[%i] axes [0] : (tensor<0xf32>, tensor<2xi32>) -> tensor<2xf32>
  return
}

// -----

func.func @gather_result(%x: tensor<8xf32>, %i: tensor<2xi32>) {
  // expected-error @+1 {{expected the indices and the elements they move to agree on axis 0, found 'tensor<2xi32>' and 'tensor<8xf32>'}}
  %y = view.gather %x[%i] axes [0] : (tensor<8xf32>, tensor<2xi32>) -> tensor<8xf32>
  return
}

// -----

func.func @update_axis(%x: tensor<8xf32>) {
  // expected-error @+1 {{expected axis in [0, 1), found 1}}
  %y = view.update %x with %x axis 1 start 0 : (tensor<8xf32>, tensor<8xf32>) -> tensor<8xf32>
  return
}

// -----

func.func @update_element_type(%x: tensor<8xf32>, %s: tensor<2xf16>) {
  // expected-error @+1 {{expected the destination and the slice to have one element type, found 'f32' and 'f16'}}
  %y = view.update %x with %s axis 0 start 0 : (tensor<8xf32>, tensor<2xf16>) -> tensor<8xf32>
  return
}

// -----

func.func @update_other_extent(%x: tensor<8x4xf32>, %s: tensor<2x3xf32>) {
  // expected-error @+1 {{expected the destination and the slice to agree on axis 1, found 'tensor<8x4xf32>' and 'tensor<2x3xf32>'}}
  %y = view.update %x with %s axis 0 start 0 : (tensor<8x4xf32>, tensor<2x3xf32>) -> tensor<8x4xf32>
  return
}

// -----

func.func @update_past_end(%x: tensor<8xf32>, %s: tensor<2xf32>) {
  // expected-error @+1 {{expected an extent of at least 9 on axis 0, found 'tensor<8xf32>'}}
  %y = view.update %x with %s axis 0 start 7 : (tensor<8xf32>, tensor<2xf32>) -> tensor<8xf32>
  return
}

// -----

func.func @update_result(%x: tensor<8xf32>, %s: tensor<2xf32>) {
  // expected-error @+1 {{expected the result to have type 'tensor<8xf32>', found 'tensor<2xf32>'}}
  %y = view.update %x with %s axis 0 start 0 : (tensor<8xf32>, tensor<2xf32>) -> tensor<2xf32>
  return
}
