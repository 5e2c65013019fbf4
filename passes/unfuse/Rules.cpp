// What each fused op expands to.
//
// One `expand` an op, which mirrors the formula in the op's description.
// Rules.h lists those that have a file of their own.

#include "passes/unfuse/Rules.h"
#include "dialects/axis/AxisOps.h"
#include "dialects/builder/Tensor.h"
#include "dialects/common/Verify.h"
#include "dialects/fused/FusedOps.h"
#include "dialects/pw/PwOps.h"
#include "dialects/view/ViewOps.h"
#include "passes/unfuse/ChunkedDelta.h"
#include "passes/unfuse/Passes.h"
#include "passes/unfuse/Windows.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/TypeUtilities.h"

#include <cmath>
#include <limits>
#include <numbers>

using namespace mlir;
using namespace frit::builder;
using namespace frit::fused;
using namespace frit::unfuse;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

/// The type that the op rounds the operands of its matrix products to.
static Type getFactorType(Operation *op) {
  return getElementTypeOrSelf(op->getOperand(0));
}

static Type getResultElementType(Operation *op) {
  return getElementTypeOrSelf(op->getResult(0));
}

/// Builds another fused op, given its result's shape and element type.
template <typename OpTy, typename... Args>
static Tensor nest(Expansion &e, const Sizes &shape, Type elementType,
                   Args &&...args) {
  Type type = RankedTensorType::get(getStaticSizes(shape), elementType);
  auto op = OpTy::create(e, type, std::forward<Args>(args)...);
  return {e, op.getResult(), shape};
}

/// The op's scale, absent if it has none.
template <typename OpTy>
static Tensor getScale(Expansion &e, OpTy op) {
  if (op.getScale())
    return op.getScale()->convertToDouble();
  return e(op.getDynamicScale());
}

//===----------------------------------------------------------------------===//
// Composites
//===----------------------------------------------------------------------===//

