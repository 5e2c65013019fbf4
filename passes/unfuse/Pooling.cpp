// Pooling as reductions over windows.

#include "dialects/builder/Phases.h"
#include "dialects/common/Verify.h"
#include "passes/unfuse/Rules.h"

#include <cmath>

using namespace mlir;
using namespace frit::builder;
using namespace frit::fused;

namespace frit::unfuse {

/// The axes of `patches` after those of the tensor `x` that it was cut from.
static SmallVector<int64_t> getTapAxes(const Tensor &patches, const Tensor &x) {
  return llvm::to_vector(llvm::seq(x.getRank(), patches.getRank()));
}

//===----------------------------------------------------------------------===//
// Sliding windows
//===----------------------------------------------------------------------===//

template <typename OpTy>
static SmallVector<Slide> readWindows(Expansion &e, OpTy op, const Tensor &x) {
  Sizes taps = readList(e, op.getStaticWindow(), op.getWindow());
  return readSlides(
      e, op, getAxesOrLast(op.getAxes(), taps.size(), x.getRank()), taps);
}

static Sizes countWindows(const Tensor &x, ArrayRef<Slide> slides, bool ceil) {
  return llvm::map_to_vector<5>(slides, [&](const Slide &slide) {
    return slide.countWindows(x.size(slide.axis), ceil);
  });
}

/// The index of each window's first tap. `pooled` has an element a window.
static Tensor getStarts(const Tensor &pooled, const Slide &slide) {
  Expansion &e = pooled.getExpansion();
  Tensor window =
      countAlong(e, pooled.getRank(), slide.axis, pooled.size(slide.axis));
  return window * asIndex(e, slide.stride) - asIndex(e, slide.low);
}

/// How many taps lie before the index `end`, in the windows at `starts`, if the
/// windows had taps without end.
static Tensor countTapsBefore(Size end, const Tensor &starts,
                              const Slide &slide) {
  Expansion &e = starts.getExpansion();
  Tensor distance = asIndex(e, end + (slide.dilation - 1)) - starts;
  return max(distance / asIndex(e, slide.dilation), 0);
}

static double getLowest(DType type) {
  if (type.isFloat())
    return -INFINITY;
  int width = int(type.type.getIntOrFloatBitWidth());
  return type.isUnsigned ? 0 : -std::ldexp(1, width - 1);
}

/// Turns each window's `winner`, a row-major position among its taps, into a
/// position in `x`.
static Tensor locate(Tensor winner, const Tensor &x, ArrayRef<Slide> slides) {
  Expansion &e = x.getExpansion();
  Tensor position;
  Size pitch = 1;
  for (const Slide &slide : llvm::reverse(slides)) {
    Tensor starts = getStarts(winner, slide), taps = asIndex(e, slide.taps);
    // The padding wins only if every element is at the lowest value too, and
    // then the first tap after the padding stands in for it.
    Tensor tap = max(winner % taps, countTapsBefore(0, starts, slide));
    position = position +
               (starts + tap * asIndex(e, slide.dilation)) * asIndex(e, pitch);
    winner = winner / taps;
    pitch = pitch * x.size(slide.axis);
  }
  return position;
}

Results expand(Expansion &e, MaxPoolOp op) {
  Tensor x = e(op.getInput(), op.getIsUnsigned());
  SmallVector<Slide> slides = readWindows(e, op, x);
  Tensor patches = unfold(x, slides, countWindows(x, slides, op.getCeil()),
                          getLowest(x.getDType()));
  SmallVector<int64_t> taps = getTapAxes(patches, x);
  Tensor maxima = reduce(Combiner::Max, patches, taps, x.getDType());
  if (!op.getWithPositions())
    return {maxima};
  return {maxima, locate(reduce(Combiner::ArgMax, patches, taps), x, slides)};
}

/// Divides each element of `pooled` by the count of its window. The windows
/// slide over the extents `whole`.
static Tensor divideByCounts(AveragePoolOp op, const Tensor &pooled,
                             ArrayRef<Slide> slides, ArrayRef<Size> whole) {
  Expansion &e = pooled.getExpansion();
  DType type = e.widen(pooled.getDType());
  if (std::optional<int64_t> divisor = op.getDivisor())
    return pooled / Size(*divisor).toScalar(e, type);

  Tensor count;
  for (auto [slide, extent] : llvm::zip_equal(slides, whole)) {
    Tensor starts = getStarts(pooled, slide), taps = asIndex(e, slide.taps);
    if (!op.getCountPadding()) {
      Tensor end = min(countTapsBefore(extent, starts, slide), taps);
      taps = max(end - countTapsBefore(0, starts, slide), 0);
    } else if (op.getCeil()) {
      taps = min(countTapsBefore(extent + slide.high, starts, slide), taps);
    }
    count = count * taps;
  }
  return pooled / count.to(type);
}

/// Gives each position the sum of the `shares` of the windows that hold it.
static Tensor spread(const Tensor &shares, ArrayRef<Slide> slides,
                     ArrayRef<Size> whole) {
  SmallVector<SpacedSlide> spaced;
  for (auto [slide, extent] : llvm::zip_equal(slides, whole)) {
    Slide reversed = slide;
    reversed.low = slide.getSpan() - 1 - slide.low;
    reversed.stride = 1;
    spaced.push_back({reversed, slide.stride, extent, ~slide.axis});
  }
  Factor x = {shares, getOtherAxes(shares.getRank(), {})};
  return convolve(x, {}, spaced, {},
                  shares.getExpansion().widen(shares.getDType()))
      .tensor;
}

Results expand(Expansion &e, AveragePoolOp op) {
  Tensor x = e(op.getInput());
  SmallVector<Slide> slides = readWindows(e, op, x);
  if (op.getTransposed()) {
    Sizes whole = readList(e, op.getStaticSizes(), op.getSizes());
    // This checks at launch that there is an element for each window.
    Sizes shape = x.getShape();
    for (auto [slide, extent] : llvm::zip_equal(slides, whole))
      shape[slide.axis] = slide.countWindows(extent, op.getCeil());
    x = x.expand(shape);
    return {spread(divideByCounts(op, x, slides, whole), slides, whole)};
  }
  Tensor patches = unfold(x, slides, countWindows(x, slides, op.getCeil()));
  Sizes whole = llvm::map_to_vector<5>(
      slides, [&](const Slide &slide) { return x.size(slide.axis); });
  return {divideByCounts(op, sumOut(patches, getTapAxes(patches, x)), slides,
                         whole)};
}

//===----------------------------------------------------------------------===//
// Adaptive windows
//===----------------------------------------------------------------------===//

namespace {
/// Of m windows over n elements, window i runs from ⌊i·n/m⌋ to ⌈(i+1)·n/m⌉.
struct Bounds {
  /// The windows lie on `axis`, among `rank` axes.
  Bounds(Expansion &e, int64_t rank, int64_t axis, Size count, Size extent) {
    Tensor i = countAlong(e, rank, axis, count);
    Tensor n = asIndex(e, extent), m = asIndex(e, count);
    start = i * n / m;
    end = ((i + 1) * n + (m - 1)) / m;
  }

