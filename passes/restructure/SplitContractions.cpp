// Splits a deep contraction with few results into a batch of contractions, one
// for each chunk of the depth, and a sum of their results.

#include "passes/restructure/SplitContractions.h"

#include "dialects/builder/Tensor.h"
#include "dialects/common/SizeHints.h"
#include "passes/restructure/SourceStrides.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace frit::builder;

namespace frit {

/// The side of the smallest tile of a product, and of its K tiles.
static constexpr int64_t kTile = 64;

int64_t countChunks(axis::ContractOp op, SizeAnalysis &sizes,
                    const Target &target, int64_t threshold) {
  constexpr int64_t kLeastGain = 4, kEvenDepth = 512;
  if (op.getLhsContracted().size() != 1)
    return 1;
  Shape lhs = sizes.getShape(op.getLhs()), rhs = sizes.getShape(op.getRhs());
  auto count = [&](const Shape &shape, ArrayRef<int64_t> axes) {
    IndexExpr product = sizes.getAlgebra().getConstant(1);
    for (int64_t axis : axes)
      product = product * shape[axis];
    return product;
  };
  IndexExpr depth = lhs[op.getLhsContracted().front()];
  IndexExpr rows = count(lhs, op.getLhsFree());
  IndexExpr columns = count(rhs, op.getRhsFree());
  // A vector's product is a reduction, in which each result may have a block.
  bool ofVector = rows == 1 || columns == 1;
  IndexExpr blocks =
      count(lhs, op.getLhsBatch()) *
      (ofVector ? ceilDiv(rows * columns, kLeastGain)
                : ceilDiv(rows, kTile) * ceilDiv(columns, kTile));
  int64_t likelyBlocks = getLikelyValue(blocks).value_or(0);
  int64_t likelyDepth = getLikelyValue(depth).value_or(0);
  int64_t shortest = std::max<int64_t>(threshold / (ofVector ? 4 : 32), 1);
  if (likelyBlocks <= 0 || likelyBlocks * kLeastGain > target.processors ||
      likelyDepth < kLeastGain * shortest)
    return 1;
  // A GPU's schedule shares such a depth by itself, and masks no operand.
  if (target.isGpu() && !ofVector && blocks.getConstant() &&
      depth.getConstant() && depth.isMultipleOf(kEvenDepth))
    return 1;
  // The depth may be the keys of an online kernel, which must see them whole.
  if (findSourceStrides(op.getLhs(), sizes).followsContraction ||
      findSourceStrides(op.getRhs(), sizes).followsContraction)
    return 1;
  return llvm::bit_floor<uint64_t>(
      std::min(2 * target.processors / likelyBlocks, likelyDepth / shortest));
}

void splitContraction(axis::ContractOp op, int64_t chunks) {
  Expansion e(op.getLoc(), op);
  Tensor lhs = e(op.getLhs()), rhs = e(op.getRhs());
  Size depth = merge(lhs.size(op.getLhsContracted().front()),
                     rhs.size(op.getRhsContracted().front()));
  Size each = ceilDiv(depth, chunks * kTile) * kTile;
  // Both factors are padded with zeros, so the padding adds nothing.
  auto cut = [&](Tensor &x, int64_t axis, ArrayRef<int64_t> oldBatch,
                 SmallVector<int64_t> &batch) {
    x = x.reshape(withExtent(x.getShape(), axis, depth))
            .pad(axis, 0, each * chunks - depth)
            .split(axis, chunks, each);
    batch = {axis};
    for (int64_t old : oldBatch)
      batch.push_back(old > axis ? old + 1 : old);
    return SmallVector<int64_t>{axis + 1};
  };
  AxisPairs batch, over;
  over.lhs =
      cut(lhs, op.getLhsContracted().front(), op.getLhsBatch(), batch.lhs);
  over.rhs =
      cut(rhs, op.getRhsContracted().front(), op.getRhsBatch(), batch.rhs);
  Type type = getElementTypeOrSelf(op.getType());
  Value result =
      sumOut(contract(lhs, rhs, batch, over, getAccumulatorType(type)), 0)
          .as(type);
  result.setType(op.getType());
  op.replaceAllUsesWith(result);
  op.erase();
}

} // namespace frit
