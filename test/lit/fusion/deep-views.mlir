// A chain of views is cut where it grows too deep, but not at a broadcast,
// whose copy would be larger than its source.
// RUN: frit-opt %s --fuse-by-class | FileCheck %s --implicit-check-not=kernel.region

!m = tensor<64x64xf32>

// CHECK: kernel.region -> tensor<64xf32> {
// CHECK-NEXT: view.expand
func.func @broadcast_behind_many_views(%x: tensor<64xf32>) -> tensor<64xf32> {
  %c = arith.constant 1.0 : f32
  %0 = view.expand %x to [64, 64] : tensor<64xf32> -> !m
  %1 = view.pad %0 low [1, 0] high [-1, 0] fill %c : !m -> !m
  %2 = view.pad %1 low [1, 0] high [-1, 0] fill %c : !m -> !m
  %3 = view.pad %2 low [1, 0] high [-1, 0] fill %c : !m -> !m
  %4 = view.pad %3 low [1, 0] high [-1, 0] fill %c : !m -> !m
  %5 = view.pad %4 low [1, 0] high [-1, 0] fill %c : !m -> !m
  %6 = view.pad %5 low [1, 0] high [-1, 0] fill %c : !m -> !m
  %7 = view.pad %6 low [1, 0] high [-1, 0] fill %c : !m -> !m
  %8 = view.pad %7 low [1, 0] high [-1, 0] fill %c : !m -> !m
  %y = axis.reduce sum %8 axes [1] : (!m) -> tensor<64xf32>
  return %y : tensor<64xf32>
}
