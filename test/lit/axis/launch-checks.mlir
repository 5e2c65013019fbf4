// Sizes that the verifier cannot see are checked before any kernel runs.
// RUN: not frit-run %s --check | FileCheck %s

// CHECK: @contracted_axes: ERROR
// CHECK-SAME: axis.contract
// CHECK-SAME: extent 1 of operand 0 and extent 0 of operand 1{{.*}}found 3 and 4
func.func @contracted_axes(%x: tensor<2x?xf32> {seed.shape = [2, 3]}, %w: tensor<4xf32>) -> tensor<2xf32> {
  %y = axis.contract %x, %w over [1] x [0] : (tensor<2x?xf32>, tensor<4xf32>) -> tensor<2xf32>
  return %y : tensor<2xf32>
}

// CHECK: @batch_axes: ERROR
// CHECK-SAME: axis.contract
// CHECK-SAME: extent 0 of operand 0 and extent 0 of operand 1{{.*}}found 3 and 4
func.func @batch_axes(%x: tensor<?xf32> {seed.shape = [3]}, %w: tensor<4xf32>) -> tensor<4xf32> {
  %y = axis.contract %x, %w batch [0] x [0] over [] x [] : (tensor<?xf32>, tensor<4xf32>) -> tensor<4xf32>
  return %y : tensor<4xf32>
}

// CHECK: @reduce_inputs: ERROR
// CHECK-SAME: axis.reduce
// CHECK-SAME: extent 0 of operands 0 and 1{{.*}}found 3 and 4
func.func @reduce_inputs(%x: tensor<?xf32> {seed.shape = [3]}, %w: tensor<4xf32>) -> tensor<f32> {
  %z, %y = axis.reduce sum %x, %w axes [0] : (tensor<?xf32>, tensor<4xf32>) -> (tensor<f32>, tensor<f32>)
  return %y : tensor<f32>
}
