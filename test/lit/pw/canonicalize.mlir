// RUN: frit-opt %s --canonicalize | FileCheck %s

// CHECK-LABEL: func @repeated_input(
// CHECK-NEXT: pw.map (%[[A:.+]] = %arg0) :
// CHECK-NEXT: arith.mulf %[[A]], %[[A]]
func.func @repeated_input(%x: tensor<?xf32>) -> tensor<?xf32> {
  %y = pw.map (%a = %x, %b = %x) : (tensor<?xf32>, tensor<?xf32>) -> tensor<?xf32> {
    %c = arith.mulf %a, %b : f32
    pw.yield %c : f32
  }
  return %y : tensor<?xf32>
}

// CHECK-LABEL: func @unused_static_input(
// CHECK-NEXT: pw.map () :
func.func @unused_static_input(%x: tensor<4xf32>, %s: f32) -> tensor<4xf32> {
  %y = pw.map (%a = %x) : (tensor<4xf32>) -> tensor<4xf32> {
    pw.yield %s : f32
  }
  return %y : tensor<4xf32>
}

// CHECK-LABEL: func @unused_inputs_that_check_stay(
// CHECK-NEXT: pw.map ({{.+}} = %arg0, {{.+}} = %arg1, {{.+}} = %arg2) :
func.func @unused_inputs_that_check_stay(%x: tensor<?xf32>, %w: tensor<?xf32>, %v: tensor<4xf32>) -> tensor<?xf32> {
  %y = pw.map (%a = %x, %b = %w, %c = %v) : (tensor<?xf32>, tensor<?xf32>, tensor<4xf32>) -> tensor<?xf32> {
    pw.yield %a : f32
  }
  return %y : tensor<?xf32>
}

// CHECK-LABEL: func @unused_result(
// CHECK-NEXT: pw.map {{.+}} -> tensor<?xf32> {
// CHECK-NEXT: math.sin
// CHECK-NEXT: pw.yield
func.func @unused_result(%x: tensor<?xf32>) -> tensor<?xf32> {
  %y:2 = pw.map (%a = %x) : (tensor<?xf32>) -> (tensor<?xf32>, tensor<?xf32>) {
    %b = math.exp %a : f32
    %c = math.sin %a : f32
    pw.yield %b, %c : f32, f32
  }
  return %y#1 : tensor<?xf32>
}

// CHECK-LABEL: func @unused_result_that_checks_stays(
// CHECK-NEXT: -> (tensor<4xf32>, tensor<?xf32>) {
func.func @unused_result_that_checks_stays(%x: tensor<?xf32>) -> tensor<?xf32> {
  %y:2 = pw.map (%a = %x) : (tensor<?xf32>) -> (tensor<4xf32>, tensor<?xf32>) {
    pw.yield %a, %a : f32, f32
  }
  return %y#1 : tensor<?xf32>
}

// CHECK-LABEL: func @copy(
// CHECK-NEXT: return %arg0
func.func @copy(%x: tensor<?xf32>) -> tensor<?xf32> {
  %y = pw.map (%a = %x) : (tensor<?xf32>) -> tensor<?xf32> {
    pw.yield %a : f32
  }
  return %y : tensor<?xf32>
}
