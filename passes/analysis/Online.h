// A kernel that reduces the results of contractions, and stores none of them.
//
// Its rows are queries. Contractions give a score for each query and key, and
// reductions over the keys follow:
//
//   max   = max of x                 x is any map of the scores
//   total = sum of exp(x - max)
//   y     = sum of exp(x - max) / total * v
//
// As written that takes three passes over the keys. But what each term takes
// from an earlier pass is a factor that all keys share, and so leaves the sum:
//
//   weight = exp(x - m)              for any m
//   y      = (sum of weight * v) * exp(m - max) / total
//
// So one pass is enough. In it m is the greatest x so far, or 0 while that is
// -inf, and whenever m rises the sums are scaled to match. For a softmax this
// is flash attention: the scores are Q·K, the weights P, and the output P·V.

#ifndef FRIT_PASSES_ANALYSIS_ONLINE_H
#define FRIT_PASSES_ANALYSIS_ONLINE_H

#include "passes/analysis/Formula.h"

namespace frit {

/// The one pass. All its reductions are in f32.
struct OnlineReduction {
  struct Product {
    const Node *node;
    /// The operand that varies with the query (Q or P), and the one that all
    /// queries share (K or V).
    const Node *own, *shared;
  };

  /// The rows are the batch and the query, which may have an extent of 1.
  Ranges batch;
  IndexExpr query;
  Ranges keys, columns;

  /// Contractions for each query and key.
  llvm::SmallVector<Product, 1> scores;
  /// The maximum over the keys, if there is one. Its operand, times `scale`, is
  /// the x above.
  const Node *rowMax = nullptr;
  double scale = 1;
  /// Stands for the weight, whose value the schedule must define.
  const Node *weight = nullptr;
  /// Sums over the keys, such as a softmax's denominator.
  llvm::SmallVector<const Node *, 1> sums;
  /// Contractions over the keys, with a result for each column.
  llvm::SmallVector<Product, 1> outputs;
  /// The kernel's stores, in terms of the above.
  llvm::SmallVector<Store, 2> stores;

  /// What each sum adds up, and then each output's own operand.
  llvm::SmallVector<const Node *> getTerms() const;
  /// The 16-bit type of all shared operands, or null. The weights are rounded
  /// to it, and so need be no better.
  mlir::Type getNarrowType() const;
  /// Whether the terms of a sum or an output have the weight as a factor.
  bool isWeighted(const Node *reduction) const;
  /// `value` with 0 for -inf.
  static const Node *guard(Formula &formula, const Node *value);
};

/// Whether one reduction in `formula` runs inside another, and not in a step.
bool hasNestedReductions(const Formula &formula);

/// Returns nothing, and sets `refusal` to a clause, if one pass is not enough.
std::optional<OnlineReduction> matchOnline(Formula &formula,
                                           std::string &refusal);

} // namespace frit

#endif // FRIT_PASSES_ANALYSIS_ONLINE_H
