// A contraction seen as a batch of matrix products.

#ifndef FRIT_PASSES_SCHEDULE_PRODUCT_PRODUCT_H
#define FRIT_PASSES_SCHEDULE_PRODUCT_PRODUCT_H

#include "passes/schedule/Refusal.h"
#include "passes/schedule/tiles/Tile.h"

namespace frit {

/// The kernel's rows fall into three sets, by the operands that depend on them.
struct MatrixProduct {
  struct Operand {
    const Node *node;
    /// The ranges on which only this operand depends.
    Ranges ranges;
  };

  const Node *node;
  Ranges batch, depth;
  /// The product's rows come from `lhs`. Its columns come from `rhs`, and are
  /// the direction in which the results are stored.
  Operand lhs, rhs;
  /// Whether a GPU must compensate its sums, which would otherwise drift.
  bool isDeep = false;
  /// Split-K: the parts of the depth that blocks share, and the formula's range
  /// over them.
  int64_t splits = 1;
  IndexExpr part = {};
};

/// From this depth on, the order of the results matters less than that of the
/// operands' loads.
constexpr double kLongDepth = 1024;

/// A CPU packs windows along their channels, even if the depth ends in their
/// taps, as long as those are at most this many.
int64_t getMostOuterTaps(const Target &target);

/// Whether a CPU pads each `run` of a depth to whole vectors of `lanes`.
bool fillsVectors(double run, int64_t lanes);

/// Whether a `run` is worth padding to whole boxes of TMA, which have `box`
/// elements along it.
bool fillsBoxes(double run, double box = 64);

/// Nothing if the formula is not one product of matrices and its epilogue.
std::optional<MatrixProduct> matchProduct(const Formula &formula);

/// On a GPU, a convolution whose groups have no more outputs than this is a
/// stencil: matrix units would be fed a few bytes at a time.
constexpr double kWidestStencilGroup = 8;
bool hasNarrowGroups(const MatrixProduct &product, const Target &target);

/// An expression that is not negative just where `product` is deep.
IndexExpr countExcessDepth(const MatrixProduct &product, const Target &target);
constexpr llvm::StringLiteral kTooDeep =
    "it is so deep that its sums must be compensated";

/// The tile of a product that a schedule is at. Its depth is the K tile.
struct ProductTile {
  explicit ProductTile(const MatrixProduct &product)
      : rows{product.lhs.ranges, {}, 0}, columns{product.rhs.ranges, {}, 0},
        depth{product.depth, {}, 0}, splits(product.splits) {}

  /// The K tiles of one part. Those beyond the whole depth are zero.
  IndexExpr countKTiles() const { return ceilDiv(depth.countTiles(), splits); }
  void moveToKTile(IndexExpr k) {
    depth.first = (part * countKTiles() + k) * depth.size;
  }

  TileSide rows, columns, depth;
  int64_t splits;
  IndexExpr part;
};

/// The order in which a GPU takes the tiles of a product. Those that run
/// together lie in a band of a few rows, and so share their reads in the cache.
class TileOrder {
public:
  TileOrder(const MatrixProduct &product, ProductTile &tile);

  IndexExpr count() const;
  /// Moves the tile to this `number`, and returns its point in the batch.
  Point moveTo(IndexExpr number);

private:
  const MatrixProduct &product;
  ProductTile &tile;
  int64_t band = 16;
  Shape counts;
};

/// Split-K: if results are too few to fill a GPU, has the formula store the
/// product of each part of the depth. A second launch adds up the parts, and
/// runs the epilogue.
void splitDepth(Evaluator &evaluator, MatrixProduct &product);
/// The cycles that an H100 needs for the product, if wgmma can take it.
std::optional<double> estimateOnHopper(Evaluator &evaluator,
                                       const MatrixProduct &product);

void scheduleProductOnCpu(Evaluator &evaluator, const MatrixProduct &product);
void scheduleProductOnGpu(Evaluator &evaluator, const MatrixProduct &product);
Refusal scheduleProductOnHopper(Evaluator &evaluator,
                                const MatrixProduct &product);

} // namespace frit

#endif // FRIT_PASSES_SCHEDULE_PRODUCT_PRODUCT_H
