// The export to upstream's dialects.

#ifndef FRIT_CONVERSIONS_FRITTOLINALG_PASSES_TD
#define FRIT_CONVERSIONS_FRITTOLINALG_PASSES_TD

include "mlir/Pass/PassBase.td"

def ConvertFritToLinalgPass : Pass<"convert-frit-to-linalg"> {
  let summary = "Converts primitives to linalg, tensor and scf";
  let description = [{
    Rewrites every op of `pw`, `view` and `axis`, for a host that generates its
    own code. `fused` ops stay, so run `--unfuse` first to be rid of them.

    Sums of 16-bit floats still accumulate in f32, and an index from data is
    still clamped. But nothing reports that it was, sizes are not checked at run
    time, and an integer division by zero is undefined, as it is in `arith`.
  }];
  let options = [
    Option<"loops", "loops", "bool", "true",
           "Write `axis.scan` and `axis.scatter`, which have no form in "
           "`linalg`, as `scf.for`. If false, they stay">
  ];
  let dependentDialects = [
    "::mlir::arith::ArithDialect", "::mlir::linalg::LinalgDialect",
    "::mlir::scf::SCFDialect", "::mlir::tensor::TensorDialect"];
}

#endif // FRIT_CONVERSIONS_FRITTOLINALG_PASSES_TD
