// Copies a contraction's operand where that costs less than reading it in
// place.
//
// Matrix units are fed in aligned vectors of 16 bytes. A width of 50,257, three
// channels, or windows along the innermost axis leave only single elements to
// load, once for each tile and tap. The copy has an axis without windows
// innermost, padded to whole vectors, and holds the windows' margins too.
//
// Patches of few channels that do not overlap are copied as the rows of a
// matrix, which is no larger than the image.
//
// A stencil's weights are copied too, if its lanes would gather them.

#include "passes/restructure/Passes.h"

#include "dialects/common/Tf32.h"
#include "dialects/common/Verify.h"
#include "passes/fusion/Plan.h"
#include "passes/fusion/Storage.h"
#include "passes/restructure/OperandCopies.h"
#include "passes/support/Dataflow.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/IRMapping.h"

using namespace mlir;
using namespace frit::builder;
using frit::support::getRank;

namespace frit {

#define GEN_PASS_DEF_PADOPERANDSPASS
#include "passes/restructure/Passes.h.inc"

namespace {
class Padder {
public:
  Value rewrite(axis::ContractOp op, ArrayRef<ContractOperand> operands);

private:
  Tensor copy(Expansion &e, const ContractOperand &operand, WindowedView &view,
              ArrayRef<Size> extents);

  /// The copies of each source, which contractions may share.
  DenseMap<Value, SmallVector<std::pair<SmallVector<int64_t>, Value>, 1>>
      copies;
};
} // namespace

static Value store(Expansion &e, Tensor x) {
  Value stored = copyTensor(e, e.getLoc(), x);
  for (StringRef mark : {kStoredAttr, kRowMajorAttr})
    stored.getDefiningOp()->setAttr(mark, e.getUnitAttr());
  return stored;
}

/// The copy of the operand's source, with its axes in their old order. `view`
/// is made to fit it.
Tensor Padder::copy(Expansion &e, const ContractOperand &operand,
                    WindowedView &view, ArrayRef<Size> extents) {
  Tensor x = e(view.source);
  int64_t inner = *operand.inner;
  Sizes low(x.getRank(), 0), high = low;
  for (auto [axis, read] : llvm::enumerate(view.reads)) {
    if (!read.isPadded || !operand.hasMargins ||
        llvm::any_of(read.steps, [&](auto step) {
          return step.stride < 0 && !extents[step.axis].isStatic();
        }))
      continue;
    Size first = read.offset, last = first;
    for (auto [along, stride] : read.steps) {
      Size &end = stride < 0 ? first : last;
      end = end + (extents[along] - 1) * stride;
    }
    low[axis] = 0 - first;
    high[axis] = last + 1 - x.size(int64_t(axis));
    read.offset -= first.getStatic();
  }
  Size length = extents[view.reads[inner].steps[0].axis];
  if (operand.multiple > 1)
    high[inner] =
        ceilDiv(length, operand.multiple) * operand.multiple - x.size(inner);

  SmallVector<int64_t> order = getOtherAxes(x.getRank(), inner), key;
  order.push_back(inner);
  for (ArrayRef<int64_t> part :
       {order, getStaticSizes(low), getStaticSizes(high)})
    key.append(part.begin(), part.end());
  auto &known = copies[view.source];
  auto *found =
      llvm::find_if(known, [&](auto &each) { return each.first == key; });
  if (found == known.end() || llvm::any_of(key, ShapedType::isDynamic)) {
    found = &known.emplace_back(key, store(e, x.pad(low, high).permute(order)));
  }
  return e(found->second).permute(invertPermutationVector(order));
}

/// The product with its depth as one axis, in the order of the weights' memory.
static Factor multiplyPatches(Expansion &e, ArrayRef<ContractOperand> operands,
                              Type type) {
  const ContractOperand &weights = operands[operands[0].isUnfolded];
  Labels depth = weights.labels;
  llvm::erase_if(depth, [&](int64_t each) { return !weights.isSummed(each); });
  llvm::sort(depth, [&](int64_t a, int64_t b) {
    return std::pair(-weights.estimateStride(a), a) <
           std::pair(-weights.estimateStride(b), b);
  });
  SmallVector<Factor, 2> factors;
  for (const ContractOperand &operand : operands) {
    Factor whole = {e(operand.value), operand.labels};
    Labels labels = operand.labels;
    llvm::erase_if(labels, [&](int64_t x) { return operand.isSummed(x); });
    int64_t last = std::ssize(labels);
    labels.append(depth);
    Tensor x = whole.tensor.permute(llvm::map_to_vector(
        labels, [&](int64_t label) { return whole.find(label); }));
    if (operand.isUnfolded)
      x = e(store(e, x));
    for (; x.getLastAxis() > last; labels.pop_back())
      x = x.flatten(last);
    factors.push_back({x, labels});
  }
  return contract(factors[0], factors[1], getOtherAxes(weights.resultRank, {}),
                  type);
}

Value Padder::rewrite(axis::ContractOp op, ArrayRef<ContractOperand> operands) {
  Expansion e(op.getLoc(), op);
  e.tf32 = allowsTf32(op);
  if (llvm::any_of(operands, std::mem_fn(&ContractOperand::isUnfolded)))
    return multiplyPatches(e, operands, getElementTypeOrSelf(op))
        .tensor.get(op.getType());
  llvm::SmallDenseMap<int64_t, int64_t> multiples;
  for (const ContractOperand &operand : operands)
    if (operand.grows)
      multiples[*operand.getLabel(*operand.inner)] = operand.multiple;

  SmallVector<Factor, 2> factors;
  Sizes shape(getRank(op), 0);
  for (const ContractOperand &operand : operands) {
    Tensor x = e(operand.value);
    Sizes extents = x.getShape(), grown = extents, high;
    for (auto [label, extent] : llvm::zip_equal(operand.labels, grown)) {
      if (!operand.isSummed(label))
        shape[label] = extent;
      if (int64_t multiple = multiples.lookup(label))
        extent = ceilDiv(extent, multiple) * multiple;
    }
    if (operand.isCopied) {
      WindowedView view = operand.view;
      Tensor source = copy(e, operand, view, extents);
      int64_t along = view.reads[*operand.inner].steps[0].axis;
      extents[along] = grown[along];
      x = view.apply(source, operand.labels, extents)
              .spread(operand.labels, extents);
    }
    for (auto [now, wanted] : llvm::zip_equal(extents, grown))
      high.push_back(now == wanted ? 0 : wanted - now);
    factors.push_back({x.pad(Sizes(x.getRank(), 0), high), operand.labels});
  }

  // The depth runs last along what is loaded in vectors.
  for (const ContractOperand &operand : operands) {
    std::optional<int64_t> label =
        operand.inner ? operand.getLabel(*operand.inner) : std::nullopt;
    if (Factor &lhs = factors[0]; label && operand.isSummed(*label)) {
      lhs.tensor =
          lhs.tensor.moveAxis(lhs.find(*label), lhs.tensor.getLastAxis());
      llvm::erase(lhs.labels, *label);
      lhs.labels.push_back(*label);
    }
  }
  Labels kept = getOtherAxes(getRank(op), {});
  Factor y = contract(factors[0], factors[1], kept, getElementTypeOrSelf(op));
  y.tensor = y.spread(kept, shape);
  for (int64_t label : kept)
    if (multiples.contains(label))
      y.tensor = y.tensor.narrow(label, 0, shape[label]);
  return y.tensor.get(op.getType());
}

namespace {
struct PadOperandsPass : impl::PadOperandsPassBase<PadOperandsPass> {
  using Base::Base;

