// A product uses matrix units and asynchronous copies where the target has them.
// RUN: frit-opt %s --frit-to-cuda='arch=sm_80 stop-after=schedule' | FileCheck %s --check-prefixes=CHECK,CUDA
// RUN: frit-opt %s --frit-to-vulkan='arch=nvidia stop-after=schedule' | FileCheck %s --check-prefixes=CHECK,VULKAN --implicit-check-not=copy_async
// RUN: frit-opt %s --frit-to-vulkan='arch=desktop stop-after=schedule' | FileCheck %s --implicit-check-not=kernel.fragment

// CHECK-LABEL: kernel.entry @half_0
// CUDA: kernel.cp_async
// CUDA: scf.for
// CUDA: kernel.cp_async_wait
// CHECK: kernel.barrier
// CUDA: kernel.mma {{.*}} : <lhs, f16>, <rhs, f16>, <sum, f32>
// VULKAN: kernel.mma {{.*}} : <lhs, f16>, <rhs, f16>, <sum, f32>
// CHECK: kernel.write {{.*}}f16> -> <f16>
func.func @half(%x: tensor<1024x1024xf16>, %w: tensor<1024x1024xf16>) -> tensor<1024x1024xf16> {
  %y = axis.contract %x, %w over [1] x [0] : (tensor<1024x1024xf16>, tensor<1024x1024xf16>) -> tensor<1024x1024xf16>
  return %y : tensor<1024x1024xf16>
}

// CHECK-LABEL: kernel.entry @brain_0
// CUDA: kernel.mma {{.*}} : <lhs, bf16>, <rhs, bf16>, <sum, f32>
// VULKAN-NOT: kernel.fragment
// VULKAN: math.fma
func.func @brain(%x: tensor<1024x1024xbf16>, %w: tensor<1024x1024xbf16>) -> tensor<1024x1024xf32> {
  %y = axis.contract %x, %w over [1] x [0] : (tensor<1024x1024xbf16>, tensor<1024x1024xbf16>) -> tensor<1024x1024xf32>
  return %y : tensor<1024x1024xf32>
}

// CHECK-LABEL: kernel.entry @f32_keeps_its_precision_0
// CHECK-NOT: kernel.fragment
// CHECK: math.fma
func.func @f32_keeps_its_precision(%x: tensor<1024x1024xf32>, %w: tensor<1024x1024xf32>) -> tensor<1024x1024xf32> {
  %y = axis.contract %x, %w over [1] x [0] : (tensor<1024x1024xf32>, tensor<1024x1024xf32>) -> tensor<1024x1024xf32>
  return %y : tensor<1024x1024xf32>
}
