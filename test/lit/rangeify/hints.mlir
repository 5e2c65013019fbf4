// Hints reach the sizes of each kernel, and no result depends on them.
// RUN: frit-opt %s --fuse-by-class --rangeify | FileCheck %s
// RUN: frit-run %s --check --size=7

// CHECK-LABEL: kernel.func @extents_0
// CHECK-DAG: index {kernel.hint = 100000 : i64, kernel.size}
// CHECK-DAG: index {kernel.hint = 2 : i64, kernel.size}
func.func @extents(%x: tensor<?x?xf32> {frit.hints = array<i64: 100000, 2>}) -> tensor<?xf32> {
  %y = axis.reduce sum %x axes [0] : (tensor<?x?xf32>) -> tensor<?xf32>
  return %y : tensor<?xf32>
}

// CHECK-LABEL: kernel.func @from_an_equal_size_0
// CHECK-SAME: index {kernel.hint = 9 : i64, kernel.size}
func.func @from_an_equal_size(%x: tensor<?xf32>, %y: tensor<?xf32> {frit.hints = array<i64: 9>}) -> tensor<?xf32> {
  %z = pw.map (%a = %x, %b = %y) : (tensor<?xf32>, tensor<?xf32>) -> tensor<?xf32> {
    %c = arith.addf %a, %b : f32
    pw.yield %c : f32
  }
  return %z : tensor<?xf32>
}

// CHECK-LABEL: kernel.func @fixed_0
// CHECK-NOT: index
// CHECK: kernel.reduce sum (%{{.+}} < 7)
// CHECK: kernel.check {{.*}}a fixed extent and its hint
func.func @fixed(%x: tensor<3x?xf32> {frit.hints = array<i64: 7>, frit.fixed_axes = array<i64: 1>}) -> tensor<3xf32> {
  %y = axis.reduce sum %x axes [1] : (tensor<3x?xf32>) -> tensor<3xf32>
  return %y : tensor<3xf32>
}
