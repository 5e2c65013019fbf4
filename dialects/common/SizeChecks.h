// Requirements on run-time sizes that several primitives share.

#ifndef FRIT_DIALECTS_COMMON_SIZECHECKS_H
#define FRIT_DIALECTS_COMMON_SIZECHECKS_H

#include "dialects/common/Interfaces.h"

namespace frit {

/// Requires two extents to be equal, and returns one: a constant if either is.
IndexExpr requireSameExtent(SizeContext &sizes, IndexExpr a, IndexExpr b,
                            const llvm::Twine &what);

/// Requires tensor `operands` to agree on every axis that is not in `except`.
/// Returns their shape, with the first one's extents on those axes.
Shape requireSameShape(SizeContext &sizes,
                       llvm::MutableArrayRef<mlir::OpOperand> operands,
                       llvm::ArrayRef<int64_t> except = {});

/// Requires that no size is negative, and returns them as a shape.
Shape requireSizes(SizeContext &sizes,
                   llvm::ArrayRef<mlir::OpFoldResult> mixedSizes);

/// Requires that each element of a tensor of shape `moved` has a place in one
/// of shape `indexed`, whatever its indices on `axes` are clamped from.
void requireIndexable(SizeContext &sizes, llvm::ArrayRef<IndexExpr> indexed,
                      llvm::ArrayRef<IndexExpr> moved,
                      llvm::ArrayRef<int64_t> axes);

} // namespace frit

#endif // FRIT_DIALECTS_COMMON_SIZECHECKS_H
