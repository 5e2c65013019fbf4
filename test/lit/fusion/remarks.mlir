// Each refusal has a reason, which becomes a remark and the region's boundary.
// RUN: frit-opt %s --fuse-by-class=remarks --verify-diagnostics | FileCheck %s

!m = tensor<64x64xf32>
!v = tensor<64xf32>

// CHECK-LABEL: @nested_reductions
// CHECK: boundary = "not fused with its reader: one reduction would run inside another"
func.func @nested_reductions(%x: !m) -> tensor<f32> {
  // expected-remark @below {{one reduction would run inside another}}
  %m = axis.reduce max %x axes [1] : (!m) -> !v
  // expected-note @below {{the reader}}
  %s = axis.reduce sum %m axes [0] : (!v) -> tensor<f32>
  return %s : tensor<f32>
}

func.func @padded_reduction(%x: !m, %c: f32) -> tensor<66xf32> {
  // expected-remark @below {{a reduction would run under a mask}}
  %s = axis.reduce sum %x axes [1] : (!m) -> !v
  // expected-note @below {{the reader}}
  %y = view.pad %s low [1] high [1] fill %c : !v -> tensor<66xf32>
  return %y : tensor<66xf32>
}

func.func @part_of_a_reduction(%x: !m) -> tensor<8xf32> {
  // expected-remark @below {{a reduction would not have exactly one result a row}}
  %s = axis.reduce sum %x axes [1] : (!m) -> !v
  // expected-note @below {{the reader}}
  %y = view.narrow %s axis 0 start 0 size 8 : !v -> tensor<8xf32>
  return %y : tensor<8xf32>
}

func.func @broadcast_contraction(%x: !m, %w: !m) -> tensor<4x64x64xf32> {
  // expected-remark @below {{a contraction's result would be broadcast}}
  %p = axis.contract %x, %w over [1] x [0] : (!m, !m) -> !m
  // expected-note @below {{the reader}}
  %y = view.expand %p to [4, 64, 64] : !m -> tensor<4x64x64xf32>
  return %y : tensor<4x64x64xf32>
}

func.func @one_long_row(%x: tensor<1000000xf32>) -> tensor<1000000xf32> {
  // expected-remark @below {{a few long rows would leave most of the device idle}}
  %s = axis.reduce sum %x axes [0] : (tensor<1000000xf32>) -> tensor<f32>
  // expected-note @below {{the reader}}
  %y = view.expand %s to [1000000] : tensor<f32> -> tensor<1000000xf32>
  return %y : tensor<1000000xf32>
}
