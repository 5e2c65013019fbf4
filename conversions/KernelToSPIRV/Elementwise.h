// The meaning of `arith` and `math` ops on one lane.
//
// Vulkan's narrow types are optional, and no faster one at a time. So an i8,
// i16, f16 or bf16 is held as a word whose low bits are its bits and whose
// other bits are zero.

#ifndef FRIT_CONVERSIONS_KERNELTOSPIRV_ELEMENTWISE_H
#define FRIT_CONVERSIONS_KERNELTOSPIRV_ELEMENTWISE_H

#include "conversions/KernelToSPIRV/Scalar.h"

namespace frit::shader {

/// The type in which a shader holds a scalar of `type`.
mlir::Type getHeldType(mlir::Type type);

Scalar convertConstant(Shader &shader, mlir::Attribute value);

/// Holds the low bits of an integer as a `type`: any integer or a 16-bit float.
Scalar truncateTo(Scalar bits, mlir::Type type);

/// One lane of each of `op`'s results from that lane of its operands, or none
/// if Vulkan has no form of the op.
Scalars convertLane(mlir::Operation *op, llvm::ArrayRef<Scalar> operands);

} // namespace frit::shader

#endif // FRIT_CONVERSIONS_KERNELTOSPIRV_ELEMENTWISE_H
