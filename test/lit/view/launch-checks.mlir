// Sizes that the verifier cannot see are checked before any kernel runs.
// RUN: not frit-run %s --check | FileCheck %s

// CHECK: @reshape_count: ERROR
// CHECK-SAME: view.reshape
// CHECK-SAME: element counts{{.*}}found 7 and 8
func.func @reshape_count(%x: tensor<?xf32> {seed.shape = [7]}, %n: index {seed.value = 4}) -> tensor<?x2xf32> {
  %y = view.reshape %x to [%n, 2] : tensor<?xf32> -> tensor<?x2xf32>
  return %y : tensor<?x2xf32>
}

// CHECK: @reshape_negative_sizes: ERROR
// CHECK-SAME: view.reshape
// CHECK-SAME: size 0{{.*}}found 0 and -2
func.func @reshape_negative_sizes(%x: tensor<4xf32>, %n: index {seed.value = -2}) -> tensor<?x?xf32> {
  %y = view.reshape %x to [%n, %n] : tensor<4xf32> -> tensor<?x?xf32>
  return %y : tensor<?x?xf32>
}

// CHECK: @run_time_one_does_not_broadcast: ERROR
// CHECK-SAME: view.expand
// CHECK-SAME: extent 0 of the source{{.*}}found 1 and 4
func.func @run_time_one_does_not_broadcast(%x: tensor<?xf32> {seed.shape = [1]}) -> tensor<4xf32> {
  %y = view.expand %x to [4] : tensor<?xf32> -> tensor<4xf32>
  return %y : tensor<4xf32>
}

// CHECK: @narrow_start: ERROR
// CHECK-SAME: view.narrow
// CHECK-SAME: the start{{.*}}found 0 and -1
func.func @narrow_start(%x: tensor<8xf32>, %s: index {seed.value = -1}) -> tensor<2xf32> {
  %y = view.narrow %x axis 0 start %s size 2 : tensor<8xf32> -> tensor<2xf32>
  return %y : tensor<2xf32>
}

// CHECK: @narrow_size: ERROR
// CHECK-SAME: view.narrow
// CHECK-SAME: the size{{.*}}found 0 and -1
func.func @narrow_size(%x: tensor<8xf32>, %n: index {seed.value = -1}) -> tensor<?xf32> {
  %y = view.narrow %x axis 0 start 0 size %n : tensor<8xf32> -> tensor<?xf32>
  return %y : tensor<?xf32>
}

// CHECK: @narrow_end: ERROR
// CHECK-SAME: view.narrow
// CHECK-SAME: the end of the slice{{.*}}found 9 and 8
func.func @narrow_end(%x: tensor<8xf32>, %s: index {seed.value = 2}) -> tensor<3xf32> {
  %y = view.narrow %x axis 0 start %s size 3 step 3 : tensor<8xf32> -> tensor<3xf32>
  return %y : tensor<3xf32>
}

// CHECK: @narrow_at_data_start: ERROR
// CHECK-SAME: view.narrow
// CHECK-SAME: the end of the slice{{.*}}found 3 and 2
func.func @narrow_at_data_start(%x: tensor<?xf32> {seed.shape = [2]}, %p: tensor<i32>) -> tensor<3xf32> {
  %y = view.narrow %x axis 0 start (%p : tensor<i32>) size 3 : tensor<?xf32> -> tensor<3xf32>
  return %y : tensor<3xf32>
}

// CHECK: @pad_crop: ERROR
// CHECK-SAME: view.pad
// CHECK-SAME: padded extent 0{{.*}}found 0 and -1
func.func @pad_crop(%x: tensor<?xf32> {seed.shape = [2]}, %c: f32) -> tensor<?xf32> {
  %y = view.pad %x low [-3] high [0] fill %c : tensor<?xf32> -> tensor<?xf32>
  return %y : tensor<?xf32>
}

// CHECK: @concat_other_axis: ERROR
// CHECK-SAME: view.concat
// CHECK-SAME: extent 1 of operands 0 and 1{{.*}}found 3 and 4
func.func @concat_other_axis(%x: tensor<2x?xf32> {seed.shape = [2, 3]}, %w: tensor<2x4xf32>) -> tensor<4x4xf32> {
  %y = view.concat %x, %w axis 0 : (tensor<2x?xf32>, tensor<2x4xf32>) -> tensor<4x4xf32>
  return %y : tensor<4x4xf32>
}

// CHECK: @stack_inputs: ERROR
// CHECK-SAME: view.stack
// CHECK-SAME: extent 0 of operands 0 and 1{{.*}}found 3 and 4
func.func @stack_inputs(%x: tensor<?xf32> {seed.shape = [3]}, %w: tensor<4xf32>) -> tensor<2x4xf32> {
  %y = view.stack %x, %w axis 0 : (tensor<?xf32>, tensor<4xf32>) -> tensor<2x4xf32>
  return %y : tensor<2x4xf32>
}

// CHECK: @window_span: ERROR
// CHECK-SAME: view.window
// CHECK-SAME: the span of a window{{.*}}found 5 and 4
func.func @window_span(%x: tensor<?xf32> {seed.shape = [4]}) -> tensor<?x3xf32> {
  %y = view.window %x axis 0 size 3 dilation 2 : tensor<?xf32> -> tensor<?x3xf32>
  return %y : tensor<?x3xf32>
}

// CHECK: @gather_from_nothing: ERROR
// CHECK-SAME: view.gather
// CHECK-SAME: indexed axis 0{{.*}}found 1 and 0
func.func @gather_from_nothing(%x: tensor<?xf32> {seed.shape = [0]}, %i: tensor<2xi32>) -> tensor<2xf32> {
  %y = view.gather %x[%i] axes [0] : (tensor<?xf32>, tensor<2xi32>) -> tensor<2xf32>
  return %y : tensor<2xf32>
}

// CHECK: @gather_other_axis: ERROR
// CHECK-SAME: view.gather
// CHECK-SAME: extent 1 of operand 0 and of the indices{{.*}}found 3 and 4
func.func @gather_other_axis(%x: tensor<8x?xf32> {seed.shape = [8, 3]}, %i: tensor<2x4xi32>) -> tensor<2x4xf32> {
  %y = view.gather %x[%i] axes [0] : (tensor<8x?xf32>, tensor<2x4xi32>) -> tensor<2x4xf32>
  return %y : tensor<2x4xf32>
}

// CHECK: @update_end: ERROR
// CHECK-SAME: view.update
// CHECK-SAME: the end of the slice{{.*}}found 9 and 8
func.func @update_end(%x: tensor<8xf32>, %w: tensor<2xf32>, %s: index {seed.value = 7}) -> tensor<8xf32> {
  %y = view.update %x with %w axis 0 start %s : (tensor<8xf32>, tensor<2xf32>) -> tensor<8xf32>
  return %y : tensor<8xf32>
}
