// Where run-time sizes decide on wide accesses and narrow addresses, a GPU
// kernel has two variants, and the program a guard.
// RUN: frit-opt %s --frit-to-cuda=stop-after=schedule | FileCheck %s
// RUN: frit-opt %s --frit-to-vulkan='arch=minimal stop-after=schedule' | FileCheck %s --check-prefix=NARROW
// RUN: frit-opt %s --frit-to-cpu=stop-after=schedule | FileCheck %s --check-prefix=CPU --implicit-check-not=kernel.launch

// CHECK: kernel.entry @[[FAST:[a-z_0-9]+]](
// CHECK: kernel.read {{.*}} : i32] {{.*}}align 16 : <f32> -> vector<4xf32>
// CHECK: kernel.entry @[[GENERAL:[a-z_0-9]+]](
// CHECK: kernel.read {{.*}} : i64] {{.*}}align 4 : <f32> -> f32
// CHECK: kernel.program
// CHECK-DAG: arith.cmpi eq
// CHECK-DAG: arith.cmpi sle, %{{.*}}, %c2147483647
// CHECK: scf.if
// CHECK-NEXT: kernel.launch @[[FAST]] blocks
// CHECK-NEXT: else
// CHECK-NEXT: kernel.launch @[[GENERAL]] blocks

// NARROW-NOT: : i64]
// NARROW: kernel.check {{.*}}need 64-bit indices, which the target lacks

// CPU: kernel.launch
func.func @f(%x: tensor<?x?xf32> {frit.hints = array<i64: 4096, 512>}) -> tensor<?xf32> {
  %y = axis.reduce sum %x axes [1] : (tensor<?x?xf32>) -> tensor<?xf32>
  return %y : tensor<?xf32>
}
