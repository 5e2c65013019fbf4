// RUN: frit-opt %s --set-target=spec=vulkan,bfloat16=true --expand-casts --convert-kernel-to-spirv | FileCheck %s --check-prefix=NATIVE
// RUN: frit-opt %s --set-target=spec=vulkan --expand-casts --convert-kernel-to-spirv | FileCheck %s --check-prefix=WORDS

// NATIVE: BFloat16TypeKHR
// NATIVE: spirv.FConvert {{.*}} {no_contraction} : vector<2xf32> to vector<2xbf16>
// NATIVE: spirv.ShiftLeftLogical
// WORDS: spirv.module
// WORDS-NOT: bf16
kernel.entry @round(%a: f32) attributes {threads = 1} {
  %0 = arith.truncf %a : f32 to bf16
  %1 = arith.extf %0 : bf16 to f32
}
