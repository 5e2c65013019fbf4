// The passes over a row share their work, and its threads their results.
// RUN: frit-opt %s --frit-to-cuda=stop-after=schedule | FileCheck %s --check-prefix=SHUFFLE
// RUN: frit-opt %s --frit-to-vulkan='arch=desktop,subgroup_size=1 stop-after=schedule' | FileCheck %s --check-prefix=SCRATCH --implicit-check-not=kernel.shuffle
// RUN: frit-opt %s --frit-to-cpu=stop-after=schedule | FileCheck %s --check-prefix=CPU

// A GPU reads the row once, and holds it and its exponentials in registers.
// SHUFFLE: kernel.read constant
// SHUFFLE: kernel.shuffle
// SHUFFLE-NOT: kernel.read constant
// SHUFFLE: math.exp
// SHUFFLE-NOT: kernel.read constant
// SHUFFLE: arith.divf
// SHUFFLE-NOT: {{kernel.read constant|math.exp}}
// SHUFFLE: kernel.program

// SCRATCH: kernel.write {{.*}} -> <f32, shared>
// SCRATCH-NEXT: kernel.barrier
// SCRATCH: kernel.read {{.*}} : <f32, shared>

// A CPU keeps the exponentials in scratch.
// CPU: %[[E:.*]] = math.exp
// CPU: kernel.write %[[E]], {{.*}} -> <f32, shared>
// CPU: arith.divf
// CPU-NOT: math.exp
// CPU: kernel.program
func.func @softmax(%x: tensor<4096x1024xf32>) -> tensor<4096x1024xf32> {
  %y = fused.softmax %x axis 1 : tensor<4096x1024xf32>
  return %y : tensor<4096x1024xf32>
}
