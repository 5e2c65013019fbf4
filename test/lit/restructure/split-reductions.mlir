// Only a long reduction with few results is split into two.
// RUN: frit-opt %s --split-reductions | FileCheck %s --implicit-check-not=axis.reduce
// RUN: frit-run %s --check --size=0
// RUN: frit-run %s --check --size=1000

// CHECK-LABEL: @long
// CHECK: %[[FILL:.*]] = arith.constant 0xFF800000 : f32
// CHECK: view.pad {{.*}} fill %[[FILL]]
// CHECK: %[[PARTS:.*]] = axis.reduce max %{{.*}} axes [1]
// CHECK: axis.reduce max %[[PARTS]] axes [0]
func.func @long(%x: tensor<3x100001xf32>) -> tensor<f32> {
  %y = axis.reduce max %x axes [0, 1] : (tensor<3x100001xf32>) -> tensor<f32>
  return %y : tensor<f32>
}

// CHECK-LABEL: @partial_sums_stay_wide
// CHECK: axis.reduce sum {{.*}}xbf16>) -> tensor<{{.*}}xf32>
// CHECK: axis.reduce sum {{.*}}xf32>) -> tensor<f32>
// CHECK: arith.truncf
func.func @partial_sums_stay_wide(%x: tensor<?xbf16>) -> tensor<bf16> {
  %y = axis.reduce sum %x axes [0] : (tensor<?xbf16>) -> tensor<bf16>
  return %y : tensor<bf16>
}

// CHECK-LABEL: @columns
// CHECK: axis.reduce sum %{{.*}} axes [1] : (tensor<[[CHUNKS:[0-9]+]]x?x16xf32>)
// CHECK: axis.reduce sum %{{.*}} axes [0] : (tensor<[[CHUNKS]]x16xf32>)
func.func @columns(%x: tensor<?x16xf32>) -> tensor<16xf32> {
  %y = axis.reduce sum %x axes [0] : (tensor<?x16xf32>) -> tensor<16xf32>
  return %y : tensor<16xf32>
}

// CHECK-LABEL: @short
// CHECK-NEXT: axis.reduce
func.func @short(%x: tensor<100xf32>) -> tensor<f32> {
  %y = axis.reduce sum %x axes [0] : (tensor<100xf32>) -> tensor<f32>
  return %y : tensor<f32>
}

// CHECK-LABEL: @many_results
// CHECK-NEXT: axis.reduce
func.func @many_results(%x: tensor<256x?xf32>) -> tensor<256xf32> {
  %y = axis.reduce sum %x axes [1] : (tensor<256x?xf32>) -> tensor<256xf32>
  return %y : tensor<256xf32>
}
