// exp, and the functions made of it.
//
// With n the integer nearest to x / ln(2), and r what remains of x,
//
//   e^x = 2^n (1 + (e^r - 1)).
//
// One polynomial gives e^r - 1 to full relative precision, so it also serves
// the functions that are small near zero.

#include "passes/math/Functions.h"

#include <numbers>

using std::numbers::ln2;
using std::numbers::log2e;

namespace frit::numerics {

namespace {
struct Reduced {
  /// An integer whose low bits are n, plus the offset that was asked for.
  Val exponent;
  Val r;
};
} // namespace

static Reduced reduce(Val x, int offset) {
  const Format &format = x.getFormat();
  double rounder = format.getRounder() + offset;
  Val shifted = fma(x, log2e, rounder);
  Val n = shifted - rounder;
  for (double term : format.shortLn2)
    x = fma(n, -term, x);
  return {toBits(shifted), x};
}

/// e^r - 1 of a reduced argument.
static Val excess(Val r) {
  return fma(r * r, polynomial(r, r.getFormat().expm1), r);
}

/// The power of two that has this exponent field.
static Val powerOfTwo(Val biased, const Format &format) {
  return fromBits(biased << format.fraction);
}

/// 2^n e^r, where n is offset by twice the bias. Two factors reach the
/// subnormals and infinity. At the lowest n they are zero, which spares a CPU
/// its slow path for underflow on masked scores.
static Val assemble(Reduced x) {
  const Format &format = x.r.getFormat();
  Val half = x.exponent >> 1;
  Val first = powerOfTwo(half, format);
  return fma(excess(x.r), first, first) * powerOfTwo(x.exponent - half, format);
}

/// Keeps n in the range of `assemble`. `unit` is the x that doubles the result.
static Val clampExponent(Val x, double unit) {
  int bias = x.getFormat().bias;
  return atMost(atLeast(x, -2 * bias * unit), (bias + 4) * unit);
}

/// CUDA is short of nothing but instructions. So e^r goes by Horner's rule, and
/// a vector whose results are all normal numbers adds n to their exponents. The
/// other way gives those the same bits.
static Val expOnCuda(Val x) {
  const Format &format = x.getFormat();
  auto power = [&](Val r) {
    return fma(r, fma(r, polynomial(r, format.expm1), 1), 1);
  };
  auto anywhere = [&] {
    auto [exponent, r] = reduce(clampExponent(x, ln2), 2 * format.bias);
    Val half = exponent >> 1;
    return Vals{power(r) * powerOfTwo(half, format) *
                powerOfTwo(exponent - half, format)};
  };
  if (!mlir::isa<mlir::VectorType>(x.get().getType()))
    return anywhere()[0];
  auto [exponent, r] = reduce(x, 0);
  // A NaN counts as far: the sum would make a number of it.
  Val isFar = foldLanes(~(abs(x) <= (format.bias - 3) * ln2),
                        [](Val a, Val b) { return a | b; });
  return rarely(
      spread(isFar, x), anywhere,
      {fromBits(toBits(power(r)) + (exponent << format.fraction))})[0];
}

Val exp(Val x) {
  if (x.getTarget().kind == Target::Cuda)
    return expOnCuda(x);
  return assemble(reduce(clampExponent(x, ln2), 2 * x.getFormat().bias));
}

Val exp(Pair x) {
  Val high = clampExponent(x.high, ln2);
  Reduced reduced = reduce(high, 2 * high.getFormat().bias);
  reduced.r = reduced.r + select(high == x.high, x.low, 0);
  return assemble(reduced);
}

Val exp2(Val x) {
  const Format &format = x.getFormat();
  double rounder = format.getRounder() + 2 * format.bias;
  x = clampExponent(x, 1);
  Val shifted = x + rounder;
  return assemble({toBits(shifted), (x - (shifted - rounder)) * ln2});
}

/// e^a / 2 for a >= 0, which is finite a little further than e^a.
static Val halfExp(Val a) {
  return assemble(reduce(clampExponent(a, ln2), 2 * a.getFormat().bias - 1));
}

/// e^x - 1, where 2^n is a normal number. The sign of a zero is lost.
static Val moderateExpm1(Val x) {
  const Format &format = x.getFormat();
  Reduced reduced = reduce(x, format.bias);
  Val scale = powerOfTwo(reduced.exponent, format);
  return fma(excess(reduced.r), scale, scale - 1);
}

/// Beyond this, e^-x is nothing beside 1.
static double getNegligible(const Format &format) {
  return (format.fraction + 4) * ln2;
}

Val expm1(Val x) {
  // Half of the result is computed, as 2^n overflows just before it does.
  const Format &format = x.getFormat();
  Val bounded =
      atMost(atLeast(x, -getNegligible(format)), (format.bias + 1.25) * ln2);
  Reduced reduced = reduce(bounded, format.bias - 1);
  Val half = powerOfTwo(reduced.exponent, format);
  Val result = 2 * fma(excess(reduced.r), half, half - 0.5);
  return select(abs(x) < 4 * format.getSmallestNormal(), x, result);
}

Val sinh(Val x) {
  double limit = getNegligible(x.getFormat());
  Val a = abs(x);
  Val e = moderateExpm1(atMost(a, limit));
  Val usual = 0.5 * (e + divideByModerate(e, e + 1));
  return copySign(select(a < limit, usual, halfExp(a)), x);
}

Val cosh(Val x) {
  Val half = halfExp(abs(x));
  return half + 0.25 / atMost(half, 0x1p64);
}

Val tanh(Val x) {
  Val a = abs(x);
  Val e = moderateExpm1(atMost(a + a, getNegligible(x.getFormat())));
  return copySign(divideByModerate(e, e + 2), x);
}

// 1 - erfc(a) is -expm1(log(erfc(a))), and that logarithm is smooth enough for
// one polynomial over the whole range.
Val erf(Val x) {
  const Format &format = x.getFormat();
  Val a = atMost(abs(x), format.width == 32 ? 4 : 6);
  return copySign(moderateExpm1(-fma(a, polynomial(a, format.erf), a)), x);
}

// Shepherd and Laframboise's form.
Val erfc(Val x) {
  const Format &format = x.getFormat();
  Val a = atMost(abs(x), format.width == 32 ? 10.25 : 27.5);
  Val one = a.like(1), two = a.like(2);
  Val q = collapse(exactSum(a, -two) / exactSum(a, two));
  Pair factor =
      exactSum(one, polynomial(q, format.erfc)) / exactSum(one, a + a);
  Val gaussian = exp(exactProduct(-a, a));
  Val result = gaussian * collapse(factor);
  return select(x < 0, 2 - result, result);
}

} // namespace frit::numerics
