// A contraction seen as a batch of matrix products.

#ifndef FRIT_PASSES_SCHEDULE_CONTRACTION_H
#define FRIT_PASSES_SCHEDULE_CONTRACTION_H

#include "passes/schedule/Tiles.h"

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
  /// Whether a GPU must compensate its sums, which would otherwise drift.
  bool isDeep = false;
};

/// Nothing if the formula is not one product of matrices and its epilogue.
std::optional<MatrixProduct> matchProduct(const Formula &formula);

/// What is not negative if `product` is deep.
IndexExpr countExcessDepth(const MatrixProduct &product, const Target &target);

/// The order in which a GPU takes the tiles of a product. Those that run
/// together lie in a band of a few rows, and so share their reads.
class TileGrid {
public:
  TileGrid(const MatrixProduct &product, TileSide &rows, TileSide &columns);

  IndexExpr count() const;
  /// Moves the sides to a tile, and returns its point in the batch.
  Point moveTo(IndexExpr tile);

private:
  const MatrixProduct &product;
  TileSide &rows, &columns;
  int64_t band = 16;
  Shape tiles;
};

/// Makes the formula's contraction one over a part of its depth, with one more
/// range in its rows. A second launch adds up the parts.
void splitDepth(Evaluator &evaluator, const Node *contraction, int64_t splits);

void scheduleContractionOnCpu(Evaluator &evaluator,
                              const MatrixProduct &product);
void scheduleContractionOnGpu(Evaluator &evaluator,
                              const MatrixProduct &product);
/// Returns false, and does nothing, if the copy engine cannot bring the
/// factors.
bool scheduleContractionOnWarpgroups(Evaluator &evaluator,
                                     const MatrixProduct &product);

} // namespace frit

#endif // FRIT_PASSES_SCHEDULE_CONTRACTION_H
