// What a reduction or contraction takes into its kernel.
// RUN: frit-opt %s --fuse-by-class | FileCheck %s --implicit-check-not=kernel.region

!m = tensor<64x64xf32>
!v = tensor<64xf32>

// CHECK-LABEL: @prologue_and_epilogue
// CHECK: kernel.region -> tensor<64xf32> {
// CHECK: arith.mulf
// CHECK: axis.reduce
// CHECK: math.sqrt
// CHECK: kernel.yield
func.func @prologue_and_epilogue(%x: !m) -> !v {
  %q = pw.map (%a = %x) : (!m) -> !m { %0 = arith.mulf %a, %a : f32  pw.yield %0 : f32 }
  %s = axis.reduce sum %q axes [1] : (!m) -> !v
  %y = pw.map (%a = %s) : (!v) -> !v { %0 = math.sqrt %a : f32  pw.yield %0 : f32 }
  return %y : !v
}

// CHECK-LABEL: @whole_row
// CHECK: kernel.region -> tensor<64x64xf32> {
// CHECK: math.exp
// CHECK: axis.reduce
// CHECK: arith.divf
// CHECK: kernel.yield
func.func @whole_row(%x: !m) -> !m {
  %t = pw.map (%a = %x) : (!m) -> !m { %0 = math.exp %a : f32  pw.yield %0 : f32 }
  %s = axis.reduce sum %t axes [0] : (!m) -> !v
  %e = view.expand %s to [64, 64] : !v -> !m
  %y = pw.map (%a = %t, %b = %e) : (!m, !m) -> !m { %0 = arith.divf %a, %b : f32  pw.yield %0 : f32 }
  return %y : !m
}

// CHECK-LABEL: @the_prologue_is_also_a_result
// CHECK: kernel.region -> tensor<64x64xf32>, tensor<64xf32> {
func.func @the_prologue_is_also_a_result(%x: !m) -> (!m, !v) {
  %t = pw.map (%a = %x) : (!m) -> !m { %0 = math.exp %a : f32  pw.yield %0 : f32 }
  %s = axis.reduce sum %t axes [1] : (!m) -> !v
  return %t, %s : !m, !v
}

// CHECK-LABEL: @sibling_reductions
// CHECK: :3 = kernel.region
func.func @sibling_reductions(%x: !m) -> (!v, !v, tensor<64xi64>) {
  %s = axis.reduce sum %x axes [1] : (!m) -> !v
  %m = axis.reduce max %x axes [1] : (!m) -> !v
  %i = axis.reduce argmin %x axes [1] : (!m) -> tensor<64xi64>
  return %s, %m, %i : !v, !v, tensor<64xi64>
}

// CHECK-LABEL: @contraction
// CHECK: kernel.region -> tensor<64x64xf32> {
// CHECK-NEXT: view.permute
// CHECK-NEXT: axis.contract
// CHECK-NEXT: view.expand
// CHECK-NEXT: pw.map
// CHECK: view.flip
// CHECK-NEXT: kernel.yield
func.func @contraction(%x: !m, %w: !m, %bias: !v) -> !m {
  %t = view.permute %w [1, 0] : !m -> !m
  %p = axis.contract %x, %t over [1] x [0] : (!m, !m) -> !m
  %e = view.expand %bias to [64, 64] : !v -> !m
  %s = pw.map (%a = %p, %b = %e) : (!m, !m) -> !m { %0 = arith.addf %a, %b : f32  pw.yield %0 : f32 }
  %y = view.flip %s axes [0] : !m
  return %y : !m
}
