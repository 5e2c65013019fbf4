// An op that Frit does not know stays in place, and bounds a fusion.
// RUN: frit-opt %s --allow-unregistered-dialect --convert-linalg-to-frit --fuse-by-class | FileCheck %s

// CHECK: kernel.region
// CHECK: math.exp
// CHECK: math.sin
// CHECK: boundary = "'host.sort' reads it"
// CHECK-NEXT: "host.sort"
// CHECK-NEXT: kernel.region
// CHECK: math.cos
func.func @main(%x: tensor<8xf32>) -> tensor<8xf32> {
  %a = linalg.exp ins(%x : tensor<8xf32>) outs(%x : tensor<8xf32>) -> tensor<8xf32>
  %b = math.sin %a : tensor<8xf32>
  %c = "host.sort"(%b) : (tensor<8xf32>) -> tensor<8xf32>
  %d = math.cos %c : tensor<8xf32>
  return %d : tensor<8xf32>
}
