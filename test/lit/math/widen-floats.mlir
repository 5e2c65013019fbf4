// RUN: frit-opt %s --set-target=spec=cpu --widen-floats | FileCheck %s --check-prefixes=CHECK,CPU
// RUN: frit-opt %s --set-target=spec=cuda --widen-floats | FileCheck %s --check-prefixes=CHECK,CUDA

// CHECK-LABEL: @each_op_rounds
// CPU: %[[PRODUCT:.*]] = arith.mulf {{.*}} : f32
// CPU: %[[ROUNDED:.*]] = arith.truncf %[[PRODUCT]] : f32 to bf16
// CPU: %[[WIDE:.*]] = arith.extf %[[ROUNDED]] : bf16 to f32
// CPU: arith.addf %[[WIDE]], {{.*}} : f32
// CUDA-NEXT: arith.mulf {{.*}} : bf16
// CUDA-NEXT: arith.addf {{.*}} : bf16
kernel.entry @each_op_rounds(%x: bf16) attributes {threads = 1} {
  %0 = arith.mulf %x, %x : bf16
  %1 = arith.addf %0, %x : bf16
}

// CHECK-LABEL: @functions_may_be_cheap
// CHECK: math.exp {{.*}} fastmath<afn> : vector<8xf32>
// CHECK: arith.truncf {{.*}} : vector<8xf32> to vector<8xf16>
kernel.entry @functions_may_be_cheap(%x: f16) attributes {threads = 1} {
  %0 = vector.broadcast %x : f16 to vector<8xf16>
  %1 = math.exp %0 : vector<8xf16>
}

// CHECK-LABEL: @only_bf16_divides_cheaply
// CHECK: arith.divf %{{[0-9]+}}, %{{[0-9]+}} fastmath<afn> : f32
// CHECK: arith.divf %{{[0-9]+}}, %{{[0-9]+}} : f32
kernel.entry @only_bf16_divides_cheaply(%x: bf16, %y: f16) attributes {threads = 1} {
  %0 = arith.divf %x, %x : bf16
  %1 = arith.divf %y, %y : f16
}

// CHECK-LABEL: @movement_stays_narrow
// CHECK-NEXT: arith.select {{.*}} : f16
// CHECK-NEXT: arith.bitcast {{.*}} : f16 to i16
kernel.entry @movement_stays_narrow(%c: i1, %x: f16, %y: f16) attributes {threads = 1} {
  %0 = arith.select %c, %x, %y : f16
  %1 = arith.bitcast %0 : f16 to i16
}

// CHECK-LABEL: @from_f64_by_rounding_to_odd
// CHECK: arith.truncf {{.*}} : f64 to f32
// CHECK: arith.ori
// CHECK: arith.truncf {{.*}} : f32 to bf16
kernel.entry @from_f64_by_rounding_to_odd(%x: f64) attributes {threads = 1} {
  %0 = arith.truncf %x : f64 to bf16
}
