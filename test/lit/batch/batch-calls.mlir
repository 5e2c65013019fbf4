// Independent maps that differ only in their numbers become one launch.
// RUN: frit-opt %s --fuse-by-class --rangeify --batch-calls=remarks --verify-diagnostics | FileCheck %s
// RUN: frit-opt %s --frit-to-cpu=stop-after=schedule | FileCheck %s --check-prefix=LAUNCH
// RUN: frit-opt %s --frit-to-vulkan="arch=minimal stop-after=batch-calls" | FileCheck %s --check-prefix=VULKAN
// RUN: frit-run %s --check

// CHECK: kernel.func @[[KERNEL:unequal_.*batch]]({{.*}}: index{{.*}}kernel.table = 4
// CHECK-NOT: kernel.func
// CHECK: kernel.program @unequal
// CHECK: kernel.call @[[KERNEL]]
// CHECK-NOT: kernel.call

// The launch starts with the first block of each row.
// LAUNCH-LABEL: kernel.program @unequal
// LAUNCH: kernel.launch @{{.*}} blocks %c4 (%c0{{.*}}, %c1, %c2, %c3, %arg0,

// VULKAN-NOT: kernel.table
// VULKAN-LABEL: kernel.program @unequal
// VULKAN-COUNT-4: kernel.call @unequal_{{.*}}batch(
func.func @unequal(%a: tensor<5xf32>, %b: tensor<9xf32>, %c: tensor<17xf32>, %d: tensor<70xf32>)
    -> (tensor<5xf32>, tensor<9xf32>, tensor<17xf32>, tensor<70xf32>) {
  // expected-remark @+1 {{4 calls share one kernel, in 1 launch}}
  %0 = view.flip %a axes [0] : tensor<5xf32>
  %1 = view.flip %b axes [0] : tensor<9xf32>
  %2 = view.flip %c axes [0] : tensor<17xf32>
  %3 = view.flip %d axes [0] : tensor<70xf32>
  return %0, %1, %2, %3 : tensor<5xf32>, tensor<9xf32>, tensor<17xf32>, tensor<70xf32>
}

// Each of these kernels reads what the one before it writes.
// CHECK-LABEL: kernel.func @dependent
// CHECK-NOT: kernel.table
// CHECK-COUNT-4: kernel.call
!m = tensor<8x8xf32>
func.func @dependent(%x: !m) -> !m {
  %0 = axis.contract %x, %x over [1] x [0] : (!m, !m) -> !m
  %1 = axis.contract %0, %0 over [1] x [0] : (!m, !m) -> !m
  %2 = axis.contract %1, %1 over [1] x [0] : (!m, !m) -> !m
  %3 = axis.contract %2, %2 over [1] x [0] : (!m, !m) -> !m
  return %3 : !m
}
