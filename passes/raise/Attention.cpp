// The pattern of attention.

#include "passes/raise/Match.h"

#include "dialects/common/Verify.h"
#include "dialects/fused/FusedOps.h"
#include "dialects/view/ViewOps.h"
#include "passes/analysis/SizeAnalysis.h"
#include "passes/matching/Softmax.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::arith;

namespace frit::raising {

using matching::countPositions;

namespace {
struct Attention {
  bool matchOutput(const Element &y);
  bool matchMasked(const Element &scores);
  bool matchKeep(const Element &keep, int depth = 0);
  bool matchPositions(const Element &keep);
  bool matchBiased(const Element &scores);
  bool matchScaled(const Element &scores);
  Value build(Arranger &arrange, Type type) const;

  /// Query heads that share a key head differ in `member`.
  IndexExpr batch, group, member, query, key, feature, valueFeature;
  Index getScoreLabels() const { return {batch, group, member, query, key}; }
  Index getQueryLabels() const {
    return {batch, group, member, query, feature};
  }
  Index getKeyLabels() const { return {batch, group, key, feature}; }
  Index getValueLabels() const { return {batch, group, key, valueFeature}; }

  Element q, k, v, bias, mask;
  Scale scale;
  std::optional<double> softcap;
  bool causal = false;
  std::optional<int64_t> window;
};
} // namespace

/// The scores of which `weights` is the softmax along `label`.
static Element findScores(Element weights, IndexExpr label) {
  for (; weights; weights = weights.step()) {
    if (!isa<TensorType>(weights.value.getType()))
      continue;
    auto softmax = matching::matchSoftmax(weights.value, *weights.sizes);
    if (softmax && weights.index[softmax->axis] == label &&
        weights.sizes->getShape(weights.value)[softmax->axis] ==
            countPositions(label))
      return {softmax->scores, weights.index, weights.sizes};
  }
  return {};
}

bool Attention::matchOutput(const Element &y) {
  Product pv = matchProduct(y);
  if (!pv.lhs || y.index.size() < 2 || y.index.size() > 5)
    return false;
  key = pv.summed;
  Element scores = findScores(pv.lhs, key);
  if (!scores) {
    std::swap(pv.lhs, pv.rhs);
    scores = findScores(pv.lhs, key);
  }

  IndexExpr none = 0 * key;
  Index labels = y.index;
  valueFeature = labels.pop_back_val();
  query = labels.pop_back_val();
  member = labels.size() == 3 ? labels.pop_back_val() : none;
  group = labels.empty() ? none : labels.pop_back_val();
  batch = labels.empty() ? none : labels.pop_back_val();
  if (member == 0 && !variesWith(findOperand(pv.rhs, getValueLabels()), group))
    std::swap(group, member);
  v = findFactor(pv.rhs, getValueLabels());
  return v && scores && matchMasked(scores);
}

bool Attention::matchMasked(const Element &scores) {
  if (!scores.operand<SelectOp>(2).is(-std::numeric_limits<double>::infinity()))
    return matchBiased(scores);
  return matchKeep(scores.operand<SelectOp>(0)) &&
         matchBiased(scores.operand<SelectOp>(1));
}

bool Attention::matchKeep(const Element &keep, int depth) {
  constexpr int kDeepest = 2;
  Attention before = *this;
  if (matchPositions(keep) || (depth < kDeepest && keep.get<AndIOp>() &&
                               matchKeep(keep.operand<AndIOp>(0), depth + 1) &&
                               matchKeep(keep.operand<AndIOp>(1), depth + 1)))
    return true;
  *this = before;
  return !mask && (mask = findOperand(keep, getScoreLabels()));
}

bool Attention::matchPositions(const Element &keep) {
  IndexExpr low = evaluate(keep.operand<CmpIOp>(0)),
            high = evaluate(keep.operand<CmpIOp>(1));
  if (!low || !high)
    return false;
  using enum CmpIPredicate;
  CmpIPredicate predicate = keep.get<CmpIOp>().getPredicate();
  if (predicate == sge || predicate == sgt)
    std::swap(low, high);
  else if (predicate != sle && predicate != slt)
    return false;
  // A key is kept where this is not negative.
  IndexExpr margin = high - low - (predicate == slt || predicate == sgt);
  IndexExpr distance =
      query + countPositions(key) - countPositions(query) - key;
  if (margin == distance)
    return causal = true;
  std::optional<int64_t> reach = (margin + distance).getConstant();
  if (window || !reach || *reach < 0)
    return false;
  window = reach;
  return true;
}

bool Attention::matchBiased(const Element &scores) {
  if (!scores.get<AddFOp>())
    return matchScaled(scores);
  return llvm::any_of(std::array{1U, 0U}, [&](unsigned side) {
    bias = findOperand(scores.operand<AddFOp>(side), getScoreLabels());
    return bias && matchScaled(scores.operand<AddFOp>(1 - side));
  });
}

/// The x and the c of x · c or x / (1 / c), for a constant c; else x and 1.
static std::pair<Element, double> splitConstant(const Element &product) {
  if (std::optional<double> divisor = product.operand<DivFOp>(1).getConstant())
    return {product.operand<DivFOp>(0), 1 / *divisor};
  for (unsigned side : {1, 0})
    if (std::optional<double> factor =
            product.operand<MulFOp>(side).getConstant())
      return {product.operand<MulFOp>(1 - side), *factor};
  return {product, 1};
}

bool Attention::matchScaled(const Element &scores) {
  auto [rest, factor] = splitConstant(scores);
  softcap.reset();
  if (Element argument = rest.operand<math::TanhOp>()) {
    auto [uncapped, inverse] = splitConstant(argument);
    if (!(factor > 0 && std::abs(factor * inverse - 1) < 1e-6))
      return false;
    softcap = factor;
    std::tie(rest, factor) = splitConstant(uncapped);
  }

  // A scale that is known only at run time is a scalar, or the default.
  Element other;
  if (Element bare = rest.besides<MulFOp>([&](const Element &side) {
        other = side;
        return !matchProduct(side).lhs;
      }))
    rest = bare;
  else
    other = {};
  Product product = matchProduct(rest);
  if (!product.lhs || !std::isfinite(factor) || (other && factor != 1))
    return false;
  feature = product.summed;
  scale = {};
  if (!other) {
    scale.number = Builder(rest.value.getContext()).getF64FloatAttr(factor);
  } else if (!isCount(other.operand<math::RsqrtOp>(),
                      countPositions(feature))) {
    std::optional<Scale> given = matchScale(other);
    if (!given)
      return false;
    scale = *given;
  }

  if (!findFactor(product.lhs, getQueryLabels()) ||
      !findFactor(product.rhs, getKeyLabels()))
    std::swap(product.lhs, product.rhs);
  q = findFactor(product.lhs, getQueryLabels());
  k = findFactor(product.rhs, getKeyLabels());
  return q && k &&
         getElementTypeOrSelf(q.value) == getElementTypeOrSelf(v.value);
}

Value Attention::build(Arranger &arrange, Type type) const {
  Expansion &e = arrange.e;
  auto byHead = [&](const Element &operand, Index labels) -> Value {
    if (group == 0 || member == 0) {
      labels.erase(labels.begin() + (member == 0 ? 2 : 1));
      return &operand == &q ? arrange(operand, labels)
                            : arrange.broadcast(operand, labels);
    }
    if (!operand)
      return nullptr;
    Tensor tensor = e(arrange(operand, labels));
    if (variesWith(operand, group) != variesWith(operand, member)) {
      Sizes sizes = tensor.getShape();
      llvm::copy(arrange.getSizes({group, member}), sizes.begin() + 1);
      tensor = tensor.expand(sizes);
    }
    return tensor.flatten(1);
  };
  Values operands = {byHead(q, getQueryLabels()), arrange(k, getKeyLabels()),
                     arrange(v, getValueLabels()),
                     byHead(bias, getScoreLabels()),
                     byHead(mask, getScoreLabels())};
  SmallVector<int64_t> shape(getStaticShape(operands[0]));
  shape.back() = getStaticShape(operands[2]).back();
  return fused::AttentionOp::create(
      e, cast<ShapedType>(type).clone(shape), operands[0], operands[1],
      operands[2], operands[3], operands[4], scale.value, scale.number,
      softcap ? e.getF64FloatAttr(*softcap) : nullptr,
      causal ? e.getUnitAttr() : nullptr,
      window ? e.getI64IntegerAttr(*window) : nullptr);
}

std::optional<Match> matchAttention(const Element &y) {
  Attention a;
  if (!a.matchOutput(y))
    return std::nullopt;
  return Match{{a.q, a.k, a.v, a.bias, a.mask},
               [=](Arranger &arrange, TypeRange types) {
                 Tensor output = arrange.e(a.build(arrange, types[0]));
                 if (y.index.size() != 4)
                   output = output.reshape(arrange.getSizes(y.index));
                 return Values{output.get(types[0])};
               }};
}

} // namespace frit::raising
