// The rules of the blocks, which are built from other fused ops.

#include "passes/unfuse/Rules.h"

using namespace mlir;
using namespace frit::builder;
using namespace frit::fused;

namespace frit::unfuse {

/// Builds another fused op, given its result's shape and element type.
template <typename OpTy, typename... Args>
static Tensor nest(Expansion &e, const Sizes &shape, Type elementType,
                   Args &&...args) {
  Type type = RankedTensorType::get(getStaticSizes(shape), elementType);
  auto op = OpTy::create(e, type, std::forward<Args>(args)...);
  return {e, op.getResult(), shape};
}

Results expand(Expansion &e, MatmulBiasActOp op) {
  Tensor x = e(op.getInput()), w = e(op.getWeight()), b = e(op.getBias());
  Tensor y = contract(x, w) + b;
  if (std::optional<Activation> act = op.getAct())
    return {nest<ActivationOp>(e, y.getShape(), getResultElementType(op), *act,
                               y.get())};
  return {y};
}

template <typename NormOp, typename OpTy>
static Results expandResidualNorm(Expansion &e, OpTy op) {
  Tensor x = e(op.getInput()), r = e(op.getResidual()), b = e(op.getBias());
  Tensor sum = x + r + b;
  Tensor y =
      nest<NormOp>(e, sum.getShape(), getResultElementType(op), sum.get(),
                   op.getGamma(), op.getBeta(), op.getEpsAttr());
  return op.getWithSum() ? Results{y, sum} : Results{y};
}

Results expand(Expansion &e, ResidualLayerNormOp op) {
  return expandResidualNorm<LayerNormOp>(e, op);
}

Results expand(Expansion &e, ResidualRmsNormOp op) {
  return expandResidualNorm<RmsNormOp>(e, op);
}

Results expand(Expansion &e, SwigluOp op) {
  Tensor x = e(op.getInput());
  SmallVector<Tensor, 3> halves = x.chunk(x.getLastAxis(), 2);
  Tensor up = halves[op.getGateFirst()], gate = halves[!op.getGateFirst()];
  return {activate(Activation::Silu, gate) * up};
}

Results expand(Expansion &e, LoraMatmulOp op) {
  Tensor x = e(op.getInput()), w = e(op.getWeight());
  Tensor a = e(op.getDown()), b = e(op.getUp()), scale = getScale(e, op);
  Tensor update = contract(contract(x, a).as(getFactorType(op)), b);
  return {contract(x, w) + update * scale};
}

/// A `fused.matmul_bias_act`.
static Tensor linear(const Tensor &x, Value weight, Value bias,
                     Type elementType, ActivationAttr act = {}) {
  Expansion &e = x.getExpansion();
  Sizes shape = x.getShape();
  shape.back() = e(weight).size(1);
  return nest<MatmulBiasActOp>(e, shape, elementType, x.get(), weight, bias,
                               act);
}

/// The keys that a key mask keeps, as i1.
static Tensor keptKeys(Expansion &e, Value mask) {
  Type type = getElementTypeOrSelf(mask);
  if (type.isInteger(1))
    return e(mask);
  return (isa<FloatType>(type) ? 0.5 : 1) <= e(mask);
}

Results expand(Expansion &e, AttentionBlockOp op) {
  Type narrow = getFactorType(op);
  SmallVector<Tensor, 3> qkv =
      linear(e(op.getInput()), op.getQkvWeight(), op.getQkvBias(),
             op.getCos() ? e.wide : narrow)
          .chunk(2, 3);
  for (Tensor &part : qkv)
    part = part.split(2, op.getHeads()).permute({0, 2, 1, 3});
  if (op.getCos())
    for (Tensor &part : MutableArrayRef(qkv).take_front(2))
      part = nest<RopeOp>(e, part.getShape(), narrow, part.get(), op.getCos(),
                          op.getSin(), op.getInterleaved());

  Value mask;
  if (op.getMask()) {
    Tensor keep = keptKeys(e, op.getMask());
    mask = keep.reshape({keep.size(0), 1, 1, keep.size(1)}).get();
  }
  Tensor attended = nest<AttentionOp>(
      e, qkv[0].getShape(), narrow, qkv[0].get(), qkv[1].get(),
      qkv[2].as(narrow).get(),
      /*bias=*/Value(), mask, /*dynamic_scale=*/Value(), /*scale=*/nullptr,
      /*softcap=*/nullptr, op.getCausalAttr(), /*window=*/nullptr);
  return {linear(attended.permute({0, 2, 1, 3}).flatten(2), op.getOutWeight(),
                 op.getOutBias(), getResultElementType(op))};
}

Results expand(Expansion &e, TransformerLayerOp op) {
  Type narrow = getFactorType(op);
  auto addAndNorm = [&](const Tensor &a, const Tensor &b, Value gamma,
                        Value beta, FloatAttr eps, Type elementType) {
    return nest<ResidualLayerNormOp>(
        e, a.getShape(), elementType, /*sum=*/Type(), a.get(), b.get(),
        /*bias=*/Value(), gamma, beta, eps, /*with_sum=*/nullptr);
  };

  Tensor x = e(op.getInput());
  Tensor attended = nest<AttentionBlockOp>(
      e, x.getShape(), e.wide, x.get(), op.getQkvWeight(), op.getQkvBias(),
      op.getOutWeight(), op.getOutBias(), op.getMask(), op.getCos(),
      op.getSin(), op.getHeads(), op.getCausal(), op.getInterleaved());
  Tensor h = addAndNorm(x, attended, op.getGamma1(), op.getBeta1(),
                        op.getEps1Attr(), e.wide);
  Tensor up = linear(h.as(narrow), op.getUpWeight(), op.getUpBias(), narrow,
                     op.getActAttr());
  Tensor down = linear(up, op.getDownWeight(), op.getDownBias(), e.wide);
  return {addAndNorm(h, down, op.getGamma2(), op.getBeta2(), op.getEps2Attr(),
                     getResultElementType(op))};
}

} // namespace frit::unfuse
