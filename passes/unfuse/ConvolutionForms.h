// Two forms of a convolution that spare a CPU the packing of its windows.

#ifndef FRIT_PASSES_UNFUSE_CONVOLUTIONFORMS_H
#define FRIT_PASSES_UNFUSE_CONVOLUTIONFORMS_H

#include "dialects/builder/Phases.h"

namespace frit::unfuse {

/// Takes the taps that meet nothing but padding out of `weights` and `slides`,
/// if they are many. Returns what they add to each filter, whose label is
/// `filters`: 0, or NaN if one of their weights is not finite. That is absent
/// if no tap goes, and for integers.
builder::Tensor dropIdleTaps(const builder::Factor &x, builder::Factor &weights,
                             llvm::MutableArrayRef<builder::SpacedSlide> slides,
                             int64_t filters);

/// Whether a group has so few `filters` for its `channels` that `addShifted`
/// moves less memory than packing the windows does.
bool prefersShifts(llvm::ArrayRef<builder::SpacedSlide> slides,
                   builder::Size filters, builder::Size channels);

/// As `convolve`, with no windows: one product of each pixel with all taps, and
/// a sum of its shifted slices.
///
///   z[f, t, q] = Σ w[f, c, t] · x[c, q]        y[f, p] = Σ z[f, t, p + t]
builder::Factor addShifted(builder::Factor x, builder::Factor weights,
                           llvm::ArrayRef<builder::SpacedSlide> slides,
                           builder::Axes kept, builder::DType type);

} // namespace frit::unfuse

#endif // FRIT_PASSES_UNFUSE_CONVOLUTIONFORMS_H
