// The passes that choose how to compute, by rewriting and marking primitives.

include "mlir/Pass/PassBase.td"

defvar RewriteRemarks = Option<"remarks", "remarks", "bool", "false",
                               "Emit a remark for each rewrite">;

// The builder's dialects, and `kernel` for the checks of the ops that go.
defvar RewriteDialects = ["::frit::kernel::KernelDialect",
                          "::frit::pw::PwDialect", "::frit::view::ViewDialect",
                          "::mlir::tensor::TensorDialect"];

def DistributeScansPass : Pass<"distribute-scans", "::mlir::func::FuncOp"> {
  let summary = "Takes out of a scan what does not lead from state to state";
  let description = [{
    Applies to an `axis.scan` of 16 steps or more that is not one kernel. These
    run for all steps at once, before the loop or after it:

    - a product of the slices with a tensor that does not vary;
    - an output that depends on no state, or that ends in a sum of its own;
    - a sum that a state of f32 or f64 only adds up, such as a weight's gradient.

    The loop stacks what they read. That may take four times the memory of the
    scan's inputs and outputs, and no more. On a CPU it is done only if some
    product then takes the steps as its rows or as its depth.
  }];
  let options = [RewriteRemarks];
  let dependentDialects = RewriteDialects;
}

def SplitStatesPass : Pass<"split-states", "::mlir::func::FuncOp"> {
  let summary = "Makes a state of each element along a short axis of a scan's states";
  let description = [{
    Applies to an `axis.scan` whose step mixes the elements along a last axis of
    up to 16, if that alone keeps it from being one kernel. The outputs are split
    too, and stacked afterwards. No bit of any result changes.
  }];
  let options = [RewriteRemarks];
  let dependentDialects = RewriteDialects;
}

def ShortenSumsPass : Pass<"shorten-sums", "::mlir::func::FuncOp"> {
  let summary = "Takes a sum in attention's gradient from attention's result";
  let description = [{
    Applies to a sum of (dO · Vᵀ) × P along the axis over which an earlier
    contraction gives O = P · V. It becomes the sum of dO × O along the features.
    The terms may have further factors that a row shares, and in the place of P
    the exponentials of which P is the softmax. O and P must be in types at least
    as wide as that of dO · Vᵀ.
  }];
  let options = [RewriteRemarks];
  let dependentDialects = RewriteDialects;
}

def SelectUpdatesPass : Pass<"select-updates", "::mlir::func::FuncOp"> {
  let summary = "Writes a scatter of one update a row, into a constant, as a map";
  let description = [{
    Applies to an `axis.scatter` along one axis of constant extent, 256 or more.
    The map compares each position with the row's index, and checks that index.
    No bit of any result changes.
  }];
  let options = [RewriteRemarks];
  let dependentDialects = RewriteDialects;
}

def SplitPhasesPass : Pass<"split-phases", "::mlir::func::FuncOp"> {
  let summary = "Leaves out the terms of a sum that are inserted zeros";
  let description = [{
    Applies to a contraction or a sum over windows of a tensor whose elements lie
    some places apart, with zeros between, as in a transposed convolution. Each
    run of positions that meets the same elements becomes a dense sum. A deep
    input with few results becomes one product instead, whose results are added
    where they overlap. A zero that is left out makes no NaN with an infinity.

    `--unfuse` gives `fused.convolution` these forms by itself.
  }];
  let options = [RewriteRemarks];
  let dependentDialects = RewriteDialects;
}

def PadOperandsPass : Pass<"pad-operands", "::mlir::func::FuncOp"> {
  let summary = "Copies the operands that a contraction cannot read in whole vectors";
  let description = [{
    Applies to a large product on matrix units, whose operand is read several
    times and has an odd width, or windows along its innermost axis. The copy has
    an axis without windows innermost, padded with zeros to a multiple of 16
    bytes, and holds the windows' margins. For `wgmma`, patches of few channels that
    do not overlap are copied as the rows of a matrix. On any target, the weights
    of a convolution that is a stencil are copied if its lanes lie along the
    channels.
  }];
  let options = [
    Option<"threshold", "threshold", "int64_t", "1 << 27",
           "The fewest multiply-adds on matrix units for which a copy pays">,
    RewriteRemarks,
  ];
  let dependentDialects = RewriteDialects;
}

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
  let options = [RewriteRemarks];
  let dependentDialects = RewriteDialects;
}

