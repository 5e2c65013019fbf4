// What the expansions are made of.
// RUN: frit-opt %s --unfuse | FileCheck %s

// CHECK-LABEL: @softmax_divides_once_a_row
// CHECK:      axis.reduce max %arg0 axes [1]
// CHECK:      %[[E:.*]] = pw.map
// CHECK-NEXT:   arith.subf
// CHECK-NEXT:   math.exp
// CHECK:      axis.reduce sum %[[E]] axes [1]
// CHECK:      pw.map {{.*}} -> tensor<4x1xf32>
// CHECK:        arith.divf
// CHECK:      pw.map (%{{.*}} = %[[E]], {{.*}} -> tensor<4x8xf32>
// CHECK-NEXT:   arith.mulf
// CHECK-NEXT:   pw.yield
func.func @softmax_divides_once_a_row(%x: tensor<4x8xf32>) -> tensor<4x8xf32> {
  %y = fused.softmax %x axis 1 : tensor<4x8xf32>
  return %y : tensor<4x8xf32>
}

// CHECK-LABEL: @batch_axes_stay_axes
// CHECK-NEXT: axis.contract %arg0, %arg1 over [2] x [0]
// CHECK-NEXT: return
func.func @batch_axes_stay_axes(%x: tensor<?x?x8xf32>, %w: tensor<8x3xf32>) -> tensor<?x?x3xf32> {
  %y = fused.matmul_bias_act %x, %w : (tensor<?x?x8xf32>, tensor<8x3xf32>) -> tensor<?x?x3xf32>
  return %y : tensor<?x?x3xf32>
}

!q = tensor<1x6x5x8xf32>
!kv = tensor<1x2x7x8xf32>

// CHECK-LABEL: @grouped_heads_share_their_keys
// CHECK-NEXT: %[[Q:.*]] = view.reshape %arg0 to [1, 2, 3, 5, 8]
// CHECK-NEXT: axis.contract %[[Q]], %arg1 batch [0, 1] x [0, 1] over [4] x [3]
// CHECK:      axis.contract %{{.*}}, %arg2 batch [0, 1] x [0, 1] over [4] x [2]
func.func @grouped_heads_share_their_keys(%q: !q, %k: !kv, %v: !kv) -> !q {
  %y = fused.attention %q, %k, %v : (!q, !kv, !kv) -> !q
  return %y : !q
}

// CHECK-LABEL: @a_run_time_width_must_be_even
// CHECK: %[[HALF:.*]] = arith.divui
// CHECK: %[[EVEN:.*]] = arith.muli %[[HALF]]
// CHECK: view.expand %arg0 to [%[[EVEN]]]
func.func @a_run_time_width_must_be_even(%x: tensor<?xf32>) -> tensor<?xf32> {
  %y = fused.swiglu %x : tensor<?xf32> -> tensor<?xf32>
  return %y : tensor<?xf32>
}

// CHECK-LABEL: @a_residual_does_not_broadcast
// CHECK: view.expand %{{.*}} to [1, 8] : tensor<?x8xf32> -> tensor<1x8xf32>
func.func @a_residual_does_not_broadcast(%x: tensor<?x8xf32>, %r: tensor<1x8xf32>) -> tensor<?x8xf32> {
  %y = fused.residual_rms_norm %x, %r : (tensor<?x8xf32>, tensor<1x8xf32>) -> tensor<?x8xf32>
  return %y : tensor<?x8xf32>
}

!x = tensor<2x?x4xbf16>
!h = tensor<2x4x4xf32>

// CHECK-LABEL: @a_recurrence_is_one_scan_with_a_wide_state
// CHECK:     axis.scan axis 1 {{.*}} init (%{{.*}} = %arg2) : {{.*}} -> (tensor<2x?x4xbf16>, tensor<2x4x4xf32>)
// CHECK-NOT: axis.scan
// CHECK:     return
func.func @a_recurrence_is_one_scan_with_a_wide_state(%x: !x, %a: tensor<4x4xf32>, %h0: !h) -> (!x, !h) {
  %y, %h = fused.selective_scan %x, %x, %a, %x, %x state %h0
      : (!x, !x, tensor<4x4xf32>, !x, !x, !h) -> (!x, !h)
  return %y, %h : !x, !h
}
