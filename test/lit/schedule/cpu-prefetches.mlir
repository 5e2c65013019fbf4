// A product prefetches each cache line of a run once, whatever the element.
// Here the first are for the right operand, whose runs have 64 elements.
// RUN: frit-opt %s --frit-to-cpu='arch=x86-64-v3 stop-after=schedule' | FileCheck %s

// CHECK-LABEL: kernel.entry @doubles_0
// CHECK-COUNT-8: kernel.prefetch
// CHECK-NEXT: kernel.read
func.func @doubles(%x: tensor<64x512xf64>, %w: tensor<512x64xf64>) -> tensor<64x64xf64> {
  %y = axis.contract %x, %w over [1] x [0] : (tensor<64x512xf64>, tensor<512x64xf64>) -> tensor<64x64xf64>
  return %y : tensor<64x64xf64>
}

// CHECK-LABEL: kernel.entry @halves_0
// CHECK-COUNT-2: kernel.prefetch
// CHECK-NEXT: kernel.read
func.func @halves(%x: tensor<64x512xf16>, %w: tensor<512x64xf16>) -> tensor<64x64xf16> {
  %y = axis.contract %x, %w over [1] x [0] : (tensor<64x512xf16>, tensor<512x64xf16>) -> tensor<64x64xf16>
  return %y : tensor<64x64xf16>
}
