// RUN: frit-opt %s --set-target=spec=cpu:x86-64-v2 --expand-casts | FileCheck %s --check-prefixes=CHECK,NO-F16,NO-BF16
// RUN: frit-opt %s --set-target=spec=vulkan,float16=false --expand-casts | FileCheck %s --check-prefixes=CHECK,NO-F16,NO-BF16
// RUN: frit-opt %s --set-target=spec=cpu:x86-64-v3 --expand-casts | FileCheck %s --check-prefixes=CHECK,F16,NO-BF16
// RUN: frit-opt %s --set-target=spec=cuda --expand-casts | FileCheck %s --check-prefixes=CHECK,F16,BF16

// CHECK-LABEL: @half
// F16-NEXT: arith.truncf
// F16-NEXT: arith.extf
// NO-F16: arith.bitcast {{.*}} : i16 to f16
// NO-F16: arith.bitcast {{.*}} : f16 to i16
kernel.entry @half(%x: f32) attributes {threads = 1} {
  %0 = arith.truncf %x : f32 to f16
  %1 = arith.extf %0 : f16 to f32
}

// CHECK-LABEL: @brain
// BF16-NEXT: arith.extf
// BF16-NEXT: arith.truncf
// NO-BF16: arith.bitcast {{.*}} : bf16 to i16
// NO-BF16: arith.bitcast {{.*}} : i16 to bf16
kernel.entry @brain(%x: bf16) attributes {threads = 1} {
  %0 = arith.extf %x : bf16 to f32
  %1 = arith.truncf %0 : f32 to bf16
  %2 = arith.bitcast %1 : bf16 to i16
}

// CHECK-LABEL: @round_trip
// BF16-NEXT: arith.truncf
// NO-BF16-NOT: 16{{$}}
// NO-BF16: arith.andi %{{.*}}, %c-65536_i32
// NO-BF16-NOT: 16{{$}}
kernel.entry @round_trip(%x: f32) attributes {threads = 1} {
  %0 = arith.truncf %x : f32 to bf16
  %1 = arith.extf %0 : bf16 to f32
}
