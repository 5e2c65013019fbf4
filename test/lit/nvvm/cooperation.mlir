// RUN: frit-opt %s --convert-kernel-to-nvvm | FileCheck %s

module attributes {kernel.target = "cuda:sm_80"} {
// CHECK-LABEL: llvm.func @shuffle_in_halves
// CHECK-COUNT-2: nvvm.shfl.sync bfly {{.*}} : i32 -> i32
// CHECK: nvvm.bar.warp.sync
// CHECK: nvvm.barrier0
kernel.entry @shuffle_in_halves(%y: !kernel.buffer<f64> {kernel.written}, %v: f64)
    attributes {threads = 64} {
  %t = kernel.thread_id
  %0 = kernel.shuffle %v xor 16 : f64
  kernel.barrier warp
  kernel.barrier
  kernel.write %0, %y[%t : i32] align 8 : f64 -> <f64>
}

// CHECK-LABEL: llvm.func @copy
// CHECK: %[[BYTES:.*]] = llvm.select
// CHECK: nvvm.cp.async.shared.global %{{.*}}, 16, cache = cg, %[[BYTES]]
// CHECK: nvvm.cp.async.commit.group
// CHECK: nvvm.cp.async.wait.group 2
kernel.entry @copy(%x: !kernel.buffer<f16>, %i: i64, %m: i1) attributes {threads = 32} {
  %s = kernel.shared 256 : <f16, shared>
  %t = kernel.thread_id
  kernel.cp_async %x[%i : i64] to %s[%t] if %m : <f16> -> <f16, shared>
  kernel.cp_async_commit
  kernel.cp_async_wait pending 2
}

// ldmatrix transposes where neighbours in depth are not neighbours in memory.
// CHECK-LABEL: llvm.func @multiply
// CHECK: nvvm.ldmatrix {{.*}}layout = #nvvm.mma_layout<row>, num = 4
// CHECK: nvvm.ldmatrix {{.*}}layout = #nvvm.mma_layout<col>, num = 4
// CHECK-COUNT-2: nvvm.mma.sync {{.*}}#nvvm.mma_type<bf16>, shape = #nvvm.shape<m = 16, n = 8, k = 16>
// CHECK-COUNT-4: llvm.store {{.*}} {alignment = 8 : i64} : vector<2xf32>, !llvm.ptr<3>
kernel.entry @multiply(%i: i32, %n: i32) attributes {threads = 32} {
  %s = kernel.shared 1024 : <bf16, shared>
  %out = kernel.shared 1024 : <f32, shared>
  %zero = kernel.fragment_zero : <sum, f32>
  %sum = scf.for %k = %i to %n step %i iter_args(%c = %zero) -> !kernel.fragment<sum, f32> : i32 {
    %a = kernel.fragment_read %s[%k] stride 24 : <bf16, shared> -> <lhs, bf16>
    %b = kernel.fragment_read %s[%i] stride 24 : <bf16, shared> -> <rhs, bf16>
    %d = kernel.mma %a, %b, %c : <lhs, bf16>, <rhs, bf16>, <sum, f32>
    scf.yield %d : !kernel.fragment<sum, f32>
  }
  kernel.fragment_write %sum, %out[%i] stride 20 : <sum, f32> -> <f32, shared>
}

// CHECK-LABEL: llvm.func @multiply_transposed
// CHECK: nvvm.ldmatrix {{.*}}layout = #nvvm.mma_layout<col>
// CHECK: nvvm.ldmatrix {{.*}}layout = #nvvm.mma_layout<row>
// CHECK-COUNT-2: nvvm.mma.sync {{.*}} : (vector<2xf16>, vector<2xf16>, f32)
kernel.entry @multiply_transposed(%i: i32) attributes {threads = 32} {
  %s = kernel.shared 1024 : <f16, shared>
  %out = kernel.shared 1024 : <f32, shared>
  %zero = kernel.fragment_zero : <sum, f32>
  %a = kernel.fragment_read %s[%i] stride 24 transposed : <f16, shared> -> <lhs, f16>
  %b = kernel.fragment_read %s[%i] stride 24 transposed : <f16, shared> -> <rhs, f16>
  %sum = kernel.mma %a, %b, %zero : <lhs, f16>, <rhs, f16>, <sum, f32>
  kernel.fragment_write %sum, %out[%i] stride 20 : <sum, f32> -> <f32, shared>
}
}
