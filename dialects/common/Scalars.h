// The scalars that tensors hold, and the scalar ops that are combiners.

#ifndef FRIT_DIALECTS_COMMON_SCALARS_H
#define FRIT_DIALECTS_COMMON_SCALARS_H

#include "dialects/common/Combiner.h"

namespace frit {

/// Whether a tensor may have elements of `type`.
bool isElementType(mlir::Type type);

/// Those types, for error messages.
constexpr llvm::StringLiteral kElementTypeNames =
    "f16, bf16, f32, f64, f8E4M3FN, f8E5M2, i1, i8, i16, i32 or i64";

/// Whether `type` is an element type, `index`, or a ranked tensor of an element
/// type without an encoding.
bool isSupportedType(mlir::Type type);

/// Whether `type` is one of the two 8-bit floats among the element types.
bool isFp8(mlir::Type type);

/// Whether the float `type` has infinities. One that lacks them overflows to
/// NaN.
bool hasInfinity(mlir::Type type);

/// The combiner that the scalar `op` applies to its two operands, if any.
std::optional<Combiner> matchCombiner(mlir::Operation *op);

} // namespace frit

#endif // FRIT_DIALECTS_COMMON_SCALARS_H
