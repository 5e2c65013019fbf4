// Inline definitions of the math functions.
//
// Each takes f32 or f64, and gives a lane the same bits whatever the other
// lanes hold. None needs its `fma` to be fused, or an integer wider than its
// float. docs/numbers.md gives their errors.

#ifndef FRIT_PASSES_MATH_FUNCTIONS_H
#define FRIT_PASSES_MATH_FUNCTIONS_H

#include "passes/math/Pair.h"

namespace frit::numerics {

// Exponentials.cpp
Val exp(Val x);
Val exp(Pair x);
Val exp2(Val x);
Val expm1(Val x);
Val sinh(Val x);
Val cosh(Val x);
Val tanh(Val x);
Val erf(Val x);
Val erfc(Val x);

// Logarithms.cpp
Val log(Val x);
Val log2(Val x);
Val log10(Val x);
Val log1p(Val x);
Val asinh(Val x);
Val acosh(Val x);
Val atanh(Val x);
Val cbrt(Val x);
Val pow(Val x, Val y);
/// `n` is a signed integer of any width.
Val powInteger(Val x, Val n);

// Trigonometry.cpp
Val sin(Val x);
Val cos(Val x);
Val tan(Val x);
Val asin(Val x);
Val acos(Val x);
Val atan(Val x);
Val atan2(Val y, Val x);

// ExactFunctions.cpp
Val floor(Val x);
Val ceil(Val x);
Val trunc(Val x);
Val round(Val x);
Val roundEven(Val x);
Val fmod(Val x, Val y);
/// a * b + c with one rounding, from ops that each round.
Val emulateFma(Val a, Val b, Val c);
/// On signed integers.
Val integerPower(Val base, Val power);
/// On integers whose width is a power of two.
Val countOnes(Val x);
Val countLeadingZeros(Val x);
Val countTrailingZeros(Val x);

/// Forms for f32 on a GPU's own instructions, for results that will be rounded
/// to 16 bits. CheapFunctions.cpp
namespace cheap {
/// By the reciprocal, which is zero where it would be subnormal.
Val divide(Val x, Val y);
Val exp(Val x);
Val exp2(Val x);
Val tanh(Val x);
Val erf(Val x);
} // namespace cheap

} // namespace frit::numerics

#endif // FRIT_PASSES_MATH_FUNCTIONS_H
