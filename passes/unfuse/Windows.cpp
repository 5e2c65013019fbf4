// Windows as views: a pad, and a `view.window` or a gather for each axis.

#include "passes/unfuse/Windows.h"

#include "mlir/Dialect/Utils/StaticValueUtils.h"

using namespace mlir;
using namespace frit::builder;

namespace frit::unfuse {

Sizes readList(Expansion &e, ArrayRef<int64_t> entries, ValueRange values,
               size_t count, int64_t fallback) {
  if (entries.empty())
    return Sizes(count, fallback);
  return getSizes(e, getMixedValues(entries, values, e));
}

Size Slide::countWindows(Size extent, bool ceil) const {
  // The last window starts at most this far beyond the end of the input.
  Size reach = high - getSpan();
  if (ceil)
    reach = min(reach + stride, 0) - 1;
  return (extent + (low + reach)) / stride + 1;
}

Tensor layAlong(const Tensor &vector, int64_t axis, int64_t rank) {
  if (!vector)
    return {};
  return vector.reshape(withAxis(Sizes(rank - 1, 1), axis, vector.size(0)));
}

Tensor countAlong(Expansion &e, int64_t rank, int64_t axis, Size count) {
  return iota(e, withAxis(Sizes(rank - 1, 1), axis, count), axis,
              e.getI64Type());
}

Tensor gatherTaps(const Tensor &x, int64_t axis, const Tensor &indices) {
  int64_t rank = x.getRank();
  Sizes shape = withAxis(x.getShape(), rank, indices.size(rank));
  Tensor source = x.unsqueeze(rank).expand(shape);
  shape[axis] = indices.size(axis);
  return source.gather(axis, indices.expand(shape).get());
}

/// `count` windows along one axis of `x`, which is padded to hold just those.
static Tensor unfoldAxis(const Tensor &x, const Slide &slide, Size count) {
  Expansion &e = x.getExpansion();
  int64_t axis = slide.axis, rank = x.getRank();
  int64_t stride = slide.stride.getStatic();
  int64_t dilation = slide.dilation.getStatic();
  bool hasStaticSteps = slide.stride.isStatic() && slide.dilation.isStatic();
  if (hasStaticSteps && slide.taps.isStatic())
    return x.window(axis, slide.taps.getStatic(), stride, dilation);

  // `view.window` needs a constant number of taps. Windows and taps can change
  // roles, which serves the gradient of a weight over images of any size.
  if (hasStaticSteps && count.isStatic()) {
    SmallVector<int64_t> order = llvm::to_vector(llvm::seq(rank + 1));
    std::swap(order[axis], order[rank]);
    return x.window(axis, count.getStatic(), dilation, stride).permute(order);
  }

  Sizes shape = withAxis(x.getShape(), rank, slide.taps);
  shape[axis] = count;
  Tensor window = iota(e, shape, axis, e.getI64Type());
  Tensor tap = iota(e, shape, rank, e.getI64Type());
  return gatherTaps(x, axis,
                    window * asIndex(e, slide.stride) +
                        tap * asIndex(e, slide.dilation));
}

Tensor unfold(Tensor x, ArrayRef<Slide> slides, ArrayRef<Size> counts,
              Scalar fill) {
  Sizes low(x.getRank(), 0), high = low;
  for (auto [slide, count] : llvm::zip_equal(slides, counts)) {
    Size covered = (count - 1) * slide.stride + slide.getSpan();
    low[slide.axis] = slide.low;
    high[slide.axis] = covered - slide.low - x.size(slide.axis);
  }
  x = x.pad(low, high, fill);
  for (auto [slide, count] : llvm::zip_equal(slides, counts))
    x = unfoldAxis(x, slide, count);
  return x;
}

} // namespace frit::unfuse
