// RUN: frit-compile %s --target=cuda:sm_90a --emit=schedule | frit-opt | FileCheck %s --check-prefix=HOST
// RUN: frit-compile %s --target=cuda:sm_90a --emit=ptx -o %t.90.ptx
// RUN: FileCheck %s --input-file=%t.90.ptx
// RUN: %ptxas -v -arch=sm_90a %t.90.ptx 2>&1 | FileCheck %s --check-prefix=ASSEMBLER
// RUN: frit-compile %s --target=cuda:sm_80,tf32=true --emit=ptx -o %t.80.ptx
// RUN: FileCheck %s --input-file=%t.80.ptx --check-prefix=AMPERE --implicit-check-not=wgmma
// RUN: %ptxas -arch=sm_80 %t.80.ptx

// ptxas says so if it has to wait for each product, or ignores the registers asked for.
// ASSEMBLER-NOT: Performance Loss
// ASSEMBLER-NOT: {{[1-9][0-9]*}} bytes spill

// HOST-LABEL: kernel.program @product
// HOST-COUNT-3: kernel.map_tensor
// CHECK-LABEL: .entry product
// CHECK: .reqnctapercluster 2
// CHECK: setmaxnreg.dec
// CHECK: cp.async.bulk.tensor.2d{{.*}}multicast
// CHECK: wgmma.mma_async.sync.aligned.m64n256k16.f32.bf16.bf16
// CHECK: cp.async.bulk.tensor.2d.global.shared::cta
// AMPERE-LABEL: .entry product
// AMPERE: mma.sync.aligned.m16n8k16
func.func @product(%x: tensor<8192x4096xbf16>, %w: tensor<4096x4096xbf16>,
                   %b: tensor<4096xbf16>) -> tensor<8192x4096xbf16> {
  %y = fused.matmul_bias_act %x, %w bias %b act gelu
      : (tensor<8192x4096xbf16>, tensor<4096x4096xbf16>, tensor<4096xbf16>) -> tensor<8192x4096xbf16>
  return %y : tensor<8192x4096xbf16>
}

// The weights go from registers into the second product.
// CHECK-LABEL: .entry attention
// CHECK: wgmma.mma_async{{.*}}}, %rd{{[0-9]+}}, %rd
// CHECK: ex2.approx
// CHECK: wgmma.mma_async{{.*}}}, {%r{{.*}}}, %rd
// AMPERE-LABEL: .entry attention
// AMPERE: mma.sync.aligned.m16n8k16
!heads = tensor<4x32x4096x128xbf16>
func.func @attention(%q: !heads, %k: !heads, %v: !heads) -> !heads {
  %y = fused.attention %q, %k, %v causal : (!heads, !heads, !heads) -> !heads
  return %y : !heads
}

// TMA cannot start a row at an odd address.
// CHECK-LABEL: .entry odd
// CHECK-NOT: wgmma
// CHECK: mma.sync.aligned.m16n8k16
func.func @odd(%x: tensor<256x63xf16>, %w: tensor<63x256xf16>) -> tensor<256x256xf16> {
  %y = fused.matmul_bias_act %x, %w : (tensor<256x63xf16>, tensor<63x256xf16>) -> tensor<256x256xf16>
  return %y : tensor<256x256xf16>
}

// CHECK-LABEL: .entry single
// CHECK-NOT: mma
// AMPERE-LABEL: .entry single
// AMPERE: mma.sync.aligned.m16n8k8{{.*}}tf32
func.func @single(%x: tensor<256x64xf32>, %w: tensor<64x256xf32>) -> tensor<256x256xf32> {
  %y = fused.matmul_bias_act %x, %w : (tensor<256x64xf32>, tensor<64x256xf32>) -> tensor<256x256xf32>
  return %y : tensor<256x256xf32>
}