  void runOnOperation() override {
    func::FuncOp function = getOperation();
    if (function.isExternal() || function.getOps<axis::ContractOp>().empty())
      return markAllAnalysesPreserved();
    FailureOr<Target> target = Target::lookUpOrDefault(function);
    std::unique_ptr<SizeAnalysis> sizes = SizeAnalysis::run(function);
    if (failed(target) || !sizes)
      return signalPassFailure();
    SmallVector<std::pair<axis::ContractOp, SmallVector<ContractOperand, 2>>, 0>
        chosen;
    for (auto op : function.getOps<axis::ContractOp>())
      if (SmallVector<ContractOperand, 2> operands = {{op, 0, *sizes},
                                                      {op, 1, *sizes}};
          planCopies(op, operands, *sizes, *target, threshold))
        chosen.emplace_back(op, std::move(operands));

    // A later contraction may have an earlier one as its source.
    IRMapping replacements;
    Padder padder;
    for (auto &[op, operands] : chosen) {
      for (auto [number, operand] : llvm::enumerate(operands)) {
        operand.value = op->getOperand(number);
        operand.view.source = replacements.lookupOrDefault(operand.view.source);
        if (remarks && operand.isUnfolded)
          emitRemark(op.getLoc(), "the patches are copied into a matrix");
        if (remarks && operand.isCopied)
          emitRemark(op.getLoc())
              << "the " << (number ? "right" : "left")
              << " operand is read from a copy that has axis " << *operand.inner
              << " of its source innermost"
              << (operand.multiple > 1 ? ", in whole vectors" : "");
      }
      Value result = padder.rewrite(op, operands);
      op.replaceAllUsesWith(result);
      replacements.map(op.getResult(), result);
    }
    if (!chosen.empty() && failed(eraseDeadOpsButTheirChecks(function)))
      signalPassFailure();
  }
};
} // namespace

} // namespace frit
