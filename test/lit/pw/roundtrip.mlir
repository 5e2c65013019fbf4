// RUN: frit-opt %s | frit-opt | FileCheck %s
// RUN: frit-opt %s --mlir-print-op-generic | frit-opt | FileCheck %s
// RUN: frit-opt %s --emit-bytecode | frit-opt | FileCheck %s

// CHECK-LABEL: func @map(
func.func @map(%x: tensor<?x8xf32>, %w: tensor<4x?xf32>, %s: f32) {
  // CHECK: pw.map (%{{.+}} = %{{.+}}, %{{.+}} = %{{.+}}) {note} : (tensor<?x8xf32>, tensor<4x?xf32>) -> (tensor<4x8xf32>, tensor<?x?xi1>) {
  %y:2 = pw.map (%a = %x, %b = %w) {note} : (tensor<?x8xf32>, tensor<4x?xf32>) -> (tensor<4x8xf32>, tensor<?x?xi1>) {
    %c = arith.mulf %a, %s : f32
    %d = math.exp %c fastmath<afn> : f32
    %e = arith.cmpf olt, %a, %b : f32
    // CHECK: pw.yield %{{.+}}, %{{.+}} : f32, i1
    pw.yield %d, %e : f32, i1
  }
  return
}

// CHECK-LABEL: func @map_without_inputs(
func.func @map_without_inputs(%n: index) {
  // CHECK: pw.map () : () -> tensor<i64> {
  %y = pw.map () : () -> tensor<i64> {
    %c = arith.index_cast %n : index to i64
    // CHECK: pw.yield %{{.+}} : i64
    pw.yield %c : i64
  }
  return
}

// CHECK-LABEL: func @iota(
func.func @iota(%n: index) {
  // CHECK: pw.iota [%{{.+}}, 8] axis 1 : tensor<?x8xi32>
  %i = pw.iota [%n, 8] axis 1 : tensor<?x8xi32>
  // CHECK: pw.iota [0] axis 0 : tensor<?xbf16>
  %f = pw.iota [0] axis 0 : tensor<?xbf16>
  return
}
