// A GPU turns a tile in scratch, so that reads and writes are both wide.
// RUN: frit-opt %s --frit-to-cuda=stop-after=schedule | FileCheck %s

// CHECK: kernel.read constant {{.*}} align 16 : <f32> -> vector<4xf32>
// CHECK: kernel.write {{.*}} -> <f32, shared>
// CHECK: kernel.barrier
// CHECK: kernel.read {{.*}} : <f32, shared>
// CHECK: kernel.write {{.*}} align 16 : vector<4xf32> -> <f32>
func.func @f(%x: tensor<1024x1024xf32>) -> tensor<1024x1024xf32> {
  %y = view.permute %x [1, 0] : tensor<1024x1024xf32> -> tensor<1024x1024xf32>
  return %y : tensor<1024x1024xf32>
}
