// Twice a float's precision.
//
// A number is held as the sum of a float and a far smaller one. Nothing here is
// right at an overflow or an underflow.

#ifndef FRIT_PASSES_MATH_PAIR_H
#define FRIT_PASSES_MATH_PAIR_H

#include "passes/math/Val.h"

namespace frit::numerics {

struct Pair {
  Val high, low;
};

/// The first two of `terms`, as constants of the type of `x`.
Pair pairLike(Val x, llvm::ArrayRef<double> terms);

/// a / b within a little more than half a last place, where b is a normal
/// number below 2^126. The sign of a zero may be lost. CUDA's own division of
/// f32 is a call of a long routine wherever a is zero or tiny.
Val divideByModerate(Val a, Val b);

/// The rounded result, and what the rounding lost.
Pair exactSum(Val a, Val b);
Pair exactProduct(Val a, Val b);
/// As `exactSum`, in half the steps, where |large| is at least |small|.
Pair orderedSum(Val large, Val small);

Pair operator+(Pair a, Pair b);
Pair operator*(Pair a, Pair b);
/// The divisor must be as for `divideByModerate`.
Pair operator/(Pair a, Pair b);

/// The nearest float.
Val collapse(Pair x);

/// Where `low` is not zero, the odd one of the two floats round the number.
/// Rounding that to a format at least two bits narrower gives what rounding the
/// number would. `low` may be of any float type.
Val roundToOdd(Pair x);

} // namespace frit::numerics

#endif // FRIT_PASSES_MATH_PAIR_H