  Tensor start, end;
};

/// Adaptive windows along one axis, which all get as many taps as the longest.
struct Patches {
  Patches(const Tensor &x, int64_t axis, Size count) {
    Expansion &e = x.getExpansion();
    int64_t rank = x.getRank();
    Size extent = x.size(axis);
    bool isStatic = extent.isStatic() && count.isStatic() && extent != 0 &&
                    count != 0 &&
                    llvm::isInt<30>(max(extent, count).getStatic());
    if (isStatic && extent % count == 0) {
      elements = x.split(axis, count).moveAxis(axis + 1, rank);
      return;
    }
    Size longest = ceilDiv(extent, max(count, 1)) + 1;
    auto [start, end] = Bounds(e, rank + 1, axis, count, extent);
    Tensor index = start + countAlong(e, rank + 1, rank, longest);
    isWithin = index < end;
    // Among m copies of each element, ⌊i·n/m⌋ + t lies at i·n + t·m.
    elements = isStatic
                   ? unfold(x.repeat(axis, count),
                            Slide{axis, longest, extent, 0, 0, count}, count)
                   : gatherTaps(x, axis, min(index, end - 1));
  }

  /// The elements, with `fill` for the taps beyond each window's end.
  Tensor get(double fill) const {
    return isWithin ? select(isWithin, elements, fill) : elements;
  }

