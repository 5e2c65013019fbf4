// The unfuse pass.
//
// Defines `--unfuse`, and `--bound-heads`, which prepares for it.

#ifndef FRIT_PASSES_UNFUSE_PASSES_TD
#define FRIT_PASSES_UNFUSE_PASSES_TD

include "mlir/Pass/PassBase.td"

def UnfusePass : Pass<"unfuse"> {
  let summary = "Expands fused ops into primitives";
  let description = [{
    Replaces each op that implements `UnfusableOpInterface` with its expansion.
    Blocks expand to composites, and those to `pw`, `view` and `axis`, with one
    `pw.map` for each elementwise formula.

    With `ops`, only the named ops are expanded, wherever they turn up:
    `--unfuse=ops=transformer_layer,attention_block` leaves `fused.attention`,
    the linear layers and the norms to a host that has kernels for them. A name
    without a dialect is in `fused`.

    `fused.gated_delta_net` has a second form, in chunks of 64 steps, which is
    mostly matrix products and becomes several kernels. By default it is chosen
    where the module's target is CUDA, the operands are 16-bit floats, the
    length is a constant of 256 or more, and keys have at least 32 features.

    Each new op's location is that of the op that was written, under that op's
    name: `loc("fused.softmax"("model.mlir":3:8))`. Where an op's results have
    16 bits, its transcendentals are marked `fastmath<afn>` and its divisions
    `fastmath<arcp>`.
  }];
  let options = [
    ListOption<"ops", "ops", "std::string", "The ops to expand; by default all">,
    Option<"unrollScans", "unroll-scans", "bool", "false",
           "Write out each step of every `axis.scan`, and so of the "
           "recurrences; their lengths must be static">,
    Option<"recurrences", "recurrences", "std::string", "\"auto\"",
           "How to expand gated delta: steps, chunks or auto">
  ];
}

def BoundHeadsPass : Pass<"bound-heads", "::mlir::func::FuncOp"> {
  let summary = "Keeps attention of a run-time head size from storing its scores";
  let description = [{
    An online kernel needs a constant head size. So a `fused.attention` without
    one becomes three: for heads up to the hint's next power of two, or up to 128
    without a hint; for heads up to 256; and for any other. The first two pad
    their heads with zeros. At run time the first that fits gets the whole batch,
    and the others get an empty one.
  }];
  let options = [
    Option<"remarks", "remarks", "bool", "false",
           "Emit a remark at each op that gets copies">,
  ];
  let dependentDialects = ["::frit::view::ViewDialect", "::mlir::arith::ArithDialect",
                           "::mlir::math::MathDialect", "::mlir::tensor::TensorDialect"];
}

#endif // FRIT_PASSES_UNFUSE_PASSES_TD
