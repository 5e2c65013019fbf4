// The recurrences as scans that take one step at a time.

#include "passes/unfuse/Rules.h"

using namespace mlir;
using namespace frit::builder;
using namespace frit::fused;

namespace frit::unfuse {

/// The state that a recurrence starts from.
template <typename OpTy>
static Tensor getInitialState(Expansion &e, OpTy op, ArrayRef<Size> shape) {
  if (op.getInitialState())
    return e(op.getInitialState());
  return e.constant(0).expand(shape);
}

Results expand(Expansion &e, SelectiveScanOp op) {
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

Results expand(Expansion &e, GatedDeltaNetOp op) {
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
        m = multiplyAdd(k, d.unsqueeze(2), m).keep();
        return {(sumOut(q * m, 2) * scale).as(getResultElementType(op)), m};
      });
  return {y, state};
}

} // namespace frit::unfuse
