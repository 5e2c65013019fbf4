// A step may not overwrite scratch that a thread still reads for the step before.
// RUN: frit-opt %s --frit-to-vulkan='arch=desktop,subgroup_size=1 stop-after=schedule' | FileCheck %s

// CHECK: scf.for
// CHECK-NOT: kernel.write {{.*}} -> <f32, scratch>
// CHECK: kernel.barrier
// CHECK: kernel.write {{.*}} -> <f32, scratch>
// CHECK: kernel.barrier
// CHECK: kernel.read {{.*}} : <f32, scratch>

!m = tensor<100x256xf32>
!v = tensor<256xf32>

func.func @f(%x: !m, %first: !v) -> tensor<100xf32> {
  %y, %last = axis.scan axis 0 (%now = %x) init (%sum = %first) : (!m, !v) -> (tensor<100xf32>, !v) {
    %next = pw.map (%a = %sum, %b = %now) : (!v, !v) -> !v { %0 = arith.addf %a, %b : f32  pw.yield %0 : f32 }
    %most = axis.reduce max %next axes [0] : (!v) -> tensor<f32>
    axis.yield %most, %next : tensor<f32>, !v
  }
  return %y : tensor<100xf32>
}
