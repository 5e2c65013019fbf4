// RUN: frit-opt %s | frit-opt | FileCheck %s
// RUN: frit-opt %s --mlir-print-op-generic | frit-opt | FileCheck %s
// RUN: frit-opt %s --emit-bytecode | frit-opt | FileCheck %s

// CHECK-LABEL: func @reshape_and_expand(
func.func @reshape_and_expand(%x: tensor<?x1xf32>, %one: tensor<f32>, %n: index) {
  // CHECK: view.reshape %{{.+}} to [2, %{{.+}}] : tensor<?x1xf32> -> tensor<2x?xf32>
  %a = view.reshape %x to [2, %n] : tensor<?x1xf32> -> tensor<2x?xf32>
  // CHECK: view.reshape %{{.+}} to [] : tensor<f32> -> tensor<f32>
  %b = view.reshape %one to [] : tensor<f32> -> tensor<f32>
  // CHECK: view.expand %{{.+}} to [3, %{{.+}}, 8] : tensor<?x1xf32> -> tensor<3x?x8xf32>
  %c = view.expand %x to [3, %n, 8] : tensor<?x1xf32> -> tensor<3x?x8xf32>
  return
}

// CHECK-LABEL: func @permute_and_flip(
func.func @permute_and_flip(%x: tensor<2x?x4xi1>) {
  // CHECK: view.permute %{{.+}} [1, 2, 0] : tensor<2x?x4xi1> -> tensor<?x4x2xi1>
  %a = view.permute %x [1, 2, 0] : tensor<2x?x4xi1> -> tensor<?x4x2xi1>
  // CHECK: view.flip %{{.+}} axes [2, 0] : tensor<2x?x4xi1>
  %b = view.flip %x axes [2, 0] : tensor<2x?x4xi1>
  return
}

// CHECK-LABEL: func @narrow(
func.func @narrow(%x: tensor<2x16xf32>, %s: index, %p: tensor<i32>) {
  // CHECK: view.narrow %{{.+}} axis 1 start 3 size 4 : tensor<2x16xf32> -> tensor<2x4xf32>
  %a = view.narrow %x axis 1 start 3 size 4 : tensor<2x16xf32> -> tensor<2x4xf32>
  // CHECK: view.narrow %{{.+}} axis 1 start %{{.+}} size %{{.+}} step 2 : tensor<2x16xf32> -> tensor<2x?xf32>
  %b = view.narrow %x axis 1 start %s size %s step 2 : tensor<2x16xf32> -> tensor<2x?xf32>
  // CHECK: view.narrow %{{.+}} axis 0 start (%{{.+}} : tensor<i32>) size 1 : tensor<2x16xf32> -> tensor<1x16xf32>
  %c = view.narrow %x axis 0 start (%p : tensor<i32>) size 1 : tensor<2x16xf32> -> tensor<1x16xf32>
  // CHECK: view.narrow %{{.+}} axis 1 start 16 size 0 step 3 : tensor<2x16xf32> -> tensor<2x0xf32>
  %d = view.narrow %x axis 1 start 16 size 0 step 3 : tensor<2x16xf32> -> tensor<2x0xf32>
  return
}

// CHECK-LABEL: func @pad(
func.func @pad(%x: tensor<4x5xf16>, %h: index, %c: f16) {
  // CHECK: view.pad %{{.+}} low [-1, 3] high [0, %{{.+}}] fill %{{.+}} : tensor<4x5xf16> -> tensor<3x?xf16>
  %a = view.pad %x low [-1, 3] high [0, %h] fill %c : tensor<4x5xf16> -> tensor<3x?xf16>
  return
}

// CHECK-LABEL: func @concat_and_stack(
func.func @concat_and_stack(%x: tensor<?x8xi8>, %y: tensor<3x?xi8>) {
  // CHECK: view.concat %{{.+}}, %{{.+}} axis 0 : (tensor<?x8xi8>, tensor<3x?xi8>) -> tensor<?x8xi8>
  %a = view.concat %x, %y axis 0 : (tensor<?x8xi8>, tensor<3x?xi8>) -> tensor<?x8xi8>
  // CHECK: view.stack %{{.+}}, %{{.+}} axis 2 : (tensor<?x8xi8>, tensor<3x?xi8>) -> tensor<3x8x2xi8>
  %b = view.stack %x, %y axis 2 : (tensor<?x8xi8>, tensor<3x?xi8>) -> tensor<3x8x2xi8>
  return
}

// CHECK-LABEL: func @window(
func.func @window(%x: tensor<?x9xf32>) {
  // CHECK: view.window %{{.+}} axis 0 size 3 : tensor<?x9xf32> -> tensor<?x9x3xf32>
  %a = view.window %x axis 0 size 3 : tensor<?x9xf32> -> tensor<?x9x3xf32>
  // CHECK: view.window %{{.+}} axis 1 size 3 stride 3 dilation 2 : tensor<?x9xf32> -> tensor<?x2x3xf32>
  %b = view.window %x axis 1 size 3 stride 3 dilation 2 : tensor<?x9xf32> -> tensor<?x2x3xf32>
  return
}

// CHECK-LABEL: func @gather(
func.func @gather(%x: tensor<9x4x7xf32>, %i: tensor<2x4x?xi32>, %j: tensor<?x4x3xi64>) {
  // CHECK: view.gather %{{.+}}[%{{.+}}, %{{.+}}] axes [2, 0] : (tensor<9x4x7xf32>, tensor<2x4x?xi32>, tensor<?x4x3xi64>) -> tensor<2x4x3xf32>
  %a = view.gather %x[%i, %j] axes [2, 0] : (tensor<9x4x7xf32>, tensor<2x4x?xi32>, tensor<?x4x3xi64>) -> tensor<2x4x3xf32>
  return
}

// CHECK-LABEL: func @update(
func.func @update(%x: tensor<4x?xf32>, %y: tensor<4x2xf32>, %s: index, %p: tensor<i64>) {
  // CHECK: view.update %{{.+}} with %{{.+}} axis 1 start 5 : (tensor<4x?xf32>, tensor<4x2xf32>) -> tensor<4x?xf32>
  %a = view.update %x with %y axis 1 start 5 : (tensor<4x?xf32>, tensor<4x2xf32>) -> tensor<4x?xf32>
  // CHECK: view.update %{{.+}} with %{{.+}} axis 1 start %{{.+}} : (tensor<4x?xf32>, tensor<4x2xf32>) -> tensor<4x?xf32>
  %b = view.update %x with %y axis 1 start %s : (tensor<4x?xf32>, tensor<4x2xf32>) -> tensor<4x?xf32>
  // CHECK: view.update %{{.+}} with %{{.+}} axis 1 start (%{{.+}} : tensor<i64>) : (tensor<4x?xf32>, tensor<4x2xf32>) -> tensor<4x?xf32>
  %c = view.update %x with %y axis 1 start (%p : tensor<i64>) : (tensor<4x?xf32>, tensor<4x2xf32>) -> tensor<4x?xf32>
  return
}
