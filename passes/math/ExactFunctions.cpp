// The functions with one right answer.
//
// Rounding to integers, remainders, a fused multiply-add, and those on
// integers.

#include "passes/math/Functions.h"

#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;

namespace frit::numerics {

/// SSE2 has no instructions that round to an integer. Lavapipe, on a host
/// without AVX-512, takes every f64 above 2^24 for an integer, and loses -0.
static bool canRound(Val x) {
  const Target &target = x.getTarget();
  return target.kind == Target::Vulkan ? x.getWidth() != 64
                                       : target.arch != "x86-64";
}

Val roundEven(Val x) {
  if (canRound(x))
    return x.apply<math::RoundEvenOp>();
  double whole = std::ldexp(1.0, x.getFormat().fraction);
  Val a = abs(x);
  return select(a < whole, copySign(a + whole - whole, x), x);
}

Val floor(Val x) {
  if (canRound(x))
    return x.apply<math::FloorOp>();
  Val nearest = roundEven(x);
  return select(nearest > x, nearest - 1, nearest);
}

Val ceil(Val x) { return canRound(x) ? x.apply<math::CeilOp>() : -floor(-x); }

Val trunc(Val x) { return copySign(floor(abs(x)), x); }

Val round(Val x) {
  Val a = abs(x), below = floor(a);
  return copySign(select(a - below >= 0.5, below + 1, below), x);
}

namespace {
/// A magnitude as an integer significand and an exponent field. A subnormal has
/// the exponent 1.
struct Unpacked {
  explicit Unpacked(Val a) {
    int fraction = a.getFormat().fraction;
    Val bits = toBits(a);
    exponent = (bits >> fraction).apply<arith::MaxSIOp>(1);
    significand = bits - ((exponent - 1) << fraction);
  }

  Val significand, exponent;
};
} // namespace

/// Long division of the significands, a bit at a time.
static Val divideLong(Val x, Val y) {
  const Format &format = x.getFormat();
  Val a = abs(x), b = abs(y);
  Unpacked dividend(a), divisor(b);
  Val defined = (a < kInfinity) & (b > 0);
  Val modulus = divisor.significand.apply<arith::MaxSIOp>(1);
  Val steps = select(defined, dividend.exponent - divisor.exponent, 0);
  auto larger = [](Val p, Val q) { return p.apply<arith::MaxSIOp>(q); };
  auto step = [&](Val number, ArrayRef<Val> state) -> Vals {
    Val twice = state[0] << 1;
    Val next = select(twice < modulus, twice, twice - modulus);
    return {select(spread(number, steps) < steps, next, state[0])};
  };
  Val rest =
      repeat(foldLanes(steps, larger),
             {dividend.significand.apply<arith::RemUIOp>(modulus)}, step)[0];
  Val result = toFloat(rest) * std::ldexp(1.0, -format.fraction) *
               fromBits(divisor.exponent << format.fraction);
  return select(defined, select(a < b, x, copySign(result, x)), kNaN);
}

// A rounded quotient below 2^fraction is floored to the true one, or to one
// more. Either leaves a remainder that a float holds, so a fused multiply-add
// is exact.
Val fmod(Val x, Val y) {
  if (!x.getEmitter().hasFma())
    return divideLong(x, y);
  Val a = abs(x), b = abs(y), quotient = a / b;
  Val rest = fma(-floor(quotient), b, a);
  Val isShort =
      (quotient < std::ldexp(1.0, x.getFormat().fraction)) & (b < kInfinity);
  return rarely(~isShort, [&] { return Vals{divideLong(x, y)}; },
                {copySign(select(rest < 0, rest + b, rest), x)})[0];
}

// Boldo and Melquiond's, which in f64 needs a product that neither overflows
// nor underflows. Otherwise the result is that of two roundings.
Val emulateFma(Val a, Val b, Val c) {
  if (a.getWidth() == 32) {
    auto widen = [](Val x) {
      return x.cast<arith::ExtFOp>(x.getEmitter().getF64Type());
    };
    Val product = widen(a) * widen(b);
    return roundToOdd(exactSum(product, widen(c)))
        .cast<arith::TruncFOp>(a.getElementType());
  }
  Pair product = exactProduct(a, b);
  Pair sum = exactSum(c, product.high);
  Val tail = roundToOdd(exactSum(sum.low, product.low));
  Val plain = select((abs(c) == kInfinity) & (abs(a) < kInfinity) &
                         (abs(b) < kInfinity),
                     c, sum.high);
  return select((abs(tail) > 0) & (abs(tail) < kInfinity), sum.high + tail,
                plain);
}

// By squaring. Of a negative power, only those of 1 and -1 are not 0.
Val integerPower(Val base, Val power) {
  Emitter &emitter = base.getEmitter();
  Val bits(emitter, emitter.getConstant(emitter.getI32IntegerAttr(
                        static_cast<int32_t>(base.getWidth()))));
  auto step = [](Val, ArrayRef<Val> state) -> Vals {
    Val product = state[0], square = state[1], rest = state[2];
    return {select((rest & 1) != 0, product * square, product), square * square,
            rest.getWidth() > 1 ? rest >> 1 : rest};
  };
  Val product = repeat(bits, {base.like(1), base, power}, step)[0];
  return select((power >= 0) | (base == 1) | (base == -1), product, 0);
}

// Each step adds neighbouring fields into one of twice the width.
Val countOnes(Val x) {
  for (unsigned field = 1; field < x.getWidth(); field *= 2) {
    uint64_t even = ~uint64_t(0) / ((uint64_t(1) << field) + 1);
    x = (x & even) + (x >> field & even);
  }
  return x;
}

Val countLeadingZeros(Val x) {
  for (unsigned shift = 1; shift < x.getWidth(); shift *= 2)
    x = x | x >> shift;
  return countOnes(~x);
}

Val countTrailingZeros(Val x) { return countOnes(~x & (x - 1)); }

} // namespace frit::numerics
