// The likely values of run-time sizes, for choices of speed alone.
//
// A hint belongs to a symbol of the index algebra. The algebra proves nothing
// from it, so a program is right for all sizes whatever its hints.

#ifndef FRIT_DIALECTS_COMMON_SIZEHINTS_H
#define FRIT_DIALECTS_COMMON_SIZEHINTS_H

#include "dialects/common/IndexExpr.h"

#include "llvm/ADT/StringRef.h"

namespace frit {

/// On an argument of a function: a likely value for each run-time extent, or
/// for an integer scalar; and one for each run-time stride.
constexpr llvm::StringLiteral kHintsAttr = "frit.hints";
constexpr llvm::StringLiteral kStrideHintsAttr = "frit.stride_hints";
/// The axes of an argument whose extents a call must give exactly as hinted.
constexpr llvm::StringLiteral kFixedAxesAttr = "frit.fixed_axes";
/// On an `index` argument of a kernel: its likely value.
constexpr llvm::StringLiteral kKernelHintAttr = "kernel.hint";
/// On such an argument that is a size: a value that it never exceeds.
constexpr llvm::StringLiteral kKernelBoundAttr = "kernel.bound";

void setHint(IndexExpr symbol, int64_t value);

/// The value of `expr` when each symbol has that of its hint. There is none if
/// `expr` has a range, or a symbol without a hint, or if it overflows.
std::optional<int64_t> getLikelyValue(IndexExpr expr);

} // namespace frit

#endif // FRIT_DIALECTS_COMMON_SIZEHINTS_H
