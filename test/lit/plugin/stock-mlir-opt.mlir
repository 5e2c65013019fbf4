// A stock mlir-opt runs Frit's passes, among its own, through the plugin.

// That program has no ASan.
// UNSUPPORTED: asan

// RUN: mlir-opt --load-dialect-plugin=%plugin %s --pass-pipeline='builtin.module(unfuse,cse,func.func(fuse-by-class),rangeify)' | FileCheck %s
// RUN: mlir-opt --load-dialect-plugin=%plugin --load-pass-plugin=%plugin %s --pass-pipeline='builtin.module(frit-to-cuda{arch=sm_80})' | FileCheck %s --check-prefix=CUDA

// CHECK: kernel.func @main_0
// CHECK: kernel.reduce max
// CHECK: kernel.reduce sum
// CHECK-NOT: kernel.func
// CHECK: kernel.program @main
// CUDA: llvm.func @main_0{{.*}}nvvm.kernel
func.func @main(%x: tensor<?x32xf32>) -> tensor<?x32xf32> {
  %y = fused.softmax %x axis 1 : tensor<?x32xf32>
  return %y : tensor<?x32xf32>
}
