// An op that is not a primitive stays, and no region reaches around it.
// RUN: frit-opt %s --allow-unregistered-dialect --fuse-by-class | FileCheck %s --implicit-check-not=kernel.region

!v = tensor<8xf32>

// CHECK-LABEL: @between
// CHECK: %[[T:.*]] = kernel.region
// CHECK: boundary = "{{.*}}another kernel must run between them"
// CHECK-NEXT: %[[U:.*]] = "other.sort"(%[[T]])
// CHECK-NEXT: kernel.region
// CHECK-NEXT: view.concat %[[T]], %[[U]]
func.func @between(%x: !v) -> tensor<16xf32> {
  %t = view.flip %x axes [0] : !v
  %u = "other.sort"(%t) : (!v) -> !v
  %y = view.concat %t, %u axis 0 : (!v, !v) -> tensor<16xf32>
  return %y : tensor<16xf32>
}

// CHECK-LABEL: @used_in_a_body
// CHECK: %[[T:.*]] = kernel.region
// CHECK: boundary = "'scf.if' reads it"
// CHECK-NEXT: scf.if
// CHECK-NEXT: scf.yield %[[T]]
func.func @used_in_a_body(%x: !v, %which: i1) -> !v {
  %t = view.flip %x axes [0] : !v
  %y = scf.if %which -> !v {
    scf.yield %t : !v
  } else {
    scf.yield %x : !v
  }
  return %y : !v
}