static Tensor activate(Activation kind, const Tensor &x) {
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

static Results expand(Expansion &e, ActivationOp op) {
  return {activate(op.getKind(), e(op.getInput()))};
}

static Results expand(Expansion &e, SoftmaxOp op) {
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

static Results expand(Expansion &e, LayerNormOp op) {
  Tensor x = e(op.getInput());
  return {normalize(e, op, x - mean(x, x.getLastAxis()))};
}

static Results expand(Expansion &e, RmsNormOp op) {
  return {normalize(e, op, e(op.getInput()))};
}

static Results expand(Expansion &e, BatchNormOp op) {
  Tensor x = e(op.getInput());
  int64_t axis = op.getAxis();
  auto perChannel = [&](Value v) { return layAlong(e(v), axis, x.getRank()); };
  Tensor gamma = perChannel(op.getGamma()), beta = perChannel(op.getBeta());
  double eps = op.getEps().convertToDouble();
  if (op.getMean()) {
    Tensor scale = 1 / sqrt(perChannel(op.getVariance()) + eps);
    return {(x - perChannel(op.getMean())) * scale * gamma + beta};
  }

  SmallVector<int64_t> others = frit::getOtherAxes(x.getRank(), axis);
  Tensor centre = mean(x, others), centred = x - centre;
  Tensor variance = mean(centred * centred, others).keep();
  return {centred * rsqrt(variance + eps) * gamma + beta,
          centre.reshape(x.size(axis)), variance.reshape(x.size(axis))};
}

static Results expand(Expansion &e, RopeOp op) {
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

/// Which keys `causal` and `window` keep, absent if the op has neither.
static Tensor keepByPosition(Expansion &e, AttentionOp op, const Sizes &shape) {
  if (!op.getCausal() && !op.getWindow())
    return {};
  int64_t keyAxis = std::ssize(shape) - 1, queryAxis = keyAxis - 1;
  Size queries = shape[queryAxis], keys = shape[keyAxis];
  Size window = op.getWindow().value_or(0);
  bool small = llvm::all_of(Sizes{queries, keys, window}, [](Size size) {
    return size.isStatic() && size.getStatic() < (1 << 30);
  });
  Type type = e.getIntegerType(small ? 32 : 64);

  Tensor p = iota(e, shape, queryAxis, type), j = iota(e, shape, keyAxis, type);
  if (queries != keys)
    p = p + (keys - queries).toScalar(e, type);
  Tensor keep = op.getCausal() ? j <= p : Tensor();
  return op.getWindow() ? keep & (p - j <= window.toScalar(e, type)) : keep;
}

/// A softmax along the last axis that takes a row of −∞ to 0.
static Tensor softmaxOrZero(const Tensor &scores) {
  int64_t axis = scores.getLastAxis();
  Tensor top = maximum(scores, axis);
  Tensor weights = exp(scores - select(equal(top, -kInfinity), 0, top));
  Tensor total = sum(weights, axis);
  return weights * select(equal(total, 0), 0, 1 / total);
}

static Results expand(Expansion &e, AttentionOp op) {
  Tensor q = e(op.getQuery()), k = e(op.getKey()), v = e(op.getValue());
  Size heads = q.size(1), groups = merge(k.size(1), v.size(1));
  Sizes full = {merge(q.size(0), k.size(0)), heads, q.size(2), k.size(2)};

  // The query heads that share a key head become a free axis of the products.
  auto group = [&](const Tensor &x) {
    return heads == groups ? x : x.split(1, groups);
  };
  auto perScore = [&](Value operand) {
    return operand ? group(e(operand).expand(full)) : Tensor();
  };

  Tensor scale = getScale(e, op);
  if (!scale)
    scale = inverseRoot(e, merge(q.size(3), k.size(3)));
  Tensor s = contract(group(q), k, /*axis=*/3, /*batchRank=*/2) * scale;
  if (op.getSoftcap()) {
    double cap = op.getSoftcap()->convertToDouble();
    s = cap * tanh(s * (1 / cap));
  }
  s = s + perScore(op.getBias());
  Tensor mask = perScore(op.getMask());
  if (Tensor keep = mask & keepByPosition(e, op, s.getShape()))
    s = select(keep, s, -kInfinity);

  Tensor weights = softmaxOrZero(s).as(getFactorType(op));
  Tensor mixed = contract(weights, v, /*axis=*/2, /*batchRank=*/2)
                     .as(getResultElementType(op));
  if (heads == groups)
    return {mixed};
  return {mixed.reshape({mixed.size(0), heads, q.size(2), v.size(3)})};
}

//===----------------------------------------------------------------------===//
// Blocks
//===----------------------------------------------------------------------===//

static Results expand(Expansion &e, MatmulBiasActOp op) {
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

static Results expand(Expansion &e, ResidualLayerNormOp op) {
  return expandResidualNorm<LayerNormOp>(e, op);
}

static Results expand(Expansion &e, ResidualRmsNormOp op) {
  return expandResidualNorm<RmsNormOp>(e, op);
}

static Results expand(Expansion &e, SwigluOp op) {
  Tensor x = e(op.getInput());
  SmallVector<Tensor, 3> halves = x.chunk(x.getLastAxis(), 2);
  Tensor up = halves[op.getGateFirst()], gate = halves[!op.getGateFirst()];
  return {activate(Activation::Silu, gate) * up};
}

static Results expand(Expansion &e, LoraMatmulOp op) {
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

static Results expand(Expansion &e, AttentionBlockOp op) {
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
  Tensor mixed = nest<AttentionOp>(
      e, qkv[0].getShape(), narrow, qkv[0].get(), qkv[1].get(),
      qkv[2].as(narrow).get(),
      /*bias=*/Value(), mask, /*dynamic_scale=*/Value(), /*scale=*/nullptr,
      /*softcap=*/nullptr, op.getCausalAttr(), /*window=*/nullptr);
  return {linear(mixed.permute({0, 2, 1, 3}).flatten(2), op.getOutWeight(),
                 op.getOutBias(), getResultElementType(op))};
}

static Results expand(Expansion &e, TransformerLayerOp op) {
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

//===----------------------------------------------------------------------===//
// Recurrences
//===----------------------------------------------------------------------===//

/// The state that a recurrence starts from.
template <typename OpTy>
static Tensor getInitialState(Expansion &e, OpTy op, ArrayRef<Size> shape) {
  if (op.getInitialState())
    return e(op.getInitialState());
  return e.constant(0).expand(shape);
}

static Results expand(Expansion &e, SelectiveScanOp op) {
  Tensor a = e(op.getDecay());
  SmallVector<Tensor> inputs = {e(op.getInput()), e(op.getDelta()),
                                e(op.getWrite()), e(op.getRead())};
  Tensor initial =
      getInitialState(e, op, {inputs[0].size(0), inputs[0].size(2), a.size(1)});
  auto [y, state] =
      scan(inputs, 1, initial, [&](ArrayRef<Tensor> at, Tensor h) -> Step {
        Tensor x = at[0].unsqueeze(2), delta = at[1].unsqueeze(2);
        Tensor p = at[2].unsqueeze(1), q = at[3].unsqueeze(1);
        h = multiplyAdd(exp(delta * a), h, delta * x * p).keep();
        return {sumOut(q * h, 2).as(getResultElementType(op)), h};
      });
  return {y, state};
}

static Results expand(Expansion &e, GatedDeltaNetOp op) {
  SmallVector<Tensor> inputs = {e(op.getQuery()), e(op.getKey()),
                                e(op.getValue()), e(op.getGate()),
                                e(op.getBeta())};
  const Tensor &query = inputs[0];
  Tensor scale = inverseRoot(e, query.size(3));
  Tensor initial = getInitialState(
      e, op, {query.size(0), query.size(2), query.size(3), inputs[2].size(3)});
  auto [y, state] =
      scan(inputs, 1, initial, [&](ArrayRef<Tensor> at, Tensor m) -> Step {
        Tensor q = at[0].unsqueeze(3), k = at[1].unsqueeze(3), v = at[2];
        Tensor g = at[3].reshape({at[3].size(0), at[3].size(1), 1, 1});
        Tensor beta = at[4].unsqueeze(2);
        m = (exp(g) * m).keep();
        Tensor d = beta * (v - sumOut(k * m, 2));
        m = (m + k * d.unsqueeze(2)).keep();
        return {(sumOut(q * m, 2) * scale).as(getResultElementType(op)), m};
      });
  return {y, state};
}

//===----------------------------------------------------------------------===//
// Registration
//===----------------------------------------------------------------------===//

/// Gives a rule's results their declared types. Passing through the inferred
/// ones has a launch check each extent that some operand fixes: otherwise a
/// constant 1 would broadcast against a `?` that must equal it.
static SmallVector<Value> finish(ArrayRef<Tensor> results, TypeRange inferred,
                                 TypeRange declared) {
  SmallVector<Value> values;
  for (auto [result, exact, type] :
       llvm::zip_equal(results, inferred, declared)) {
    Sizes shape = result.getShape();
    for (auto [size, extent] :
         llvm::zip_equal(shape, cast<ShapedType>(exact).getShape()))
      if (ShapedType::isStatic(extent))
        size = extent;
    values.push_back(
        result.as(getElementTypeOrSelf(type)).expand(shape).get(type));
  }
  return values;
}

template <typename OpTy>
static FailureOr<SmallVector<Value>>
applyRule(OpTy op, OpBuilder &builder, Results (*rule)(Expansion &, OpTy)) {
  SmallVector<Type> inferred;
  if (failed(
          OpTy::inferReturnTypes(op->getContext(), op->getLoc(), op, inferred)))
    return failure();
  bool coarse = llvm::all_of(op->getResultTypes(), [](Type type) {
    return getElementTypeOrSelf(type).getIntOrFloatBitWidth() == 16;
  });
  Expansion e(op->getLoc(), builder);
  e.wide = getComputeType(op->getOperandTypes(), op->getResultTypes());
  e.approximate = coarse;
  return finish(rule(e, op), inferred, op->getResultTypes());
}

FailureOr<SmallVector<Value>> frit::unfuse::unfuseInChunks(GatedDeltaNetOp op,
                                                           OpBuilder &builder) {
  return applyRule<GatedDeltaNetOp>(op, builder, [](Expansion &e, auto own) {
    auto [y, state] = expandInChunks(e, own);
    return Results{y, state};
  });
}

namespace {
template <typename OpTy>
struct Rule : UnfusableOpInterface::ExternalModel<Rule<OpTy>, OpTy> {
  FailureOr<SmallVector<Value>> unfuse(Operation *op,
                                       OpBuilder &builder) const {
    return applyRule<OpTy>(cast<OpTy>(op), builder, expand);
  }
};
} // namespace

template <typename... Ops>
static void attachRules(MLIRContext &context) {
  (Ops::template attachInterface<Rule<Ops>>(context), ...);
}

void frit::registerUnfuseRules(DialectRegistry &registry) {
  registry.insert<FusedDialect, arith::ArithDialect, axis::AxisDialect,
                  math::MathDialect, pw::PwDialect, tensor::TensorDialect,
                  view::ViewDialect>();
  registry.addExtension(+[](MLIRContext *context, FusedDialect *) {
    attachRules<
#define GET_OP_LIST
#include "dialects/fused/FusedOps.cpp.inc"
        >(*context);
  });
}
