// A pad is a select around its whole producer, whose loads are masked.
// RUN: frit-opt %s --fuse-by-class --rangeify | FileCheck %s
// RUN: frit-run %s --check

// CHECK-LABEL: kernel.func @select_at_the_pad_0
// CHECK-SAME: %[[FILL:[a-z0-9]+]]: f32)
// CHECK: kernel.parallel (%[[I:.*]] < 13)
// CHECK-NEXT: %[[INSIDE:.*]] = kernel.mask [%[[I]] - 2, -%[[I]] + 9]
// CHECK-NEXT: %[[X:.*]] = kernel.load %{{.*}}[%[[I]] - 2] if %[[INSIDE]]
// CHECK-NEXT: %[[E:.*]] = math.exp %[[X]]
// CHECK-NEXT: arith.select %[[INSIDE]], %[[E]], %[[FILL]]
func.func @select_at_the_pad(%x: tensor<8xf32>, %c: f32) -> tensor<13xf32> {
  %e = pw.map (%a = %x) : (tensor<8xf32>) -> tensor<8xf32> { %0 = math.exp %a : f32  pw.yield %0 : f32 }
  %y = view.pad %e low [2] high [3] fill %c : tensor<8xf32> -> tensor<13xf32>
  return %y : tensor<13xf32>
}

// CHECK-LABEL: kernel.func @a_check_that_cannot_fail_is_dropped_0
// CHECK: kernel.mask [%{{[a-z0-9]+}} - 2]
func.func @a_check_that_cannot_fail_is_dropped(%x: tensor<?xf32>, %c: f32) -> tensor<?xf32> {
  %y = view.pad %x low [2] high [0] fill %c : tensor<?xf32> -> tensor<?xf32>
  return %y : tensor<?xf32>
}

// CHECK-LABEL: kernel.func @an_operand_that_is_never_chosen_is_not_read_0
// CHECK-SAME: (%{{[a-z0-9]+}}: !kernel.buffer<f32>, %{{[a-z0-9]+}}: !kernel.buffer<f32>)
// CHECK-NOT: kernel.mask
// CHECK: kernel.program
func.func @an_operand_that_is_never_chosen_is_not_read(%p: tensor<8xf32>, %q: tensor<8xf32>) -> tensor<4xf32> {
  %c = view.concat %p, %q axis 0 : (tensor<8xf32>, tensor<8xf32>) -> tensor<16xf32>
  %y = view.narrow %c axis 0 start 9 size 4 : tensor<16xf32> -> tensor<4xf32>
  return %y : tensor<4xf32>
}

// CHECK-LABEL: kernel.func @a_masked_index_is_no_fault_0
// CHECK: %[[INSIDE:.*]] = kernel.mask
// CHECK: kernel.clamp %{{.*}} below [10] if %[[INSIDE]]
func.func @a_masked_index_is_no_fault(%x: tensor<10xf32>, %i: tensor<4xi32>, %c: f32) -> tensor<6xf32> {
  %g = view.gather %x[%i] axes [0] : (tensor<10xf32>, tensor<4xi32>) -> tensor<4xf32>
  %y = view.pad %g low [1] high [1] fill %c : tensor<4xf32> -> tensor<6xf32>
  return %y : tensor<6xf32>
}
