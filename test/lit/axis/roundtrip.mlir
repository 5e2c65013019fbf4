// RUN: frit-opt %s | frit-opt | FileCheck %s
// RUN: frit-opt %s --mlir-print-op-generic | frit-opt | FileCheck %s
// RUN: frit-opt %s --emit-bytecode | frit-opt | FileCheck %s

// CHECK-LABEL: func @reduce(
func.func @reduce(%x: tensor<?x8xbf16>, %y: tensor<3x8xi8>, %m: tensor<4xi1>) {
  // CHECK: axis.reduce sum %{{.+}}, %{{.+}} axes [1] : (tensor<?x8xbf16>, tensor<3x8xi8>) -> (tensor<3xf32>, tensor<3xi32>)
  %a:2 = axis.reduce sum %x, %y axes [1] : (tensor<?x8xbf16>, tensor<3x8xi8>) -> (tensor<3xf32>, tensor<3xi32>)
  // CHECK: axis.reduce uargmax %{{.+}} axes [0, 1] : (tensor<3x8xi8>) -> tensor<i64>
  %b = axis.reduce uargmax %y axes [0, 1] : (tensor<3x8xi8>) -> tensor<i64>
  // CHECK: axis.reduce any %{{.+}} axes [] : (tensor<4xi1>) -> tensor<4xi1>
  %c = axis.reduce any %m axes [] : (tensor<4xi1>) -> tensor<4xi1>
  return
}

// CHECK-LABEL: func @contract(
func.func @contract(%x: tensor<2x?x8xf16>, %y: tensor<8x4x?xf16>) {
  // CHECK: axis.contract %{{.+}}, %{{.+}} batch [0] x [2] over [2] x [0] : (tensor<2x?x8xf16>, tensor<8x4x?xf16>) -> tensor<2x?x4xf32>
  %a = axis.contract %x, %y batch [0] x [2] over [2] x [0] : (tensor<2x?x8xf16>, tensor<8x4x?xf16>) -> tensor<2x?x4xf32>
  // CHECK: axis.contract %{{.+}}, %{{.+}} over [0, 2] x [2, 0] : (tensor<2x?x8xf16>, tensor<8x4x?xf16>) -> tensor<?x4xf16>
  %b = axis.contract %x, %y over [0, 2] x [2, 0] : (tensor<2x?x8xf16>, tensor<8x4x?xf16>) -> tensor<?x4xf16>
  return
}

// CHECK-LABEL: func @scan(
func.func @scan(%x: tensor<4x?xf32>, %y: tensor<2x9xi8>, %h: tensor<4xf32>) {
  // CHECK: axis.scan reverse axis 1 (%{{.+}} = %{{.+}}, %{{.+}} = %{{.+}}) init (%{{.+}} = %{{.+}}) {note} : (tensor<4x?xf32>, tensor<2x9xi8>, tensor<4xf32>) -> (tensor<4x9xf32>, tensor<4xf32>) {
  %a:2 = axis.scan reverse axis 1 (%xt = %x, %yt = %y) init (%s = %h) {note} : (tensor<4x?xf32>, tensor<2x9xi8>, tensor<4xf32>) -> (tensor<4x9xf32>, tensor<4xf32>) {
    // CHECK: axis.yield %{{.+}}, %{{.+}} : tensor<4xf32>, tensor<4xf32>
    axis.yield %s, %xt : tensor<4xf32>, tensor<4xf32>
  }
  return
}

// CHECK-LABEL: func @scan_without_state(
func.func @scan_without_state(%x: tensor<4x?xf32>, %above: tensor<3xi8>) {
  // CHECK: axis.scan axis 0 (%{{.+}} = %{{.+}}) : (tensor<4x?xf32>) -> tensor<4x3xi8> {
  %a = axis.scan axis 0 (%xt = %x) : (tensor<4x?xf32>) -> tensor<4x3xi8> {
    // CHECK: axis.yield %{{.+}} : tensor<3xi8>
    axis.yield %above : tensor<3xi8>
  }
  return
}

// CHECK-LABEL: func @scatter(
func.func @scatter(%x: tensor<9x4xf32>, %i: tensor<?x4xi32>, %u: tensor<?x4xf32>) {
  // CHECK: axis.scatter %{{.+}}[%{{.+}}] axes [0] with %{{.+}} : (tensor<9x4xf32>, tensor<?x4xi32>, tensor<?x4xf32>) -> tensor<9x4xf32>
  %a = axis.scatter %x[%i] axes [0] with %u : (tensor<9x4xf32>, tensor<?x4xi32>, tensor<?x4xf32>) -> tensor<9x4xf32>
  // CHECK: axis.scatter max %{{.+}}[%{{.+}}, %{{.+}}] axes [1, 0] with %{{.+}} : (tensor<9x4xf32>, tensor<?x4xi32>, tensor<?x4xi32>, tensor<?x4xf32>) -> tensor<9x4xf32>
  %b = axis.scatter max %x[%i, %i] axes [1, 0] with %u : (tensor<9x4xf32>, tensor<?x4xi32>, tensor<?x4xi32>, tensor<?x4xf32>) -> tensor<9x4xf32>
  return
}

// CHECK-LABEL: func @sort(
func.func @sort(%x: tensor<?x8xi8>, %k: index) {
  // CHECK: axis.sort %{{.+}} axis 0 : tensor<?x8xi8> -> tensor<?x8xi8>, tensor<?x8xi64>
  %a:2 = axis.sort %x axis 0 : tensor<?x8xi8> -> tensor<?x8xi8>, tensor<?x8xi64>
  // CHECK: axis.sort descending unsigned %{{.+}} axis 1 first 2 :
  %b:2 = axis.sort descending unsigned %x axis 1 first 2 : tensor<?x8xi8> -> tensor<?x2xi8>, tensor<?x2xi32>
  // CHECK: axis.sort %{{.+}} axis 1 first %{{.+}} :
  %c:2 = axis.sort %x axis 1 first %k : tensor<?x8xi8> -> tensor<?x?xi8>, tensor<?x?xi32>
  return
}
