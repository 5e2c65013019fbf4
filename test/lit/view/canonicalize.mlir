// RUN: frit-opt %s --canonicalize | FileCheck %s

// CHECK-LABEL: func @identities(
// CHECK-NEXT: return %arg0
func.func @identities(%x: tensor<4x1xf32>, %c: f32) -> tensor<4x1xf32> {
  %0 = view.reshape %x to [4, 1] : tensor<4x1xf32> -> tensor<4x1xf32>
  %1 = view.expand %0 to [4, 1] : tensor<4x1xf32> -> tensor<4x1xf32>
  %2 = view.permute %1 [0, 1] : tensor<4x1xf32> -> tensor<4x1xf32>
  %3 = view.flip %2 axes [1] : tensor<4x1xf32>
  %4 = view.narrow %3 axis 0 start 0 size 4 : tensor<4x1xf32> -> tensor<4x1xf32>
  %5 = view.pad %4 low [0, 0] high [0, 0] fill %c : tensor<4x1xf32> -> tensor<4x1xf32>
  %6 = view.concat %5 axis 0 : (tensor<4x1xf32>) -> tensor<4x1xf32>
  return %6 : tensor<4x1xf32>
}

// CHECK-LABEL: func @own_run_time_size(
// CHECK-NEXT: return %arg0
func.func @own_run_time_size(%x: tensor<?xf32>) -> tensor<?xf32> {
  %c0 = arith.constant 0 : index
  %n = tensor.dim %x, %c0 : tensor<?xf32>
  %0 = view.reshape %x to [%n] : tensor<?xf32> -> tensor<?xf32>
  %1 = view.narrow %0 axis 0 start 0 size %n : tensor<?xf32> -> tensor<?xf32>
  return %1 : tensor<?xf32>
}

// CHECK-LABEL: func @size_checks_stay(
// CHECK-NEXT: view.reshape
// CHECK-NEXT: view.reshape
// CHECK-NEXT: view.expand
// CHECK-NEXT: view.permute
func.func @size_checks_stay(%x: tensor<?xf32>, %n: index) -> tensor<4xf32> {
  %0 = view.reshape %x to [2, %n] : tensor<?xf32> -> tensor<2x?xf32>
  %1 = view.reshape %0 to [%n] : tensor<2x?xf32> -> tensor<?xf32>
  %2 = view.expand %1 to [%n] : tensor<?xf32> -> tensor<?xf32>
  %3 = view.permute %2 [0] : tensor<?xf32> -> tensor<4xf32>
  return %3 : tensor<4xf32>
}

// CHECK-LABEL: func @shifting_pad_stays(
// CHECK-NEXT: view.pad
func.func @shifting_pad_stays(%x: tensor<4xf32>, %c: f32) -> tensor<4xf32> {
  %0 = view.pad %x low [1] high [-1] fill %c : tensor<4xf32> -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// CHECK-LABEL: func @data_start_stays(
// CHECK-NEXT: view.narrow
func.func @data_start_stays(%x: tensor<4xf32>, %p: tensor<i32>) -> tensor<4xf32> {
  %0 = view.narrow %x axis 0 start (%p : tensor<i32>) size 4 : tensor<4xf32> -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// CHECK-LABEL: func @reshape_of_reshape(
// CHECK-NEXT: view.reshape %arg0 to [2, 6]
// CHECK-NEXT: return
func.func @reshape_of_reshape(%x: tensor<12xf32>) -> tensor<2x6xf32> {
  %0 = view.reshape %x to [3, 4] : tensor<12xf32> -> tensor<3x4xf32>
  %1 = view.reshape %0 to [2, 6] : tensor<3x4xf32> -> tensor<2x6xf32>
  return %1 : tensor<2x6xf32>
}

// CHECK-LABEL: func @expand_of_expand(
// CHECK-NEXT: view.expand %arg0 to [2, 4]
// CHECK-NEXT: return
func.func @expand_of_expand(%x: tensor<1xf32>) -> tensor<2x4xf32> {
  %0 = view.expand %x to [4] : tensor<1xf32> -> tensor<4xf32>
  %1 = view.expand %0 to [2, 4] : tensor<4xf32> -> tensor<2x4xf32>
  return %1 : tensor<2x4xf32>
}

// CHECK-LABEL: func @permute_of_permute(
// CHECK-NEXT: view.permute %arg0 [2, 1, 0]
// CHECK-NEXT: return
func.func @permute_of_permute(%x: tensor<2x?x4xf32>) -> tensor<4x?x2xf32> {
  %0 = view.permute %x [1, 2, 0] : tensor<2x?x4xf32> -> tensor<?x4x2xf32>
  %1 = view.permute %0 [1, 0, 2] : tensor<?x4x2xf32> -> tensor<4x?x2xf32>
  return %1 : tensor<4x?x2xf32>
}

// CHECK-LABEL: func @permute_that_checks_stays(
// CHECK-NEXT: -> tensor<3x?xf32>
// CHECK-NEXT: view.permute
func.func @permute_that_checks_stays(%x: tensor<?x?xf32>) -> tensor<?x?xf32> {
  %0 = view.permute %x [1, 0] : tensor<?x?xf32> -> tensor<3x?xf32>
  %1 = view.permute %0 [1, 0] : tensor<3x?xf32> -> tensor<?x?xf32>
  return %1 : tensor<?x?xf32>
}

// CHECK-LABEL: func @flip_of_flip(
// CHECK-NEXT: view.flip %arg0 axes [0, 2]
// CHECK-NEXT: return
func.func @flip_of_flip(%x: tensor<2x?x4xf32>) -> tensor<2x?x4xf32> {
  %0 = view.flip %x axes [0, 1] : tensor<2x?x4xf32>
  %1 = view.flip %0 axes [2, 1] : tensor<2x?x4xf32>
  return %1 : tensor<2x?x4xf32>
}

// CHECK-LABEL: func @update_of_everything(
// CHECK-NEXT: return %arg1
func.func @update_of_everything(%x: tensor<4xf32>, %s: tensor<4xf32>) -> tensor<4xf32> {
  %0 = view.update %x with %s axis 0 start 0 : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}
