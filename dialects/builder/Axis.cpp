// Reductions, contractions, scatters and sorts of tensors.

#include "dialects/builder/Tensor.h"

#include "dialects/axis/AxisOps.h"
#include "dialects/common/Verify.h"

using namespace mlir;

namespace frit::builder {

/// The combiner that does the work of `combiner` on elements of `type`.
static Combiner adapt(Combiner combiner, DType type) {
  using enum Combiner;
  if (type.type.isInteger(1) && combiner == Max)
    return Any;
  if (type.type.isInteger(1) && (combiner == Min || combiner == Product))
    return All;
  if (!type.isUnsigned || type.isFloat())
    return combiner;
  return symbolizeCombiner("u" + stringifyCombiner(combiner).str())
      .value_or(combiner);
}

/// Converts `x` to `type`, where an axis op would extend its sign.
static Tensor zeroExtend(const Tensor &x, DType type) {
  DType own = x.getDType();
  return own.isUnsigned || own.type.isInteger(1) ? x.as(type) : x;
}

Tensor reduce(Combiner combiner, const Tensor &x, Axes axes, DType type) {
  Expansion &e = x.getExpansion();
  bool isPosition = yieldsPosition(combiner);
  if (!type.type)
    type = isPosition ? e.getI64Type() : e.widen(x.getDType());
  Tensor input = isPosition ? x : zeroExtend(x, type);
  // No combiner finds a position among booleans.
  if (isPosition && x.getDType().type.isInteger(1))
    input = x.as(e.getI8Type());
  combiner = adapt(combiner, {input.getDType().type, x.getDType().isUnsigned});
  auto op = axis::ReduceOp::create(e, combiner, input.get(), axes, type.type);
  return {e, op.getResult(0), x.getExtents(getOtherAxes(x.getRank(), axes)),
          type.isUnsigned};
}

Tensor sumOut(const Tensor &x, Axes axes) {
  return axes.empty() ? x : reduce(Combiner::Sum, x, axes);
}

Tensor maximum(const Tensor &x, Axes axes) {
  return reduce(Combiner::Max, x, axes).unsqueeze(axes);
}

Tensor sum(const Tensor &x, Axes axes) {
  return sumOut(x, axes).unsqueeze(axes);
}

Tensor mean(const Tensor &x, Axes axes) {
  Expansion &e = x.getExpansion();
  Tensor count = product(x.getExtents(axes)).toScalar(e, e.widen(x.getDType()));
  return sum(x, axes) / count;
}

Tensor contract(const Tensor &a, const Tensor &b, const AxisPairs &batch,
                const AxisPairs &over, DType type) {
  Expansion &e = a.getExpansion();
  if (!type.type)
    type = e.widen(a.getDType());
  Value lhs = zeroExtend(a, type), rhs = zeroExtend(b, type);
  auto op = axis::ContractOp::create(e, lhs, rhs, batch.lhs, batch.rhs,
                                     over.lhs, over.rhs, type.type);
  if (e.tf32)
    op->setAttr(kTf32Attr, e.getUnitAttr());
  Sizes shape = a.getExtents(batch.lhs);
  shape.append(a.getExtents(op.getLhsFree()));
  shape.append(b.getExtents(op.getRhsFree()));
  return {e, op, shape, type.isUnsigned};
}

Tensor contract(const Tensor &a, const Tensor &b, int64_t axis,
                int64_t batchRank) {
  SmallVector<int64_t> batch = getOtherAxes(batchRank, {});
  return contract(a, b, {batch, batch}, {{a.getLastAxis()}, {axis}});
}

Tensor Tensor::scatter(Axes axes, ValueRange indices, const Tensor &updates,
                       std::optional<Combiner> combiner) const {
  Expansion &e = getExpansion();
  if (combiner)
    combiner = adapt(*combiner, getDType());
  Value dest = get();
  return {e, axis::ScatterOp::create(e, dest, indices, axes, updates, combiner),
          getShape(), getDType().isUnsigned};
}

Sorted sort(const Tensor &x, int64_t axis, bool descending,
            std::optional<Size> first, DType positionType) {
  Expansion &e = x.getExpansion();
  DType type = x.getDType();
  Value input = x.get();
  auto op = axis::SortOp::create(
      e, input, axis, first ? first->get(e) : OpFoldResult(), descending,
      type.isUnsigned && !type.isFloat(),
      positionType.type ? positionType.type : e.getI64Type());
  Sizes shape = withExtent(x.getShape(), axis, first.value_or(x.size(axis)));
  return {{e, op.getValues(), shape, type.isUnsigned},
          {e, op.getPositions(), shape}};
}

Tensor inverseRoot(Expansion &e, Size size) {
  if (size.isStatic())
    return 1 / std::sqrt(static_cast<double>(size.getStatic()));
  return rsqrt(size.toScalar(e, e.wide));
}

} // namespace frit::builder
