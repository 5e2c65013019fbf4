// The derivatives of the fused ops that read at computed indices.
//
// Their primitives are gathers, whose gradients would be scatters. But these
// indices rise along their axis, so each element can find its few readers.

#include "passes/autodiff/Rules.h"

#include "passes/unfuse/Resize.h"

using namespace mlir;
using namespace frit::fused;

namespace frit::autodiff {

static LogicalResult differentiateResize(Derivatives &d, ResizeOp op) {
  if (d.mode == Derivatives::Forward) {
    applyToTangents(d, op);
    return success();
  }
  Expansion e = d.builder;
  e.wide = getComputeType(op->getOperandTypes());
  d.add(op.getInput(), unfuse::transpose(e, op, e(d.get(op.getResult()))));
  return success();
}

static LogicalResult differentiatePool(Derivatives &d,
                                       AdaptiveAveragePoolOp op) {
  if (d.mode == Derivatives::Forward) {
    applyToTangents(d, op);
    return success();
  }
  Expansion &e = d.builder;
  Tensor x = e(op.getInput());
  Sizes extents = x.getExtents(
      getAxesOrLast(op.getAxes(), op.getStaticSizes().size(), x.getRank()));
  SmallVector<int64_t> constants;
  Values values;
  dispatchIndexOpFoldResults(getMixed(e, extents), values, constants);
  d.add(x, AdaptiveAveragePoolOp::create(
               e, op.getInput().getType(), d.get(op.getResult()), values,
               constants, op.getAxes(), !op.getTransposed()));
  return success();
}

void registerSamplingRules(DialectRegistry &registry) {
  registry.addExtension(+[](MLIRContext *context, FusedDialect *) {
    attach<ResizeOp, differentiateResize>(*context);
    attach<AdaptiveAveragePoolOp, differentiatePool>(*context);
  });
}

} // namespace frit::autodiff
