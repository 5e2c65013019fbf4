// The import from upstream's dialects.

#ifndef FRIT_CONVERSIONS_LINALGTOFRIT_PASSES_TD
#define FRIT_CONVERSIONS_LINALGTOFRIT_PASSES_TD

include "mlir/Pass/PassBase.td"

def ConvertLinalgToFritPass : Pass<"convert-linalg-to-frit"> {
  let summary = "Converts linalg, tensor and arith on tensors to primitives";
  let description = [{
    | From | To |
    |---|---|
    | a structured `linalg` op, named or generic | views of its operands, and a map, a reduction or a contraction. A reduction with any other body is a scan |
    | an indexing map | `permute`, `expand`, `narrow`, `flip` and `window`; any other is a gather |
    | `linalg.index`, `tensor.extract` in a body | `pw.iota`, `view.gather` |
    | `linalg.softmax` | `fused.softmax` |
    | `tensor.collapse_shape`, `expand_shape`, `reshape`, `extract_slice`, `insert_slice`, `pad`, `concat`, `splat`, `from_elements`, `generate` | views and maps |
    | `tensor.empty` | zeros |
    | `arith` and `math` on tensors | `pw.map` |
    | `affine.apply`, `affine.min`, `affine.max` | `arith` |
    | an `scf.for` from 0 by 1 that carries tensors | `axis.scan`. Slices at the counter are its inputs and outputs, and all else is state |
    | a nest of such loops, one for each axis, around a `tensor.insert` | `axis.scatter` |
    | the `scf.if` with which TOSA's lowering broadcasts a run-time extent of 1 | a check at launch that the extents agree |
    | the `cf.assert` that `--convert-frit-to-linalg` gives an index | the check that a gather, a scatter or a slice makes by itself |

    Overflow flags are dropped, and fast-math flags but for `afn` and `arcp`.
    An op stays as it is if it is none of these, works on buffers, has a type
    that Frit lacks, or has an op of another dialect in its body.
  }];
  let dependentDialects = [
    "::frit::axis::AxisDialect", "::frit::fused::FusedDialect",
    "::frit::pw::PwDialect", "::frit::view::ViewDialect",
    "::mlir::arith::ArithDialect", "::mlir::tensor::TensorDialect"];
}

#endif // FRIT_CONVERSIONS_LINALGTOFRIT_PASSES_TD
