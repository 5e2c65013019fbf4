// RUN: frit-compile %s --target=cpu:x86-64-v4 --emit=asm \
// RUN:   | FileCheck %s --check-prefixes=CHECK,V4 --implicit-check-not=vfmadd --implicit-check-not=@PLT
// RUN: frit-compile %s --target=cpu:x86-64-v3 --emit=asm \
// RUN:   | FileCheck %s --check-prefixes=CHECK,V3 --implicit-check-not=vfmadd --implicit-check-not=@PLT
// RUN: frit-compile %s --target=cpu:x86-64 --emit=asm \
// RUN:   | FileCheck %s --implicit-check-not=@PLT

// Vectors are as wide as the level allows, nothing is fused, and neither a
// conversion nor a copy calls a library.

// CHECK-LABEL: multiply_add{{.*}}.body:
// V4: vmulps {{.*}}%zmm
// V4: vaddps {{.*}}%zmm
// V3: vmulps {{.*}}%ymm
// V3: vaddps {{.*}}%ymm
func.func @multiply_add(%x: tensor<4096xf32>, %w: tensor<4096xf16>) -> tensor<4096xbf16> {
  %y = pw.map (%a = %x, %b = %w) : (tensor<4096xf32>, tensor<4096xf16>) -> tensor<4096xbf16> {
    %wide = arith.extf %b : f16 to f32
    %product = arith.mulf %a, %wide fastmath<afn> : f32
    %sum = arith.addf %product, %a : f32
    %narrow = arith.truncf %sum : f32 to bf16
    pw.yield %narrow : bf16
  }
  return %y : tensor<4096xbf16>
}

// CHECK-LABEL: copy{{.*}}.body:
func.func @copy(%x: tensor<65536xi8>) -> tensor<256x256xi8> {
  %y = view.reshape %x to [256, 256] : tensor<65536xi8> -> tensor<256x256xi8>
  return %y : tensor<256x256xi8>
}
