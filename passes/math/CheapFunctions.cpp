// Forms for 16-bit results on a GPU.
//
// Each is within 2^-13 of the result, relatively, and rests on the hardware's
// 2^x, which flushes a subnormal result to zero.

#include "passes/math/Functions.h"

#include "mlir/Dialect/Math/IR/Math.h"

#include <numbers>

using namespace mlir;
using std::numbers::log2e;

namespace frit::numerics {

/// Below this, an odd function is its first term, and 1 - e^x has lost too many
/// bits.
constexpr double kSmall = 0x1p-7;

Val cheap::divide(Val x, Val y) {
  Val quotient = x / y;
  setFlags(quotient.get().getDefiningOp(), arith::FastMathFlags::arcp);
  return quotient;
}

Val cheap::exp2(Val x) {
  Val result = approximately(x.apply<math::Exp2Op>());
  // Vulkan does not promise to keep a NaN.
  return x.getTarget().kind == Target::Vulkan ? select(isNaN(x), x, result)
                                              : result;
}

Val cheap::exp(Val x) { return cheap::exp2(x * log2e); }

Val cheap::tanh(Val x) {
  Val reciprocal = divide(x.like(1), cheap::exp2(x * (2 * log2e)) + 1);
  return select(abs(x) < kSmall, x, fma(reciprocal, -2, 1));
}

Val cheap::erf(Val x) {
  SmallVector<double> exponent(getCheapErf());
  exponent[0] += 1;
  for (double &coefficient : exponent)
    coefficient *= -log2e;
  Val a = atMost(abs(x), 4);
  Val result = 1 - cheap::exp2(a * polynomial(a, exponent));
  return select(a < kSmall, x * (2 * std::numbers::inv_sqrtpi),
                copySign(result, x));
}

} // namespace frit::numerics
