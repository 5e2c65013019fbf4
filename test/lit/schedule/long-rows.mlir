// A softmax too long for a GPU's registers takes two passes. The second goes
// backwards, and finds the row's start in scratch.
// RUN: frit-opt %s --frit-to-vulkan='arch=nvidia stop-after=schedule' | FileCheck %s

// CHECK: %[[START:.*]] = kernel.shared {{.*}} : <bf16, shared>
// CHECK: scf.for
// CHECK: kernel.write {{.*}}, %[[START]][
// CHECK: arith.maximumf
// CHECK: math.exp
// CHECK: scf.yield
// CHECK: scf.for %[[STEP:.*]] = {{.*}} to
// CHECK-DAG: arith.muli %[[STEP]], %c-32768_i32
// CHECK-DAG: kernel.read %[[START]][
// CHECK-NOT: scf.for
func.func @f(%x: tensor<1024x131072xbf16>) -> tensor<1024x131072xbf16> {
  %y = fused.softmax %x axis 1 : tensor<1024x131072xbf16>
  return %y : tensor<1024x131072xbf16>
}
