// What the primitives' verifiers and builders share. Two extents are compatible
// if they are equal or either is unknown. Each `verify` function reports on
// `op` what it expected and what it found.

#ifndef FRIT_DIALECTS_COMMON_VERIFY_H
#define FRIT_DIALECTS_COMMON_VERIFY_H

#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/Operation.h"

namespace frit {

/// The bound on a constant size or offset, and on a tensor's element count.
constexpr int64_t kMaxStaticSize = int64_t{1} << 48;

inline mlir::RankedTensorType getTensorType(mlir::Value tensor) {
  return llvm::cast<mlir::RankedTensorType>(tensor.getType());
}

inline llvm::ArrayRef<int64_t> getStaticShape(mlir::Value tensor) {
  return getTensorType(tensor).getShape();
}

/// Returns, for each axis, the first extent that any of `tensors` knows. There
/// is at least one tensor, and all have one rank.
llvm::SmallVector<int64_t> getCommonShape(mlir::ValueRange tensors);

/// Returns the axes below `rank` that are not in `axes`, in order.
llvm::SmallVector<int64_t> getOtherAxes(int64_t rank,
                                        llvm::ArrayRef<int64_t> axes);

/// Verifies that `low <= value <= kMaxStaticSize`.
mlir::LogicalResult verifyAtLeast(mlir::Operation *op, llvm::StringRef name,
                                  int64_t value, int64_t low);

/// Verifies that `axes` are distinct and below `rank`.
mlir::LogicalResult verifyAxes(mlir::Operation *op, llvm::StringRef name,
                               llvm::ArrayRef<int64_t> axes, int64_t rank);

/// Verifies a list in which each dynamic entry stands for one of `values`, and
/// each constant is at least `low`.
mlir::LogicalResult verifyMixedList(mlir::Operation *op, llvm::StringRef name,
                                    llvm::ArrayRef<int64_t> entries,
                                    mlir::ValueRange values, int64_t low);

/// Verifies a mixed list that gives a tensor's shape.
mlir::LogicalResult verifySizes(mlir::Operation *op,
                                llvm::ArrayRef<int64_t> entries,
                                mlir::ValueRange values);

/// Verifies that `tensors` have one rank, and compatible extents on every axis
/// that is not in `except`.
mlir::LogicalResult verifySameShape(mlir::Operation *op, llvm::StringRef name,
                                    mlir::ValueRange tensors,
                                    llvm::ArrayRef<int64_t> except = {});

mlir::LogicalResult verifySameElementType(mlir::Operation *op,
                                          llvm::StringRef name,
                                          mlir::ValueRange tensors);

/// Verifies that `found` is `expected`, but for being more or less static.
mlir::LogicalResult verifyCompatibleType(mlir::Operation *op,
                                         const llvm::Twine &name,
                                         mlir::Type found,
                                         mlir::RankedTensorType expected);

/// Verifies what gather and scatter share: `indices` choose positions on `axes`
/// of `indexed` for the elements of `moved`.
mlir::LogicalResult verifyIndexing(mlir::Operation *op, mlir::Value indexed,
                                   mlir::ValueRange indices,
                                   llvm::ArrayRef<int64_t> axes,
                                   mlir::Value moved);

} // namespace frit

#endif // FRIT_DIALECTS_COMMON_VERIFY_H
