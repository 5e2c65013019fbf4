// Approximate instructions.
//
// --expand-math decides where they are accurate enough, and marks those ops.

#include "conversions/KernelToNVVM/Patterns.h"

#include "mlir/Conversion/LLVMCommon/Pattern.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace frit;

/// Calls a scalar intrinsic on each lane.
static Value callOnLanes(OpBuilder &builder, Location loc, StringRef name,
                         ValueRange operands) {
  auto call = [&](ValueRange scalars) {
    return LLVM::CallIntrinsicOp::create(builder, loc, builder.getF32Type(),
                                         builder.getStringAttr(name), scalars)
        .getResult(0);
  };
  auto vector = dyn_cast<VectorType>(operands[0].getType());
  if (!vector)
    return call(operands);
  Value result = LLVM::PoisonOp::create(builder, loc, vector);
  for (int lane = 0; lane < vector.getNumElements(); ++lane) {
    Value index = nvvm::createI32(builder, loc, lane);
    SmallVector<Value> scalars;
    for (Value operand : operands)
      scalars.push_back(
          LLVM::ExtractElementOp::create(builder, loc, operand, index));
    result = LLVM::InsertElementOp::create(builder, loc, result, call(scalars),
                                           index);
  }
  return result;
}

namespace {

template <typename Op>
struct Approximation : ConvertOpToLLVMPattern<Op> {
  Approximation(const LLVMTypeConverter &converter, StringRef intrinsic)
      : ConvertOpToLLVMPattern<Op>(converter, nvvm::kBeforeUpstream),
        intrinsic(intrinsic) {}

  LogicalResult
  matchAndRewrite(Op op, typename Op::Adaptor adaptor,
                  ConversionPatternRewriter &rewriter) const override {
    if (op.getFastmath() != arith::FastMathFlags::afn ||
        !getElementTypeOrSelf(op.getType()).isF32())
      return failure();
    rewriter.replaceOp(op, callOnLanes(rewriter, op.getLoc(), intrinsic,
                                       adaptor.getOperands()));
    return success();
  }

  StringRef intrinsic;
};

struct ReciprocalDivision : ConvertOpToLLVMPattern<arith::DivFOp> {
  using ConvertOpToLLVMPattern::ConvertOpToLLVMPattern;

  LogicalResult
  matchAndRewrite(arith::DivFOp op, OpAdaptor adaptor,
                  ConversionPatternRewriter &rewriter) const override {
    if (op.getFastmath() != arith::FastMathFlags::arcp ||
        !getElementTypeOrSelf(op.getType()).isF32())
      return failure();
    Value reciprocal = callOnLanes(
        rewriter, op.getLoc(), "llvm.nvvm.rcp.approx.ftz.f", adaptor.getRhs());
    rewriter.replaceOpWithNewOp<LLVM::FMulOp>(op, adaptor.getLhs(), reciprocal);
    return success();
  }
};

} // namespace

void nvvm::populateApproximationPatterns(const LLVMTypeConverter &converter,
                                         RewritePatternSet &patterns) {
  patterns.add<Approximation<math::Exp2Op>>(converter,
                                            "llvm.nvvm.ex2.approx.ftz");
  patterns.add<Approximation<math::Log2Op>>(converter,
                                            "llvm.nvvm.lg2.approx.f");
  patterns.add<Approximation<math::SqrtOp>>(converter,
                                            "llvm.nvvm.sqrt.approx.f");
  patterns.add<Approximation<math::RsqrtOp>>(converter,
                                             "llvm.nvvm.rsqrt.approx.f");
  patterns.add<Approximation<arith::DivFOp>>(converter, "llvm.nvvm.div.full");
  patterns.add<ReciprocalDivision>(converter, kBeforeUpstream);
}
