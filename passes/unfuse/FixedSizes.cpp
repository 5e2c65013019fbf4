// Shows the rules the sizes that a function's arguments fix.

#include "passes/unfuse/FixedSizes.h"

#include "dialects/builder/Tensor.h"
#include "dialects/common/SizeHints.h"
#include "dialects/fused/FusedOps.h"
#include "passes/analysis/SizeAnalysis.h"

using namespace mlir;
using namespace frit::builder;

namespace frit::unfuse {

/// `value`, as static as `sizes` know it to be.
static Value refine(Expansion &e, Value value, SizeAnalysis &sizes) {
  if (value.getType().isIndex()) {
    IndexExpr size = sizes.lookUpSize(value);
    return size && size.getConstant() ? Size(*size.getConstant()).getValue(e)
                                      : value;
  }
  if (!isa<RankedTensorType>(value.getType()))
    return value;
  Tensor x = e(value);
  Sizes shape = x.getShape();
  for (auto [size, known] : llvm::zip_equal(shape, sizes.getShape(value)))
    if (known.getConstant())
      size = *known.getConstant();
  return x.expand(shape);
}

LogicalResult showFixedSizes(func::FuncOp function) {
  if (llvm::none_of(llvm::seq(function.getNumArguments()), [&](unsigned k) {
        return function.getArgAttr(k, kFixedAxesAttr);
      }))
    return success();
  std::unique_ptr<SizeAnalysis> sizes = SizeAnalysis::run(function);
  if (!sizes)
    return failure();
  for (auto op : function.getOps<fused::ConvolutionOp>()) {
    Expansion e(op.getLoc(), op);
    for (OpOperand &operand : op->getOpOperands())
      operand.set(refine(e, operand.get(), *sizes));
  }
  return success();
}

} // namespace frit::unfuse
