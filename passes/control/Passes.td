// The passes that compile branches and loops.

include "mlir/Pass/PassBase.td"

def OutlineSubgraphsPass : Pass<"outline-subgraphs", "::mlir::ModuleOp"> {
  let summary = "Cuts a function that branches or loops into subgraphs";
  let description = [{
    A function with `scf.if` or `scf.while` outside any map becomes a
    `control.func`. Each run of ops between those becomes a private `func.func`,
    which the later passes compile like any other. `scf.for`, `scf.index_switch`,
    and an `axis.scan` that holds any of these are first written as those two.

    Integers that follow from sizes and arguments stay on the host. Any other
    scalar that a branch or a loop hands on becomes a tensor of rank 0, and the
    host fetches such a condition. Constants, broadcasts and scalar ops are
    computed again by each subgraph that reads them.

    A loop on data that only computes with tensors of one element takes up to
    256 further trips after each, in a scan that keeps the old values once the
    condition is false. The host then fetches once for all those trips.
  }];
  let dependentDialects = [
    "::frit::axis::AxisDialect", "::frit::control::ControlDialect",
    "::frit::fused::FusedDialect", "::frit::pw::PwDialect",
    "::frit::view::ViewDialect", "::mlir::arith::ArithDialect",
    "::mlir::scf::SCFDialect", "::mlir::tensor::TensorDialect"];
}

def LinkSubgraphsPass : Pass<"link-subgraphs", "::mlir::ModuleOp"> {
  let summary = "Joins the programs of a function's subgraphs into one";
  let description = [{
    Each `control.func` becomes a `kernel.program`, with the programs that it
    calls inlined. Their memory must be planned. A tensor becomes a buffer and
    its run-time extents, and both may change from trip to trip.

    The program first rehearses its branches and loops on sizes alone, to learn
    the sizes of its results and its workspace. A rehearsal cannot fetch, so it
    takes the first branch, or no trip, and a check holds the real results to
    the sizes that it found.
  }];
  let dependentDialects = [
    "::frit::control::ControlDialect", "::frit::kernel::KernelDialect",
    "::mlir::arith::ArithDialect", "::mlir::scf::SCFDialect"];
}
