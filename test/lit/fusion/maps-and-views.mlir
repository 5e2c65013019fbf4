// Maps compose over any DAG, and views fold into them.
// RUN: frit-opt %s --fuse-by-class | FileCheck %s --implicit-check-not=kernel.region
// RUN: frit-opt %s --fuse-by-class --fuse-by-class | FileCheck %s --implicit-check-not=kernel.region

!m = tensor<64x64xf32>

// CHECK-LABEL: @diamond
// CHECK: kernel.region -> tensor<64x64xf32> {
// CHECK: math.exp
// CHECK-NOT: math.exp
// CHECK: boundary = "its results are returned"
func.func @diamond(%x: !m) -> !m {
  %t = pw.map (%a = %x) : (!m) -> !m { %0 = math.exp %a : f32  pw.yield %0 : f32 }
  %l = pw.map (%a = %t) : (!m) -> !m { %0 = math.sin %a : f32  pw.yield %0 : f32 }
  %r = pw.map (%a = %t) : (!m) -> !m { %0 = math.cos %a : f32  pw.yield %0 : f32 }
  %y = pw.map (%a = %l, %b = %r) : (!m, !m) -> !m { %0 = arith.addf %a, %b : f32  pw.yield %0 : f32 }
  return %y : !m
}

// CHECK-LABEL: @a_value_used_outside_is_exported
// CHECK: %[[R:.*]]:2 = kernel.region
// CHECK: %[[T:.*]] = pw.map
// CHECK: %[[Y:.*]] = pw.map (%{{.*}} = %[[T]])
// CHECK: kernel.yield %[[T]], %[[Y]]
// CHECK: return %[[R]]#1, %[[R]]#0
func.func @a_value_used_outside_is_exported(%x: !m) -> (!m, !m) {
  %t = pw.map (%a = %x) : (!m) -> !m { %0 = math.exp %a : f32  pw.yield %0 : f32 }
  %y = pw.map (%a = %t) : (!m) -> !m { %0 = math.sin %a : f32  pw.yield %0 : f32 }
  return %y, %t : !m, !m
}

// CHECK-LABEL: @views_before_and_after
// CHECK: kernel.region -> tensor<4096xf32> {
// CHECK-NEXT: view.pad
// CHECK-NEXT: view.flip
// CHECK-NEXT: view.narrow
// CHECK-NEXT: pw.map
// CHECK: view.permute
// CHECK-NEXT: view.reshape
// CHECK-NEXT: kernel.yield
func.func @views_before_and_after(%x: !m, %c: f32) -> tensor<4096xf32> {
  %p = view.pad %x low [0, 3] high [0, 3] fill %c : !m -> tensor<64x70xf32>
  %f = view.flip %p axes [1] : tensor<64x70xf32>
  %n = view.narrow %f axis 1 start 1 size 64 : tensor<64x70xf32> -> !m
  %s = pw.map (%a = %n, %b = %x) : (!m, !m) -> !m { %0 = arith.addf %a, %b : f32  pw.yield %0 : f32 }
  %t = view.permute %s [1, 0] : !m -> !m
  %y = view.reshape %t to [4096] : !m -> tensor<4096xf32>
  return %y : tensor<4096xf32>
}

// CHECK-LABEL: @siblings_share_a_read
// CHECK: :2 = kernel.region
func.func @siblings_share_a_read(%x: !m) -> (!m, !m) {
  %l = pw.map (%a = %x) : (!m) -> !m { %0 = math.sin %a : f32  pw.yield %0 : f32 }
  %r = pw.map (%a = %x) : (!m) -> !m { %0 = math.cos %a : f32  pw.yield %0 : f32 }
  return %l, %r : !m, !m
}

// CHECK-LABEL: @dead_ops_go
// CHECK-NOT: view.permute
// CHECK: kernel.region
// CHECK-NOT: view.permute
func.func @dead_ops_go(%x: !m) -> !m {
  %dead = view.permute %x [1, 0] : !m -> !m
  %y = view.flip %x axes [0] : !m
  return %y : !m
}

// CHECK-LABEL: @an_extent_does_not_need_its_tensor
// CHECK-SAME: (%[[X:.*]]: tensor<?xf32>)
// CHECK: tensor.dim %[[X]]
// CHECK: kernel.region
// CHECK-NEXT: view.flip
// CHECK-NEXT: view.expand
func.func @an_extent_does_not_need_its_tensor(%x: tensor<?xf32>) -> tensor<2x?xf32> {
  %c0 = arith.constant 0 : index
  %f = view.flip %x axes [0] : tensor<?xf32>
  %n = tensor.dim %f, %c0 : tensor<?xf32>
  %y = view.expand %f to [2, %n] : tensor<?xf32> -> tensor<2x?xf32>
  return %y : tensor<2x?xf32>
}

// CHECK-LABEL: @a_long_crop_is_not_taken_for_empty
// CHECK: kernel.region
func.func @a_long_crop_is_not_taken_for_empty(%x: tensor<?xf32>, %c: f32) -> tensor<?xf32> {
  %t = view.pad %x low [-6000] high [0] fill %c : tensor<?xf32> -> tensor<?xf32>
  %f = view.flip %t axes [0] : tensor<?xf32>
  %y = pw.map (%a = %t, %b = %f) : (tensor<?xf32>, tensor<?xf32>) -> tensor<?xf32> {
    %0 = arith.addf %a, %b : f32
    pw.yield %0 : f32
  }
  return %y : tensor<?xf32>
}
