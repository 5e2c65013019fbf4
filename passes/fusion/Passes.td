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