def InvertScattersPass : Pass<"invert-scatters", "::mlir::func::FuncOp"> {
  let summary = "Turns a scatter of long rows into a gather";
  let description = [{
    Applies to an `axis.scatter` with no combiner, into a tensor of one value,
    whose one index is the same along rows of a known length of 64 or more. Only the
    rows' numbers are then scattered, and the one op that reads the result gathers
    the updates. That undoes a sort with no copy. No bit of any result changes.
  }];
  let options = [RewriteRemarks];
  let dependentDialects = RewriteDialects;
}

def SinkIntoScansPass : Pass<"sink-into-scans", "::mlir::func::FuncOp"> {
  let summary = "Moves the maps that follow a scan into its body";
  let description = [{
    A `pw.map` that is the only reader of a stacked output of an `axis.scan`
    runs on each step's slice instead, so that output is never stored. The map's
    other inputs become inputs of the scan. No bit of any result changes.
  }];
  let options = [
    Option<"remarks", "remarks", "bool", "false",
           "Emit a remark at each map that moves">,
  ];
}

def SplitScansPass : Pass<"split-scans", "::mlir::func::FuncOp"> {
  let summary = "Gives a parallel form to scans whose steps may be regrouped";
  let description = [{
    Applies to an `axis.scan` of maps whose states have too few elements to fill
    the target. It becomes the totals of chunks, a short scan of those, and a
    scan of all chunks at once. The chunks depend on the sizes, their hints and
    the target alone, so the result has the same bits on every run.

    The scan must have one of these forms:

    - Its one state is the sum, product, maximum or minimum of itself and a
      function of the slices. A product of floats still stays 0, infinite or NaN
      from the step at which it becomes so.
    - It has the attribute `axis.associative`, and nothing reads its final
      states. The attribute promises that the next states are an associative
      function of the states and of as many of the first slices.
  }];
  let options = [
    Option<"threshold", "threshold", "int64_t", "4096",
           "The fewest steps for which a split pays">,
    Option<"leaveToSchedule", "leave-to-schedule", "bool", "false",
           "Leave the running totals whole that --schedule cuts at less cost">,
    Option<"remarks", "remarks", "bool", "false",
           "Emit a remark at each scan that is split">,
  ];
  let dependentDialects = ["::frit::pw::PwDialect", "::frit::view::ViewDialect",
                           "::mlir::tensor::TensorDialect"];
}

def SplitReductionsPass : Pass<"split-reductions", "::mlir::func::FuncOp"> {
  let summary = "Splits long reductions that have too few results to fill the target";
  let description = [{
    Rewrites such an `axis.reduce` as one over fixed chunks, and a second over
    the chunks' results. It takes any axes and any combiner, and follows the
    order in which its source lies in memory. Where no hint says how many results
    there are, the number of chunks is computed at run time. The chunks depend on
    the sizes, their hints and the target alone, so the result has the same bits
    on every run.

    An `axis.contract` with few results and a great likely depth is cut in the
    same way, unless a GPU's schedule can share that depth by itself.

    On a GPU, a sum over all rows of a shape whose rows are also reduced is
    marked `kernel.total` instead. The kernel of those rows can then take it in.
  }];
  let options = [
    Option<"threshold", "threshold", "int64_t", "65536",
           "The fewest elements that one block must read for a split to pay">,
    Option<"remarks", "remarks", "bool", "false",
           "Emit a remark at each reduction that is split">,
  ];
  let dependentDialects = ["::frit::pw::PwDialect", "::frit::view::ViewDialect",
                           "::mlir::tensor::TensorDialect"];
}

def ChooseLayoutsPass : Pass<"choose-layouts", "::mlir::func::FuncOp"> {
  let summary = "Chooses the order in memory of the tensors between kernels";
  let description = [{
    Runs after `--fuse-by-class`, which decides what is stored. Each result of a
    `kernel.region` that only other regions read may have any long axis innermost,
    which `kernel.innermost` then names. The choice follows from the kernels' index
    maps, for the whole function: a product wants its factors contiguous along
    their depth, and any other kernel wants all its tensors contiguous along one
    range.

    A product of several depth axes is summed in the order of memory. A factor that
    lies badly, and is read often, is copied first. No bit of a map's result changes.
  }];
  let options = [
    Option<"remarks", "remarks", "bool", "false",
           "Emit a remark for each change">,
  ];
  let dependentDialects = ["::frit::kernel::KernelDialect",
                           "::frit::pw::PwDialect"];
}
