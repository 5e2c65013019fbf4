// Sizes that the verifier cannot see are checked before any kernel runs.
// RUN: not frit-run %s --check | FileCheck %s

// CHECK: @map_inputs: ERROR
// CHECK-SAME: pw.map
// CHECK-SAME: extent 0 of operands 0 and 1{{.*}}found 3 and 4
func.func @map_inputs(%x: tensor<?xf32> {seed.shape = [3]}, %w: tensor<?xf32> {seed.shape = [4]}) -> tensor<?xf32> {
  %y = pw.map (%a = %x, %b = %w) : (tensor<?xf32>, tensor<?xf32>) -> tensor<?xf32> {
    pw.yield %a : f32
  }
  return %y : tensor<?xf32>
}

// CHECK: @static_result: ERROR
// CHECK-SAME: pw.map
// CHECK-SAME: extent 0 of its result and of its type{{.*}}found 3 and 4
func.func @static_result(%x: tensor<?xf32> {seed.shape = [3]}) -> tensor<4xf32> {
  %y = pw.map (%a = %x) : (tensor<?xf32>) -> tensor<4xf32> {
    pw.yield %a : f32
  }
  return %y : tensor<4xf32>
}

// CHECK: @iota_size: ERROR
// CHECK-SAME: pw.iota
// CHECK-SAME: size 0{{.*}}found 0 and -2
func.func @iota_size(%n: index {seed.value = -2}) -> tensor<?xi32> {
  %y = pw.iota [%n] axis 0 : tensor<?xi32>
  return %y : tensor<?xi32>
}
