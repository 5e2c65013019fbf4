// RUN: frit-opt %s --canonicalize | FileCheck %s

!x = tensor<?x8xf32>

// CHECK-LABEL: @idempotent
// CHECK-NEXT: %[[Y:.*]] = fused.activation relu %arg0
// CHECK-NEXT: return %[[Y]]
func.func @idempotent(%x: !x) -> !x {
  %a = fused.activation relu %x : !x
  %b = fused.activation relu %a : !x
  return %b : !x
}

// CHECK-LABEL: @double_negation
// CHECK-NEXT: return %arg0
func.func @double_negation(%x: !x) -> !x {
  %a = fused.activation neg %x : !x
  %b = fused.activation neg %a : !x
  return %b : !x
}

// CHECK-LABEL: @a_cast_between_stays
// CHECK-COUNT-2: fused.activation neg
func.func @a_cast_between_stays(%x: !x) -> !x {
  %a = fused.activation neg %x : !x -> tensor<?x8xf16>
  %b = fused.activation neg %a : tensor<?x8xf16> -> !x
  return %b : !x
}

// CHECK-LABEL: @double_reciprocal_rounds_and_stays
// CHECK-COUNT-2: fused.activation recip
func.func @double_reciprocal_rounds_and_stays(%x: !x) -> !x {
  %a = fused.activation recip %x : !x
  %b = fused.activation recip %a : !x
  return %b : !x
}

!h = tensor<1x2x5x8xf32>
!w = tensor<8x8xf32>

// CHECK-LABEL: @constant_scale
// CHECK-NEXT: fused.attention %arg0, %arg0, %arg0 scale 2.500000e-01 causal
// CHECK-NEXT: fused.lora_matmul %arg0, %arg1, %arg1, %arg1 scale 2.500000e-01
func.func @constant_scale(%h: !h, %w: !w) -> (!h, !h) {
  %s = arith.constant 0.25 : f32
  %a = fused.attention %h, %h, %h scale %s causal : (!h, !h, !h, f32) -> !h
  %b = fused.lora_matmul %h, %w, %w, %w scale %s : (!h, !w, !w, !w, f32) -> !h
  return %a, %b : !h, !h
}
