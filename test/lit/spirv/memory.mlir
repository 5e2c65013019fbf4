// RUN: frit-opt %s --set-target=spec=vulkan:desktop --convert-kernel-to-spirv | FileCheck %s --check-prefixes=CHECK,NARROW
// RUN: frit-opt %s --set-target=spec=vulkan:minimal --convert-kernel-to-spirv | FileCheck %s --check-prefixes=CHECK,WORDS

// Eight bf16 move as one 16-byte access, and need no optional capability.
// CHECK-LABEL: spirv.module @wide Logical GLSL450 requires #spirv.vce<v1.3, [Shader], []>
// CHECK: bind(0, 0) : !spirv.ptr<!spirv.struct<(!spirv.rtarray<vector<4xi32>, stride=16> [0, NonWritable])>, StorageBuffer>
// CHECK: bind(0, 1) : !spirv.ptr<!spirv.struct<(!spirv.rtarray<vector<4xi32>, stride=16> [0])>, StorageBuffer>
// CHECK: spirv.Load "StorageBuffer" {{.*}} : vector<4xi32>
// CHECK-NOT: {{"StorageBuffer"|BitwiseOr}}
// CHECK: spirv.Store "StorageBuffer" {{.*}} : vector<4xi32>
// CHECK-NOT: "StorageBuffer"
kernel.entry @wide(%x: !kernel.buffer<bf16>, %y: !kernel.buffer<bf16> {kernel.written}, %i: i32)
    attributes {threads = 1} {
  %0 = kernel.read %x[%i : i32] align 16 : <bf16> -> vector<8xbf16>
  kernel.write %0, %y[%i : i32] align 16 : vector<8xbf16> -> <bf16>
}

// One f16 stays two bytes, with or without 16-bit storage.
// CHECK-LABEL: spirv.module @narrow
// NARROW-SAME: [Shader, StorageBuffer16BitAccess]
// NARROW: spirv.Load "StorageBuffer" {{.*}} : i16
// NARROW: spirv.Store "StorageBuffer" {{.*}} : i16
// WORDS-SAME: [Shader]
// WORDS: spirv.Load "StorageBuffer" {{.*}} : i32
// WORDS: spirv.AtomicAnd <Device>
// WORDS: spirv.AtomicOr <Device>
kernel.entry @narrow(%x: !kernel.buffer<f16>, %y: !kernel.buffer<f16> {kernel.written}, %i: i32)
    attributes {threads = 1} {
  %0 = kernel.read %x[%i : i32] align 2 : <f16> -> f16
  kernel.write %0, %y[%i : i32] align 2 : f16 -> <f16>
}

// Two views of a buffer that is written may overlap.
// CHECK-LABEL: spirv.module @views
// CHECK: bind(0, 0) {aliased} : {{.*}}rtarray<i32,
// CHECK: bind(0, 0) {aliased} : {{.*}}rtarray<vector<2xi32>,
kernel.entry @views(%y: !kernel.buffer<f32> {kernel.written}, %i: i32) attributes {threads = 1} {
  %0 = kernel.read %y[%i : i32] align 4 : <f32> -> f32
  %1 = vector.broadcast %0 : f32 to vector<2xf32>
  kernel.write %1, %y[%i : i32] align 8 : vector<2xf32> -> <f32>
}

// A masked read stands in a branch.
// CHECK-LABEL: spirv.module @masked
// CHECK-NOT: spirv.Load "StorageBuffer"
// CHECK: spirv.BranchConditional
// CHECK: spirv.Load "StorageBuffer"
// CHECK: spirv.mlir.merge
kernel.entry @masked(%x: !kernel.buffer<i32>, %i: i32, %m: i1) attributes {threads = 1} {
  %0 = kernel.read %x[%i : i32] if %m : i1 align 4 : <i32> -> i32
}

// Shared memory is in units of its widest access.
// CHECK-LABEL: spirv.module @shared
// CHECK: !spirv.ptr<!spirv.array<3 x vector<4xi32>>, Workgroup>
// CHECK: spirv.Store "Workgroup" {{.*}} : i32
// CHECK: spirv.ControlBarrier <Workgroup>, <Workgroup>, <AcquireRelease|WorkgroupMemory>
// CHECK: spirv.Load "Workgroup" {{.*}} : vector<4xi32>
kernel.entry @shared(%i: i32, %v: f32) attributes {threads = 4} {
  %s = kernel.shared 10 : !kernel.buffer<f32, shared>
  kernel.write %v, %s[%i : i32] align 4 : f32 -> <f32, shared>
  kernel.barrier
  %0 = kernel.read %s[%i : i32] align 16 : <f32, shared> -> vector<4xf32>
}
