// Without merging, each primitive is a region.
// RUN: frit-opt %s --fuse-by-class=merge=false | FileCheck %s

// CHECK: kernel.region
// CHECK-NEXT: view.flip
// CHECK-NEXT: kernel.yield
// CHECK-NEXT: boundary = "fusion is switched off"
// CHECK-NEXT: kernel.region
// CHECK-NEXT: view.reshape
// CHECK-NEXT: kernel.yield
func.func @f(%x: tensor<8xf32>) -> tensor<2x4xf32> {
  %t = view.flip %x axes [0] : tensor<8xf32>
  %y = view.reshape %t to [2, 4] : tensor<8xf32> -> tensor<2x4xf32>
  return %y : tensor<2x4xf32>
}
