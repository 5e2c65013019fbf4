// Each named pipeline lowers all the way to its target's dialect.
// RUN: frit-opt %s --frit-to-cpu=arch=x86-64-v3 | FileCheck %s --check-prefixes=CHECK,CPU
// RUN: frit-opt %s --frit-to-cuda=arch=sm_90a | FileCheck %s --check-prefixes=CHECK,CUDA
// RUN: frit-opt %s --frit-to-vulkan=arch=minimal,max_buffers=6 | FileCheck %s --check-prefixes=CHECK,VULKAN
// RUN: frit-opt %s --frit-to-cpu=fuse=false | FileCheck %s --check-prefix=UNFUSED
// RUN: frit-opt %s --frit-to-cpu=schedule=columns | FileCheck %s --check-prefix=FORCED

// CPU: kernel.target = "cpu:x86-64-v3"
// CUDA: kernel.target = "cuda:sm_90a"
// VULKAN: kernel.target = "vulkan:minimal,max_buffers=6"
// CHECK: kernel.entry {{.*}}@f_0({{.*}} scratch_bytes = {{.*}}}{{$}}
// CHECK-NEXT: kernel.program @f
// CHECK: kernel.launch @f_0
// CHECK: module @device
// CPU: llvm.func @f_0
// CUDA: llvm.func @f_0{{.*}}nvvm.kernel
// VULKAN: spirv.func @f_0
// CHECK-NOT: {{ (fused|pw|view|axis|kernel|scf|vector|math|arith)\.[a-z_]+ }}

// UNFUSED-COUNT-4: kernel.launch
// FORCED: schedule = "columns"
func.func @f(%x: tensor<16x32xf32>) -> tensor<16x32xf32> {
  %y = fused.softmax %x axis 1 : tensor<16x32xf32>
  return %y : tensor<16x32xf32>
}
