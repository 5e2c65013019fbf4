// RUN: frit-opt %s --vjp | FileCheck %s --check-prefix=VJP
// RUN: frit-opt %s --vjp="wrt=w gradients-only" | FileCheck %s --check-prefix=ONLY
// RUN: frit-opt %s --vjp="wrt=1 split" | FileCheck %s --check-prefix=SPLIT
// RUN: frit-opt %s --jvp=wrt=x | FileCheck %s --check-prefix=JVP

// VJP: func.func @layer(
// VJP-SAME: %arg2: tensor<?x4xf32> {frit.name = "grad_y"})
// VJP-SAME: -> (tensor<?x4xf32> {frit.name = "y"}, tensor<?x8xf32> {frit.name = "grad_x"}, tensor<8x4xf32> {frit.name = "grad_w"})

// ONLY: func.func @layer({{.*}}) -> (tensor<8x4xf32> {frit.name = "grad_w"})

// The backward function needs the argument, so it is not donated any more.
// SPLIT: func.func @layer_forward(%arg0: tensor<?x8xf32> {frit.name = "x"},
// SPLIT-SAME: -> (tensor<?x4xf32> {frit.name = "y"}, tensor<?x4xf32> {frit.name = "saved0"})
// SPLIT: func.func @layer_backward(
// SPLIT-SAME: "x"{{.*}}"w"{{.*}}"y"{{.*}}"saved0"{{.*}}"grad_y"}) -> (tensor<8x4xf32> {frit.name = "grad_w"})
// SPLIT: axis.contract
// SPLIT-NOT: axis.contract

// JVP: func.func @layer(
// JVP-SAME: %arg2: tensor<?x8xf32> {frit.name = "tangent_x"})
// JVP-SAME: -> (tensor<?x4xf32> {frit.name = "y"}, tensor<?x4xf32> {frit.name = "tangent_y"})
func.func @layer(%x: tensor<?x8xf32> {frit.name = "x", frit.donated}, %w: tensor<8x4xf32> {frit.name = "w"})
    -> (tensor<?x4xf32> {frit.name = "y"}) {
  %y = fused.matmul_bias_act %x, %w act gelu : (tensor<?x8xf32>, tensor<8x4xf32>) -> tensor<?x4xf32>
  return %y : tensor<?x4xf32>
}
