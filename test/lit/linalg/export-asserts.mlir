// RUN: frit-opt %s --convert-frit-to-linalg | FileCheck %s
// RUN: frit-opt %s --convert-frit-to-linalg=asserts=false | FileCheck %s --check-prefix=CLAMP

// CLAMP-NOT: cf.assert
// CLAMP: tensor.extract
// CLAMP-NOT: cf.assert

// CHECK-LABEL: @an_index_from_data
// CHECK: cf.assert {{.*}}index
// CHECK: tensor.extract
func.func @an_index_from_data(%x: tensor<10xf32>, %ids: tensor<4xi32>) -> tensor<4xf32> {
  %y = view.gather %x[%ids] axes [0] : (tensor<10xf32>, tensor<4xi32>) -> tensor<4xf32>
  return %y : tensor<4xf32>
}

// CHECK-LABEL: @a_check
// CHECK: cf.assert {{.*}}, "it is not set"
func.func @a_check(%x: tensor<4xf32>, %set: tensor<4xi1>) -> tensor<4xf32> {
  %y = pw.map (%a = %x, %ok = %set) : (tensor<4xf32>, tensor<4xi1>) -> tensor<4xf32> {
    %c = pw.check %a if %ok else "it is not set" : f32
    pw.yield %c : f32
  }
  return %y : tensor<4xf32>
}
