// Rounding to bf16 in pairs.
//
// The instruction that rounds one f32 shares the slow unit of the
// transcendentals, and the one that rounds two does not. LLVM would take a pair
// apart wherever its halves are widened again.

#include "conversions/KernelToNVVM/Patterns.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace frit;
using namespace frit::nvvm;

static LogicalResult lower(arith::TruncFOp op, arith::TruncFOpAdaptor adaptor,
                           Rewriter &rewriter) {
  auto type = dyn_cast<VectorType>(op.getType());
  if (!type || type.getNumElements() % 2 != 0 ||
      !type.getElementType().isBF16() ||
      !getElementTypeOrSelf(op.getIn()).isF32())
    return failure();
  Location loc = op.getLoc();
  auto extract = [&](Value vector, int lane) -> Value {
    return LLVM::ExtractElementOp::create(rewriter, loc, vector,
                                          createI32(rewriter, loc, lane));
  };
  Value result = LLVM::PoisonOp::create(rewriter, loc, type);
  for (int first = 0; first < type.getNumElements(); first += 2) {
    // The first operand goes to the upper half.
    Value pair = LLVM::CallIntrinsicOp::create(
                     rewriter, loc, VectorType::get(2, type.getElementType()),
                     rewriter.getStringAttr("llvm.nvvm.ff2bf16x2.rn"),
                     {extract(adaptor.getIn(), first + 1),
                      extract(adaptor.getIn(), first)})
                     .getResult(0);
    for (int half : {0, 1}) {
      Value element = extract(pair, half);
      result =
          LLVM::InsertElementOp::create(rewriter, loc, result, element,
                                        createI32(rewriter, loc, first + half));
    }
  }
  rewriter.replaceOp(op, result);
  return success();
}

void nvvm::populateRoundingPatterns(const LLVMTypeConverter &converter,
                                    RewritePatternSet &patterns) {
  addLowerings<arith::TruncFOp>(converter, patterns, [](auto &...arguments) {
    return lower(arguments...);
  });
}
