// RUN: frit-opt %s --convert-kernel-to-nvvm | FileCheck %s

module attributes {kernel.target = "cuda:sm_80"} {
// CHECK: kernel.entry private @signature({{.*}}) attributes {scratch_bytes = 192 : i64, threads = 128 : i64}
// CHECK: module @device
// CHECK: llvm.mlir.global external @frit$scratch() {addr_space = 3 : i32, alignment = 1024 : i64}
// CHECK-LABEL: llvm.func @signature(
// CHECK-SAME: !llvm.ptr<1> {llvm.noalias, llvm.readonly}, %{{.*}}: !llvm.ptr<1> {llvm.noalias}, %[[SLOT:.*]]: i64)
// CHECK-SAME: nvvm.kernel, nvvm.reqntid = array<i32: 128>
// CHECK: %[[BITS:.*]] = llvm.trunc %[[SLOT]] : i64 to i32
// CHECK: llvm.bitcast %[[BITS]] : i32 to f32
kernel.entry @signature(%x: !kernel.buffer<f32>, %y: !kernel.buffer<f32> {kernel.written}, %s: f32)
    attributes {threads = 128} {
  %a = kernel.shared 17 : <f32, shared>
  %b = kernel.shared 3 : <f32, shared>
  %t = kernel.thread_id
  kernel.write %s, %b[%t : i32] align 4 : f32 -> <f32, shared>
}

// CHECK-LABEL: llvm.func @whole
// CHECK: llvm.load %{{.*}} invariant {alignment = 16 : i64} : !llvm.ptr<1> -> vector<8xbf16>
// CHECK: llvm.store %{{.*}} {alignment = 16 : i64} : vector<8xbf16>, !llvm.ptr<1>
kernel.entry @whole(%x: !kernel.buffer<bf16>, %y: !kernel.buffer<bf16> {kernel.written}, %i: i32)
    attributes {threads = 32} {
  %0 = kernel.read constant %x[%i : i32] align 16 : <bf16> -> vector<8xbf16>
  kernel.write %0, %y[%i : i32] align 16 : vector<8xbf16> -> <bf16>
}

// CHECK-LABEL: llvm.func @masked
// CHECK-NOT: llvm.cond_br
// CHECK: llvm.inline_asm "@$5 ld.global.nc.v4.b32 {$0, $1, $2, $3}, [$4];", "=r,=r,=r,=r,l,b,0,1,2,3"
// CHECK: llvm.inline_asm has_side_effects "@$1 st.global.v4.b32 [$0], {$2, $3, $4, $5};"
kernel.entry @masked(%x: !kernel.buffer<bf16>, %y: !kernel.buffer<bf16> {kernel.written}, %i: i32, %m: i1)
    attributes {threads = 32} {
  %0 = kernel.read constant %x[%i : i32] if %m : i1 align 16 : <bf16> -> vector<8xbf16>
  kernel.write %0, %y[%i : i32] if %m : i1 align 16 : vector<8xbf16> -> <bf16>
}

// A read of memory that may change keeps its place.
// CHECK-LABEL: llvm.func @masked_byte_of_scratch
// CHECK: llvm.inline_asm has_side_effects "@$2 ld.shared.b8 $0, [$1];", "=h,r,b,0,~{memory}"
kernel.entry @masked_byte_of_scratch(%y: !kernel.buffer<i8> {kernel.written}, %i: i32, %m: i1)
    attributes {threads = 32} {
  %s = kernel.shared 32 : <i8, shared>
  %0 = kernel.read %s[%i : i32] if %m : i1 align 1 : <i8, shared> -> i8
  kernel.write %0, %y[%i : i32] if %m : i1 align 1 : i8 -> <i8>
}
}
