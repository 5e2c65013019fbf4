// Where an expansion widens, narrows and allows cheaper forms.
// RUN: frit-opt %s --unfuse | FileCheck %s

// CHECK-LABEL: @widens_once_and_narrows_once
// CHECK-NEXT: pw.map
// CHECK-NOT:  pw.map
// CHECK:      arith.extf %{{.*}} : bf16 to f32
// CHECK:      math.exp %{{.*}} fastmath<afn> : f32
// CHECK:      %[[Y:.*]] = arith.divf %{{.*}} fastmath<arcp> : f32
// CHECK-NEXT: arith.truncf %[[Y]] : f32 to bf16
// CHECK-NOT:  pw.map
func.func @widens_once_and_narrows_once(%x: tensor<?xbf16>) -> tensor<?xbf16> {
  %y = fused.activation silu %x : tensor<?xbf16>
  return %y : tensor<?xbf16>
}

// CHECK-LABEL: @a_wide_result_is_exact
// CHECK-NOT: fastmath
// CHECK:     return
func.func @a_wide_result_is_exact(%x: tensor<4x8xf16>) -> tensor<4x4xf32> {
  %y = fused.swiglu %x : tensor<4x8xf16> -> tensor<4x4xf32>
  return %y : tensor<4x4xf32>
}

// CHECK-LABEL: @any_f64_operand_makes_it_f64
// CHECK: axis.reduce sum {{.*}} -> tensor<f64>
// CHECK: arith.truncf %{{.*}} : f64 to f32
func.func @any_f64_operand_makes_it_f64(%x: tensor<8xf32>, %g: tensor<8xf64>) -> tensor<8xf32> {
  %y = fused.rms_norm %x gamma %g : (tensor<8xf32>, tensor<8xf64>) -> tensor<8xf32>
  return %y : tensor<8xf32>
}

!w = tensor<8x8xf16>

// CHECK-LABEL: @the_epilogue_reads_the_accumulator
// CHECK:     axis.contract {{.*}} : (tensor<8x8xf16>, tensor<8x8xf16>) -> tensor<8x8xf32>
// CHECK-NOT: arith.truncf
// CHECK:     math.erf %{{.*}} fastmath<afn>
// CHECK:     arith.truncf
func.func @the_epilogue_reads_the_accumulator(%x: !w, %w: !w, %b: tensor<8xf16>) -> !w {
  %y = fused.matmul_bias_act %x, %w bias %b act gelu : (!w, !w, tensor<8xf16>) -> !w
  return %y : !w
}

// CHECK-LABEL: @every_factor_is_narrow
// CHECK-COUNT-3: axis.contract {{.*}} : (tensor<8x8xf16>, tensor<8x8xf16>) -> tensor<8x8xf32>
func.func @every_factor_is_narrow(%x: !w, %w: !w, %a: !w, %b: !w) -> !w {
  %y = fused.lora_matmul %x, %w, %a, %b : (!w, !w, !w, !w) -> !w
  return %y : !w
}

// CHECK-LABEL: @the_norm_reads_the_sum_unrounded
// CHECK-NOT: arith.truncf
// CHECK:     math.rsqrt
// CHECK-COUNT-2: arith.truncf
func.func @the_norm_reads_the_sum_unrounded(%x: !w, %r: !w) -> (!w, !w) {
  %y, %sum = fused.residual_rms_norm %x, %r with_sum : (!w, !w) -> (!w, !w)
  return %y, %sum : !w, !w
}

// CHECK-LABEL: @variance_is_centred
// CHECK:      axis.reduce sum %arg0
// CHECK:      %[[CENTRED:.*]] = arith.subf
// CHECK-NEXT: arith.mulf %[[CENTRED]], %[[CENTRED]]
// CHECK:      axis.reduce sum
func.func @variance_is_centred(%x: !w) -> !w {
  %y = fused.layer_norm %x : (!w) -> !w
  return %y : !w
}
