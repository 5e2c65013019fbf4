// The patterns of the norms, softmax, swiglu and the linear layers.

#include "passes/raise/Match.h"

#include "dialects/fused/FusedOps.h"
#include "passes/analysis/SizeAnalysis.h"
#include "passes/matching/Softmax.h"

#include "mlir/Dialect/Math/IR/Math.h"

#include <numbers>

using namespace mlir;
using namespace mlir::arith;
using namespace frit::fused;

namespace frit::raising {

using matching::countPositions;
using matching::matchQuotient;

static auto equals(double number) {
  return [=](const Element &element) { return element.is(number); };
}

/// Whether a constant is `number`, to the digits that people write.
static auto isNear(double number) {
  return [=](const Element &element) {
    return element.is(number) ||
           std::abs(element.getConstant().value_or(0) / number - 1) < 1e-7;
  };
}

/// An operand that repeats along some of `labels`, as a bias or a gain does.
static Element findBroadcast(const Element &element,
                             ArrayRef<IndexExpr> labels) {
  Element operand = findOperand(element, labels);
  bool repeats = llvm::any_of(labels, [&](IndexExpr label) {
    return label != 0 && !variesWith(operand, label);
  });
  bool isOneRow = llvm::all_of(labels.drop_back(),
                               [](IndexExpr label) { return label == 0; });
  return repeats || isOneRow ? operand : Element();
}

/// Matches `inner(x)`, or else `inner(x) op operand` with a broadcast operand.
template <typename OpTy>
static bool peel(const Element &element, ArrayRef<IndexExpr> labels,
                 Element &operand, function_ref<bool(const Element &)> inner) {
  operand = {};
  if (inner(element))
    return true;
  for (unsigned side : {1, 0}) {
    operand = findBroadcast(element.operand<OpTy>(side), labels);
    if (operand && inner(element.operand<OpTy>(1 - side)))
      return true;
  }
  operand = {};
  return false;
}

//===----------------------------------------------------------------------===//
// Activations
//===----------------------------------------------------------------------===//

/// The x of 1 + exp(−x).
static Element matchLogisticDivisor(const Element &divisor) {
  return divisor.besides<AddFOp>(equals(1))
      .operand<math::ExpOp>()
      .operand<NegFOp>();
}

static Element matchSilu(const Element &y) {
  auto [x, divisor] = matchQuotient(y);
  return x.is(matchLogisticDivisor(divisor)) ? x : Element();
}

/// The factors of a product of a few, in any grouping.
static SmallVector<Element, 0> getFactors(const Element &product,
                                          int depth = 3) {
  if (depth == 0 || !product.get<MulFOp>())
    return {product};
  SmallVector<Element, 0> factors =
      getFactors(product.operand<MulFOp>(0), depth - 1);
  factors.append(getFactors(product.operand<MulFOp>(1), depth - 1));
  return factors;
}

/// Removes a factor that `fits`, and says whether there was one.
static bool take(SmallVectorImpl<Element> &factors,
                 function_ref<bool(const Element &)> fits) {
  Element *found = llvm::find_if(factors, fits);
  if (found == factors.end())
    return false;
  factors.erase(found);
  return true;
}

static bool isGeluTanhArgument(const Element &argument, const Element &x) {
  using std::numbers::inv_sqrtpi, std::numbers::sqrt2;
  auto isX = [&](const Element &other) { return other.is(x); };
  SmallVector<Element, 0> cubic =
      getFactors(argument.besides<MulFOp>(isNear(sqrt2 * inv_sqrtpi))
                     .besides<AddFOp>(isX));
  return take(cubic, isNear(0.044715)) && cubic.size() == 3 &&
         llvm::all_of(cubic, isX);
}

static std::pair<Element, Activation> matchGelu(const Element &y) {
  using std::numbers::sqrt2;
  SmallVector<Element, 0> factors = getFactors(y, 2);
  if (factors.size() != 3 || !take(factors, equals(0.5)))
    return {};
  for (unsigned side : {0, 1}) {
    Element x = factors[side],
            step = factors[1 - side].besides<AddFOp>(equals(1));
    Element scaled = step.operand<math::ErfOp>();
    if (scaled.besides<MulFOp>(isNear(sqrt2 / 2)).is(x) ||
        (isNear(sqrt2)(scaled.operand<DivFOp>(1)) &&
         scaled.operand<DivFOp>(0).is(x)))
      return {x, Activation::Gelu};
    if (isGeluTanhArgument(step.operand<math::TanhOp>(), x))
      return {x, Activation::GeluTanh};
  }
  return {};
}

/// The argument of an activation that layers use, or null; and its kind.
static std::pair<Element, Activation> matchActivation(const Element &y) {
  if (Element x = y.besides<MaximumFOp>(equals(0)))
    return {x, Activation::Relu};
  if (Element x = y.operand<math::TanhOp>())
    return {x, Activation::Tanh};
  if (Element x = matchSilu(y))
    return {x, Activation::Silu};
  if (y.operand<DivFOp>(0).is(1))
    return {matchLogisticDivisor(y.operand<DivFOp>(1)), Activation::Sigmoid};
  return matchGelu(y);
}

std::optional<Match> matchSwiglu(const Element &y) {
  if (y.index.empty())
    return std::nullopt;
  IndexExpr half = countPositions(y.index.back());
  // A run-time width is known to be even only by a check.
  IndexExpr whole = 2 * half;
  for (const SizeAnalysis::Requirement &check : y.sizes->getRequirements())
    if (check.equal && check.rhs == 2 * half && check.lhs / 2 == half)
      whole = check.lhs;
  // The tensor, twice as wide, that an element is read from at `offset`.
  auto findHalf = [&](Element element, IndexExpr offset) -> Value {
    Index index = y.index;
    index.back() = index.back() + offset;
    Shape shape = y.sizes->getShape(y.value);
    shape.back() = whole;
    Value found;
    for (; element && !element.value.getDefiningOp<TruncFOp>();
         element = element.step())
      if (element.index == index && !holdsFp8(element.value) &&
          y.sizes->getShape(element.value) == shape)
        found = element.value;
    return found;
  };
  for (unsigned side : {0, 1}) {
    Element gate = matchSilu(y.operand<MulFOp>(side)),
            up = y.operand<MulFOp>(1 - side);
    for (bool gateFirst : {false, true}) {
      Value x = findHalf(gateFirst ? gate : up, 0 * half);
      if (x && x == findHalf(gateFirst ? up : gate, half))
        return Match{{{x, {}}}, [=](Arranger &arrange, TypeRange types) {
                       return Values{
                           SwigluOp::create(arrange.e, types[0], x, gateFirst)};
                     }};
    }
  }
  return std::nullopt;
}

std::optional<Match> matchSoftmax(const Element &y) {
  auto softmax = matching::matchSoftmax(y.value, *y.sizes);
  if (!softmax || softmax->zeroesMaskedRows)
    return std::nullopt;
  Element x = findWhole({softmax->scores, y.index, y.sizes}, y.index);
  if (!x)
    return std::nullopt;
  return Match{{x}, [=](Arranger &arrange, TypeRange types) {
                 return Values{SoftmaxOp::create(
                     arrange.e, types[0], arrange(x, y.index), softmax->axis)};
               }};
}

//===----------------------------------------------------------------------===//
// Norms
//===----------------------------------------------------------------------===//

/// What `mean` is the mean of, along `label`.
static Element matchMean(const Element &mean, IndexExpr label) {
  IndexExpr count = countPositions(label);
  auto [total, divisor] = matchQuotient(mean);
  if (!isCount(divisor, count))
    total =
        count.getConstant()
            ? mean.besides<MulFOp>(equals(1.0 / double(*count.getConstant())))
            : Element();
  return total.reduced(Combiner::Sum, label);
}

/// The x and the ε of x / √(mean(x²) + ε).
static std::pair<Element, double> matchNormalized(const Element &y,
                                                  IndexExpr label) {
  auto [x, root] = matchQuotient(y);
  Element variance = root.operand<math::SqrtOp>();
  for (unsigned side : {0, 1}) {
    if (Element under = y.operand<MulFOp>(side).operand<math::RsqrtOp>()) {
      x = y.operand<MulFOp>(1 - side);
      variance = under;
    }
  }
  double eps = 0;
  if (Element bare = variance.besides<AddFOp>([&](const Element &term) {
        eps = term.getConstant().value_or(-1);
        return eps >= 0 && std::isfinite(eps);
      }))
    variance = bare;
  else
    eps = 0;
  Element square = matchMean(variance, label);
  bool fits =
      square.operand<math::PowFOp>(1).is(2)
          ? square.operand<math::PowFOp>(0).is(x)
          : square.operand<MulFOp>(0).is(x) && square.operand<MulFOp>(1).is(x);
  return {fits ? x : Element(), eps};
}

template <typename PlainOp, typename ResidualOp>
static Values buildNorm(Expansion &e, TypeRange types, ArrayRef<Value> operands,
                        FloatAttr eps) {
  auto [x, residual, bias, gamma, beta] =
      std::tie(operands[0], operands[1], operands[2], operands[3], operands[4]);
  if (!residual)
    return {PlainOp::create(e, types[0], x, gamma, beta, eps)};
  bool withSum = types.size() == 2;
  return ResidualOp::create(e, types[0], withSum ? types[1] : Type(), x,
                            residual, bias, gamma, beta, eps,
                            withSum ? e.getUnitAttr() : nullptr)
      .getResults();
}

std::optional<Match> matchNorm(const Element &y, bool centred, bool residual) {
  const Index &labels = y.index;
  Element x, gamma, beta, other, bias;
  double eps = 0;
  auto normalized = [&](const Element &element) {
    std::tie(x, eps) = matchNormalized(element, labels.back());
    return bool(x);
  };
  auto scaled = [&](const Element &element) {
    return peel<MulFOp>(element, labels, gamma, normalized);
  };
  if (labels.empty() || !peel<AddFOp>(y, labels, beta, scaled))
    return std::nullopt;
  if (centred) {
    Element terms = matchMean(x.operand<SubFOp>(1), labels.back());
    x = terms.is(x.operand<SubFOp>(0)) ? terms : Element();
  }
  if (!(x = findWhole(x, labels)))
    return std::nullopt;

  Element sum = x;
  auto added = [&](const Element &element) {
    x = findWhole(element.operand<AddFOp>(0), labels);
    other = findWhole(element.operand<AddFOp>(1), labels);
    // An expanded bias has all of the labels too.
    auto isWhole = [&](const Element &term) {
      return term && findOperand(term, labels).value == term.value;
    };
    return isWhole(x) && isWhole(other);
  };
  if (residual && !peel<AddFOp>(sum, labels, bias, added))
    return std::nullopt;

  auto build = [=](Arranger &arrange, TypeRange types) {
    Values operands = {arrange(x, labels), arrange(other, labels),
                       arrange.broadcast(bias, labels),
                       arrange.broadcast(gamma, labels),
                       arrange.broadcast(beta, labels)};
    FloatAttr number = arrange.e.getF64FloatAttr(eps);
    return centred ? buildNorm<LayerNormOp, ResidualLayerNormOp>(
                         arrange.e, types, operands, number)
                   : buildNorm<RmsNormOp, ResidualRmsNormOp>(arrange.e, types,
                                                             operands, number);
  };
  return Match{{x, other, bias, gamma, beta},
               build,
               residual && sum.index == labels ? sum.value : nullptr};
}

//===----------------------------------------------------------------------===//
// Linear layers
//===----------------------------------------------------------------------===//

namespace {
/// x·W, with the labels of the axes of each.
struct Linear {
  Element x, w;
  Index xLabels, wLabels;
  /// x as the product reads it.
  Element read;

