// Splits a long reduction with few results into two.
//
//   parts     = reshape(pad(x), [chunks, length])
//   reduce(x) = reduce(reduce(parts, length), chunks)
//
// The pad and the reshape are views, so they cost nothing once fused.
//
// On a GPU, a sum over rows that are also reduced along their length becomes a
// total instead, which the kernel of those rows can take in. So the gradient of
// a norm reads its tensors once.

#include "passes/restructure/Passes.h"

#include "dialects/axis/AxisOps.h"
#include "dialects/builder/Tensor.h"
#include "dialects/common/Verify.h"
#include "dialects/pw/PwOps.h"
#include "dialects/view/ViewOps.h"
#include "passes/analysis/ElementWalk.h"
#include "passes/restructure/Splitting.h"

using namespace mlir;
using namespace frit::builder;

namespace frit {

#define GEN_PASS_DEF_SPLITREDUCTIONSPASS
#include "passes/restructure/Passes.h.inc"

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
  // Each chunk of many columns leaves as many partial results.
  int64_t each = target.isGpu() && perBlock == kColumnsPerBlock ? 2 : 8;
  int64_t wanted = llvm::bit_ceil<uint64_t>(target.processors * each / blocks);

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

/// The shapes whose last axis is reduced, and the result spread over it again.
static SmallVector<Shape> findNormalized(func::FuncOp function,
                                         SizeAnalysis &sizes) {
  SmallVector<Shape> shapes;
  for (auto reduce : function.getOps<axis::ReduceOp>()) {
    Shape shape = sizes.getShape(reduce.getInputs()[0]);
    if (llvm::equal(reduce.getAxes(), ArrayRef(std::ssize(shape) - 1)) &&
        isBroadcast(reduce.getResult(0)) && !llvm::is_contained(shapes, shape))
      shapes.push_back(shape);
  }
  return shapes;
}

static bool canBeTotal(axis::ReduceOp reduce, const Shape &shape,
                       const Target &target) {
  Type type = getElementTypeOrSelf(reduce.getResult(0));
  int64_t columns = shape.empty() ? 0 : shape.back().getConstant().value_or(0);
  return target.isGpu() && sumsLeadingAxes(reduce) &&
         getAccumulatorType(type).isF32() && columns > 1 &&
         columns <= std::min(kMostTotals / 2, 32 * target.maxThreads);
}

static Tensor makeTotal(axis::ReduceOp op, const Tensor &x) {
  Expansion &e = x.getExpansion();
  Tensor total = reduce(Combiner::Sum, x.as(e.getF32Type()), op.getAxes());
  total.get().getDefiningOp()->setAttr(kTotalAttr, e.getUnitAttr());
  return total;
}

static Tensor reduceInChunks(axis::ReduceOp op, Tensor x, Type wide,
                             int64_t chunks) {
  // Gather the reduced axes into one, in the place of the first.
  Axes axes = op.getAxes();
  int64_t at = axes.front();
  SmallVector<int64_t> order = getOtherAxes(x.getRank(), axes);
  Size length = product(x.getExtents(axes));
  Sizes shape = withAxis(x.getExtents(order), at, length);
  order.insert(order.begin() + at, axes.begin(), axes.end());
  x = x.permute(order).reshape(shape);

  Combiner combiner = op.getCombiner();
  Scalar identity = Scalar::constant(x.getExpansion(),
                                     getIdentity(combiner, x.getDType().type));
  Size each = ceilDiv(length, chunks * kChunkAlignment) * kChunkAlignment;
  x = x.pad(at, 0, each * chunks - length, identity).split(at, chunks, each);
  return reduce(combiner, reduce(combiner, x, at + 1, wide), at);
}

static void split(axis::ReduceOp reduce, int64_t chunks, bool asTotal) {
  Expansion e(reduce.getLoc(), reduce);
  for (auto [input, result] :
       llvm::zip_equal(reduce.getInputs(), reduce.getResults())) {
    Type type = getElementTypeOrSelf(result);
    Tensor wide = asTotal ? makeTotal(reduce, e(input))
                          : reduceInChunks(reduce, e(input),
                                           getAccumulatorType(type), chunks);
    Value total = wide.as(type);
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
    std::optional<SmallVector<Shape>> normalized;
    DenseSet<Operation *> totals;
    auto count = [&](axis::ReduceOp reduce, SizeAnalysis &sizes,
                     const Target &target, int64_t least) {
      int64_t chunks =
          isTotal(reduce) ? 1 : countChunks(reduce, sizes, target, least);
      Shape shape = sizes.getShape(reduce.getInputs()[0]);
      if (chunks > 1 && canBeTotal(reduce, shape, target)) {
        if (!normalized)
          normalized = findNormalized(getOperation(), sizes);
        if (llvm::is_contained(*normalized, shape))
          totals.insert(reduce);
      }
      return chunks;
    };
    auto rewrite = [&](axis::ReduceOp reduce, int64_t chunks) {
      split(reduce, chunks, totals.erase(reduce));
    };
    FailureOr<bool> changed = splitIntoChunks<axis::ReduceOp>(
        getOperation(), threshold, count, rewrite);
    if (failed(changed))
      signalPassFailure();
    else if (!*changed)
      markAllAnalysesPreserved();
  }
};
} // namespace

} // namespace frit
