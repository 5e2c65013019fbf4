// The passes that group primitives into kernels.

include "mlir/Pass/PassBase.td"

def FuseByClassPass : Pass<"fuse-by-class", "::mlir::func::FuncOp"> {
  let summary = "Groups primitives into `kernel.region`s";
  let description = [{
    Maps compose over any DAG, and views fold into their consumers' reads or
    their producer's write. A reduction or contraction takes the maps before it
    as a prologue and those after it as an epilogue; consumers that range over
    the row that a reduction has read stay in its kernel; and groups that read
    the same memory join. A value with several users is recomputed or stored, by
    an estimate of bytes, arithmetic and launches.

    Contractions, maps, reductions over a row and a contraction over the same row
    become one kernel if one pass over that row is enough, its sums being scaled
    as the row's maximum rises. This derives attention in any variant.

    Each region's `boundary` says why it reaches no further. The module's target,
    if it has one, sets the limits. Ops that are not primitives stay in place.
  }];
  let options = [
    Option<"merge", "merge", "bool", "true",
           "If false, each primitive gets a region of its own">,
    Option<"remarks", "remarks", "bool", "false",
           "Emit a remark wherever two groups stay apart">,
  ];
  let dependentDialects = ["::frit::kernel::KernelDialect",
                           "::frit::pw::PwDialect", "::frit::view::ViewDialect",
                           "::mlir::tensor::TensorDialect"];
}

def SplitReductionsPass : Pass<"split-reductions", "::mlir::func::FuncOp"> {
  let summary = "Splits long reductions that have too few results to fill the target";
  let description = [{
    Rewrites such an `axis.reduce` as one over fixed chunks, and a second over
    the chunks' results. The chunks depend on the sizes and the target alone, so
    the result has the same bits on every run.

    On a GPU, a sum over all rows of a shape whose rows are also reduced is
    marked `kernel.total` instead. The kernel of those rows can then take it in.
  }];
  let options = [
    Option<"threshold", "threshold", "int64_t", "65536",
           "The fewest elements that one block must read for a split to pay">,
  ];
  let dependentDialects = ["::frit::pw::PwDialect", "::frit::view::ViewDialect",
                           "::mlir::tensor::TensorDialect"];
}
