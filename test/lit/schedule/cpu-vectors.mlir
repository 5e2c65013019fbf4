// A CPU kernel uses the target's vector width, and masks a last, partial vector.
// RUN: frit-opt %s --frit-to-cpu='arch=x86-64 stop-after=schedule' | FileCheck %s -D#LANES=4 -D#PAIRED=4
// RUN: frit-opt %s --frit-to-cpu='arch=x86-64-v3 stop-after=schedule' | FileCheck %s -D#LANES=8 -D#PAIRED=16
// RUN: frit-opt %s --frit-to-cpu='arch=x86-64-v4 stop-after=schedule' | FileCheck %s -D#LANES=16 -D#PAIRED=16

// CHECK: kernel.entry @short_axes_merge_0
// CHECK-SAME: threads = 1 :
// CHECK: kernel.read constant %{{.*}} : i64] align 4 : <f32> -> vector<[[#LANES]]xf32>
// CHECK: kernel.read {{.*}} if %{{.*}} : vector<[[#LANES]]xi1>
func.func @short_axes_merge(%x: tensor<?x3x2xf32>) -> tensor<?x3x2xf32> {
  %y = fused.activation recip %x : tensor<?x3x2xf32> -> tensor<?x3x2xf32>
  return %y : tensor<?x3x2xf32>
}

// CHECK: kernel.entry @avx2_takes_a_function_in_pairs_0
// CHECK: math.exp {{.*}} : vector<[[#PAIRED]]xf32>
func.func @avx2_takes_a_function_in_pairs(%x: tensor<4096xf32>) -> tensor<4096xf32> {
  %y = fused.activation exp %x : tensor<4096xf32> -> tensor<4096xf32>
  return %y : tensor<4096xf32>
}

// CHECK: kernel.entry @a_copy_streams_half_lines_0
// CHECK: kernel.read {{.*}} -> vector<[[#min(LANES, 8)]]xf32>
func.func @a_copy_streams_half_lines(%x: tensor<4096xf32>) -> tensor<4096xf32> {
  return %x : tensor<4096xf32>
}

// CHECK: kernel.entry @a_transpose_gathers_nothing_0
// CHECK-NOT: kernel.read {{.*}} -> f32
// CHECK: vector.shuffle {{.*}} : vector<[[#LANES]]xf32>
// CHECK-NOT: kernel.read {{.*}} -> f32
// CHECK: kernel.program
func.func @a_transpose_gathers_nothing(%x: tensor<256x256xf32>) -> tensor<256x256xf32> {
  %y = view.permute %x [1, 0] : tensor<256x256xf32> -> tensor<256x256xf32>
  return %y : tensor<256x256xf32>
}

// CHECK: kernel.entry @a_product_is_packed_0
// CHECK: kernel.write {{.*}} : vector<[[#LANES]]xf32> -> <f32, shared>
// CHECK: scf.for {{.*}} iter_args
// CHECK-COUNT-8: math.fma {{.*}} : vector<[[#LANES]]xf32>
func.func @a_product_is_packed(%x: tensor<512x512xf32>, %w: tensor<512x512xf32>) -> tensor<512x512xf32> {
  %y = axis.contract %x, %w over [1] x [0] : (tensor<512x512xf32>, tensor<512x512xf32>) -> tensor<512x512xf32>
  return %y : tensor<512x512xf32>
}
