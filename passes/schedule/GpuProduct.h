// The schedule for matrix products on a GPU.
//
// A block takes a tile of the result and walks along the depth. While it
// multiplies one slab of each factor out of scratch, later slabs are on their
// way: by asynchronous copies where a factor is a plain aligned load, and
// otherwise through registers, by way of its prologue. The multiplying is done
// by matrix units, or by each thread on a register tile of its own.

#ifndef FRIT_PASSES_SCHEDULE_GPUPRODUCT_H
#define FRIT_PASSES_SCHEDULE_GPUPRODUCT_H

#include "passes/schedule/Contraction.h"
#include "passes/schedule/Tiles.h"

namespace frit {

/// A factor on its way through scratch.
struct StagedFactor {
  const MatrixProduct::Factor &factor;
  TileSide side;
  /// Whether scratch is contiguous along the depth.
  bool depthInnermost = false;
  /// The lanes of each read from memory.
  int64_t width = 1;
  bool async = false;
  int64_t pitch = 0, stageSize = 0;
  mlir::Value scratch = {};

  IndexExpr getAddress(IndexExpr stage, IndexExpr offset, IndexExpr k) const {
    return stage * stageSize +
           (depthInnermost ? offset * pitch + k : k * pitch + offset);
  }
};

class GpuProduct {
public:
  GpuProduct(Evaluator &evaluator, const MatrixProduct &product)
      : evaluator(evaluator), e(evaluator.emitter), product(product),
        lhs{product.lhs, {product.lhs.ranges, {}, 0}},
        rhs{product.rhs, {product.rhs.ranges, {}, 0}},
        depth{product.depth, {}, 0} {}
  virtual ~GpuProduct() = default;

  void schedule();

protected:
  /// Sets the tile's sizes, the threads, and how scratch holds the factors.
  virtual void chooseLayout() = 0;
  virtual Values startSums() = 0;
  virtual Values multiply(IndexExpr stage, Values sums) = 0;
  virtual void finish(const Values &sums) = 0;

  void chooseTile(int64_t leastRows, int64_t leastColumns, int64_t most);
  /// The scratch that one slab of both factors takes.
  int64_t layOutStage();
  /// Runs the epilogue on the sums at these offsets.
  void store(IndexExpr row, IndexExpr column, mlir::Value sums);
  int64_t countStoreLanes();

  Evaluator &evaluator;
  Emitter &e;
  const MatrixProduct &product;
  StagedFactor lhs, rhs;
  TileSide depth;
  mlir::Type staged;
  int64_t threads = 0, stages = 2;
  /// The scratch that is set aside for the epilogue.
  int64_t reserved = 0;
  /// The least depth of a slab that `multiply` can take.
  int64_t leastDepth = 1;
  IndexExpr thread;

private:
  using Writes = llvm::SmallVector<std::pair<mlir::Value, Access>>;

  void launch();
  llvm::SmallVector<TileShare> share(const StagedFactor &operand);
  Point place(const StagedFactor &operand, IndexExpr slab, TileShare &vector);
  bool canCopy(const StagedFactor &operand);
  Writes fetch(IndexExpr slab);

  Point origin;
};

/// Returns false, and does nothing, if the target has no units for the product.
bool scheduleOnMatrixUnits(Evaluator &evaluator, const MatrixProduct &product);
void scheduleOnRegisterTiles(Evaluator &evaluator,
                             const MatrixProduct &product);

} // namespace frit

#endif // FRIT_PASSES_SCHEDULE_GPUPRODUCT_H
