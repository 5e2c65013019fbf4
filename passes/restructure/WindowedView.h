// A tensor that is windows of another, found from the index maps of its views.
//
// However a program spells a convolution's patches, each axis of their source
// is read at an index that is linear in two of theirs:
//
//   patches[b, c, p, t] = source[b, c, 2·p + t − 1], or 0 outside the source
//
// A rewrite can then put another source under the same windows.

#ifndef FRIT_PASSES_RESTRUCTURE_WINDOWEDVIEW_H
#define FRIT_PASSES_RESTRUCTURE_WINDOWEDVIEW_H

#include "dialects/builder/Factor.h"
#include "passes/analysis/SizeAnalysis.h"

namespace frit {

struct WindowedView {
  /// An axis of the view, and how far each of its steps moves in the source.
  struct Step {
    int64_t axis, stride;
  };
  /// The index on one axis of the source: `offset`, and up to two steps.
  struct Read {
    int64_t offset = 0;
    llvm::SmallVector<Step, 2> steps = {};
    /// Whether the index may lie outside the source.
    bool isPadded = false;
  };

  /// Looks through as many views as keep this form. It may be through none.
  WindowedView(mlir::Value view, SizeAnalysis &sizes);

  /// Puts the windows over `source`, whose axes the `reads` are for, and gives
  /// the view's axes the `labels` and the `extents`. An axis among `skipped`
  /// stays as it is, with the label of its first step.
  builder::Factor apply(builder::Tensor source, builder::Axes labels,
                        llvm::ArrayRef<builder::Size> extents,
                        builder::Axes skipped = {}) const;

  /// Whether windows overlap, so that the view has more elements than its
  /// source.
  bool overlaps = false;
  mlir::Value source;
  llvm::SmallVector<Read> reads;
};

} // namespace frit

#endif // FRIT_PASSES_RESTRUCTURE_WINDOWEDVIEW_H
