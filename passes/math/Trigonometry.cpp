// Circular functions and their inverses.
//
// An angle is reduced to r, within pi / 4 of zero, and a count of quarter
// turns. A moderate angle has the terms of pi / 2 taken from it one by one
// (Cody and Waite). A large one is multiplied, as an integer, by just those
// bits of 2 / pi that affect the last turn (Payne and Hanek).

#include "passes/math/Functions.h"

#include <array>
#include <numbers>

using namespace mlir;
using std::numbers::pi;

namespace frit::numerics {

namespace {
struct Angle {
  /// An integer whose low two bits count the quarter turns.
  Val quarters;
  Val r;
};
} // namespace

/// Three words of 2 / pi, from bit `start` of its table.
static std::array<Val, 3> getWindow(Val start, const Format &format) {
  ArrayRef<uint64_t> table = format.twoOverPi;
  Val index = start >> llvm::Log2_32(format.width);
  std::array<Val, 4> words;
  for (size_t k = 0; k < words.size(); ++k)
    words[k] = start.like(table[k]);
  for (size_t first = 1; first + words.size() <= table.size(); ++first) {
    Val chosen = index == first;
    for (size_t k = 0; k < words.size(); ++k)
      words[k] = select(chosen, table[first + k], words[k]);
  }
  Val shift = start & (format.width - 1);
  std::array<Val, 3> window;
  for (size_t k = 0; k < window.size(); ++k)
    window[k] =
        words[k] << shift | words[k + 1] >> 1 >> (format.width - 1 - shift);
  return window;
}

/// The low and the high word of a product.
static std::pair<Val, Val> multiplyWide(Val a, Val b) {
  Emitter &emitter = a.getEmitter();
  auto product = arith::MulUIExtendedOp::create(emitter, a.get(), b.get());
  return {{emitter, product.getLow()}, {emitter, product.getHigh()}};
}

/// For a finite `a` of at least 2.
static Angle reduceLarge(Val a) {
  const Format &format = a.getFormat();
  int width = format.width;
  Val bits = toBits(a);
  Val significand = bits << (width - 1 - format.fraction) | format.getSignBit();
  std::array<Val, 3> window =
      getWindow((bits >> format.fraction) - (format.bias + 1), format);

  // The quarter turns modulo 4, in two words with the point after two bits.
  auto [middle, carried] = multiplyWide(significand, window[1]);
  Val low = middle + multiplyWide(significand, window[2]).second;
  Val high = significand * window[0] + carried;
  high = select(isBelowUnsigned(low, middle), high + 1, high);
  Val quarters = (high + (format.getSignBit() >> 2)) >> (width - 2);
  high = high - (quarters << (width - 2));

  // Half a word converts exactly.
  int half = width / 2;
  uint64_t lowHalf = (uint64_t(1) << half) - 1;
  auto scaled = [&](Val piece, int place) {
    return toFloat(piece) * std::ldexp(1.0, 2 - width - place);
  };
  Pair rest = exactSum(scaled(high & ~lowHalf, 0), scaled(high & lowHalf, 0)) +
              exactSum(scaled(low >> half, half), scaled(low & lowHalf, width));
  return {quarters, collapse(rest * pairLike(a, format.halfPi))};
}

/// For an `a` that is not negative. Infinity gives NaN.
static Angle reduce(Val a) {
  const Format &format = a.getFormat();
  bool fused = a.getEmitter().hasFma();
  Val shifted = fma(a, 2 / pi, format.getRounder());
  Val count = shifted - format.getRounder();
  Val r = a;
  for (double term : fused ? format.halfPi : format.shortHalfPi)
    r = fma(count, -term, r);

  double limit = format.width == 64 ? 0x1p20 : fused ? 0x1p16 : 0x1p10;
  auto large = [&]() -> Vals {
    Angle angle = reduceLarge(a);
    return {angle.quarters, angle.r};
  };
  Vals angle =
      rarely((a > limit) & (a < kInfinity), large, {toBits(shifted), r});
  return {angle[0], angle[1]};
}

/// r + r^3 P(r^2), where z is r^2.
static Val oddSeries(Val r, Val z, ArrayRef<double> coefficients) {
  return fma(r * z, polynomial(z, coefficients), r);
}

/// `x`, negated where the top bit of `bits` is set.
static Val flipSign(Val x, Val bits) {
  return fromBits(toBits(x) ^ (bits & x.getFormat().getSignBit()));
}

static Val sine(Angle angle) {
  const Format &format = angle.r.getFormat();
  Val z = angle.r * angle.r;
  Val cosine = fma(z, polynomial(z, format.cos), 1);
  Val result = select((angle.quarters & 1) != 0, cosine,
                      oddSeries(angle.r, z, format.sin));
  return flipSign(result, angle.quarters << (format.width - 2));
}

Val sin(Val x) { return flipSign(sine(reduce(abs(x))), toBits(x)); }

Val cos(Val x) {
  Angle angle = reduce(abs(x));
  return sine({angle.quarters + 1, angle.r});
}

Val tan(Val x) {
  auto [quarters, r] = reduce(abs(x));
  Val t = oddSeries(r, r * r, x.getFormat().tan);
  return flipSign(select((quarters & 1) != 0, -1 / t, t), toBits(x));
}

/// `quarters` times pi / 2, less `angle`.
static Val subtractFromQuarters(int quarters, Val angle) {
  const Format::Terms &halfPi = angle.getFormat().halfPi;
  return quarters * halfPi[0] - angle + quarters * halfPi[1];
}

/// asin(a) for a up to 1/2, and acos(a) / 2 where `upper` says a is more.
static Val arcsineSeries(Val a, Val upper) {
  Val z = select(upper, fma(a, -0.5, 0.5), a * a);
  return oddSeries(select(upper, sqrt(z), a), z, a.getFormat().asin);
}

Val asin(Val x) {
  Val a = abs(x), upper = a > 0.5;
  Val angle = arcsineSeries(a, upper);
  angle = select(upper, subtractFromQuarters(1, 2 * angle), angle);
  return copySign(select(a > 1, kNaN, angle), x);
}

Val acos(Val x) {
  Val a = abs(x), upper = a > 0.5;
  Val angle = arcsineSeries(a, upper);
  Val outer = select(x < 0, subtractFromQuarters(2, 2 * angle), 2 * angle);
  angle = select(upper, outer, subtractFromQuarters(1, copySign(angle, x)));
  return select(a > 1, kNaN, angle);
}

/// atan(t) for t up to 1, or atan(1 / t) where `steep`.
static Val arctangent(Val t, Val steep) {
  Val angle = oddSeries(t, t * t, t.getFormat().atan);
  return select(steep, subtractFromQuarters(1, angle), angle);
}

Val atan(Val x) {
  Val a = abs(x), steep = a > 1;
  return copySign(arctangent(select(steep, 1 / a, a), steep), x);
}

Val atan2(Val y, Val x) {
  Val rise = abs(y), run = abs(x), steep = rise > run;
  Val t = select(steep, run, rise) / select(steep, rise, run);
  // Two zeros, or two infinities, have no quotient.
  t = select(rise == run, select(run == 0, 0, t.like(1)), t);
  Val angle = arctangent(t, steep);
  return copySign(select(hasSignBit(x), subtractFromQuarters(2, angle), angle),
                  y);
}

} // namespace frit::numerics
