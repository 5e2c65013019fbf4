// A scan whose steps are matrix products, as one kernel.
//
// An element of such a state depends on a whole line of others:
//
//   h[b, j] <- tanh(x[t, b, j] + sum of h[b, k] * w[k, j] for k)
//
// But the lines never meet. So each is a row of the kernel, and each product
// multiplies a line of the row's own by a matrix that many rows share. What one
// product gives, after any map, can be the line of the next.

#ifndef FRIT_PASSES_ANALYSIS_MATRIXSCAN_H
#define FRIT_PASSES_ANALYSIS_MATRIXSCAN_H

#include "passes/analysis/Formula.h"

namespace frit {

struct MatrixScan {
  struct Product {
    /// The contraction, the `Line` that it reads, and its other factor.
    const Node *node, *line, *shared;
    /// The range of the line that it gives.
    IndexExpr column;

    IndexExpr getDepth() const { return node->exprs.front(); }
  };

  /// The rows on which some shared factor depends, and the others.
  Ranges batch, sharers;
  /// Each comes after those that it needs.
  llvm::SmallVector<Product> products;
};

/// Whether some contraction in `formula` reads a `Line`.
bool hasLines(const Formula &formula);

/// Returns nothing, and sets `refusal` to a clause, if `formula` has another
/// form.
std::optional<MatrixScan> matchMatrixScan(const Formula &formula,
                                          std::string &refusal);

} // namespace frit

#endif // FRIT_PASSES_ANALYSIS_MATRIXSCAN_H
