// The scans whose steps may be regrouped, and what their splits share.

#ifndef FRIT_PASSES_RESTRUCTURE_CUMULATIVE_H
#define FRIT_PASSES_RESTRUCTURE_CUMULATIVE_H

#include "dialects/axis/AxisOps.h"
#include "dialects/builder/Scan.h"

namespace frit {

struct Cumulative {
  enum Form : uint8_t {
    /// The one state takes in a term by `combiner`.
    Combined,
    /// The same for a product of floats, which may overflow.
    FloatProduct,
    /// The scan has the attribute `axis.associative`.
    Associative,
  };
  Form form;
  Combiner combiner = Combiner::Sum;
};

std::optional<Cumulative> matchCumulative(axis::ScanOp scan);

using builder::StepFunction, builder::TensorList, builder::Tensors;

/// The axes of a scan that is cut into chunks: `axis` counts the chunks, and
/// the next one the steps of each.
struct ChunkAxes {
  int64_t axis;
  bool reverse;
  /// Collects the associative scans over the chunks, which may be split too.
  llvm::SmallVectorImpl<axis::ScanOp> &overChunks;

  /// Each gives the outputs, and then the final states.
  Tensors scanSteps(TensorList inputs, TensorList inits,
                    StepFunction step) const;
  Tensors scanChunks(TensorList inputs, TensorList inits,
                     StepFunction step) const;
  /// The states before each chunk, if `combine` takes in each one's totals.
  Tensors findStarts(TensorList totals, TensorList inits,
                     StepFunction combine) const;
};

/// The running product of `init` and `factors` before each chunk, and after
/// all.
builder::Step findProductStarts(const ChunkAxes &axes,
                                const builder::Tensor &factors,
                                const builder::Tensor &init);

} // namespace frit

#endif // FRIT_PASSES_RESTRUCTURE_CUMULATIVE_H
