// Multiplies a GPU product's tiles by multiply-adds on each thread's registers.
//
// A deep product has a second tile, of totals. After each slab these take in
// the sums, which keep only what that addition rounded away, as in Kahan's
// method.

#include "passes/schedule/GpuProduct.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;

namespace frit {

namespace {
/// Each thread holds a tile of short vectors, spread over the block's.
class RegisterProduct final : public GpuProduct {
public:
  using GpuProduct::GpuProduct;

private:
  void chooseLayout() override;
  Values startSums() override;
  Values multiply(IndexExpr stage, Values sums) override;
  void finish(const Values &sums) override;
  SmallVector<IndexExpr> getVectors(const StagedFactor &operand);
  void moveToTotal(Value &sum, Value &total);

  int64_t threadColumns = 0;
};
} // namespace

void RegisterProduct::chooseLayout() {
  lhs.type = rhs.type = e.getScratchType(product.node->type);
  threads =
      llvm::bit_floor<uint64_t>(std::min<int64_t>(e.target.maxThreads, 256));
  threadColumns = threads >= 128 ? 16 : 4;
  bool isWide =
      kernel::getByteSize(lhs.type) > 4 || threads < 256 || product.isDeep;
  chooseTile(threads / threadColumns, threadColumns,
             threadColumns * (isWide ? 4 : 8));
  depth.size = fitPowerOfTwo(e.algebra.countPoints(depth.ranges), 4, 16);
}

/// The offsets of this thread's vectors along a side of the tile.
SmallVector<IndexExpr>
RegisterProduct::getVectors(const StagedFactor &operand) {
  bool isLhs = &operand == &lhs;
  int64_t count = isLhs ? threads / threadColumns : threadColumns;
  IndexExpr own = isLhs ? thread / threadColumns : thread % threadColumns;
  int64_t width = std::min<int64_t>(operand.side.size / count, 4);
  SmallVector<IndexExpr> vectors;
  for (int64_t first = 0; first < operand.side.size; first += count * width)
    vectors.push_back(first + own * width + e.getLane(width));
  return vectors;
}

Values RegisterProduct::startSums() {
  int64_t width = std::min<int64_t>(columns.size / threadColumns, 4);
  return Values(rows.size * columns.size / threads / width *
                    (1 + product.isDeep),
                e.zero(lhs.type, width));
}

void RegisterProduct::moveToTotal(Value &sum, Value &total) {
  Value before = std::exchange(total, e.create<arith::AddFOp>(total, sum));
  Value taken = e.create<arith::SubFOp>(total, before);
  Value left = e.create<arith::SubFOp>(sum, taken);
  // Nothing is left over beside a total that is not finite.
  Value isFinite = e.create<arith::CmpFOp>(
      arith::CmpFPredicate::ORD, e.create<arith::SubFOp>(total, total), left);
  sum = e.create<arith::SelectOp>(isFinite, left,
                                  e.zero(lhs.type, Emitter::getWidth(sum)));
}

Values RegisterProduct::multiply(IndexExpr stage, Values sums) {
  auto step = [&](IndexExpr k, Values tile) {
    auto read = [&](const StagedFactor &operand) {
      return llvm::map_to_vector(getVectors(operand), [&](IndexExpr offset) {
        return e.read({operand.scratch, operand.getAddress(stage, offset, k)});
      });
    };
    Values right = read(rhs);
    Value *sum = tile.begin();
    for (Value left : read(lhs)) {
      for (int64_t lane : llvm::seq(Emitter::getWidth(left))) {
        for (Value b : right) {
          *sum = e.multiplyAdd(e.extract(left, lane), b, *sum);
          ++sum;
        }
      }
    }
    return tile;
  };
  sums = e.loop(e.algebra.getConstant(depth.size), std::move(sums), step);
  if (product.isDeep)
    for (size_t k : llvm::seq(sums.size() / 2))
      moveToTotal(sums[k], sums[k + sums.size() / 2]);
  return sums;
}

void RegisterProduct::finish(const Values &sums) {
  const Value *sum = sums.begin() + (product.isDeep ? sums.size() / 2 : 0);
  for (IndexExpr some : getVectors(lhs))
    for (int64_t k : llvm::seq(e.countLanes(some)))
      for (IndexExpr column : getVectors(rhs))
        store(some - e.getLane(e.countLanes(some)) + k, column, *sum++);
}

void scheduleOnRegisterTiles(Evaluator &evaluator,
                             const MatrixProduct &product) {
  RegisterProduct(evaluator, product).schedule();
}

} // namespace frit
