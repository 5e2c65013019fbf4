// New ops name the op that was written, however many runs it takes to reach them.
// RUN: frit-opt %s --unfuse --mlir-print-debuginfo --mlir-print-local-scope \
// RUN:   | FileCheck %s --implicit-check-not=fused.activation
// RUN: frit-opt %s --unfuse=ops=matmul_bias_act --unfuse --mlir-print-debuginfo --mlir-print-local-scope \
// RUN:   | FileCheck %s --implicit-check-not=fused.activation

!w = tensor<8x8xf32>

// CHECK: axis.contract {{.*}} loc("fused.matmul_bias_act"("model.py":12:4))
// CHECK: math.tanh {{.*}} loc("fused.matmul_bias_act"("model.py":12:4))
// CHECK: axis.reduce max {{.*}} loc("fused.softmax"("probabilities"))
func.func @main(%x: !w, %w: !w) -> !w {
  %y = fused.matmul_bias_act %x, %w act tanh : (!w, !w) -> !w loc("model.py":12:4)
  %p = fused.softmax %y axis 1 : !w loc("probabilities")
  return %p : !w
}
