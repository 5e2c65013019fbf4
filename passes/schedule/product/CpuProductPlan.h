// The sizes of the tiles in which a CPU takes a product.

#ifndef FRIT_PASSES_SCHEDULE_PRODUCT_CPUPRODUCTPLAN_H
#define FRIT_PASSES_SCHEDULE_PRODUCT_CPUPRODUCTPLAN_H

#include "dialects/common/SizeHints.h"
#include "passes/schedule/product/Product.h"
#include "passes/schedule/tiles/cpu/Neon.h"

namespace frit {

/// Channels-last windows may meet weights that have their taps last. If the
/// left operand so runs along the first range of the depth, gives the number of
/// taps, and otherwise 1.
int64_t countOuterTaps(const MatrixProduct &product, const Target &target);

/// Whether `operand` is loaded with its lanes along the depth. Strided windows
/// are, if their taps would leave many lanes idle.
bool isPackedAlong(const MatrixProduct::Operand &operand,
                   llvm::ArrayRef<IndexExpr> depth, int64_t lanes);

class CpuProductPlan : public ProductTile {
public:
  CpuProductPlan(Emitter &emitter, const MatrixProduct &product,
                 const DotInstruction *dot);
  void plan(llvm::ArrayRef<Store> stores);

protected:
  /// Whether `factor` reads all ranges of the depth as if they were one.
  bool isOneRun(const Node *factor) const;
  /// The length of the depth's runs if they are short and end inside a vector,
  /// as a window's taps or a few channels do; otherwise 0.
  int64_t findRaggedRun() const;
  int64_t countStripsInPart() const;
  bool hasFma() const {
    return mlir::isa<mlir::FloatType>(type) && e.target.vectorBytes >= 32;
  }
  /// The rows to plan for. A plan for few costs little if there are many.
  int64_t countRows() const {
    return std::max<int64_t>(getLikelyValue(rows.countAll()).value_or(32), 1);
  }
  int64_t countParts() const {
    return llvm::divideCeilSigned(rows.size, countStripsInPart() * stripHeight);
  }
  Shape countTiles() const {
    return {e.algebra.countPoints(product.batch), columns.countTiles(),
            rows.countTiles()};
  }
  int64_t countSteps() const { return depth.size / stepDepth; }
  int64_t countLhs() const {
    return lhsAlongK ? stripHeight * (countSteps() + width)
                     : countSteps() * (stripHeight + width);
  }
  int64_t countSums() const {
    return (hasKTiles ? countParts() * countStripsInPart() : 1) * stripHeight *
           (columns.size + width);
  }

  Emitter &e;
  const MatrixProduct &product;
  mlir::Type type;
  int64_t width;
  /// Null unless the operands are packed as words, of `stepDepth` elements.
  const DotInstruction *dot;
  int64_t stepDepth;
  /// See `countOuterTaps`.
  int64_t taps;
  /// Whether each operand's loads run along the depth.
  bool lhsAlongK, rhsAlongK;
  /// Whether there may be several K tiles. With only one, a strip's sums are
  /// done before the next strip begins.
  bool hasKTiles = true;
  /// The register tile.
  int64_t panelHeight = 0, panelWidth = 0;
  int64_t stripHeight = 0;

private:
  void chooseRegisterTile();
  void setPanelHeight(int64_t height);
  int64_t cutDepth(int64_t most) const;
  void chooseTiles();
};

} // namespace frit

#endif // FRIT_PASSES_SCHEDULE_PRODUCT_CPUPRODUCTPLAN_H
