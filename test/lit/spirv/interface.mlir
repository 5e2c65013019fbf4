// RUN: frit-opt %s --set-target=spec=vulkan --convert-kernel-to-spirv | FileCheck %s

// The entry stays as a declaration.
// CHECK: kernel.entry private @scalars(f16, !kernel.buffer<i64> {kernel.written}, index, index)
// CHECK-SAME: scratch_bytes = 24
// CHECK-SAME: threads = 64

// Scalars are push constants, and an index takes two words only if it must. The
// number of the first block comes last.
// CHECK: module @device
// CHECK: spirv.SpecConstant @scalars.skip0 spec_id(0) = 0 : i32
// CHECK: !spirv.struct<(!spirv.array<1 x i32, stride=4> [0], !spirv.array<2 x i32, stride=4> [4], !spirv.array<1 x i32, stride=4> [12], !spirv.array<1 x i32, stride=4> [16])>, PushConstant>
// CHECK: bind(0, 0)
// CHECK: spirv.EntryPoint "GLCompute" @scalars
// CHECK: spirv.ExecutionMode @scalars "LocalSize", 64, 1, 1
kernel.entry @scalars(%h: f16, %y: !kernel.buffer<i64> {kernel.written}, %wide: index, %short: index)
    attributes {threads = 64} {
  %s = kernel.shared 6 : !kernel.buffer<f32, shared>
  %0 = arith.index_cast %wide : index to i64
  %1 = arith.index_cast %short : index to i32
  kernel.write %0, %y[%1 : i32] align 8 : i64 -> <i64>
}
