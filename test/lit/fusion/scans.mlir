// A scan is one kernel if its rows never meet, and else a loop of the host's.
// RUN: frit-opt %s --fuse-by-class --rangeify | FileCheck %s
// RUN: frit-run %s --check --size=0
// RUN: frit-run %s --check --size=1
// RUN: frit-run %s --check --size=6

!m = tensor<?x8xf32>
!v = tensor<8xf32>

// CHECK-LABEL: kernel.func @one_kernel_with_its_prologue_0
// CHECK: kernel.parallel (%{{.*}} < 8)
// CHECK: kernel.state
// CHECK: kernel.scan
// CHECK: math.exp
// CHECK: kernel.program
// CHECK: kernel.call
// CHECK-NEXT: }
func.func @one_kernel_with_its_prologue(%x: !m, %first: !v) -> (!m, !v) {
  %e = pw.map (%a = %x) : (!m) -> !m { %0 = math.exp %a : f32  pw.yield %0 : f32 }
  %y, %last = axis.scan axis 0 (%now = %e) init (%sum = %first) : (!m, !v) -> (!m, !v) {
    %next = pw.map (%a = %sum, %b = %now) : (!v, !v) -> !v { %0 = arith.addf %a, %b : f32  pw.yield %0 : f32 }
    axis.yield %next, %next : !v, !v
  }
  return %y, %last : !m, !v
}

// CHECK-LABEL: kernel.program @the_state_moves_between_rows
// CHECK: scf.for
// CHECK: kernel.call
func.func @the_state_moves_between_rows(%x: !m, %first: !v) -> (!m, !v) {
  %y, %last = axis.scan axis 0 (%now = %x) init (%sum = %first) : (!m, !v) -> (!m, !v) {
    %f = view.flip %sum axes [0] : !v
    %next = pw.map (%a = %f, %b = %now) : (!v, !v) -> !v { %0 = arith.addf %a, %b : f32  pw.yield %0 : f32 }
    axis.yield %next, %next : !v, !v
  }
  return %y, %last : !m, !v
}
