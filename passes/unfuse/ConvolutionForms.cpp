// Two forms of a convolution that spare a CPU the packing of its windows.

#include "passes/unfuse/ConvolutionForms.h"

#include "dialects/common/Verify.h"

using namespace mlir;
using namespace frit::builder;

namespace frit::unfuse {

/// The taps before and after those that reach an input of `extent`.
static std::pair<int64_t, int64_t> countIdleTaps(const SpacedSlide &spaced,
                                                 Size extent) {
  const Slide &slide = spaced.slide;
  if (spaced.spacing != 1 || slide.dilation == 0 ||
      !llvm::all_of(Sizes{extent, spaced.count, slide.taps, slide.stride,
                          slide.low, slide.dilation},
                    std::mem_fn(&Size::isStatic)))
    return {0, 0};
  Size last = (spaced.count - 1) * slide.stride;
  Size first = max(ceilDiv(slide.low - last, slide.dilation), 0);
  Size end = min(ceilDiv(slide.low + extent, slide.dilation), slide.taps);
  if (first.getStatic() >= end.getStatic())
    return {0, 0};
  return {first.getStatic(), (slide.taps - end).getStatic()};
}

Tensor dropIdleTaps(const Factor &x, Factor &weights,
                    MutableArrayRef<SpacedSlide> slides, int64_t filters) {
  // The weights are read once more, which a few idle taps would not repay.
  constexpr double kMostKept = 0.75;
  auto countIdle = [&](const SpacedSlide &spaced) {
    return countIdleTaps(spaced, x.tensor.size(spaced.slide.axis));
  };
  double kept = 1;
  for (const SpacedSlide &spaced : slides)
    if (auto [before, after] = countIdle(spaced); before + after > 0)
      kept *=
          1 - double(before + after) / double(spaced.slide.taps.getStatic());
  if (kept > kMostKept)
    return {};

  Tensor all = weights.tensor;
  Sizes low(all.getRank(), 0), high = low;
  for (SpacedSlide &spaced : slides) {
    auto [before, after] = countIdle(spaced);
    if (before + after == 0)
      continue;
    Slide &slide = spaced.slide;
    slide.low = slide.low - slide.dilation * before;
    slide.taps = slide.taps - (before + after);
    if (spaced.isFlipped)
      std::swap(before, after);
    int64_t axis = weights.find(spaced.tapLabel);
    low[axis] = before;
    high[axis] = after;
    weights.tensor = weights.tensor.narrow(axis, before, slide.taps);
  }
  if (!isa<FloatType>(all.getDType().type))
    return {};
  Tensor isKept = fullLike(weights.tensor, 1, all.getExpansion().getI1Type())
                      .pad(low, high);
  return sumOut(select(isKept, 0, all * 0),
                getOtherAxes(all.getRank(), weights.find(filters)));
}

bool prefersShifts(ArrayRef<SpacedSlide> slides, Size filters, Size channels) {
  constexpr double kMostTaps = 81, kMostGrowth = 1.5, kLikelyCount = 64;
  auto known = [](Size size) {
    return size.isStatic() ? double(size.getStatic()) : NAN;
  };
  double taps = 1, growth = 1;
  for (const SpacedSlide &spaced : slides) {
    const Slide &slide = spaced.slide;
    if (spaced.spacing != 1 || slide.stride != 1)
      return false;
    taps *= known(slide.taps);
    // The margins are multiplied with all taps too.
    growth *=
        1 + (known(slide.taps) - 1) * known(slide.dilation) /
                (spaced.count.isStatic() ? known(spaced.count) : kLikelyCount);
  }
  // One filter's short sums are a stencil, which packs nothing.
  constexpr double kMostFilters = 8, kLongestStencil = 1024;
  double few = known(filters), depth = known(channels);
  bool isPacked = few > 1 || taps * depth > kLongestStencil;
  // The products take less room than the patches, and little beyond the input.
  constexpr double kLeastSaving = 8, kMostRoom = 4;
  return taps > 1 && taps <= kMostTaps && growth <= kMostGrowth && isPacked &&
         few <= kMostFilters && few * kLeastSaving <= depth &&
         few * taps <= kMostRoom * depth;
}

Factor addShifted(Factor x, Factor weights, ArrayRef<SpacedSlide> slides,
                  Axes kept, DType type) {
  Sizes low(x.tensor.getRank(), 0), high = low;
  for (const SpacedSlide &spaced : slides) {
    const Slide &slide = spaced.slide;
    low[slide.axis] = slide.low;
    high[slide.axis] = spaced.count - 1 + slide.getSpan() - slide.low -
                       x.tensor.size(slide.axis);
  }
  // The padding is a factor, and the products are terms that are not rounded.
  x.tensor = x.tensor.pad(low, high);
  Factor y = contract(weights, x, kept,
                      {getAccumulatorType(type.type), type.isUnsigned});

  SmallVector<Tensor> terms = {y.tensor};
  for (const SpacedSlide &spaced : slides) {
    int64_t taps = spaced.slide.taps.getStatic(),
            axis = y.find(spaced.tapLabel);
    llvm::erase(y.labels, spaced.tapLabel);
    for (const Tensor &term : std::exchange(terms, {}))
      for (int64_t tap : llvm::seq(taps))
        terms.push_back(
            term.narrow(axis, spaced.isFlipped ? taps - 1 - tap : tap, 1)
                .reshape(withoutAxis(term.getShape(), axis))
                .narrow(y.find(x.labels[spaced.slide.axis]),
                        spaced.slide.dilation * tap, spaced.count));
  }
  y.tensor = {};
  for (const Tensor &term : terms)
    y.tensor = y.tensor + term;
  return {y.tensor.as(type), y.labels};
}

} // namespace frit::unfuse
