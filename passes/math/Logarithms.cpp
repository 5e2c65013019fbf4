// log, and the functions made of it.
//
// With x = 2^e (1 + f) and 1 + f between sqrt(1/2) and sqrt(2),
//
//   log(x) = e ln(2) + 2 atanh(s), where s = f / (2 + f).

#include "passes/math/Functions.h"

#include <numbers>

using namespace mlir;

namespace frit::numerics {

namespace {
struct Decomposed {
  Val e, f;
};
} // namespace

/// For a positive, finite x. Any other gives finite nonsense.
static Decomposed decompose(Val x) {
  const Format &format = x.getFormat();
  Val subnormal = x < format.getSmallestNormal();
  Val bits = toBits(select(subnormal, x * std::ldexp(1.0, format.fraction), x));
  Val e = (bits - toBits(x.like(std::numbers::sqrt2 / 2)))
              .apply<arith::ShRSIOp>(format.fraction);
  Val f = fromBits(bits - (e << format.fraction)) - 1;
  return {toFloat(e) - select(subnormal, x.like(format.fraction), 0), f};
}

/// log(1 + f) - 2 s + s factor + addend.
static Val addSeries(Val f, Val factor, Val addend) {
  Val s = divideByModerate(f, 2 + f);
  Val z = s * s;
  Val series = fma(z, polynomial(z, f.getFormat().log), 2.0 / 3);
  return fma(s, fma(z, series, factor), addend);
}

/// log(1 + f), as f less a correction, since 2 s = f - s f.
static Val logNearOne(Val f) { return addSeries(f, -f, f); }

/// log(x) + tail, for a positive, finite x.
static Val logPlus(Val x, Val tail) {
  auto [e, f] = decompose(x);
  const Format::Terms &ln2 = x.getFormat().shortLn2;
  return fma(e, ln2[0], logNearOne(f) + fma(e, ln2[1], tail));
}

/// log(x) to a dozen more bits, for a positive, finite x.
static Pair preciseLog(Val x) {
  const Format &format = x.getFormat();
  auto [e, f] = decompose(x);
  Val zero = x.like(0), two = x.like(2);
  Pair s = Pair{f, zero} / orderedSum(two, f);
  Pair z = s * s, twoThirds = pairLike(x, format.twoThirds);
  Val rounded = collapse(z);
  Pair series =
      orderedSum(twoThirds.high, rounded * polynomial(rounded, format.log));
  Pair excess = z * Pair{series.high, series.low + twoThirds.low};
  Pair factor = orderedSum(two, excess.high);
  return Pair{e, zero} * pairLike(x, format.ln2) +
         s * Pair{factor.high, factor.low + excess.low};
}

/// `result` where x is positive and finite, and any logarithm of x elsewhere.
static Val withLogEdges(Val x, Val result) {
  Val edge = select(x == 0, -kInfinity, select(x < 0, kNaN, x));
  return select((x > 0) & (x < kInfinity), result, edge);
}

Val log(Val x) { return withLogEdges(x, logPlus(x, x.like(-0.0))); }

Val log2(Val x) {
  auto [e, f] = decompose(x);
  return withLogEdges(x, fma(logNearOne(f), std::numbers::log2e, e));
}

// With h = f^2 / 2, 2 s = f - h + s h. The large terms are summed with extra
// bits, which make powers of ten come out whole.
Val log10(Val x) {
  const Format &format = x.getFormat();
  auto [e, f] = decompose(x);
  Val h = 0.5 * f * f;
  Pair near = orderedSum(f, -h);
  Pair sum = orderedSum(e * format.shortLn2[0], near.high);
  sum.low = addSeries(f, h, fma(e, format.shortLn2[1], near.low + sum.low));
  return withLogEdges(x, collapse(sum * pairLike(x, format.log10e)));
}

Val log1p(Val x) {
  Val sum = 1 + x;
  Val lost = x - (sum - 1);
  // Beside the logarithm of a huge sum, what is lost counts for nothing.
  Val tail = divideByModerate(lost, sum);
  return select(sum == 1, x, withLogEdges(sum, logPlus(sum, tail)));
}

/// log1p(usual), which is log(2 a) where a is too large to square.
static Val logOfSumWithRoot(Val a, Val usual) {
  Val large = a > std::ldexp(4.0, a.getFormat().fraction);
  return log1p(select(large, a, usual)) +
         select(large, a.like(std::numbers::ln2), 0);
}

Val asinh(Val x) {
  Val a = abs(x);
  Val usual = fma(a, divideByModerate(a, 1 + sqrt(fma(a, a, 1))), a);
  return copySign(logOfSumWithRoot(a, usual), x);
}

Val acosh(Val x) {
  Val t = x - 1;
  return select(x < 1, kNaN, logOfSumWithRoot(x, t + sqrt(fma(t, t, t + t))));
}

Val atanh(Val x) {
  Val a = abs(x);
  Val result = 0.5 * log1p((a + a) / (1 - a));
  return copySign(select(a == 1, kInfinity, result), x);
}

// A first guess, and a step of Newton's method.
Val cbrt(Val x) {
  Val a = abs(x);
  Val guess = exp(logPlus(a, a.like(-0.0)) * (1.0 / 3));
  Val root = fma(a / (guess * guess) - guess, 1.0 / 3, guess);
  return select((a > 0) & (a < kInfinity), copySign(root, x), x);
}

/// An exponent beyond this gives 0, 1 or infinity, as this one does.
static double getHugeExponent(const Format &format) {
  return std::ldexp(1.0, format.fraction + 12);
}

/// x^y, where `odd` says whether y is an odd integer. A negative x counts as
/// positive otherwise.
static Val power(Val x, Pair y, Val odd) {
  Val a = abs(x);
  Val result = exp(preciseLog(a) * y);
  Val edge = select((a == 0) ^ (y.high < 0), 0, a.like(kInfinity));
  result = select((a == 0) | (a == kInfinity), edge, result);
  result = select(odd, copySign(result, x), result);
  result = select(isNaN(x) | isNaN(y.high), kNaN, result);
  return select((x == 1) | (y.high == 0), 1, result);
}

Val pow(Val x, Val y) {
  double huge = getHugeExponent(x.getFormat());
  y = atMost(atLeast(y, -huge), huge);
  Val whole = roundEven(y) == y;
  Val odd = whole & (roundEven(0.5 * y) != 0.5 * y);
  Val result = select((x < 0) & (x > -kInfinity) & ~whole, kNaN,
                      power(x, {y, y.like(0)}, odd));
  // These are all that remains of a constant 2 or 3, and the bits do not depend
  // on whether fusion has made the exponent one.
  return select(y == 2, x * x, select(y == 3, x * x * x, result));
}

Val powInteger(Val x, Val n) {
  if (n.getWidth() < 32)
    n = n.cast<arith::ExtSIOp>(n.getEmitter().getI32Type());
  // In two parts, which are exact wherever the result depends on them.
  Val low = n & 0xfff;
  Type type = x.getElementType();
  Pair y = exactSum((n - low).cast<arith::SIToFPOp>(type),
                    low.cast<arith::SIToFPOp>(type));
  return power(x, y, (n & 1) != 0);
}

} // namespace frit::numerics
