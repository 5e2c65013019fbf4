// What the math functions know of f32 and f64.
//
// Each function is written once, and takes its constants from here.

#ifndef FRIT_PASSES_MATH_FORMAT_H
#define FRIT_PASSES_MATH_FORMAT_H

#include "mlir/IR/Types.h"
#include "llvm/ADT/ArrayRef.h"

#include <cmath>
#include <cstdint>
#include <vector>

namespace frit::numerics {

struct Format {
  /// Coefficients from the constant one up, or the terms of a sum from the
  /// largest down.
  using Terms = std::vector<double>;

  /// The format of f32 or f64, or of vectors of them.
  static const Format &of(mlir::Type type);

  uint64_t getSignBit() const { return uint64_t(1) << (width - 1); }
  double getSmallestNormal() const { return std::ldexp(1.0, 1 - bias); }
  /// Adding this to a small number rounds it to an integer, which is then the
  /// low bits of the sum.
  double getRounder() const { return std::ldexp(1.5, fraction); }

  /// The bits of a number and of its fraction, and the exponent's bias.
  int width, fraction, bias;

  /// Constants beyond the format's precision. The leading terms of a short one
  /// have few bits, so that their products with small integers are exact.
  Terms ln2, shortLn2, log10e, twoThirds, halfPi, shortHalfPi;

  /// e^r - 1 = r + r^2 P(r), for |r| <= ln(2) / 2.
  Terms expm1;
  /// 2 atanh(s) = 2 s + 2/3 s^3 + s^5 P(s^2), for |s| <= 3 - sqrt(8).
  Terms log;
  /// sin(r) = r + r^3 P(r^2) and cos(r) = 1 + r^2 P(r^2), for |r| <= pi / 4.
  Terms sin, cos;
  /// f(r) = r + r^3 P(r^2), for |r| up to pi / 4, 1 and 1/2 in turn.
  Terms tan, atan, asin;
  /// -log(erfc(a)) = a + a P(a), for a >= 0 until erf(a) rounds to 1.
  Terms erf;
  /// (1 + 2 a) exp(a^2) erfc(a) = 1 + P((a - 2) / (a + 2)), for a >= 0.
  Terms erfc;

  /// 2 / pi in words of `width` bits, from its integer part.
  std::vector<uint64_t> twoOverPi;
};

/// As `Format::erf`, for a result of 16 bits.
llvm::ArrayRef<double> getCheapErf();

} // namespace frit::numerics

#endif // FRIT_PASSES_MATH_FORMAT_H
