// The schedule for matrix products on a GPU.
//
// A block takes a tile of the result and walks along the depth. While it
// multiplies one slab of each factor out of scratch, later slabs are on their
// way. The multiplying is done by matrix units, or by each thread on a register
// tile of its own.

#ifndef FRIT_PASSES_SCHEDULE_GPUPRODUCT_H
#define FRIT_PASSES_SCHEDULE_GPUPRODUCT_H

#include "passes/schedule/Contraction.h"
#include "passes/schedule/StagedFactor.h"

namespace frit {

class GpuProduct {
public:
  GpuProduct(Evaluator &evaluator, const MatrixProduct &product)
      : evaluator(evaluator), e(evaluator.emitter), product(product),
        rows{product.lhs.ranges, {}, 0}, columns{product.rhs.ranges, {}, 0},
        depth{product.depth, {}, 0},
        lhs{evaluator, product.lhs.node, rows, depth, product.lhs.alongDepth},
        rhs{evaluator, product.rhs.node, columns, depth,
            product.rhs.alongDepth} {}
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
  int64_t layOutStage() { return lhs.layOut() + rhs.layOut(); }
  /// Runs the epilogue on the sums at these offsets.
  void store(IndexExpr row, IndexExpr column, mlir::Value sums);
  int64_t countStoreLanes();

  Evaluator &evaluator;
  Emitter &e;
  const MatrixProduct &product;
  TileSide rows, columns, depth;
  StagedFactor lhs, rhs;
  int64_t threads = 0, stages = 2;
  /// The scratch that is set aside for the epilogue.
  int64_t reserved = 0;
  /// The least depth of a slab that `multiply` can take.
  int64_t leastDepth = 1;
  IndexExpr thread;

private:
  void launch();
  Writes fetch(IndexExpr slab);

  Point origin;
};

/// Returns false, and does nothing, if the target has no units for the product.
bool scheduleOnMatrixUnits(Evaluator &evaluator, const MatrixProduct &product);
void scheduleOnRegisterTiles(Evaluator &evaluator,
                             const MatrixProduct &product);

} // namespace frit

#endif // FRIT_PASSES_SCHEDULE_GPUPRODUCT_H
