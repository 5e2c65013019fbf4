// RUN: frit-opt %s --set-target=spec=vulkan:nvidia --convert-kernel-to-spirv | FileCheck %s

// Threads are numbered by subgroup and lane, and 64 bits are shuffled as words.
// CHECK-LABEL: spirv.module @shuffle
// CHECK-SAME: GroupNonUniformShuffle
// CHECK: built_in("SubgroupId")
// CHECK: built_in("SubgroupLocalInvocationId")
// CHECK-COUNT-2: spirv.GroupNonUniformShuffleXor <Subgroup> {{.*}} : i32, i32
kernel.entry @shuffle() attributes {threads = 64} {
  %t = kernel.thread_id
  %0 = arith.extsi %t : i32 to i64
  %1 = kernel.shuffle %0 xor 16 : i64
}

// Strides count 16-byte units: 24 f16 are 3, and 20 f32 are 5.
// CHECK-LABEL: spirv.module @product Logical Vulkan
// CHECK-SAME: CooperativeMatrixKHR, VulkanMemoryModel
// CHECK-DAG: %[[THREE:.*]] = spirv.Constant 3 : i32
// CHECK-DAG: %[[FIVE:.*]] = spirv.Constant 5 : i32
// CHECK: spirv.ControlBarrier {{.*}}MakeAvailable|MakeVisible>
// CHECK: CooperativeMatrixLoad %{{.*}}, %[[THREE]], <RowMajor>, <NonPrivatePointer> {{.*}} !spirv.coopmatrix<16x16xf16, Subgroup, MatrixA>
// CHECK: CooperativeMatrixLoad %{{.*}}, %[[THREE]], <ColumnMajor>, <NonPrivatePointer> {{.*}} !spirv.coopmatrix<16x16xf16, Subgroup, MatrixB>
// CHECK: CooperativeMatrixMulAdd {{.*}} -> !spirv.coopmatrix<16x16xf32, Subgroup, MatrixAcc>
// CHECK: CooperativeMatrixStore %{{.*}}, %{{.*}}, %[[FIVE]], <RowMajor>
kernel.entry @product(%at: i32, %n: i32) attributes {threads = 32} {
  %tile = kernel.shared 384 : !kernel.buffer<f16, shared>
  %out = kernel.shared 320 : !kernel.buffer<f32, shared>
  %zero = kernel.fragment_zero : !kernel.fragment<sum, f32>
  %sum = scf.for %k = %at to %n step %n iter_args(%c = %zero) -> !kernel.fragment<sum, f32> : i32 {
    kernel.barrier
    %a = kernel.fragment_read %tile[%k] stride 24 : <f16, shared> -> !kernel.fragment<lhs, f16>
    %b = kernel.fragment_read %tile[%k] stride 24 transposed : <f16, shared> -> !kernel.fragment<rhs, f16>
    %d = kernel.mma %a, %b, %c : !kernel.fragment<lhs, f16>, !kernel.fragment<rhs, f16>, !kernel.fragment<sum, f32>
    scf.yield %d : !kernel.fragment<sum, f32>
  }
  kernel.fragment_write %sum, %out[%at] stride 20 : !kernel.fragment<sum, f32> -> <f32, shared>
}
