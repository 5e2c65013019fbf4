// A GPU moves 16 bytes at once where alignment is proved, by 32-bit addresses.
// RUN: frit-opt %s --frit-to-cuda=stop-after=schedule | FileCheck %s --implicit-check-not=kernel.entry
// RUN: frit-opt %s --frit-to-vulkan=stop-after=schedule | FileCheck %s --implicit-check-not=kernel.entry

// CHECK-LABEL: kernel.entry @aligned_0
// CHECK: kernel.read constant %{{.*}} : i32] align 16 : <bf16> -> vector<8xbf16>
// CHECK: kernel.write %{{.*}} : i32] align 16 : vector<8xbf16> -> <bf16>
func.func @aligned(%x: tensor<64x4096xbf16>) -> tensor<64x4096xbf16> {
  return %x : tensor<64x4096xbf16>
}

// CHECK-LABEL: kernel.entry @backwards_0
// CHECK: %[[V:.*]] = kernel.read {{.*}} align 16 : <f32> -> vector<4xf32>
// CHECK: vector.shuffle %[[V]], %[[V]] [3, 2, 1, 0]
func.func @backwards(%x: tensor<65536xf32>) -> tensor<65536xf32> {
  %y = view.flip %x axes [0] : tensor<65536xf32>
  return %y : tensor<65536xf32>
}

// CHECK-LABEL: kernel.entry @misaligned_argument_0
// CHECK-NOT: kernel.read {{.*}} -> vector
// CHECK: kernel.read {{.*}} align 4 : <f32> -> f32
// CHECK-NOT: kernel.read {{.*}} -> vector
// CHECK: kernel.program
func.func @misaligned_argument(%x: tensor<65536xf32> {frit.align = 4}) -> tensor<65536xf32> {
  return %x : tensor<65536xf32>
}

// CHECK-LABEL: kernel.entry @misaligned_start_0
// CHECK: kernel.read {{.*}} align 8 : <f32> -> vector<2xf32>
func.func @misaligned_start(%x: tensor<70000xf32>) -> tensor<65536xf32> {
  %y = view.narrow %x axis 0 start 2 size 65536 : tensor<70000xf32> -> tensor<65536xf32>
  return %y : tensor<65536xf32>
}

// CHECK-LABEL: kernel.entry @past_31_bits_0
// CHECK: kernel.read constant %{{.*}} : i64]
// CHECK: kernel.write %{{.*}} : i32]
func.func @past_31_bits(%x: tensor<4096x1048576xi8>) -> tensor<4096x16xi8> {
  %y = view.narrow %x axis 1 start 0 size 16 : tensor<4096x1048576xi8> -> tensor<4096x16xi8>
  return %y : tensor<4096x16xi8>
}
