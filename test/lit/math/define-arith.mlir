// RUN: frit-opt %s --set-target=spec=cpu --define-arith | FileCheck %s --check-prefixes=CHECK,CPU
// RUN: frit-opt %s --set-target=spec=cuda --define-arith | FileCheck %s --check-prefixes=CHECK,CUDA

// CHECK-LABEL: @divisor_is_guarded
// CHECK: %[[SAFE:.*]] = arith.select %{{.*}}, %c1_i32, %arg1
// CHECK: arith.divsi %arg0, %[[SAFE]]
kernel.entry @divisor_is_guarded(%x: i32, %y: i32) attributes {threads = 1} {
  %0 = arith.divsi %x, %y : i32
}

// CHECK-LABEL: @safe_constants_need_no_guard
// CHECK-NOT: arith.select
// CHECK: arith.divsi
// CHECK-NEXT: arith.remui
// CHECK-NEXT: arith.shli
// CHECK-NEXT: }
kernel.entry @safe_constants_need_no_guard(%x: i32) attributes {threads = 1} {
  %c = arith.constant 7 : i32
  %0 = arith.divsi %x, %c : i32
  %1 = arith.remui %x, %c : i32
  %2 = arith.shli %x, %c : i32
}

// CHECK-LABEL: @minus_one_is_not_safe
// CHECK: %[[SAFE:.*]] = arith.select
// CHECK: arith.remsi %arg0, %[[SAFE]]
kernel.entry @minus_one_is_not_safe(%x: i32) attributes {threads = 1} {
  %c = arith.constant -1 : i32
  %0 = arith.remsi %x, %c : i32
}

// CHECK-LABEL: @relu_is_one_select
// CPU: arith.cmpf ole
// CPU-NEXT: arith.select
// CUDA: arith.maximumf
// CHECK-NEXT: }
kernel.entry @relu_is_one_select(%x: f32) attributes {threads = 1} {
  %zero = arith.constant 0.0 : f32
  %0 = arith.maximumf %x, %zero : f32
}

// CHECK-LABEL: @any_zero_will_do
// CPU-NOT: arith.bitcast
// CPU: arith.cmpf uno
// CPU-NOT: arith.bitcast
// CUDA: arith.maximumf
kernel.entry @any_zero_will_do(%x: f32, %y: f32) attributes {threads = 1} {
  %0 = arith.maximumf %x, %y fastmath<nsz> : f32
}
