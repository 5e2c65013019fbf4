// Windows along the axes of a tensor, for convolution, pooling and resizing.

#ifndef FRIT_DIALECTS_BUILDER_WINDOWS_H
#define FRIT_DIALECTS_BUILDER_WINDOWS_H

#include "dialects/builder/Tensor.h"

namespace frit::builder {

/// The entries of an op's list, or `count` times `fallback` if it is absent.
Sizes readList(Expansion &e, llvm::ArrayRef<int64_t> entries,
               mlir::ValueRange values, size_t count = 0, int64_t fallback = 1);

/// How windows slide along one axis. Tap t of window p reads the index
/// p·stride + t·dilation − low.
struct Slide {
  int64_t axis;
  Size taps, stride, low, high, dilation;

  Size getSpan() const { return (taps - 1) * dilation + 1; }
  /// The number of windows over `extent` elements and their padding.
  Size countWindows(Size extent, bool ceil = false) const;
};

/// The slides of a convolution or a pooling op along `axes`.
template <typename OpTy>
llvm::SmallVector<Slide> readSlides(Expansion &e, OpTy op, Axes axes,
                                    llvm::ArrayRef<Size> taps) {
  size_t rank = axes.size();
  Sizes strides = readList(e, op.getStaticStrides(), op.getStrides(), rank);
  Sizes low = readList(e, op.getStaticLow(), op.getLow(), rank, 0);
  Sizes high = readList(e, op.getStaticHigh(), op.getHigh(), rank, 0);
  Sizes dilations =
      readList(e, op.getStaticDilations(), op.getDilations(), rank);
  return llvm::map_to_vector(llvm::seq(rank), [&](size_t k) {
    return Slide{axes[k], taps[k], strides[k], low[k], high[k], dilations[k]};
  });
}

/// Puts `counts` windows on the slides' axes, and their taps on a new last axis
/// for each slide. A tap outside `x` reads `fill`.
Tensor unfold(Tensor x, llvm::ArrayRef<Slide> slides,
              llvm::ArrayRef<Size> counts, Scalar fill = 0);

/// The transpose of `unfold`, also called overlap-add: each place on the
/// slides' axes, which get the `extents`, sums the taps that lie on it.
Tensor fold(const Tensor &patches, llvm::ArrayRef<Slide> slides,
            llvm::ArrayRef<Size> extents);

/// Windows that lie anywhere along `axis`. `indices` has the rank of the
/// result, with the windows on `axis` and their taps on a new last axis.
Tensor gatherTaps(const Tensor &x, int64_t axis, const Tensor &indices);

/// The order in which to resample `count` axes, so that the last, whose gathers
/// cost the most, has the fewest elements: those that `grow` come later.
llvm::SmallVector<size_t> orderByGrowth(size_t count,
                                        llvm::function_ref<bool(size_t)> grows);
inline bool isKnownBelow(Size a, Size b) {
  return a.isStatic() && b.isStatic() && a.getStatic() < b.getStatic();
}

/// Puts a vector, which may be absent, on `axis` among axes of extent 1.
Tensor layAlong(const Tensor &vector, int64_t axis, int64_t rank);
/// 0, 1, ... up to `count`, laid out in the same way.
Tensor countAlong(Expansion &e, int64_t rank, int64_t axis, Size count);

/// A size as an i64 scalar, for arithmetic on indices.
inline Tensor asIndex(Expansion &e, Size size) {
  return size.toScalar(e, e.getI64Type());
}

} // namespace frit::builder

#endif // FRIT_DIALECTS_BUILDER_WINDOWS_H
