// Attention as two contractions around a masked softmax.

#include "passes/unfuse/Rules.h"

#include <limits>

using namespace mlir;
using namespace frit::builder;
using namespace frit::fused;

namespace frit::unfuse {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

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
  Tensor rowMax = maximum(scores, axis);
  Tensor weights = exp(scores - select(equal(rowMax, -kInfinity), 0, rowMax));
  Tensor total = sum(weights, axis);
  return weights * select(equal(total, 0), 0, 1 / total);
}

Results expand(Expansion &e, AttentionOp op) {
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
  Tensor output = contract(weights, v, /*axis=*/2, /*batchRank=*/2)
                      .as(getResultElementType(op));
  if (heads == groups)
    return {output};
  return {output.reshape({output.size(0), heads, q.size(2), v.size(3)})};
}

} // namespace frit::unfuse
