// In a loop of the host's, each step chooses its variant anew.
// RUN: frit-opt %s --frit-to-cuda=stop-after=schedule | FileCheck %s
// RUN: frit-opt %s --frit-to-vulkan='arch=minimal stop-after=schedule' | FileCheck %s --check-prefix=NARROW
// RUN: frit-run %s --check --target=vulkan --shape=arg0=3x5x8 --shape=arg1=5x8
// RUN: frit-run %s --check --target=vulkan --shape=arg0=3x5x7 --shape=arg1=5x7

// CHECK: kernel.program
// CHECK: scf.for
// CHECK: scf.if
// CHECK-NEXT: kernel.launch
// CHECK-NEXT: else
// CHECK-NEXT: kernel.launch

// With no variant for wide indices, each step checks that it needs none.
// NARROW: kernel.program
// NARROW: scf.for
// NARROW-NOT: scf.yield
// NARROW: kernel.check {{.*}}need 64-bit indices, which the target lacks

!m = tensor<?x?xf32>

func.func @f(%x: tensor<?x?x?xf32>, %first: !m {frit.hints = array<i64: 4096, 4096>}) -> !m {
  %y, %last = axis.scan axis 0 (%now = %x) init (%state = %first) : (tensor<?x?x?xf32>, !m) -> (!m, !m) {
    %sums = axis.reduce sum %state axes [0] : (!m) -> tensor<?xf32>
    axis.yield %sums, %now : tensor<?xf32>, !m
  }
  return %y : !m
}
