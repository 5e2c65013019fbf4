// No region reaches around an op whose result gives it a size.
// RUN: frit-opt %s --allow-unregistered-dialect --fuse-by-class | FileCheck %s

!v = tensor<8xf32>

// CHECK-LABEL: @a_size_comes_through_it
// CHECK: kernel.region
// CHECK: "other.unique"
// CHECK: tensor.dim
// CHECK: kernel.region
func.func @a_size_comes_through_it(%x: !v) -> tensor<?xf32> {
  %c0 = arith.constant 0 : index
  %t = view.flip %x axes [0] : !v
  %u = "other.unique"(%t) : (!v) -> tensor<?xf32>
  %n = tensor.dim %u, %c0 : tensor<?xf32>
  %s = axis.reduce sum %t axes [0] : (!v) -> tensor<f32>
  %y = view.expand %s to [%n] : tensor<f32> -> tensor<?xf32>
  return %y : tensor<?xf32>
}
