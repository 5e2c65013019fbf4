// A function becomes a program that checks sizes, allocates and calls kernels.
// RUN: frit-opt %s --rangeify | FileCheck %s

!v = tensor<8xf32>

// CHECK-LABEL: kernel.program @sizes_that_must_agree
// CHECK-SAME: (%[[P:.*]]: !kernel.buffer<f32> {{.*}}, %[[Q:.*]]: !kernel.buffer<f32>
// CHECK-DAG: %[[N:.*]] = kernel.dim %[[P]], 0
// CHECK-DAG: %[[M:.*]] = kernel.dim %[[Q]], 0
// CHECK: %[[SAME:.*]] = arith.cmpi eq, %[[N]], %[[M]]
// CHECK-NEXT: kernel.check %[[SAME]], "view.stack at {{.*}} needs p.shape[0] == arg1.shape[0]
// CHECK-NOT: kernel.check
// CHECK: kernel.call
func.func @sizes_that_must_agree(%p: tensor<?xf32> {frit.name = "p"}, %q: tensor<?xf32>) -> (tensor<2x?xf32>, tensor<?x2xf32>) {
  %y = view.stack %p, %q axis 0 : (tensor<?xf32>, tensor<?xf32>) -> tensor<2x?xf32>
  %z = view.stack %q, %p axis 1 : (tensor<?xf32>, tensor<?xf32>) -> tensor<?x2xf32>
  return %y, %z : tensor<2x?xf32>, tensor<?x2xf32>
}

// CHECK-LABEL: kernel.program @equal_kernels_are_written_once
// CHECK-SAME: (%[[X:.*]]: !kernel.buffer<f32>
// CHECK-DAG: %[[T:.*]] = kernel.alloc
// CHECK-DAG: %[[Y:.*]] = kernel.result 0
// CHECK: kernel.call @[[FLIP:.*]](%[[X]], %[[T]])
// CHECK-NEXT: kernel.call @[[FLIP]](%[[T]], %[[Y]])
func.func @equal_kernels_are_written_once(%x: !v) -> !v {
  %t = view.flip %x axes [0] : !v
  %y = view.flip %t axes [0] : !v
  return %y : !v
}

// CHECK-LABEL: kernel.program @each_result_has_its_own_memory
// CHECK-DAG: %[[Y:.*]] = kernel.result 0
// CHECK-DAG: %[[Z:.*]] = kernel.result 1
// CHECK: kernel.call @{{.*}}, %[[Y]])
// CHECK: kernel.call @{{.*}}, %[[Z]])
func.func @each_result_has_its_own_memory(%x: !v) -> (!v, !v) {
  return %x, %x : !v, !v
}

// CHECK-LABEL: kernel.program @an_empty_result_needs_no_kernel
// CHECK: kernel.result 0
// CHECK-NEXT: }
func.func @an_empty_result_needs_no_kernel(%x: tensor<0xf32>) -> tensor<0xf32> {
  %y = view.flip %x axes [0] : tensor<0xf32>
  return %y : tensor<0xf32>
}

// CHECK-LABEL: kernel.program @a_splat_takes_no_memory
// CHECK-NOT: kernel.constant
// CHECK: kernel.constant dense<[true, false]> : tensor<2xi1> -> <i8>
// CHECK-NOT: kernel.constant
// CHECK: kernel.call
func.func @a_splat_takes_no_memory() -> tensor<4xi1> {
  %splat = arith.constant dense<true> : tensor<2xi1>
  %mixed = arith.constant dense<[true, false]> : tensor<2xi1>
  %y = view.concat %splat, %mixed axis 0 : (tensor<2xi1>, tensor<2xi1>) -> tensor<4xi1>
  return %y : tensor<4xi1>
}

// CHECK-LABEL: kernel.func @k1_odd_name_0
// CHECK: kernel.program @"1 odd.name"
func.func @"1 odd.name"(%x: !v) -> !v {
  return %x : !v
}
