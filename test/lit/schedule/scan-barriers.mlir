// A step may not overwrite scratch that a thread still reads for the step before.
// RUN: frit-opt %s --frit-to-vulkan='arch=desktop,subgroup_size=1 stop-after=schedule' | FileCheck %s
// RUN: frit-run %s --check --target=vulkan:desktop
// RUN: frit-run %s --check --target=vulkan

// CHECK: scf.for
// CHECK-NOT: kernel.write {{.*}} -> <f32, shared>
// CHECK: kernel.barrier
// CHECK: kernel.write {{.*}} -> <f32, shared>
// CHECK: kernel.barrier
// CHECK: kernel.read {{.*}} : <f32, shared>

!m = tensor<9x100xf32>
!v = tensor<100xf32>

func.func @f(%x: !m, %first: !v) -> !m {
  %y, %last = axis.scan axis 0 (%now = %x) init (%state = %first) : (!m, !v) -> (!m, !v) {
    %most = axis.reduce max %state axes [0] : (!v) -> tensor<f32>
    %e = view.expand %most to [100] : tensor<f32> -> !v
    %next = pw.map (%a = %now, %b = %e, %c = %state) : (!v, !v, !v) -> !v {
      %0 = arith.subf %c, %b : f32
      %1 = arith.addf %a, %0 : f32
      pw.yield %1 : f32
    }
    axis.yield %next, %next : !v, !v
  }
  return %y : !m
}
