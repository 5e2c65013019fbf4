// RUN: frit-opt %s --sink-into-scans | FileCheck %s

// CHECK-LABEL: func @chain(
// CHECK-NEXT: %[[W:.+]] = view.flip
// CHECK-NEXT: %[[Y:.+]]:2 = axis.scan axis 1 (%[[XT:[^ ]+]] = %arg0, %[[WT:[^ ]+]] = %[[W]]) init (%[[S:[^ ]+]] = %arg1)
// CHECK-NEXT: %[[P:.+]] = pw.map (%{{.+}} = %[[S]], %{{.+}} = %[[WT]])
// CHECK: %[[Q:.+]] = pw.map (%{{.+}} = %[[P]], %{{.+}} = %[[XT]])
// CHECK: axis.yield %[[Q]], %[[XT]]
// CHECK: return %[[Y]]#0, %[[Y]]#1
func.func @chain(%x: tensor<4x?xf32>, %h: tensor<4xf32>, %w: tensor<4x?xf32>) -> (tensor<4x?xf32>, tensor<4xf32>) {
  %y:2 = axis.scan axis 1 (%xt = %x) init (%s = %h) : (tensor<4x?xf32>, tensor<4xf32>) -> (tensor<4x?xf32>, tensor<4xf32>) {
    axis.yield %s, %xt : tensor<4xf32>, tensor<4xf32>
  }
  %v = view.flip %w axes [1] : tensor<4x?xf32>
  %p = pw.map (%a = %y#0, %b = %v) : (tensor<4x?xf32>, tensor<4x?xf32>) -> tensor<4x?xf32> {
    %c = arith.mulf %a, %b : f32
    pw.yield %c : f32
  }
  %q = pw.map (%a = %p, %b = %x) : (tensor<4x?xf32>, tensor<4x?xf32>) -> tensor<4x?xf32> {
    %c = arith.mulf %a, %b : f32
    pw.yield %c : f32
  }
  return %q, %y#1 : tensor<4x?xf32>, tensor<4xf32>
}

// CHECK-LABEL: func @state_is_used_before_the_map(
// CHECK-NEXT: axis.scan
// CHECK-NEXT: pw.map
// CHECK: axis.yield
// CHECK: view.flip
func.func @state_is_used_before_the_map(%x: tensor<4x?xf32>, %h: tensor<4xf32>, %w: tensor<4x?xf32>) -> (tensor<4x?xf32>, tensor<4xf32>) {
  %y:2 = axis.scan axis 1 (%xt = %x) init (%s = %h) : (tensor<4x?xf32>, tensor<4xf32>) -> (tensor<4x?xf32>, tensor<4xf32>) {
    axis.yield %s, %xt : tensor<4xf32>, tensor<4xf32>
  }
  %v = view.flip %y#1 axes [0] : tensor<4xf32>
  %p = pw.map (%a = %y#0, %b = %w) : (tensor<4x?xf32>, tensor<4x?xf32>) -> tensor<4x?xf32> {
    %c = arith.mulf %a, %b : f32
    pw.yield %c : f32
  }
  return %p, %v : tensor<4x?xf32>, tensor<4xf32>
}

// CHECK-LABEL: func @output_has_another_reader(
// CHECK: axis.yield
// CHECK: pw.map
func.func @output_has_another_reader(%x: tensor<4x?xf32>, %h: tensor<4xf32>, %w: tensor<4x?xf32>) -> (tensor<4x?xf32>, tensor<4x?xf32>) {
  %y:2 = axis.scan axis 1 (%xt = %x) init (%s = %h) : (tensor<4x?xf32>, tensor<4xf32>) -> (tensor<4x?xf32>, tensor<4xf32>) {
    axis.yield %s, %xt : tensor<4xf32>, tensor<4xf32>
  }
  %p = pw.map (%a = %y#0, %b = %w) : (tensor<4x?xf32>, tensor<4x?xf32>) -> tensor<4x?xf32> {
    %c = arith.mulf %a, %b : f32
    pw.yield %c : f32
  }
  return %p, %y#0 : tensor<4x?xf32>, tensor<4x?xf32>
}

// CHECK-LABEL: func @map_needs_the_final_state(
// CHECK: axis.yield
// CHECK: pw.map
func.func @map_needs_the_final_state(%x: tensor<4x?xf32>, %h: tensor<4xf32>, %w: tensor<4x?xf32>) -> (tensor<4x?xf32>) {
  %y:2 = axis.scan axis 1 (%xt = %x) init (%s = %h) : (tensor<4x?xf32>, tensor<4xf32>) -> (tensor<4x?xf32>, tensor<4xf32>) {
    axis.yield %s, %xt : tensor<4xf32>, tensor<4xf32>
  }
  %c1 = arith.constant 1 : index
  %n = tensor.dim %x, %c1 : tensor<4x?xf32>
  %column = view.reshape %y#1 to [4, 1] : tensor<4xf32> -> tensor<4x1xf32>
  %v = view.expand %column to [4, %n] : tensor<4x1xf32> -> tensor<4x?xf32>
  %p = pw.map (%a = %y#0, %b = %v) : (tensor<4x?xf32>, tensor<4x?xf32>) -> tensor<4x?xf32> {
    %c = arith.mulf %a, %b : f32
    pw.yield %c : f32
  }
  return %p : tensor<4x?xf32>
}
