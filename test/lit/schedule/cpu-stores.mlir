// Before AVX-512 a masked store is slow, and a CPU kernel does without it where it can.
// RUN: frit-opt %s --frit-to-cpu='arch=x86-64-v3 stop-after=schedule' | FileCheck %s

// CHECK-LABEL: kernel.entry @a_known_tail_is_cut_up_0
// CHECK: kernel.write {{.*}}] align 4 : vector<8xf32>
// CHECK: kernel.write {{.*}}] align 4 : vector<4xf32>
// CHECK: kernel.write {{.*}}] align 4 : f32
func.func @a_known_tail_is_cut_up(%x: tensor<13xf32>) -> tensor<13xf32> {
  return %x : tensor<13xf32>
}

// CHECK-LABEL: kernel.entry @only_the_last_strip_is_masked_0
// CHECK: scf.if
// CHECK-NEXT: kernel.write {{.*}}] align 4 : vector<8xf32>
// CHECK-NEXT: } else {
// CHECK: kernel.write {{.*}} if %{{.*}} : vector<8xi1>
func.func @only_the_last_strip_is_masked(%x: tensor<4x1003xf32>) -> tensor<1003xf32> {
  %y = axis.reduce sum %x axes [0] : (tensor<4x1003xf32>) -> tensor<1003xf32>
  return %y : tensor<1003xf32>
}

// CHECK-LABEL: kernel.entry @two_planes_are_zipped_0
// CHECK-COUNT-2: kernel.read {{.*}} -> vector<8xf32>
// CHECK: vector.shuffle
// CHECK-COUNT-2: kernel.write {{.*}}] align 4 : vector<8xf32>
func.func @two_planes_are_zipped(%x: tensor<2x1024xf32>) -> tensor<1024x2xf32> {
  %y = view.permute %x [1, 0] : tensor<2x1024xf32> -> tensor<1024x2xf32>
  return %y : tensor<1024x2xf32>
}

// CHECK-LABEL: kernel.entry @scattered_runs_are_asked_for_0
// CHECK: kernel.prefetch %arg1
func.func @scattered_runs_are_asked_for(%x: tensor<512x16x64xf32>) -> tensor<16x512x64xf32> {
  %y = view.permute %x [1, 0, 2] : tensor<512x16x64xf32> -> tensor<16x512x64xf32>
  return %y : tensor<16x512x64xf32>
}
