// RUN: frit-opt %s --set-target=spec=cpu:x86-64-v3 --expand-math \
// RUN:   | FileCheck %s --check-prefixes=CHECK,CPU,ROUNDS --implicit-check-not=fastmath
// RUN: frit-opt %s --set-target=spec=cuda --expand-math | FileCheck %s --check-prefixes=CHECK,GPU,ROUNDS
// RUN: frit-opt %s --set-target=spec=vulkan --expand-math \
// RUN:   | FileCheck %s --check-prefixes=CHECK,GPU,VULKAN --implicit-check-not=xi64

// CHECK-LABEL: @accurate
// CHECK-NOT: {{math.exp|math.tanh|math.erf|scf.if|fastmath<afn>}}
kernel.entry @accurate(%x: f32) attributes {threads = 1} {
  %0 = math.exp %x : f32
  %1 = math.tanh %0 : f32
  %2 = math.erf %1 : f32
  %3 = arith.mulf %2, %x fastmath<fast> : f32
}

// CHECK-LABEL: @cheap
// CPU-NOT: math.exp
// GPU: math.exp2 {{.*}} fastmath<afn>
// GPU: arith.divf {{.*}} fastmath<arcp>
kernel.entry @cheap(%x: f32) attributes {threads = 1} {
  %0 = math.exp %x fastmath<afn> : f32
  %1 = arith.divf %x, %0 fastmath<arcp> : f32
}

// CHECK-LABEL: @f64_is_never_cheap
// CHECK-NOT: math.exp
kernel.entry @f64_is_never_cheap(%x: f64) attributes {threads = 1} {
  %0 = math.exp %x fastmath<afn> : f64
}

// CHECK-LABEL: @vulkan_rounds_f64_by_adding
// CHECK: math.roundeven {{.*}} : f32
// ROUNDS: math.roundeven {{.*}} : f64
// VULKAN-NOT: {{math.roundeven|math.floor|math.ceil}}
kernel.entry @vulkan_rounds_f64_by_adding(%x: f32, %y: f64) attributes {threads = 1} {
  %0 = math.roundeven %x : f32
  %1 = math.roundeven %y : f64
  %2 = math.floor %y : f64
  %3 = math.ceil %y : f64
}

// CHECK-LABEL: @large_angles_are_a_branch
// CHECK-NOT: arith.mului_extended
// CHECK: scf.if
// CHECK: arith.mului_extended {{.*}} : vector<4xi32>
// CHECK: } else {
// CHECK-NOT: math.sin
kernel.entry @large_angles_are_a_branch(%x: f32) attributes {threads = 1} {
  %0 = vector.broadcast %x : f32 to vector<4xf32>
  %1, %2 = math.sincos %0 : vector<4xf32>
}
