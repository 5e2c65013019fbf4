// The parts of the conversion for CUDA.

#ifndef FRIT_CONVERSIONS_KERNELTONVVM_PATTERNS_H
#define FRIT_CONVERSIONS_KERNELTONVVM_PATTERNS_H

#include "conversions/common/Patterns.h"

#include "llvm/ADT/StringExtras.h"

namespace frit::nvvm {

/// PTX's state spaces, as LLVM's address spaces.
constexpr unsigned kGlobalSpace = 1;
constexpr unsigned kSharedSpace = 3;

constexpr int kWarpSize = 32;
constexpr int32_t kAllLanes = -1;

inline mlir::Value createI32(mlir::OpBuilder &builder, mlir::Location loc,
                             int32_t value) {
  return mlir::LLVM::ConstantOp::create(builder, loc,
                                        builder.getI32IntegerAttr(value));
}

/// LLVM has no 8-bit floats, and holds their bits instead.
mlir::Type getHeldType(mlir::Type type);

/// The pointer at `address` in `buffer`, which has become the pointer `base`.
inline mlir::Value at(mlir::OpBuilder &builder, mlir::Value buffer,
                      mlir::Value base, mlir::Value address) {
  auto type = llvm::cast<kernel::BufferType>(buffer.getType());
  return getElementPointer(builder, buffer.getLoc(),
                           getHeldType(type.getElementType()), base, address);
}

inline mlir::Type getTuple(mlir::Type element, size_t count) {
  return mlir::LLVM::LLVMStructType::getLiteral(
      element.getContext(), llvm::SmallVector<mlir::Type>(count, element));
}

/// Inline PTX. The constraints of its results come first.
struct InlinePtx {
  /// Returns the operand's name.
  std::string add(mlir::Value operand, std::string constraint) {
    operands.push_back(operand);
    constraints.push_back(std::move(constraint));
    return "$" + std::to_string(constraints.size() - 1);
  }

  mlir::Value create(mlir::OpBuilder &builder, mlir::Location loc,
                     mlir::Type result, llvm::StringRef text, bool hasEffects) {
    if (hasEffects)
      constraints.emplace_back("~{memory}");
    return mlir::LLVM::InlineAsmOp::create(
               builder, loc, result, operands, text,
               llvm::join(constraints, ","), hasEffects,
               /*is_align_stack=*/false, mlir::LLVM::TailCallKind::None,
               /*asm_dialect=*/nullptr, /*operand_attrs=*/nullptr)
        .getRes();
  }

  llvm::SmallVector<std::string> constraints;
  llvm::SmallVector<mlir::Value> operands = {};
};

/// Rewrites what is computed in f32 from floats of 16 bits, and rounded to them
/// at once, as arithmetic on those, before the patterns run.
void narrowArithmetic(kernel::EntryOp entry);

/// Rewrites the casts of small integers to floats, before the patterns run.
/// Returns whether there were any.
bool convertBitFields(kernel::EntryOp entry);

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

/// `arith.truncf` of vectors to bf16, and the casts of 8-bit floats.
void populateCastPatterns(const mlir::LLVMTypeConverter &converter,
                          mlir::RewritePatternSet &patterns);

/// The ops that --expand-math leaves marked `afn` or `arcp`.
void populateApproximationPatterns(const mlir::LLVMTypeConverter &converter,
                                   mlir::RewritePatternSet &patterns);

} // namespace frit::nvvm

#endif // FRIT_CONVERSIONS_KERNELTONVVM_PATTERNS_H
