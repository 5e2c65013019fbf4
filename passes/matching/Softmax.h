// Finds a softmax that is written out in primitives.

#ifndef FRIT_PASSES_MATCHING_SOFTMAX_H
#define FRIT_PASSES_MATCHING_SOFTMAX_H

#include "passes/matching/Element.h"

namespace frit::matching {

/// weights = exp(scores − max) / Σ exp(scores − max), along an axis.
struct Softmax {
  mlir::Value weights, scores;
  int64_t axis;
  /// Whether a row of −∞ gives 0, as in attention, and not NaN.
  bool zeroesMaskedRows;

  /// Whether a use of the weights is a contraction over `axis`, as P·V is.
  bool isProductUse(mlir::OpOperand &use) const;
  /// The weights' only use, if it is such a contraction; else null.
  mlir::OpOperand *getProductUse() const;
};

std::optional<Softmax> matchSoftmax(mlir::Value weights, SizeAnalysis &sizes);

/// The dividend and the divisor of a / b, or of a · (1 / b).
std::pair<Element, Element> matchQuotient(const Element &quotient);

} // namespace frit::matching

#endif // FRIT_PASSES_MATCHING_SOFTMAX_H
