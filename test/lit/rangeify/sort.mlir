// RUN: frit-opt %s --frit-to-cpu=stop-after=rangeify | frit-opt | FileCheck %s

// The map before the sort gives its key, and the stores are at the rank.
// CHECK: kernel.sort (%[[J:.+]] < 8, %[[RANK:.+]] < 2) {
// CHECK: %[[KEY:.+]] = arith.negf
// CHECK: kernel.store %[[KEY]], %{{.+}}[{{.*}}%[[RANK]]{{.*}}]
// CHECK: kernel.yield %[[KEY]]
// CHECK-NEXT: } {descending}
func.func @top_2(%x: tensor<4x8xf32>) -> tensor<4x2xf32> {
  %negated = pw.map (%a = %x) : (tensor<4x8xf32>) -> tensor<4x8xf32> {
    %b = arith.negf %a : f32
    pw.yield %b : f32
  }
  %y:2 = axis.sort descending %negated axis 1 first 2 : tensor<4x8xf32> -> tensor<4x2xf32>, tensor<4x2xi64>
  return %y#0 : tensor<4x2xf32>
}
