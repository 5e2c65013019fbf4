// RUN: frit-opt %s --convert-linalg-to-frit --split-input-file | FileCheck %s

// CHECK-LABEL: @convolution_is_a_contraction_of_windows
// CHECK: view.window %{{.*}} axis 1 size 3 stride 2 dilation 3
// CHECK: %[[SUM:.*]] = axis.contract
// CHECK-NEXT: return %[[SUM]]
func.func @convolution_is_a_contraction_of_windows(%x: tensor<2x15x4xf32>, %w: tensor<3x4x8xf32>) -> tensor<2x5x8xf32> {
  %zero = arith.constant dense<0.0> : tensor<2x5x8xf32>
  %y = linalg.conv_1d_nwc_wcf {strides = dense<2> : tensor<1xi64>, dilations = dense<3> : tensor<1xi64>}
      ins(%x, %w : tensor<2x15x4xf32>, tensor<3x4x8xf32>) outs(%zero : tensor<2x5x8xf32>) -> tensor<2x5x8xf32>
  return %y : tensor<2x5x8xf32>
}

// -----

// CHECK-LABEL: @flags_are_dropped
// CHECK: arith.addi %{{[a-z0-9]+}}, %{{[a-z0-9]+}} : i32
// CHECK: math.exp %{{.*}} fastmath<arcp,afn> : f32
func.func @flags_are_dropped(%i: tensor<4xi32>, %x: tensor<4xf32>) -> (tensor<4xi32>, tensor<4xf32>) {
  %j = arith.addi %i, %i overflow<nsw> : tensor<4xi32>
  %y = math.exp %x fastmath<fast> : tensor<4xf32>
  return %j, %y : tensor<4xi32>, tensor<4xf32>
}

// -----

// CHECK-LABEL: @softmax
// CHECK-NEXT: fused.softmax %arg0 axis 1
func.func @softmax(%x: tensor<4x8xf32>) -> tensor<4x8xf32> {
  %y = linalg.softmax dimension(1) ins(%x : tensor<4x8xf32>) outs(%x : tensor<4x8xf32>) -> tensor<4x8xf32>
  return %y : tensor<4x8xf32>
}

// -----

// CHECK-LABEL: @what_frit_lacks_stays
// CHECK-NEXT: linalg.add
// CHECK-NEXT: linalg.map
// CHECK: scf.execute_region
// CHECK-NOT: pw.map
func.func @what_frit_lacks_stays(%i: tensor<4xi4>, %x: tensor<4xf32>) -> (tensor<4xi4>, tensor<4xf32>) {
  %j = linalg.add ins(%i, %i : tensor<4xi4>, tensor<4xi4>) outs(%i : tensor<4xi4>) -> tensor<4xi4>
  %y = linalg.map ins(%x : tensor<4xf32>) outs(%x : tensor<4xf32>) (%a: f32, %out: f32) {
    %b = scf.execute_region -> f32 { scf.yield %a : f32 }
    linalg.yield %b : f32
  }
  return %j, %y : tensor<4xi4>, tensor<4xf32>
}

// -----

// CHECK-LABEL: @an_embedding_gathers_only_rows
// CHECK: view.gather %{{[a-z0-9]+}}[%{{[a-z0-9]+}}] axes [2]
func.func @an_embedding_gathers_only_rows(%table: tensor<9x8xf32>, %ids: tensor<4xi32>) -> tensor<4x8xf32> {
  %y = tensor.generate {
  ^bb0(%i: index, %j: index):
    %id = tensor.extract %ids[%i] : tensor<4xi32>
    %row = arith.index_cast %id : i32 to index
    %e = tensor.extract %table[%row, %j] : tensor<9x8xf32>
    tensor.yield %e : f32
  } : tensor<4x8xf32>
  return %y : tensor<4x8xf32>
}
