// Views become arithmetic on addresses, and what reshapes introduce cancels.
// RUN: frit-opt %s --fuse-by-class --rangeify | FileCheck %s
// RUN: frit-run %s --check

// CHECK-LABEL: kernel.func @permute_flip_narrow_0
// CHECK: kernel.parallel (%[[I:.*]] < 3, %[[J:.*]] < 4)
// CHECK-NEXT: kernel.load %{{.*}}[%[[I]] * -2 + %[[J]] * 10 + 8]
// CHECK-NEXT: kernel.store %{{.*}}[%[[I]] * 4 + %[[J]]]
func.func @permute_flip_narrow(%x: tensor<4x10xf32>) -> tensor<3x4xf32> {
  %t = view.permute %x [1, 0] : tensor<4x10xf32> -> tensor<10x4xf32>
  %f = view.flip %t axes [0] : tensor<10x4xf32>
  %y = view.narrow %f axis 0 start 1 size 3 step 2 : tensor<10x4xf32> -> tensor<3x4xf32>
  return %y : tensor<3x4xf32>
}

// CHECK-LABEL: kernel.func @reshapes_cancel_0
// CHECK: kernel.load %{{.*}}[[ADDRESS:\[%[a-z0-9]+ \* 4 \+ %[a-z0-9]+\]]]
// CHECK-NEXT: kernel.store %{{.*}}[[ADDRESS]]
func.func @reshapes_cancel(%x: tensor<2x3x4xf32>) -> tensor<6x4xf32> {
  %t = view.reshape %x to [3, 8] : tensor<2x3x4xf32> -> tensor<3x8xf32>
  %y = view.reshape %t to [6, 4] : tensor<3x8xf32> -> tensor<6x4xf32>
  return %y : tensor<6x4xf32>
}

// CHECK-LABEL: kernel.func @a_range_splits_in_place_of_a_division_0
// CHECK: kernel.parallel (%[[I:.*]] < 5, %[[J:.*]] < symbol(%{{.*}}))
// CHECK-NEXT: kernel.load %{{.*}}[%[[I]] + %[[J]] * 5]
func.func @a_range_splits_in_place_of_a_division(%x: tensor<?x5xf32>) -> tensor<?xf32> {
  %c0 = arith.constant 0 : index
  %c5 = arith.constant 5 : index
  %n = tensor.dim %x, %c0 : tensor<?x5xf32>
  %count = arith.muli %n, %c5 : index
  %t = view.permute %x [1, 0] : tensor<?x5xf32> -> tensor<5x?xf32>
  %y = view.reshape %t to [%count] : tensor<5x?xf32> -> tensor<?xf32>
  return %y : tensor<?xf32>
}

// CHECK-LABEL: kernel.func @one_value_read_two_ways_0
// CHECK: kernel.parallel (%[[I:.*]] < 8, %[[J:.*]] < 8)
// CHECK-NEXT: kernel.load %[[X:.*]][%[[I]] * 8 + %[[J]]]
// CHECK-NEXT: kernel.load %[[X]][%[[I]] + %[[J]] * 8]
// CHECK-NEXT: arith.addf
func.func @one_value_read_two_ways(%x: tensor<8x8xf32>) -> tensor<8x8xf32> {
  %t = view.permute %x [1, 0] : tensor<8x8xf32> -> tensor<8x8xf32>
  %y = pw.map (%a = %x, %b = %t) : (tensor<8x8xf32>, tensor<8x8xf32>) -> tensor<8x8xf32> {
    %0 = arith.addf %a, %b : f32
    pw.yield %0 : f32
  }
  return %y : tensor<8x8xf32>
}

// CHECK-LABEL: kernel.func @layouts_are_views_0
// CHECK: kernel.parallel (%[[I:.*]] < 4, %[[J:.*]] < 3)
// CHECK-NEXT: kernel.load %{{.*}}[%[[J]] * symbol(%{{.*}}) + %[[I]]]
// CHECK-NEXT: kernel.store %{{.*}}[%[[I]] * 16 + %[[J]] * 2]
// CHECK: kernel.stride %{{.*}}, 1
func.func @layouts_are_views(%x: tensor<4x3xf32> {frit.layout = strided<[1, ?]>})
    -> (tensor<4x3xf32> {frit.layout = strided<[16, 2]>}) {
  return %x : tensor<4x3xf32>
}

// CHECK-LABEL: kernel.func @an_index_from_data_is_clamped_0
// CHECK: %[[RAW:.*]] = kernel.load {{.*}} : <i32>
// CHECK-NEXT: %[[AT:.*]] = kernel.clamp %[[RAW]] below [10] else 1 to
// CHECK-NEXT: kernel.load %{{.*}}[%[[AT]]] : <f32>
// CHECK: kernel.status ["{{.*}}addresses.mlir:[[@LINE+2]]:8 has an index outside 0 to 9"]
func.func @an_index_from_data_is_clamped(%x: tensor<10xf32>, %i: tensor<4xi32>) -> tensor<4xf32> {
  %y = view.gather %x[%i] axes [0] : (tensor<10xf32>, tensor<4xi32>) -> tensor<4xf32>
  return %y : tensor<4xf32>
}
