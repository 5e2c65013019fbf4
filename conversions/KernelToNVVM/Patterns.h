// The parts of the conversion for CUDA.

#ifndef FRIT_CONVERSIONS_KERNELTONVVM_PATTERNS_H
#define FRIT_CONVERSIONS_KERNELTONVVM_PATTERNS_H

#include "mlir/Conversion/LLVMCommon/Pattern.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/IR/PatternMatch.h"

namespace frit::nvvm {

/// PTX's state spaces, as LLVM's address spaces.
constexpr unsigned kGlobalSpace = 1;
constexpr unsigned kSharedSpace = 3;

constexpr int kWarpSize = 32;
constexpr int32_t kAllLanes = -1;

/// The benefit of a pattern that takes the place of one of upstream's.
constexpr int kBeforeUpstream = 10;

using Rewriter = mlir::ConversionPatternRewriter;

/// The pattern that calls a `Function` with the op, its adaptor and the
/// rewriter.
template <typename Op, typename Function>
struct Lowering : mlir::ConvertOpToLLVMPattern<Op> {
  using mlir::ConvertOpToLLVMPattern<Op>::ConvertOpToLLVMPattern;

  mlir::LogicalResult matchAndRewrite(Op op, typename Op::Adaptor adaptor,
                                      Rewriter &rewriter) const override {
    Function()(op, adaptor, rewriter);
    return mlir::success();
  }
};

template <typename... Ops, typename Function>
void addLowerings(const mlir::LLVMTypeConverter &converter,
                  mlir::RewritePatternSet &patterns, Function) {
  patterns.add<Lowering<Ops, Function>...>(converter);
}

inline mlir::Value createI32(mlir::OpBuilder &builder, mlir::Location loc,
                             int32_t value) {
  return mlir::LLVM::ConstantOp::create(builder, loc,
                                        builder.getI32IntegerAttr(value));
}

/// `kernel.read` and `kernel.write`.
void populateAccessPatterns(const mlir::LLVMTypeConverter &converter,
                            mlir::RewritePatternSet &patterns);

/// The type of a fragment, and the ops on it.
void addFragmentConversion(mlir::LLVMTypeConverter &converter);
void populateFragmentPatterns(const mlir::LLVMTypeConverter &converter,
                              mlir::RewritePatternSet &patterns);

/// The ops that only Hopper has.
void populateHopperPatterns(const mlir::LLVMTypeConverter &converter,
                            mlir::RewritePatternSet &patterns);

/// `arith.truncf` of vectors to bf16.
void populateRoundingPatterns(const mlir::LLVMTypeConverter &converter,
                              mlir::RewritePatternSet &patterns);

/// The ops that --expand-math leaves marked `afn` or `arcp`.
void populateApproximationPatterns(const mlir::LLVMTypeConverter &converter,
                                   mlir::RewritePatternSet &patterns);

} // namespace frit::nvvm

#endif // FRIT_CONVERSIONS_KERNELTONVVM_PATTERNS_H
