// The pass that finds fused ops in primitives.

include "mlir/Pass/PassBase.td"

def RaiseToFusedPass : Pass<"raise-to-fused", "::mlir::func::FuncOp"> {
  let summary = "Replaces groups of primitives with the fused ops that they spell";
  let description = [{
    For a host that has kernels of its own. It finds `attention`, `lora_matmul`,
    `matmul_bias_act`, `residual_layer_norm`, `residual_rms_norm`, `layer_norm`,
    `rms_norm`, `softmax` and `swiglu`, and `--unfuse` goes back.

    Formulas are matched by dataflow and index maps. So it does not matter how
    they are cut into maps, or which views spell a broadcast or a transpose. A
    group stays as it is if a value inside it is used outside it. The exception
    is the sum of a residual norm, which the op can return. No fused op takes or
    gives 8-bit floats, so a group with such operands or results stays too.

    A raised op rounds as its description says, and not as the group did.
    `attention` gives 0 for a row with no key, where a plain softmax gives NaN.
  }];
  let options = [
    ListOption<"ops", "ops", "std::string", "The ops to find; by default all">,
  ];
  let dependentDialects = ["::frit::fused::FusedDialect",
                           "::frit::view::ViewDialect",
                           "::mlir::arith::ArithDialect",
                           "::mlir::tensor::TensorDialect"];
}
