// Splits a deep contraction with few results into a batch of contractions, one
// for each chunk of the depth, and a sum of their results.

#include "passes/restructure/SplitContractions.h"

#include "dialects/builder/Tensor.h"
#include "dialects/common/SizeHints.h"
#include "passes/restructure/ReductionSplit.h"
#include "passes/restructure/SourceStrides.h"
#include "passes/restructure/WindowedView.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace frit::builder;

namespace frit {

/// The side of the smallest tile of a product, and of its K tiles.
static constexpr int64_t kTile = 64;

/// The position, among the contracted axes of `op`, of the one to cut: the
/// longest, but not the last of several, along which runs lie.
static size_t chooseAxis(axis::ContractOp op, SizeAnalysis &sizes) {
  ArrayRef<int64_t> axes = op.getLhsContracted();
  Shape shape = sizes.getShape(op.getLhs());
  return llvm::max_element(axes.drop_back(axes.size() > 1),
                           [&](int64_t a, int64_t b) {
                             return estimate(shape[a]) < estimate(shape[b]);
                           }) -
         axes.begin();
}

DepthSplit planSplit(axis::ContractOp op, SizeAnalysis &sizes,
                     const Target &target, int64_t threshold) {
  constexpr int64_t kLeastGain = 4;
  // A depth of several axes is that of a convolution's weight gradient. On a
  // GPU, the schedule shares it by itself if there are no windows.
  bool sumsPixels =
      op.getLhsContracted().size() > 1 &&
      (!target.isGpu() || llvm::any_of(op->getOperands(), [&](Value factor) {
        return WindowedView(factor, sizes).overlaps;
      }));
  if (op.getLhsContracted().size() != 1 && !sumsPixels)
    return {op};
  Value lhs = op.getLhs(), rhs = op.getRhs();
  IndexExpr depth = countAlongAxes(lhs, op.getLhsContracted(), sizes);
  IndexExpr batch = countAlongAxes(lhs, op.getLhsBatch(), sizes);
  IndexExpr rows = countAlongAxes(lhs, op.getLhsFree(), sizes);
  IndexExpr columns = countAlongAxes(rhs, op.getRhsFree(), sizes);
  // A vector's product is a reduction, in which each result may have a block.
  // With windows, the results may instead be the lanes of a few blocks.
  bool ofVector = rows == 1 || columns == 1;
  IndexExpr blocks =
      !ofVector    ? batch * ceilDiv(rows, kTile) * ceilDiv(columns, kTile)
      : sumsPixels ? ceilDiv(batch * rows * columns, kColumnsPerBlock)
                   : batch * ceilDiv(rows * columns, kLeastGain);
  // A CPU's task reads a few filters' pixels in place, with all their channels.
  constexpr int64_t kFewFilters = 8, kResultsOfTask = 4096;
  if (sumsPixels && !target.isGpu() &&
      estimate(min(rows, columns)) <= kFewFilters)
    blocks = ceilDiv(batch * max(rows, columns), kResultsOfTask);
  int64_t likelyBlocks = getLikelyValue(blocks).value_or(0);
  int64_t likelyDepth = getLikelyValue(depth).value_or(0);
  // Partial results are stored, so a chunk must sum several terms.
  int64_t shortest =
      std::max(threshold / (ofVector && !sumsPixels ? 4 : 32), kLeastGain);
  if (likelyBlocks <= 0 || likelyDepth < kLeastGain * shortest ||
      likelyBlocks * (sumsPixels ? 1 : kLeastGain) > target.processors)
    return {op};
  // A GPU's schedule shares a long depth by itself, and masks no operand.
  constexpr int64_t kLongPart = 512;
  if (target.isGpu() && !ofVector && shortest >= kLongPart &&
      getAccumulatorType(getElementTypeOrSelf(op)).isF32())
    return {op};
  // The depth may be the keys of an online kernel, which must see them whole.
  if (!sumsPixels &&
      (findSourceStrides(op.getLhs(), sizes).followsContraction ||
       findSourceStrides(op.getRhs(), sizes).followsContraction))
    return {op};
  int64_t wanted = (sumsPixels && target.isGpu() ? 4 : 2) * target.processors;
  auto chunks = int64_t(llvm::bit_floor<uint64_t>(
      std::min(wanted / likelyBlocks, likelyDepth / shortest)));
  // Chunks are whole tiles, unless they would then be mostly padding.
  if (!sumsPixels)
    return {op, chunks, 0, shortest < kTile ? 1 : kTile};
  size_t axis = chooseAxis(op, sizes);
  int64_t extent =
      getLikelyValue(sizes.getShape(lhs)[op.getLhsContracted()[axis]])
          .value_or(1);
  // A number of chunks that divides the axis needs no mask.
  for (chunks = std::min(chunks, extent); extent % chunks != 0;)
    --chunks;
  return {op, chunks, axis, 1};
}

void split(const DepthSplit &plan) {
  auto [op, chunks, position, multiple] = plan;
  Expansion e(op.getLoc(), op);
  e.tf32 = allowsTf32(op);
  Tensor lhs = e(op.getLhs()), rhs = e(op.getRhs());
  Size depth = merge(lhs.size(op.getLhsContracted()[position]),
                     rhs.size(op.getRhsContracted()[position]));
  Size each = ceilDiv(depth, chunks * multiple) * multiple;
  // Both factors are padded with zeros, so the padding adds nothing.
  AxisPairs batch, over;
  auto cut = [&](Tensor &x, Axes oldBatch, Axes oldOver,
                 SmallVector<int64_t> &newBatch,
                 SmallVector<int64_t> &newOver) {
    int64_t axis = oldOver[position];
    x = x.reshape(withExtent(x.getShape(), axis, depth))
            .pad(axis, 0, each * chunks - depth)
            .split(axis, chunks, each);
    newBatch = {axis};
    for (int64_t old : oldBatch)
      newBatch.push_back(old + (old > axis));
    for (int64_t old : oldOver)
      newOver.push_back(old + (old >= axis));
  };
  cut(lhs, op.getLhsBatch(), op.getLhsContracted(), batch.lhs, over.lhs);
  cut(rhs, op.getRhsBatch(), op.getRhsContracted(), batch.rhs, over.rhs);
  Type type = getElementTypeOrSelf(op.getType());
  Value result =
      sumOut(contract(lhs, rhs, batch, over, getAccumulatorType(type)), 0)
          .as(type);
  result.setType(op.getType());
  op.replaceAllUsesWith(result);
  op.erase();
}

} // namespace frit
