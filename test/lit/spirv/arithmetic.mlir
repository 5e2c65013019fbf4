// RUN: frit-opt %s --set-target=spec=vulkan --convert-kernel-to-spirv | FileCheck %s

// The driver may not fuse these, drop a NaN, or round its own way.
// CHECK-LABEL: spirv.module @exact
// CHECK: spirv.FMul {{.*}} {no_contraction}
// CHECK: spirv.FAdd {{.*}} {no_contraction}
// CHECK: "SignedZeroInfNanPreserve", 32
// CHECK: "RoundingModeRTE", 32
kernel.entry @exact(%a: f32, %b: f32) attributes {threads = 1} {
  %0 = arith.mulf %a, %b : f32
  %1 = arith.addf %0, %b : f32
}

// CHECK-LABEL: spirv.module @half
// CHECK-SAME: Float16
// CHECK: spirv.FConvert {{.*}} {no_contraction} : vector<2xf32> to vector<2xf16>
// CHECK: "RoundingModeRTE", 16
kernel.entry @half(%a: f32) attributes {threads = 1} {
  %0 = arith.truncf %a : f32 to f16
}

// A divisor that may be huge is scaled, and the dividend with it.
// CHECK-LABEL: spirv.module @quotient
// CHECK: %[[SCALE:.*]] = spirv.Select
// CHECK: %[[A:.*]] = spirv.FMul %{{.*}}, %[[SCALE]]
// CHECK: %[[B:.*]] = spirv.FMul %{{.*}}, %[[SCALE]]
// CHECK: spirv.FDiv %[[A]], %[[B]]
kernel.entry @quotient(%a: f32, %b: f32) attributes {threads = 1} {
  %0 = arith.divf %a, %b : f32
}

// CHECK-LABEL: spirv.module @plain_quotient
// CHECK-NOT: spirv.Select
kernel.entry @plain_quotient(%a: f32, %b: f32) attributes {threads = 1} {
  %three = arith.constant 3.0 : f32
  %0 = arith.divf %a, %three : f32
}

// CHECK-LABEL: spirv.module @cheap_quotient
// CHECK: spirv.GL.InverseSqrt
// CHECK-NOT: spirv.FDiv
kernel.entry @cheap_quotient(%a: f32, %b: f32) attributes {threads = 1} {
  %0 = arith.divf %a, %b fastmath<arcp> : f32
}

// Narrow integers are words, and Vulkan's signed remainder is not used.
// CHECK-LABEL: spirv.module @remainder Logical GLSL450 requires #spirv.vce<v1.3, [Shader], []>
// CHECK-COUNT-2: spirv.ShiftRightArithmetic
// CHECK-NEXT: spirv.SDiv {{.*}} : i32
// CHECK-NEXT: spirv.IMul
// CHECK-NEXT: spirv.ISub
// CHECK-NEXT: spirv.BitwiseAnd
kernel.entry @remainder(%a: i8, %b: i8) attributes {threads = 1} {
  %0 = arith.remsi %a, %b : i8
}