  Tensor elements, isWithin;
};
} // namespace

/// Each element's row-major position among `axes`.
static Tensor numberElements(const Tensor &x, Axes axes) {
  Expansion &e = x.getExpansion();
  Sizes shape(x.getRank(), 1);
  for (int64_t axis : axes)
    shape[axis] = x.size(axis);
  return iota(e, product(shape), 0, e.getI64Type())
      .reshape(shape)
      .expand(x.getShape());
}

Results expand(Expansion &e, AdaptiveMaxPoolOp op) {
  Tensor x = e(op.getInput());
  int64_t rank = x.getRank();
  Sizes counts = readList(e, op.getStaticSizes(), op.getSizes());
  SmallVector<int64_t> axes = getAxesOrLast(op.getAxes(), counts.size(), rank);
  auto unfoldAll = [&](Tensor y) {
    for (auto [axis, count] : llvm::zip_equal(axes, counts))
      y = Patches(y, axis, count).get(getLowest(y.getDType())).as(y.getDType());
    return y;
  };
  Tensor patches = unfoldAll(x);
  SmallVector<int64_t> taps = getTapAxes(patches, x);
  Tensor maxima = reduce(Combiner::Max, patches, taps, x.getDType());
  if (!op.getWithPositions())
    return {maxima};
  Tensor winner = reduce(Combiner::ArgMax, patches, taps).unsqueeze(rank);
  Tensor positions = unfoldAll(numberElements(x, axes));
  while (positions.getLastAxis() > rank)
    positions = positions.flatten(rank);
  return {maxima,
          positions.gather(rank, winner.get()).reshape(maxima.getShape())};
}

Results expand(Expansion &e, AdaptiveAveragePoolOp op) {
  auto sumWindows = [](const Tensor &x, int64_t axis, Size count) {
    Size extent = x.size(axis);
    if (count != 0 && extent != 0 && count % extent == 0)
      return x.repeat(axis, count / extent);
    return sumOut(Patches(x, axis, count).get(0), x.getRank());
  };
  auto divideByLengths = [&](const Tensor &pooled, int64_t axis, Size extent) {
    auto [start, end] =
        Bounds(e, pooled.getRank(), axis, pooled.size(axis), extent);
    return pooled / (end - start).to(e.wide);
  };

  // The windows that hold a position follow from the same bounds, with m and n
  // exchanged. So the transposed op differs only in when it divides.
  Tensor y = e(op.getInput()).as(e.wide);
  Sizes sizes = readList(e, op.getStaticSizes(), op.getSizes());
  auto axes = getAxesOrLast(op.getAxes(), sizes.size(), y.getRank());
  auto grows = [&](size_t k) {
    return isKnownBelow(y.size(axes[k]), sizes[k]);
  };
  for (size_t k : orderByGrowth(axes.size(), grows)) {
    int64_t axis = axes[k];
    Size size = sizes[k];
    y = op.getTransposed()
            ? sumWindows(divideByLengths(y, axis, size), axis, size)
            : divideByLengths(sumWindows(y, axis, size), axis, y.size(axis));
  }
  return {y};
}

} // namespace frit::unfuse
