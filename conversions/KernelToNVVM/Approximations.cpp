// Approximate instructions.
//
// --expand-math decides where they are accurate enough, and marks those ops.

#include "conversions/KernelToNVVM/Patterns.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace frit;
using namespace frit::nvvm;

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
    Value index = createI32(builder, loc, lane);
    SmallVector<Value> scalars;
    for (Value operand : operands)
      scalars.push_back(
          LLVM::ExtractElementOp::create(builder, loc, operand, index));
    result = LLVM::InsertElementOp::create(builder, loc, result, call(scalars),
                                           index);
  }
  return result;
}

static StringRef getIntrinsic(Operation *op) {
  return llvm::TypeSwitch<Operation *, StringRef>(op)
      .Case([](math::Exp2Op) { return "llvm.nvvm.ex2.approx.ftz"; })
      .Case([](math::Log2Op) { return "llvm.nvvm.lg2.approx.f"; })
      .Case([](math::SqrtOp) { return "llvm.nvvm.sqrt.approx.f"; })
      .Case([](math::RsqrtOp) { return "llvm.nvvm.rsqrt.approx.f"; })
      .Default(StringRef("llvm.nvvm.div.full"));
}

template <typename Op>
static LogicalResult lower(Op op, typename Op::Adaptor adaptor,
                           Rewriter &rewriter) {
  ValueRange operands = adaptor.getOperands();
  if (!getElementTypeOrSelf(op.getType()).isF32())
    return failure();
  if (op.getFastmath() == arith::FastMathFlags::afn)
    rewriter.replaceOp(
        op, callOnLanes(rewriter, op.getLoc(), getIntrinsic(op), operands));
  else if (isa<arith::DivFOp>(*op) &&
           op.getFastmath() == arith::FastMathFlags::arcp)
    rewriter.replaceOpWithNewOp<LLVM::FMulOp>(
        op, operands[0],
        callOnLanes(rewriter, op.getLoc(), "llvm.nvvm.rcp.approx.ftz.f",
                    operands[1]));
  else
    return failure();
  return success();
}

void nvvm::populateApproximationPatterns(const LLVMTypeConverter &converter,
                                         RewritePatternSet &patterns) {
  addLowerings<math::Exp2Op, math::Log2Op, math::SqrtOp, math::RsqrtOp,
               arith::DivFOp>(converter, patterns, [](auto &...arguments) {
    return lower(arguments...);
  });
}
