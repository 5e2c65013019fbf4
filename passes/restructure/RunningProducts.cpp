// Finds where each chunk of a running product of floats starts.
//
// A chunk's own product may overflow where no running product does. And a
// running product that has become 0, infinite or NaN is *stuck*: it stays one
// of those, even if the true product comes back into range. So the factors are
// read twice before the scan itself:
//
//   1. As mantissas and exponents, whose products cannot overflow. They give a
//      start for each chunk, which is right unless an earlier one got stuck.
//   2. Step by step from those starts. The first chunk that ends stuck is
//      right, and from there on only the signs, zeros and infinities count.

#include "passes/restructure/Cumulative.h"

#include <cmath>

using namespace mlir;
using namespace frit::builder;

namespace frit {

namespace {
/// The layout of f32 or f64.
struct Format {
  explicit Format(DType real)
      : real(real), bits(IntegerType::get(real.type.getContext(),
                                          real.type.getIntOrFloatBitWidth())),
        fraction(cast<FloatType>(real.type).getFPMantissaWidth() - 1),
        bias(APFloat::semanticsMaxExponent(
            cast<FloatType>(real.type).getFloatSemantics())) {}

  /// Holds `exponent` to `times` the range of normal powers of two.
  Tensor clamp(const Tensor &exponent, double times = 1) const {
    return min(max(exponent, times * (1 - bias)), times * (bias - 1));
  }
  Tensor powerOfTwo(const Tensor &exponent) const {
    return Tensor::call("arith.bitcast", (exponent + bias) << fraction, real);
  }

  DType real, bits;
  double fraction, bias;
};
} // namespace

/// A mantissa and an exponent. The mantissa's magnitude is at least 1 and below
/// 2, unless `x` is 0, infinite or NaN, which it keeps.
static Tensors takeApart(const Tensor &x, const Format &format) {
  // Scaled by this power of two towards 1, no number is subnormal or huge.
  constexpr int kShift = 64;
  Tensor isSmall = abs(x) < 1;
  Tensor scaled =
      select(isSmall, x * std::ldexp(1, kShift), x * std::ldexp(1, -kShift));
  Tensor field = Tensor::call("arith.bitcast", abs(scaled), format.bits) >>
                 format.fraction;
  Tensor exponent = format.clamp(field - format.bias);
  return {scaled * format.powerOfTwo(-exponent),
          select(isSmall, exponent - kShift, exponent + kShift)};
}

/// An exponent may wrap, but only where the running product is stuck.
static Tensors multiplyParts(TensorList a, TensorList b) {
  Tensor mantissa = a[0] * b[0], exponent = a[1] + b[1];
  Tensor carries = abs(mantissa) >= 2;
  return {select(carries, mantissa * 0.5, mantissa),
          select(carries, exponent + 1, exponent)};
}

static Tensor putTogether(TensorList parts, const Format &format) {
  Tensor exponent = format.clamp(parts[1], 2), half = exponent >> 1;
  return parts[0] * format.powerOfTwo(half) *
         format.powerOfTwo(exponent - half);
}

static Tensor isStuck(const Tensor &x) {
  return equal(x, 0) | ~(abs(x) < HUGE_VAL);
}

Step findProductStarts(const ChunkAxes &axes, const Tensor &factors,
                       const Tensor &init) {
  Expansion &e = init.getExpansion();
  Format format(init.getDType());
  Sizes shape = withoutAxis(factors.getShape(), axes.axis + 1);
  Tensors totals = axes.scanSteps(factors,
                                  {e.constant(1, format.real).expand(shape),
                                   e.constant(0, format.bits).expand(shape)},
                                  [&](TensorList factor, TensorList parts) {
                                    return multiplyParts(
                                        parts, takeApart(factor[0], format));
                                  });
  Tensor guesses = putTogether(
      axes.findStarts(totals, takeApart(init, format), multiplyParts), format);

  Tensor ends = axes.scanSteps(factors, guesses,
                               [](TensorList factor, TensorList product) {
                                 return Tensors{product[0] * factor[0]};
                               })[0];
  Tensor signs =
      select(isStuck(totals[0]), totals[0], totals[0] / abs(totals[0]));
  Tensors products = axes.scanChunks(
      {ends, signs}, {init, fullLike(init, 1)},
      [](TensorList chunk, TensorList before) -> Tensors {
        Tensor after =
            select(isStuck(before[0]), before[0] * chunk[1], chunk[0]).keep();
        return {before[0], after, after, before[1] * chunk[1]};
      });
  Size last = axes.reverse ? 0 : shape[axes.axis] - 1;
  return {products[0],
          products[1].narrow(axes.axis, last, 1).reshape(init.getShape())};
}

} // namespace frit
