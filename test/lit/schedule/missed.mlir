// RUN: frit-compile %s --target=cuda:sm_90a --report -o %t.frit | FileCheck %s --check-prefixes=CHECK,HOPPER
// RUN: frit-compile %s --target=cuda:sm_80 --report -o %t.frit | FileCheck %s --check-prefixes=CHECK,AMPERE
// RUN: frit-compile %s --target=cpu --report -o %t.frit | FileCheck %s --implicit-check-not=missed:

// The report names the fastest path that a kernel missed, and why.

!matrix = tensor<256x256xbf16>

// CHECK-LABEL: @plain:
// HOPPER: contraction on wgmma
// AMPERE: contraction on mma.sync
// CHECK-NOT: missed:
func.func @plain(%x: !matrix, %w: !matrix) -> !matrix {
  %y = fused.matmul_bias_act %x, %w : (!matrix, !matrix) -> !matrix
  return %y : !matrix
}

// CHECK-LABEL: @odd_width:
// HOPPER: contraction on mma.sync
// HOPPER: missed: wgmma: its right operand has a stride that is not known to be a multiple of 16 bytes
// AMPERE: missed: cp.async: its right operand does not lie in aligned vectors of 16 bytes
func.func @odd_width(%x: !matrix, %w: tensor<256x257xbf16>) -> tensor<256x257xbf16> {
  %y = fused.matmul_bias_act %x, %w : (!matrix, tensor<256x257xbf16>) -> tensor<256x257xbf16>
  return %y : tensor<256x257xbf16>
}

// CHECK-LABEL: @prologue:
// HOPPER: missed: wgmma: its left operand has a prologue
// AMPERE: missed: cp.async: its left operand is computed, gathered or broadcast
func.func @prologue(%x: !matrix, %w: tensor<256x64xbf16>) -> tensor<256x64xbf16> {
  %a = fused.activation relu %x : !matrix
  %y = fused.matmul_bias_act %a, %w : (!matrix, tensor<256x64xbf16>) -> tensor<256x64xbf16>
  return %y : tensor<256x64xbf16>
}

// CHECK-LABEL: @single:
// HOPPER: missed: wgmma: its operands are f32 and its sums f32; tf32=true would allow mma.sync
// AMPERE: missed: mma.sync: its operands are f32 and its sums f32; tf32=true would allow mma.sync
func.func @single(%x: tensor<64x64xf32>) -> tensor<64x64xf32> {
  %y = fused.matmul_bias_act %x, %x : (tensor<64x64xf32>, tensor<64x64xf32>) -> tensor<64x64xf32>
  return %y : tensor<64x64xf32>
}

// CHECK-LABEL: @few_queries:
// HOPPER: online on mma.sync
// HOPPER: missed: wgmma: its queries fill at most half of a warpgroup's rows
// AMPERE-NOT: missed:
!queries = tensor<1x2x16x64xbf16>
!keys = tensor<1x2x256x64xbf16>
func.func @few_queries(%q: !queries, %k: !keys, %v: !keys) -> !queries {
  %y = fused.attention %q, %k, %v : (!queries, !keys, !keys) -> !queries
  return %y : !queries
}

// CHECK-LABEL: @long_rows:
// HOPPER: missed: one read: its rows are too long for the threads' registers
// AMPERE: missed: one read: its rows are too long for the threads' registers
func.func @long_rows(%x: tensor<256x300000xf32>) -> tensor<256x300000xf32> {
  %y = fused.softmax %x axis 1 : tensor<256x300000xf32>
  return %y : tensor<256x300000xf32>
}

// Some of a thread's vectors lie wholly beyond the edge of this matrix.
// CHECK-LABEL: @ragged:
// CHECK-NOT: missed:
func.func @ragged(%a: tensor<256x72x64xbf16>, %b: tensor<256x64x72xbf16>) -> tensor<256x72x72xbf16> {
  %y = axis.contract %a, %b batch [0] x [0] over [2] x [1]
      : (tensor<256x72x64xbf16>, tensor<256x64x72xbf16>) -> tensor<256x72x72xbf16>
  return %y : tensor<256x72x72xbf16>
}
