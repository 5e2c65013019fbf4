// RUN: frit-compile %s --target=cuda:sm_80 --emit=schedule | FileCheck %s

// A scan's inputs reach scratch two rounds ahead, and its steps read only that.

// CHECK-COUNT-2: kernel.cp_async_commit
// CHECK: scf.for
// CHECK: kernel.cp_async_wait pending 1
// CHECK-NEXT: kernel.barrier
// CHECK: kernel.cp_async
// CHECK-NOT: kernel.read constant
// CHECK: kernel.program
func.func @scan(%x: tensor<8x256x512xf32>, %d: tensor<8x256x512xf32>, %a: tensor<512x16xf32>,
                %p: tensor<8x256x16xf32>, %q: tensor<8x256x16xf32>) -> tensor<8x256x512xf32> {
  %y, %h = fused.selective_scan %x, %d, %a, %p, %q
      : (tensor<8x256x512xf32>, tensor<8x256x512xf32>, tensor<512x16xf32>, tensor<8x256x16xf32>,
         tensor<8x256x16xf32>) -> (tensor<8x256x512xf32>, tensor<8x512x16xf32>)
  return %y : tensor<8x256x512xf32>
}
