// Twice a float's precision.
//
// The error-free sum is Knuth's, and the product without an fma is Dekker's.

#include "passes/math/Pair.h"

#include "passes/math/Functions.h"

namespace frit::numerics {

Pair pairLike(Val x, llvm::ArrayRef<double> terms) {
  return {x.like(terms[0]), x.like(terms[1])};
}

Pair exactSum(Val a, Val b) {
  Val sum = a + b;
  Val share = sum - a;
  return {sum, (a - (sum - share)) + (b - share)};
}

Pair orderedSum(Val large, Val small) {
  Val sum = large + small;
  return {sum, small - (sum - large)};
}

/// Two halves, whose products with each other are exact.
static Pair halve(Val x) {
  Val scaled = x * (std::ldexp(1.0, x.getFormat().fraction / 2 + 1) + 1);
  Val high = scaled - (scaled - x);
  return {high, x - high};
}

Pair exactProduct(Val a, Val b) {
  Val product = a * b;
  if (a.getEmitter().hasFma())
    return {product, fma(a, b, -product)};
  Pair x = halve(a), y = halve(b);
  return {product, x.high * y.high - product + x.high * y.low + x.low * y.high +
                       x.low * y.low};
}

Pair operator+(Pair a, Pair b) {
  Pair sum = exactSum(a.high, b.high);
  return orderedSum(sum.high, sum.low + (a.low + b.low));
}

Pair operator*(Pair a, Pair b) {
  Pair product = exactProduct(a.high, b.high);
  return {product.high, fma(a.high, b.low, fma(a.low, b.high, product.low))};
}

static bool hasQuickReciprocal(Val x) {
  return x.getTarget().kind == Target::Cuda && x.getWidth() == 32;
}

/// 1 / x within a last place.
static Val estimateReciprocal(Val x) {
  return hasQuickReciprocal(x) ? cheap::divide(x.like(1), x) : 1 / x;
}

Val divideByModerate(Val a, Val b) {
  if (!hasQuickReciprocal(b))
    return a / b;
  Val reciprocal = estimateReciprocal(b), quotient = a * reciprocal;
  return fma(fma(-quotient, b, a), reciprocal, quotient);
}

Pair operator/(Pair a, Pair b) {
  Val reciprocal = estimateReciprocal(b.high);
  Val quotient = a.high * reciprocal;
  Pair back = exactProduct(quotient, b.high);
  Val rest = a.high - back.high - back.low + fma(-quotient, b.low, a.low);
  return {quotient, rest * reciprocal};
}

Val collapse(Pair x) { return x.high + x.low; }

Val roundToOdd(Pair x) {
  Val bits = toBits(x.high);
  Val nearerZero = select((bits < 0) ^ (x.low < 0), bits - 1, bits);
  return fromBits(select(abs(x.low) > 0, nearerZero | 1, bits));
}

} // namespace frit::numerics
