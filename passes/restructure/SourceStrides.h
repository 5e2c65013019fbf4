// How the memory that a tensor is computed from lies along the tensor's axes.

#ifndef FRIT_PASSES_RESTRUCTURE_SOURCESTRIDES_H
#define FRIT_PASSES_RESTRUCTURE_SOURCESTRIDES_H

#include "passes/analysis/SizeAnalysis.h"

namespace frit {

struct SourceStrides {
  /// A stride for each axis. That of an axis of extent 1 means nothing.
  Shape strides;
  /// Whether the tensor is computed from the result of a contraction.
  bool followsContraction = false;
};

/// Looks through the maps and views before `tensor`, for one that is in memory
/// and varies along all its axes. If there is none, the strides are row-major.
SourceStrides findSourceStrides(mlir::Value tensor, SizeAnalysis &sizes);

} // namespace frit

#endif // FRIT_PASSES_RESTRUCTURE_SOURCESTRIDES_H
