// A contraction seen as a batch of matrix products.

#ifndef FRIT_PASSES_SCHEDULE_CONTRACTION_H
#define FRIT_PASSES_SCHEDULE_CONTRACTION_H

#include "passes/schedule/Evaluator.h"

namespace frit {

/// The kernel's rows fall into three sets, by the factors that depend on them.
struct MatrixProduct {
  struct Factor {
    const Node *node;
    /// The ranges on which only this factor depends.
    Ranges ranges;
    /// Whether it is read along the depth, and not along its own ranges.
    bool alongDepth;
  };

  const Node *node;
  Ranges batch, depth;
  /// The product's rows come from `lhs`. Its columns come from `rhs`, and are
  /// the way the results are stored.
  Factor lhs, rhs;
};

void scheduleContractionOnCpu(Evaluator &evaluator,
                              const MatrixProduct &product);
void scheduleContractionOnGpu(Evaluator &evaluator,
                              const MatrixProduct &product);

} // namespace frit

#endif // FRIT_PASSES_SCHEDULE_CONTRACTION_H
