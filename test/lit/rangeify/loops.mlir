// Reductions keep their own ranges, and each op stands as far out as it can.
// RUN: frit-opt %s --fuse-by-class --rangeify | FileCheck %s
// RUN: frit-run %s --check

!m = tensor<4x8xf32>
!v = tensor<8xf32>

// CHECK-LABEL: kernel.func @levels_0
// CHECK-NEXT: math.exp
// CHECK-NEXT: kernel.parallel (%[[J:.*]] < 8) {
// CHECK-NEXT:   kernel.reduce sum (%[[I:.*]] < 4) -> f32 {
// CHECK-NEXT:     kernel.load
// CHECK-NEXT:     kernel.yield
// CHECK-NEXT:   }
// CHECK-NEXT:   arith.mulf
// CHECK-NEXT:   kernel.parallel (%[[I:.*]] < 4) {
// CHECK-NEXT:     kernel.load
// CHECK-NEXT:     arith.divf
// CHECK-NEXT:     kernel.store
func.func @levels(%x: !m, %c: f32) -> !m {
  %s = axis.reduce sum %x axes [0] : (!m) -> !v
  %e = view.expand %s to [4, 8] : !v -> !m
  %y = pw.map (%a = %x, %b = %e) : (!m, !m) -> !m {
    %0 = math.exp %c : f32
    %1 = arith.mulf %b, %0 : f32
    %2 = arith.divf %a, %1 : f32
    pw.yield %2 : f32
  }
  return %y : !m
}

// CHECK-LABEL: kernel.func @narrow_floats_accumulate_in_f32_0
// CHECK: %[[SUM:.*]] = kernel.contract (%{{.*}} < 8) -> f32
// CHECK: kernel.yield %{{.*}}, %{{.*}} : bf16, bf16
// CHECK: arith.truncf %[[SUM]] : f32 to bf16
func.func @narrow_floats_accumulate_in_f32(%x: tensor<4x8xbf16>, %w: tensor<8x3xbf16>) -> tensor<4x3xbf16> {
  %y = axis.contract %x, %w over [1] x [0] : (tensor<4x8xbf16>, tensor<8x3xbf16>) -> tensor<4x3xbf16>
  return %y : tensor<4x3xbf16>
}

// CHECK-LABEL: kernel.func @an_empty_reduction_is_its_identity_0
// CHECK-NEXT: %[[LEAST:.*]] = arith.constant 0xFF800000 : f32
// CHECK-NEXT: kernel.parallel
// CHECK-NEXT: kernel.store %[[LEAST]]
func.func @an_empty_reduction_is_its_identity(%x: tensor<0x8xf32>) -> !v {
  %y = axis.reduce max %x axes [0] : (tensor<0x8xf32>) -> !v
  return %y : !v
}

// CHECK-LABEL: kernel.func @an_extent_of_zero_or_one_keeps_its_loop_0
// CHECK: kernel.reduce max (%{{.*}} < symbol(%{{.*}}))
func.func @an_extent_of_zero_or_one_keeps_its_loop(%x: tensor<?xf32> {seed.shape = [4]}) -> (tensor<f32>, tensor<?xf32>) {
  %c0 = arith.constant 0 : index
  %c2 = arith.constant 2 : index
  %n = tensor.dim %x, %c0 : tensor<?xf32>
  %odd = arith.remui %n, %c2 : index
  %t = view.narrow %x axis 0 start 0 size %odd : tensor<?xf32> -> tensor<?xf32>
  %y = axis.reduce max %t axes [0] : (tensor<?xf32>) -> tensor<f32>
  return %y, %t : tensor<f32>, tensor<?xf32>
}
