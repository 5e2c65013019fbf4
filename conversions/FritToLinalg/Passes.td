// The export to upstream's dialects.

#ifndef FRIT_CONVERSIONS_FRITTOLINALG_PASSES_TD
#define FRIT_CONVERSIONS_FRITTOLINALG_PASSES_TD

include "mlir/Pass/PassBase.td"

def ConvertFritToLinalgPass : Pass<"convert-frit-to-linalg"> {
  let summary = "Converts primitives to linalg, tensor and scf";
  let description = [{
    Rewrites every op of `pw`, `view` and `axis`, for a host that generates its
    own code. `fused` ops stay, so run `--unfuse` first to be rid of them. An
    `axis.sort` is an error, unless `loops` is false.

    Sums of 16-bit floats still accumulate in f32. Each index from data and each
    `pw.check` gets a `cf.assert`; run `--guard-reads` first if a select is to
    excuse a bad index. Sizes and the ops of `arith` are left to the host's own
    rules.
  }];
  let options = [
    Option<"loops", "loops", "bool", "true",
           "Write `axis.scan` and `axis.scatter`, which have no form in "
           "`linalg`, as `scf.for`. If false, they and `axis.sort` stay">,
    Option<"asserts", "asserts", "bool", "true",
           "Write the `cf.assert`s. If false, an index is only clamped">
  ];
  let dependentDialects = [
    "::mlir::arith::ArithDialect", "::mlir::cf::ControlFlowDialect",
    "::mlir::linalg::LinalgDialect",
    "::mlir::scf::SCFDialect", "::mlir::tensor::TensorDialect"];
}

#endif // FRIT_CONVERSIONS_FRITTOLINALG_PASSES_TD
