// Gives attention of a run-time head size the constant one that it needs to
// store no scores.
//
// The op becomes a copy for each of a few bounds, whose heads are padded with
// zeros to that bound, and a last copy for any size. The first copy that fits
// gets the whole batch at run time. The others get an empty one, and so take
// neither time nor memory.

#include "passes/unfuse/Passes.h"

#include "dialects/builder/Tensor.h"
#include "dialects/common/SizeHints.h"
#include "dialects/fused/FusedOps.h"
#include "dialects/view/ViewOps.h"
#include "passes/analysis/SizeAnalysis.h"
#include "passes/schedule/Schedules.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace frit::builder;

namespace frit {

#define GEN_PASS_DEF_BOUNDHEADSPASS
#include "passes/unfuse/Passes.h.inc"

/// The bound for a head without a hint.
static constexpr int64_t kUsualBound = 128;

/// The bounds that get a copy of `op`, in increasing order.
static SmallVector<int64_t, 2> chooseBounds(fused::AttentionOp op,
                                            SizeAnalysis &sizes) {
  constexpr int64_t kLeastBound = 16;
  IndexExpr depth = sizes.getShape(op.getQuery()).back();
  IndexExpr keyDepth = sizes.getShape(op.getKey()).back();
  IndexExpr head = max(keyDepth.getConstant() ? keyDepth : depth,
                       sizes.getShape(op.getValue()).back());
  int64_t likely = getLikelyValue(head).value_or(kUsualBound);
  if (head.getConstant() || likely > kLongestOnlineSide ||
      head.getInterval().low > kLongestOnlineSide ||
      getElementTypeOrSelf(op.getQuery()).isF64())
    return {};
  auto bound = int64_t(llvm::bit_ceil<uint64_t>(std::max(likely, kLeastBound)));
  if (bound == kLongestOnlineSide)
    return {bound};
  return {bound, kLongestOnlineSide};
}

namespace {
class HeadBounder {
public:
  explicit HeadBounder(fused::AttentionOp op);
  void run(ArrayRef<int64_t> bounds);

private:
  Tensor attend(Size rows, std::optional<int64_t> bound);

  fused::AttentionOp op;
  Expansion e;
  Tensor q, k, v;
  Size batch, depth, width;
  Value scale;
};
} // namespace

HeadBounder::HeadBounder(fused::AttentionOp op)
    : op(op), e(op.getLoc(), op), q(e(op.getQuery())), k(e(op.getKey())),
      v(e(op.getValue())), batch(merge(merge(q.size(0), k.size(0)), v.size(0))),
      depth(merge(q.size(3), k.size(3))), width(v.size(3)),
      scale(op.getDynamicScale()) {
  // The copies see parts of the operands, so these check the whole sizes.
  q = q.reshape({batch, q.size(1), q.size(2), depth});
  k = k.reshape({batch, k.size(1), k.size(2), depth});
  v = v.reshape(withExtent(v.getShape(), 0, batch));
  if (!scale && !op.getScale())
    scale = rsqrt(Scalar(e, depth.getValue(e)).to(e.getF32Type()));
}

/// A copy of the op for the first `rows` of the batch.
Tensor HeadBounder::attend(Size rows, std::optional<int64_t> bound) {
  auto take = [&](Tensor x) -> Value {
    x = x.narrow(0, 0, rows);
    if (bound)
      x = x.pad(3, 0, *bound - x.size(3))
              .expand(withExtent(x.getShape(), 3, *bound));
    return x;
  };
  auto takeScores = [&](Value operand) -> Value {
    if (!operand)
      return {};
    return e(operand)
        .expand({batch, q.size(1), q.size(2), k.size(2)})
        .narrow(0, 0, rows);
  };
  Sizes shape = {rows, q.size(1), q.size(2), bound ? *bound : width};
  Value query = take(q), key = take(k), value = take(v);
  Value bias = takeScores(op.getBias()), mask = takeScores(op.getMask());
  auto copy = fused::AttentionOp::create(
      e,
      RankedTensorType::get(getStaticSizes(shape),
                            getElementTypeOrSelf(op.getType())),
      query, key, value, bias, mask, scale, op.getScaleAttr(),
      op.getSoftcapAttr(), op.getCausalAttr(), op.getWindowAttr());
  Tensor result(e, copy, shape);
  return result.pad(3, 0, width - result.size(3));
}

void HeadBounder::run(ArrayRef<int64_t> bounds) {
  SmallVector<Tensor> parts;
  Size taken = 0;
  for (int64_t bound : bounds) {
    Size fits = max(min(bound + 1 - max(depth, width), 1), 0);
    parts.push_back(attend(batch * max(fits - taken, 0), bound));
    taken = fits;
  }
  parts.push_back(attend(batch * max(1 - taken, 0), std::nullopt));
  Tensor whole = concat(parts, 0).expand({batch, q.size(1), q.size(2), width});
  op.replaceAllUsesWith(whole.get(op.getType()));
  op.erase();
}

namespace {
struct BoundHeadsPass : impl::BoundHeadsPassBase<BoundHeadsPass> {
  using Base::Base;

  void runOnOperation() override {
    auto hasUnknownHead = [](fused::AttentionOp op) {
      auto isUnknown = [](Value x) {
        return cast<ShapedType>(x.getType()).isDynamicDim(3);
      };
      return (isUnknown(op.getQuery()) && isUnknown(op.getKey())) ||
             isUnknown(op.getValue());
    };
    auto ops = llvm::filter_to_vector(
        getOperation().getOps<fused::AttentionOp>(), hasUnknownHead);
    if (ops.empty())
      return markAllAnalysesPreserved();
    std::unique_ptr<SizeAnalysis> sizes = SizeAnalysis::run(getOperation());
    if (!sizes)
      return signalPassFailure();
    // All are planned first, since a rewrite outdates the sizes.
    auto plans = llvm::map_to_vector(
        ops, [&](fused::AttentionOp op) { return chooseBounds(op, *sizes); });
    for (auto [op, bounds] : llvm::zip_equal(ops, plans)) {
      if (bounds.empty())
        continue;
      if (remarks)
        emitRemark(op.getLoc(),
                   "gave this attention a copy for heads of at most ")
            << ArrayRef(bounds);
      HeadBounder(op).run(bounds);
    }
  }
};
} // namespace

} // namespace frit
