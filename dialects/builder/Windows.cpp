// Windows as views: a pad, and a `view.window` or a gather for each axis. Their
// transpose is views and a short sum.

#include "dialects/builder/Windows.h"

#include "mlir/Dialect/Utils/StaticValueUtils.h"

#include <numeric>

using namespace mlir;

namespace frit::builder {

Sizes readList(Expansion &e, ArrayRef<int64_t> entries, ValueRange values,
               size_t count, int64_t fallback) {
  if (entries.empty())
    return Sizes(count, fallback);
  SmallVector<OpFoldResult> mixed = getMixedValues(entries, values, e);
  (void)foldDynamicIndexList(mixed, /*onlyNonNegative=*/true,
                             /*onlyNonZero=*/true);
  return getSizes(e, mixed);
}

Size Slide::countWindows(Size extent, bool ceil) const {
  // The last window starts at most this far beyond the end of the input.
  Size reach = high - getSpan();
  if (ceil)
    reach = min(reach + stride, 0) - 1;
  return (extent + (low + reach)) / stride + 1;
}

SmallVector<size_t> orderByGrowth(size_t count,
                                  function_ref<bool(size_t)> grows) {
  auto order = llvm::filter_to_vector(llvm::seq(count), std::not_fn(grows));
  llvm::append_range(
      order, llvm::make_filter_range(llvm::reverse(llvm::seq(count)), grows));
  return order;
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

/// Any steps, even those known only at run time, allow a scatter.
static Tensor foldByScatter(Tensor patches, ArrayRef<Slide> slides,
                            ArrayRef<Size> extents) {
  Expansion &e = patches.getExpansion();
  int64_t rank = patches.getRank() - std::ssize(slides);
  for (auto [slide, extent] : llvm::zip_equal(slides, extents)) {
    int64_t axis = slide.axis;
    patches = patches.moveAxis(rank, axis + 1);
    Size covered = patches.size(axis) * slide.stride + slide.getSpan();
    auto count = [&](int64_t k) {
      return iota(e, patches.getShape(), k, e.getI64Type());
    };
    Tensor places = count(axis) * asIndex(e, slide.stride) +
                    count(axis + 1) * asIndex(e, slide.dilation);
    Tensor updates = patches.flatten(axis);
    patches =
        e.constant(0, updates.getDType())
            .expand(withExtent(updates.getShape(), axis, covered))
            .scatter(axis, places.flatten(axis).get(), updates, Combiner::Sum)
            .pad(axis, 0 - slide.low, extent + slide.low - covered);
  }
  return patches;
}

/// Each slide has a stride s or a dilation d, but not both. With the taps
/// numbered j·s + r, place q·s + r sums the taps (j, r) of the windows q − j·d.
static Tensor foldByViews(Tensor x, ArrayRef<Slide> slides,
                          ArrayRef<Size> extents) {
  int64_t rank = x.getRank() - std::ssize(slides);
  SmallVector<int64_t> terms;
  for (auto [slide, extent] : llvm::zip_equal(slides, extents)) {
    int64_t axis = slide.axis, last = x.getLastAxis();
    int64_t s = slide.stride.getStatic(), d = slide.dilation.getStatic();
    int64_t count = llvm::divideCeilSigned(slide.taps.getStatic(), s);
    int64_t taps = terms.emplace_back(rank + std::ssize(terms));
    Size rows = max(ceilDiv(extent + slide.low, s), 1);
    Sizes low(x.getRank(), 0), high = low;
    low[axis] = (count - 1) * d;
    high[axis] = rows - x.size(axis);
    high[taps] = count * s - slide.taps;
    x = x.pad(low, high).split(taps, count, s).flip(taps);

    // Tap j is needed in window j alone: the diagonal of those two axes.
    SmallVector<int64_t> order = llvm::to_vector(llvm::seq(last + 2));
    order[taps + 1] = last + 2;
    order.insert(order.begin() + axis + 1, taps + 1);
    Sizes shape = withoutAxis(x.getShape(), taps + 1);
    shape[axis] = rows * s;
    shape[taps] = count * count;
    x = x.window(axis, count, 1, d).permute(order).reshape(shape);
    x = x.narrow(taps, 0, count, count + 1)
            .pad(axis, 0 - slide.low, extent + slide.low - rows * s);
  }
  return sumOut(x, terms);
}

Tensor fold(const Tensor &patches, ArrayRef<Slide> slides,
            ArrayRef<Size> extents) {
  int64_t rank = patches.getRank() - std::ssize(slides);
  SmallVector<Slide> dense(slides);
  Sizes places(extents), gaps;
  SmallVector<int64_t> order = llvm::to_vector(llvm::seq(patches.getRank()));
  for (auto [k, slide] : llvm::enumerate(dense)) {
    if (!slide.stride.isStatic() || !slide.dilation.isStatic() ||
        !slide.taps.isStatic() || slide.taps == 0)
      return foldByScatter(patches, slides, extents);
    if (slide.taps == 1)
      slide.dilation = 1;
    // Steps with a common divisor leave gaps, which are put in afterwards.
    Size gap = gaps.emplace_back(
        std::gcd(slide.stride.getStatic(), slide.dilation.getStatic()));
    slide.stride = slide.stride / gap;
    slide.dilation = slide.dilation / gap;
    if (slide.stride != 1 && slide.dilation != 1)
      return foldByScatter(patches, slides, extents);
    if (gap != 1)
      places[k] = max(ceilDiv(places[k] + std::exchange(slide.low, 0), gap), 0);

    // A few long windows sum fewer terms if windows and taps change roles.
    Size windows = patches.size(slide.axis);
    if (windows.isStatic() && windows != 0 &&
        ceilDiv(windows, slide.dilation).getStatic() <
            ceilDiv(slide.taps, slide.stride).getStatic()) {
      std::swap(order[slide.axis], order[rank + k]);
      std::swap(slide.stride, slide.dilation);
      slide.taps = windows;
    }
  }
  Tensor y = foldByViews(patches.permute(order), dense, places);
  for (auto [slide, extent, gap] : llvm::zip_equal(slides, extents, gaps)) {
    if (gap == 1)
      continue;
    y = y.dilate(slide.axis, gap);
    y = y.pad(slide.axis, 0 - slide.low,
              extent + slide.low - y.size(slide.axis));
  }
  return y;
}

} // namespace frit::builder
