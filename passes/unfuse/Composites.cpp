// The rules of activations, the softmax, the norms and rotary embedding.

#include "passes/unfuse/Rules.h"

#include "dialects/builder/Windows.h"
#include "dialects/common/Verify.h"

#include <numbers>

using namespace mlir;
using namespace frit::builder;
using namespace frit::fused;

namespace frit::unfuse {

Tensor activate(Activation kind, const Tensor &x) {
  using std::numbers::inv_sqrtpi, std::numbers::sqrt2;
  switch (kind) {
  case Activation::Relu:
    return max(x, 0);
  case Activation::Sigmoid:
    return 1 / (1 + exp(-x));
  case Activation::Silu:
    return x / (1 + exp(-x));
  case Activation::Gelu:
    return 0.5 * x * (1 + erf(x * (sqrt2 / 2)));
  case Activation::GeluTanh:
    return 0.5 * x *
           (1 + tanh(sqrt2 * inv_sqrtpi * (x + 0.044715 * x * x * x)));
  case Activation::Tanh:
    return tanh(x);
  case Activation::Exp:
    return exp(x);
  case Activation::Log:
    return log(x);
  case Activation::Sqrt:
    return sqrt(x);
  case Activation::Rsqrt:
    return rsqrt(x);
  case Activation::Recip:
    return 1 / x;
  case Activation::Neg:
    return -x;
  case Activation::Abs:
    return abs(x);
  case Activation::Sin:
    return sin(x);
  case Activation::Cos:
    return cos(x);
  case Activation::Tan:
    return tan(x);
  case Activation::Atan:
    return atan(x);
  case Activation::Round:
    return roundEven(x);
  }
  llvm_unreachable("unknown activation");
}

Results expand(Expansion &e, ActivationOp op) {
  return {activate(op.getKind(), e(op.getInput()))};
}

Results expand(Expansion &e, SoftmaxOp op) {
  Tensor x = e(op.getInput());
  Tensor weights = exp(x - maximum(x, op.getAxis()));
  return {weights * (1 / sum(weights, op.getAxis()))};
}

/// x / √(mean(x²) + ε) · γ + β
template <typename OpTy>
static Tensor normalize(Expansion &e, OpTy op, const Tensor &x) {
  Tensor gamma = e(op.getGamma()), beta = e(op.getBeta());
  double eps = op.getEps().convertToDouble();
  return x * rsqrt(mean(x * x, x.getLastAxis()) + eps) * gamma + beta;
}

Results expand(Expansion &e, LayerNormOp op) {
  Tensor x = e(op.getInput());
  return {normalize(e, op, x - mean(x, x.getLastAxis()))};
}

Results expand(Expansion &e, RmsNormOp op) {
  return {normalize(e, op, e(op.getInput()))};
}

Results expand(Expansion &e, BatchNormOp op) {
  Tensor x = e(op.getInput());
  int64_t axis = op.getAxis();
  auto perChannel = [&](Value v) { return layAlong(e(v), axis, x.getRank()); };
  Tensor gamma = perChannel(op.getGamma()), beta = perChannel(op.getBeta());
  double eps = op.getEps().convertToDouble();
  if (op.getMean()) {
    Tensor scale = 1 / sqrt(perChannel(op.getVariance()) + eps);
    return {(x - perChannel(op.getMean())) * scale * gamma + beta};
  }

  SmallVector<int64_t> others = getOtherAxes(x.getRank(), axis);
  Tensor centre = mean(x, others), centred = x - centre;
  Tensor variance = mean(centred * centred, others).keep();
  return {centred * rsqrt(variance + eps) * gamma + beta,
          centre.reshape(x.size(axis)), variance.reshape(x.size(axis))};
}

Results expand(Expansion &e, RopeOp op) {
  Tensor x = e(op.getInput()), cos = e(op.getCos()), sin = e(op.getSin());
  Size pairs = merge(cos.size(1), sin.size(1)), rotated = pairs * 2;
  cos = cos.expand({cos.size(0), pairs});
  sin = sin.expand({sin.size(0), pairs});

  bool interleaved = op.getInterleaved();
  auto member = [&](int64_t which) {
    if (!interleaved)
      return x.narrow(3, pairs * which, pairs);
    Sizes paired = {x.size(0), x.size(1), x.size(2), pairs, 2};
    Tensor head = x.narrow(3, 0, rotated).reshape(paired);
    return head.narrow(4, which, 1).flatten(3);
  };
  Tensor a = member(0), b = member(1);
  Type type = getResultElementType(op);
  SmallVector<Tensor> parts = {(a * cos - b * sin).as(type),
                               (b * cos + a * sin).as(type)};
  if (interleaved)
    parts = {stack(parts, 4).flatten(3)};
  if (Size rest = x.size(3) - rotated; rest != 0)
    parts.push_back(x.narrow(3, rotated, rest).as(type));
  return {parts.size() == 1 ? parts.front() : concat(parts, 3)};
}

} // namespace frit::unfuse
