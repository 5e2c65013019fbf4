// What each scalar op of `arith` and `math` computes.

#ifndef FRIT_TOOLS_INTERPRETER_SCALAROPS_H
#define FRIT_TOOLS_INTERPRETER_SCALAROPS_H

#include "tools/interpreter/Interpreter.h"

#include <array>
#include <functional>

namespace frit::interpreter {

/// An op's operands, and then unused slots.
using ScalarOperands = std::array<Scalar, 3>;
using ScalarFunction = std::function<Scalar(const ScalarOperands &)>;

/// The function from an op's operands to its result `result`. Emits an error if
/// the op is not scalar `arith` or `math`.
mlir::FailureOr<ScalarFunction> getScalarFunction(mlir::OpResult result,
                                                  Options options);

/// The value of float type `type` that is nearest to an integer.
Scalar convertToFloat(ElementType type, uint64_t magnitude, bool negative);

/// The larger and the smaller float: NaN if either is, and -0 is below 0.
double maximum(double a, double b);
double minimum(double a, double b);

/// Whether `type` is one of Frit's scalars, `index`, or a ranked tensor of one.
bool isElementOrTensor(mlir::Type type);

} // namespace frit::interpreter

#endif // FRIT_TOOLS_INTERPRETER_SCALAROPS_H
