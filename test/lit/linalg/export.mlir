// RUN: frit-opt %s --convert-frit-to-linalg | FileCheck %s

// CHECK-LABEL: @halves_are_summed_in_f32
// CHECK: arith.extf
// CHECK-NEXT: arith.addf {{.*}} : f32
// CHECK: arith.truncf
func.func @halves_are_summed_in_f32(%x: tensor<4x?xbf16>) -> tensor<4xbf16> {
  %y = axis.reduce sum %x axes [1] : (tensor<4x?xbf16>) -> tensor<4xbf16>
  return %y : tensor<4xbf16>
}

// CHECK-LABEL: @a_slice_from_the_end_is_empty
// CHECK-NOT: extract_slice
// CHECK: tensor.empty
func.func @a_slice_from_the_end_is_empty(%x: tensor<4xf32>, %n: index) -> tensor<?xf32> {
  %y = view.narrow %x axis 0 start 4 size %n : tensor<4xf32> -> tensor<?xf32>
  return %y : tensor<?xf32>
}