  explicit operator bool() const { return x && w; }
};
} // namespace

static Linear matchLinear(const Element &y, ArrayRef<IndexExpr> labels,
                          IndexExpr summed = {}) {
  Product product = matchProduct(y, summed);
  if (!product.lhs || labels.empty())
    return {};
  Index xLabels(labels), wLabels = {product.summed, labels.back()};
  xLabels.back() = product.summed;
  if (!findFactor(product.rhs, wLabels) || !findFactor(product.lhs, xLabels))
    std::swap(product.lhs, product.rhs);
  return {findFactor(product.lhs, xLabels), findFactor(product.rhs, wLabels),
          xLabels, wLabels, product.lhs};
}

std::optional<Match> matchMatmulBiasAct(const Element &y) {
  auto [argument, kind] = matchActivation(y);
  std::optional<Activation> act = argument ? std::optional(kind) : std::nullopt;
  Linear linear;
  Element bias;
  if (y.index.empty() ||
      !peel<AddFOp>(act ? argument : y, y.index, bias,
                    [&](const Element &product) {
                      return bool(linear = matchLinear(product, y.index));
                    }))
    return std::nullopt;
  return Match{{linear.x, linear.w, bias},
               [=](Arranger &arrange, TypeRange types) {
                 Values operands = {arrange(linear.x, linear.xLabels),
                                    arrange(linear.w, linear.wLabels),
                                    arrange.broadcast(bias, y.index)};
                 MLIRContext *context = arrange.e.getContext();
                 return Values{MatmulBiasActOp::create(
                     arrange.e, types[0], operands[0], operands[1], operands[2],
                     act ? ActivationAttr::get(context, *act) : nullptr)};
               }};
}

std::optional<Match> matchLoraMatmul(const Element &y) {
  for (unsigned side : {0, 1}) {
    Linear base = matchLinear(y.operand<AddFOp>(side), y.index);
    Element update = y.operand<AddFOp>(1 - side);
    std::optional<Scale> found;
    if (Element bare = update.besides<MulFOp>([&](const Element &factor) {
          return (found = matchScale(factor)).has_value();
        }))
      update = bare;
    Scale scale = found.value_or(Scale());
    Linear up = matchLinear(update, y.index);
    if (!base || !up)
      continue;
    Linear down = matchLinear(up.read, up.xLabels, base.wLabels.front());
    auto getType = [](const Element &e) {
      return getElementTypeOrSelf(e.value);
    };
    if (!down || !down.x.is(base.x) || getType(down.w) != getType(base.x) ||
        getType(up.w) != getType(base.x))
      continue;
    return Match{{base.x, down.x, base.w, down.w, up.w},
                 [=](Arranger &arrange, TypeRange types) {
                   Values operands = {arrange(base.x, base.xLabels),
                                      arrange(base.w, base.wLabels),
                                      arrange(down.w, down.wLabels),
                                      arrange(up.w, up.wLabels)};
                   return Values{LoraMatmulOp::create(
                       arrange.e, types[0], operands[0], operands[1],
                       operands[2], operands[3], scale.value, scale.number)};
                 }};
  }
  return std::nullopt;
}

} // namespace frit::raising
