// A sum over windows of a tensor with inserted zeros becomes dense sums.
// RUN: frit-opt %s --split-phases=remarks --verify-diagnostics | FileCheck %s
// RUN: frit-run %s --check

// Two taps of six meet an element, and the three phases are one product.
// CHECK-LABEL: @transposed
// CHECK: axis.contract {{.*}} : (tensor<4x?x2xf32>, tensor<5x4x2x3xf32>) -> tensor<?x5x3xf32>
// CHECK-NOT: axis.contract
func.func @transposed(%x: tensor<4x?xf32>, %w: tensor<5x4x6xf32>) -> tensor<?x5xf32> {
  %zero = arith.constant 0.0 : f32
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %n = tensor.dim %x, %c1 : tensor<4x?xf32>
  %m = arith.muli %n, %c3 : index
  %0 = view.reshape %x to [4, %n, 1] : tensor<4x?xf32> -> tensor<4x?x1xf32>
  %1 = view.pad %0 low [0, 0, 1] high [0, 0, 1] fill %zero : tensor<4x?x1xf32> -> tensor<4x?x3xf32>
  %2 = view.reshape %1 to [4, %m] : tensor<4x?x3xf32> -> tensor<4x?xf32>
  %3 = view.pad %2 low [0, 4] high [0, 3] fill %zero : tensor<4x?xf32> -> tensor<4x?xf32>
  %4 = view.window %3 axis 1 size 6 : tensor<4x?xf32> -> tensor<4x?x6xf32>
  %5 = view.flip %4 axes [2] : tensor<4x?x6xf32>
  // expected-remark @+1 {{the zeros between elements that lie 3 places apart are left out of this sum}}
  %y = axis.contract %5, %w over [0, 2] x [1, 2] : (tensor<4x?x6xf32>, tensor<5x4x6xf32>) -> tensor<?x5xf32>
  return %y : tensor<?x5xf32>
}

// The other axis has windows too, but no zeros.
// CHECK-LABEL: @spread
// CHECK: axis.reduce sum
// CHECK-NOT: tensor<4x13x3x8xf32>
func.func @spread(%x: tensor<6x5x1xf32>) -> tensor<13x4xf32> {
  %zero = arith.constant 0.0 : f32
  %0 = view.pad %x low [0, 0, 0] high [0, 0, 3] fill %zero : tensor<6x5x1xf32> -> tensor<6x5x4xf32>
  %1 = view.reshape %0 to [6, 20] : tensor<6x5x4xf32> -> tensor<6x20xf32>
  %2 = view.window %1 axis 0 size 3 : tensor<6x20xf32> -> tensor<4x20x3xf32>
  %3 = view.window %2 axis 1 size 8 : tensor<4x20x3xf32> -> tensor<4x13x3x8xf32>
  %4 = view.permute %3 [1, 0, 2, 3] : tensor<4x13x3x8xf32> -> tensor<13x4x3x8xf32>
  // expected-remark @+1 {{lie 4 places apart}}
  %y = axis.reduce sum %4 axes [2, 3] : (tensor<13x4x3x8xf32>) -> tensor<13x4xf32>
  return %y : tensor<13x4xf32>
}

// Ones between the elements are terms like any other.
// CHECK-LABEL: @ones
// CHECK: axis.reduce sum {{.*}} (tensor<13x8xf32>)
func.func @ones(%x: tensor<5x1xf32>) -> tensor<13xf32> {
  %one = arith.constant 1.0 : f32
  %0 = view.pad %x low [0, 0] high [0, 3] fill %one : tensor<5x1xf32> -> tensor<5x4xf32>
  %1 = view.reshape %0 to [20] : tensor<5x4xf32> -> tensor<20xf32>
  %2 = view.window %1 axis 0 size 8 : tensor<20xf32> -> tensor<13x8xf32>
  %y = axis.reduce sum %2 axes [1] : (tensor<13x8xf32>) -> tensor<13xf32>
  return %y : tensor<13xf32>
}
