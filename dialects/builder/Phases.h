// Sums over windows of a tensor whose elements lie some places apart.
//
// That is a transposed convolution, and the gradient of any strided one. With
// a spacing of 2 and four taps, every other term is an inserted zero:
//
//   y[2q]     = x[q]·w[0] +    0·w[1] + x[q+1]·w[2] +      0·w[3]
//   y[2q + 1] =    0·w[0] + x[q+1]·w[1] +    0·w[2] + x[q+2]·w[3]
//
// A *phase* is the positions that leave one remainder. Each phase is a dense
// sum over some of the taps, and the result takes from the phases in turn. No
// inserted zero is a term, so none meets an infinite weight.

#ifndef FRIT_DIALECTS_BUILDER_PHASES_H
#define FRIT_DIALECTS_BUILDER_PHASES_H

#include "dialects/builder/Factor.h"
#include "dialects/builder/Windows.h"

namespace frit::builder {

/// Windows along one axis of a `Factor`, whose elements lie `spacing` places
/// apart. The slide counts in places. The axis's label passes to the windows.
struct SpacedSlide {
  Slide slide;
  Size spacing, count;
  int64_t tapLabel;
  /// Whether tap t meets the weight at `taps` − 1 − t.
  bool isFlipped = false;
};

/// Sums the products of the windows of `x` and `weights`, over the taps and
/// over the other labels that both have, but for those `kept`. If the weights
/// are absent, it sums the windows' taps. `weightsFirst` orders the factors.
Factor convolve(const Factor &x, const Factor &weights,
                llvm::ArrayRef<SpacedSlide> slides, Axes kept, DType type,
                bool weightsFirst = false);

} // namespace frit::builder

#endif // FRIT_DIALECTS_BUILDER_PHASES_H
