// The passes that choose how to compute, by rewriting primitives before fusion.

include "mlir/Pass/PassBase.td"

def StorePiecesPass : Pass<"store-pieces", "::mlir::func::FuncOp"> {
  let summary = "Has the pieces of a concatenation written into one buffer";
  let description = [{
    A long chain of updates along one axis, a long sum of tensors that are padded
    with zeros, and a concatenation of concatenations each become one
    `view.concat`. Slices that are read from the middle of a chain are read from
    the updates instead.

    A `view.concat` or `view.stack` is then marked `kernel.pieces`, unless it
    costs less to select among its pieces for each element. Each operand of a
    marked op is stored straight into its piece of the result, by the kernel that
    computes it. Pieces that would each fill only a small part of a cache line are
    joined with their axis outermost, and their readers transpose. No bit of any
    result changes.
  }];
  let options = [
    Option<"remarks", "remarks", "bool", "false",
           "Emit a remark for each rewrite">,
  ];
  let dependentDialects = ["::frit::kernel::KernelDialect",
                           "::frit::pw::PwDialect", "::frit::view::ViewDialect",
                           "::mlir::tensor::TensorDialect"];
}

def SinkIntoScansPass : Pass<"sink-into-scans", "::mlir::func::FuncOp"> {
  let summary = "Moves the maps that follow a scan into its body";
  let description = [{
    A `pw.map` that is the only reader of a stacked output of an `axis.scan`
    runs on each step's slice instead, so that output is never stored. The map's
    other inputs become inputs of the scan. No bit of any result changes.
  }];
}

def SplitScansPass : Pass<"split-scans", "::mlir::func::FuncOp"> {
  let summary = "Gives cumulative sums, maxima, minima and products of integers a parallel form";
  let description = [{
    Applies to an `axis.scan` of maps whose one state is combined, at each step,
    with a function of the slices, and has too few elements to fill the target.
    It becomes a reduction of fixed chunks, a short scan of their totals, and a
    scan of all chunks at once. The chunks depend on the sizes and the target
    alone, so the result has the same bits on every run.
  }];
  let options = [
    Option<"threshold", "threshold", "int64_t", "4096",
           "The fewest steps for which a split pays">,
  ];
  let dependentDialects = ["::frit::pw::PwDialect", "::frit::view::ViewDialect",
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
