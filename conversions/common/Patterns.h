// Conversion patterns, written as overloads of one function.

#ifndef FRIT_CONVERSIONS_COMMON_PATTERNS_H
#define FRIT_CONVERSIONS_COMMON_PATTERNS_H

#include "conversions/common/EntryLowering.h"

#include "mlir/Conversion/LLVMCommon/Pattern.h"

namespace frit {

using Rewriter = mlir::ConversionPatternRewriter;

/// The pattern that calls a `Function` with the op, its adaptor and the
/// rewriter. The function returns nothing if it always applies. The pattern
/// goes before any that upstream has for the op.
template <typename Op, typename Function>
struct Lowering : mlir::ConvertOpToLLVMPattern<Op> {
  explicit Lowering(const mlir::LLVMTypeConverter &converter)
      : mlir::ConvertOpToLLVMPattern<Op>(converter, /*benefit=*/10) {}

  mlir::LogicalResult matchAndRewrite(Op op, typename Op::Adaptor adaptor,
                                      Rewriter &rewriter) const override {
    if constexpr (std::is_void_v<decltype(Function()(op, adaptor, rewriter))>) {
      Function()(op, adaptor, rewriter);
      return mlir::success();
    } else {
      return Function()(op, adaptor, rewriter);
    }
  }
};

template <typename... Ops, typename Function>
void addLowerings(const mlir::LLVMTypeConverter &converter,
                  mlir::RewritePatternSet &patterns, Function) {
  patterns.add<Lowering<Ops, Function>...>(converter);
}

} // namespace frit

#endif // FRIT_CONVERSIONS_COMMON_PATTERNS_H
