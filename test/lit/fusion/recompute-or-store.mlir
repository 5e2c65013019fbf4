// A value with several users is recomputed if that is cheap, and else stored.
// RUN: frit-opt %s --fuse-by-class | FileCheck %s --implicit-check-not=kernel.region

!m = tensor<2048x2048xf32>
!v = tensor<2048xf32>

// CHECK-LABEL: @cheap_is_recomputed
// CHECK: kernel.region -> tensor<2048xf32> {
// CHECK: arith.negf
// CHECK: axes [0]
// CHECK: kernel.region -> tensor<f32> {
// CHECK: arith.negf
// CHECK: axes [0, 1]
func.func @cheap_is_recomputed(%x: !m) -> (!v, tensor<f32>) {
  %t = pw.map (%a = %x) : (!m) -> !m { %0 = arith.negf %a : f32  pw.yield %0 : f32 }
  %columns = axis.reduce sum %t axes [0] : (!m) -> !v
  %all = axis.reduce max %t axes [0, 1] : (!m) -> tensor<f32>
  return %columns, %all : !v, tensor<f32>
}

// CHECK-LABEL: @many_inputs_are_read_once
// CHECK: kernel.region
// CHECK: math.fma
// CHECK-NOT: math.fma
// CHECK: kernel.region
// CHECK-NOT: math.fma
func.func @many_inputs_are_read_once(%x: !m, %y: !m, %z: !m, %w: !m) -> (!v, tensor<f32>) {
  %t = pw.map (%a = %x, %b = %y, %c = %z, %d = %w) : (!m, !m, !m, !m) -> !m {
    %0 = math.fma %a, %b, %c : f32
    %1 = arith.addf %0, %d : f32
    pw.yield %1 : f32
  }
  %columns = axis.reduce sum %t axes [0] : (!m) -> !v
  %all = axis.reduce max %t axes [0, 1] : (!m) -> tensor<f32>
  return %columns, %all : !v, tensor<f32>
}

// CHECK-LABEL: @a_large_product_has_no_costly_prologue
// CHECK: kernel.region
// CHECK: math.tanh
// CHECK: kernel.region
// CHECK-NEXT: axis.contract
func.func @a_large_product_has_no_costly_prologue(%x: !m, %w: !m) -> !m {
  %t = pw.map (%a = %x) : (!m) -> !m { %0 = math.tanh %a : f32  pw.yield %0 : f32 }
  %y = axis.contract %t, %w over [1] x [0] : (!m, !m) -> !m
  return %y : !m
}

// CHECK-LABEL: @a_matrix_vector_product_has
// CHECK: kernel.region
// CHECK: math.tanh
// CHECK: axis.contract
func.func @a_matrix_vector_product_has(%x: !m, %w: !v) -> !v {
  %t = pw.map (%a = %x) : (!m) -> !m { %0 = math.tanh %a : f32  pw.yield %0 : f32 }
  %y = axis.contract %t, %w over [1] x [0] : (!m, !v) -> !v
  return %y : !v
}
