// Splits a long reduction with few results into two.
//
//   reduce(x) = reduce(reduce(reshape(pad(x), [chunks, length]), length),
//   chunks)
//
// The pad and the reshape are views, so they cost nothing once fused.

#include "passes/fusion/Passes.h"

#include "dialects/axis/AxisOps.h"
#include "dialects/pw/PwOps.h"
#include "dialects/view/ViewOps.h"
#include "passes/analysis/Splitting.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;

namespace frit {

#define GEN_PASS_DEF_SPLITREDUCTIONSPASS
#include "passes/fusion/Passes.h.inc"

/// Chunks start at multiples of this, so that their vectors stay aligned.
static constexpr int64_t kChunkAlignment = 16;

/// Whether `value` is soon spread over a larger tensor, as a norm's moments
/// are.
static bool isBroadcast(Value value, int depth = 4) {
  return llvm::any_of(value.getUsers(), [&](Operation *user) {
    return isa<view::ExpandOp>(user) ||
           (depth > 0 && isa<pw::MapOp, view::ReshapeOp>(user) &&
            isBroadcast(user->getResult(0), depth - 1));
  });
}

/// The number of chunks to split `reduce` into, which is 1 for none.
static int64_t countChunks(axis::ReduceOp reduce, SizeAnalysis &sizes,
                           const Target &target, int64_t threshold) {
  Shape shape = sizes.getShape(reduce.getInputs()[0]);
  std::optional<int64_t> results =
      sizes.countElements(reduce.getResult(0)).getConstant();
  if (yieldsPosition(reduce.getCombiner()) || !results || *results == 0)
    return 1;
  IndexExpr length = sizes.getAlgebra().getConstant(1);
  for (int64_t axis : reduce.getAxes())
    length = length * shape[axis];

  // Where the innermost axis is kept, one block takes many results.
  constexpr int64_t kColumnsPerBlock = 256;
  bool byColumns =
      *results > 1 && !reduce.getAxes().empty() &&
      llvm::any_of(llvm::drop_begin(shape, reduce.getAxes().back() + 1),
                   [](IndexExpr extent) { return extent != 1; });
  int64_t perBlock = byColumns ? std::min(*results, kColumnsPerBlock) : 1;
  int64_t blocks = llvm::divideCeil(*results, perBlock);
  if (blocks >= target.processors)
    return 1;
  int64_t wanted = llvm::bit_ceil<uint64_t>(target.processors * 8 / blocks);

  std::optional<int64_t> known = length.getConstant();
  if (!known)
    return llvm::any_of(reduce.getResults(),
                        [](Value v) { return isBroadcast(v); })
               ? 1
               : std::min<int64_t>(wanted, 256);
  if (*known < threshold / perBlock)
    return 1;
  int64_t shortest = std::max(threshold / 4 / perBlock, kChunkAlignment);
  return std::clamp<int64_t>(llvm::bit_floor<uint64_t>(*known / shortest), 1,
                             wanted);
}

static Value splitReduction(OpBuilder &b, axis::ReduceOp reduce, Value input,
                            Type type, int64_t chunks) {
  Location loc = reduce.getLoc();
  auto constant = [&](int64_t value) -> Value {
    return arith::ConstantIndexOp::create(b, loc, value);
  };
  ArrayRef<int64_t> axes = reduce.getAxes();
  int64_t rank = cast<RankedTensorType>(input.getType()).getRank();
  int64_t at = axes.front();

  // Gather the reduced axes into one, in the place of the first.
  SmallVector<int64_t> order;
  SmallVector<OpFoldResult> shape;
  Value length = constant(1);
  for (int64_t axis : llvm::seq(rank)) {
    OpFoldResult extent = tensor::getMixedSize(b, loc, input, axis);
    if (axis == at) {
      llvm::append_range(order, axes);
      shape.emplace_back();
    }
    if (llvm::is_contained(axes, axis)) {
      length = b.createOrFold<arith::MulIOp>(
          loc, length, b.createOrFold<tensor::DimOp>(loc, input, axis));
    } else {
      order.push_back(axis);
      shape.push_back(extent);
    }
  }
  shape[at] = getAsOpFoldResult(length);
  Value x = view::PermuteOp::create(b, loc, input, order);
  x = view::ReshapeOp::create(b, loc, x, shape);

  Value each = b.createOrFold<arith::MulIOp>(
      loc,
      b.createOrFold<arith::CeilDivSIOp>(loc, length,
                                         constant(chunks * kChunkAlignment)),
      constant(kChunkAlignment));
  Value padded = b.createOrFold<arith::MulIOp>(loc, each, constant(chunks));
  SmallVector<OpFoldResult> low(shape.size(), b.getIndexAttr(0)), high = low;
  high[at] =
      getAsOpFoldResult(b.createOrFold<arith::SubIOp>(loc, padded, length));
  Combiner combiner = reduce.getCombiner();
  Value identity = arith::ConstantOp::create(
      b, loc, getIdentity(combiner, getElementTypeOrSelf(input)));
  x = view::PadOp::create(b, loc, x, low, high, identity);
  shape[at] = getAsOpFoldResult(each);
  shape.insert(shape.begin() + at, b.getIndexAttr(chunks));
  x = view::ReshapeOp::create(b, loc, x, shape);

  Type wide = getAccumulatorType(type);
  x = axis::ReduceOp::create(b, loc, combiner, x, at + 1, wide).getResult(0);
  x = axis::ReduceOp::create(b, loc, combiner, x, at, wide).getResult(0);
  if (wide == type)
    return x;
  auto narrow = [&](OpBuilder &inner, Location, ValueRange sum) {
    return SmallVector<Value>{
        arith::TruncFOp::create(inner, loc, type, sum[0])};
  };
  return pw::MapOp::create(b, loc, x, narrow).getResult(0);
}

static void split(axis::ReduceOp reduce, int64_t chunks) {
  OpBuilder builder(reduce);
  for (auto [input, result] :
       llvm::zip_equal(reduce.getInputs(), reduce.getResults())) {
    Value total = splitReduction(builder, reduce, input,
                                 getElementTypeOrSelf(result), chunks);
    total.setType(result.getType());
    result.replaceAllUsesWith(total);
  }
  reduce.erase();
}

namespace {
struct SplitReductionsPass
    : impl::SplitReductionsPassBase<SplitReductionsPass> {
  using Base::Base;

  void runOnOperation() override {
    if (failed(splitIntoChunks<axis::ReduceOp>(getOperation(), threshold,
                                               countChunks, split)))
      signalPassFailure();
  }
};
} // namespace

} // namespace frit
