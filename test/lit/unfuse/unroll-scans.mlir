// RUN: frit-opt %s --unfuse=unroll-scans --split-input-file --verify-diagnostics \
// RUN:   | FileCheck %s --implicit-check-not=axis.scan

!x = tensor<2x3x4xf32>
!h = tensor<2x4x4xf32>

// CHECK-LABEL: @recurrence
// CHECK-COUNT-3: math.exp
// CHECK-NOT: math.exp
// CHECK: view.stack %{{[^,]*}}, %{{[^,]*}}, %{{[^,]*}} axis 1
func.func @recurrence(%x: !x, %a: tensor<4x4xf32>) -> (!x, !h) {
  %y, %h = fused.selective_scan %x, %x, %a, %x, %x : (!x, !x, tensor<4x4xf32>, !x, !x) -> (!x, !h)
  return %y, %h : !x, !h
}

// -----

// CHECK-LABEL: @backwards
// CHECK: view.narrow %arg0 axis 0 start 1
// CHECK: %[[LAST:.*]] = view.reshape
// CHECK: view.narrow %arg0 axis 0 start 0
// CHECK: %[[FIRST:.*]] = view.reshape
// CHECK: %[[Y:.*]] = view.stack %[[LAST]], %arg1 axis 0
// CHECK: return %[[Y]], %[[FIRST]]
func.func @backwards(%x: tensor<2xi32>, %init: tensor<i32>) -> (tensor<2xi32>, tensor<i32>) {
  %y, %s = axis.scan reverse axis 0 (%xt = %x) init (%state = %init)
      : (tensor<2xi32>, tensor<i32>) -> (tensor<2xi32>, tensor<i32>) {
    axis.yield %state, %xt : tensor<i32>, tensor<i32>
  }
  return %y, %s : tensor<2xi32>, tensor<i32>
}

// -----

!x = tensor<2x?x4xf32>
!h = tensor<2x4x4xf32>

func.func @run_time_length(%x: !x, %a: tensor<4x4xf32>) -> (!x, !h) {
  // expected-error @+1 {{cannot unroll a scan: expected a static number of steps, found '?'}}
  %y, %h = fused.selective_scan %x, %x, %a, %x, %x : (!x, !x, tensor<4x4xf32>, !x, !x) -> (!x, !h)
  return %y, %h : !x, !h
}

// -----

!x = tensor<2x100000x4xf32>
!h = tensor<2x4x4xf32>

func.func @too_long(%x: !x, %a: tensor<4x4xf32>) -> (!x, !h) {
  // expected-error @+1 {{cannot unroll a scan: expected at most 65536 steps, found 100000}}
  %y, %h = fused.selective_scan %x, %x, %a, %x, %x : (!x, !x, tensor<4x4xf32>, !x, !x) -> (!x, !h)
  return %y, %h : !x, !h
}

// -----

// A next state may be more static than the state, whose type the body needs.
// CHECK-LABEL: @refined_state
// CHECK: view.flip
// CHECK: %[[STATE:.*]] = view.expand %{{.*}} : tensor<4xf32> -> tensor<?xf32>
// CHECK: view.flip %[[STATE]] axes [0] : tensor<?xf32>
func.func @refined_state(%x: tensor<2x4xf32>, %init: tensor<?xf32>) -> (tensor<2x?xf32>, tensor<?xf32>) {
  %y, %s = axis.scan axis 0 (%xt = %x) init (%state = %init)
      : (tensor<2x4xf32>, tensor<?xf32>) -> (tensor<2x?xf32>, tensor<?xf32>) {
    %flipped = view.flip %state axes [0] : tensor<?xf32>
    axis.yield %flipped, %xt : tensor<?xf32>, tensor<4xf32>
  }
  return %y, %s : tensor<2x?xf32>, tensor<?xf32>
}
