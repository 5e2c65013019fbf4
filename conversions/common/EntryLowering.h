// From entries to LLVM functions.
//
// What the conversions for CPUs and for CUDA share. A target says what function
// an entry becomes, and adds patterns for the kernel dialect's ops.

#ifndef FRIT_CONVERSIONS_COMMON_ENTRYLOWERING_H
#define FRIT_CONVERSIONS_COMMON_ENTRYLOWERING_H

#include "dialects/kernel/KernelOps.h"
#include "dialects/kernel/Target.h"

#include "mlir/Conversion/LLVMCommon/TypeConverter.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/IR/PatternMatch.h"

namespace frit {

/// The alignment of each shared buffer, in bytes.
constexpr int64_t kSharedAlignment = 64;

/// An entry's shared buffers, laid end to end.
struct SharedLayout {
  explicit SharedLayout(kernel::EntryOp entry);

  /// Each buffer, and its offset in bytes.
  llvm::SmallVector<std::pair<kernel::SharedOp, int64_t>> buffers;
  int64_t bytes = 0;
};

class EntryLowering {
public:
  explicit EntryLowering(mlir::MLIRContext *context);
  virtual ~EntryLowering() = default;

  /// Moves the bodies of the entries to a new nested module, and converts it.
  /// Fails if the target is not of this `kind`, or an op has no lowering.
  mlir::LogicalResult run(mlir::ModuleOp module, Target::Kind kind);

protected:
  /// Creates the function for `entry`, and leaves `builder` where the body is
  /// to go. Returns a pointer or a 64-bit slot for each argument, followed by a
  /// pointer for each shared buffer.
  virtual llvm::SmallVector<mlir::Value>
  createFunction(mlir::OpBuilder &builder, kernel::EntryOp entry,
                 const SharedLayout &shared) = 0;

  virtual void populatePatterns(mlir::RewritePatternSet &patterns) = 0;

  mlir::LLVMTypeConverter converter;

private:
  void moveBody(kernel::EntryOp entry, const SharedLayout &shared,
                mlir::ModuleOp device);
  mlir::LogicalResult convert(mlir::ModuleOp device);
};

/// Tells LLVM what an entry promises of the buffer in parameter `index`.
void describeBuffer(mlir::LLVM::LLVMFuncOp function, unsigned index,
                    bool written);

/// The 64-bit slots of a block's own arguments, and its number among the blocks
/// that share them.
struct TableRow {
  mlir::Value slots, block;
  /// The number of the row, an `i32`; null if there is no table.
  mlir::Value number = {};
};

/// Finds the row of `block`, an `i32`, in the `slots` of a launch of `entry`.
/// If the entry has no table, the two stay as they are.
TableRow findTableRow(mlir::OpBuilder &builder, kernel::EntryOp entry,
                      mlir::Value slots, mlir::Value block);

/// The pointer to the `element` at `address`, which may be out of bounds.
mlir::Value getElementPointer(mlir::OpBuilder &builder, mlir::Location loc,
                              mlir::Type element, mlir::Value base,
                              mlir::Value address);

} // namespace frit

#endif // FRIT_CONVERSIONS_COMMON_ENTRYLOWERING_H
