// RUN: frit-opt %s --convert-kernel-to-llvm | FileCheck %s

module attributes {kernel.target = "cpu:x86-64-v3"} {
// CHECK: kernel.entry private @convention({{.*}}) attributes {scratch_bytes = 192 : i64, threads = 1 : i64}
// CHECK: module @device
// CHECK-LABEL: llvm.func @convention
// CHECK-SAME: (%[[SLOTS:.*]]: !llvm.ptr, %{{.*}}: i64, %[[SCRATCH:.*]]: !llvm.ptr, %{{.*}}: i64)
// CHECK: llvm.getelementptr %[[SLOTS]][16]
// CHECK: llvm.getelementptr %[[SCRATCH]][128]
// CHECK: llvm.call @convention.body
// CHECK: llvm.func internal @convention.body(
// CHECK-SAME: !llvm.ptr {llvm.noalias, llvm.readonly}, %{{.*}}: !llvm.ptr {llvm.noalias}, %[[SLOT:[a-z0-9]*]]: i64,
// CHECK: llvm.trunc %[[SLOT]] : i64 to i32
kernel.entry @convention(%x: !kernel.buffer<f32>, %y: !kernel.buffer<f32> {kernel.written}, %s: f32)
    attributes {threads = 1} {
  %a = kernel.shared 17 : <f32, shared>
  %b = kernel.shared 3 : <f32, shared>
  %i = kernel.block_id
  kernel.write %s, %b[%i : i32] align 4 : f32 -> <f32, shared>
}

// CHECK-LABEL: llvm.func internal @lane_masks.body
// CHECK: llvm.intr.masked.load
// CHECK: llvm.intr.masked.store
kernel.entry @lane_masks(%x: !kernel.buffer<f32>, %y: !kernel.buffer<f32> {kernel.written}, %i: i64, %m: i1)
    attributes {threads = 1} {
  %mask = vector.broadcast %m : i1 to vector<8xi1>
  %0 = kernel.read %x[%i : i64] if %mask : vector<8xi1> align 4 : <f32> -> vector<8xf32>
  kernel.write %0, %y[%i : i64] if %mask : vector<8xi1> align 4 : vector<8xf32> -> <f32>
}

// CHECK-LABEL: llvm.func internal @one_mask.body
// CHECK: llvm.cond_br
// CHECK: llvm.load
// CHECK: llvm.mlir.constant(0.000000e+00 : f32)
// CHECK: llvm.cond_br
// CHECK: llvm.store
kernel.entry @one_mask(%x: !kernel.buffer<f32>, %y: !kernel.buffer<f32> {kernel.written}, %i: i64, %m: i1)
    attributes {threads = 1} {
  %0 = kernel.read %x[%i : i64] if %m : i1 align 4 : <f32> -> f32
  kernel.write %0, %y[%i : i64] if %m : i1 align 4 : f32 -> <f32>
}

// CHECK-LABEL: llvm.func internal @narrow_floats_are_integers.body
// CHECK-NOT: bf16
// CHECK: llvm.mlir.constant(dense<16256> : vector<8xi16>)
// CHECK-NOT: bf16
// CHECK: llvm.return
kernel.entry @narrow_floats_are_integers(%y: !kernel.buffer<bf16> {kernel.written}, %i: i64, %m: i1, %s: bf16)
    attributes {threads = 1} {
  %one = arith.constant dense<1.0> : vector<8xbf16>
  %all = vector.broadcast %s : bf16 to vector<8xbf16>
  %0 = arith.select %m, %one, %all : vector<8xbf16>
  %1 = vector.shuffle %0, %all [1, 0, 3, 2, 8, 9, 10, 11] : vector<8xbf16>, vector<8xbf16>
  %2 = vector.extract %1[3] : bf16 from vector<8xbf16>
  %3 = vector.from_elements %2, %s : vector<2xbf16>
  kernel.prefetch %y[%i : i64] : <bf16>
  kernel.write %3, %y[%i : i64] if %m : i1 align 2 : vector<2xbf16> -> <bf16>
}
}
