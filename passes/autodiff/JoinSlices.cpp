// Writes the gradient of a tensor that was cut into parts as a concatenation.
//
// The rules leave a sum of the parts' gradients, each padded with zeros.

#include "passes/autodiff/Rules.h"

#include "dialects/pw/PwOps.h"
#include "dialects/view/ViewOps.h"
#include "passes/analysis/SizeAnalysis.h"

#include "mlir/IR/Matchers.h"

using namespace mlir;
using frit::view::PadOp;

namespace frit::autodiff {

namespace {
/// A tensor that is zero but from `start` to `end` on an axis.
struct Slice {
  int64_t axis;
  IndexExpr start, end;
  Values parts;
};
} // namespace

static std::optional<Slice> matchSlice(PadOp pad, SizeAnalysis &sizes) {
  Shape inner = sizes.getShape(pad.getSource()), outer = sizes.getShape(pad);
  SmallVector<OpFoldResult> low = pad.getMixedLow();
  auto padded = llvm::filter_to_vector(llvm::seq(low.size()), [&](size_t k) {
    return inner[k] != outer[k] || sizes.getSize(low[k]) != 0;
  });
  if (padded.size() != 1 || !matchPattern(pad.getFill(), m_AnyZeroFloat()))
    return std::nullopt;
  size_t axis = padded.front();
  IndexExpr start = sizes.getSize(low[axis]);
  return Slice{int64_t(axis), start, start + inner[axis], {pad.getSource()}};
}

static bool isSumOfInputs(pw::MapOp map) {
  auto add = map.getYieldedValues().front().getDefiningOp<arith::AddFOp>();
  return add && map.getNumResults() == 1 &&
         llvm::equal(add.getOperands(), map.getBody()->getArguments());
}

void joinSlices(ArrayRef<Operation *> ops, SizeAnalysis &sizes) {
  llvm::MapVector<Value, Slice> slices;
  for (Operation *op : ops) {
    if (auto pad = dyn_cast<PadOp>(op))
      if (std::optional<Slice> slice = matchSlice(pad, sizes))
        slices.insert({pad.getResult(), *slice});
    auto map = dyn_cast<pw::MapOp>(op);
    if (!map || !isSumOfInputs(map) || !slices.contains(map.getOperand(0)) ||
        !slices.contains(map.getOperand(1)))
      continue;
    Slice first = slices[map.getOperand(0)], second = slices[map.getOperand(1)];
    if (first.end != second.start)
      std::swap(first, second);
    if (first.axis == second.axis && first.end == second.start) {
      first.end = second.end;
      first.parts.append(second.parts);
      slices.insert({map.getResult(0), first});
    }
  }
  for (auto &[value, slice] : llvm::reverse(slices)) {
    if (slice.start == 0 && slice.end == sizes.getShape(value)[slice.axis]) {
      Expansion e(value.getLoc(), value.getDefiningOp());
      Tensor whole = concat(e.all(slice.parts), slice.axis);
      value.replaceAllUsesWith(whole.get(value.getType()));
    }
  }
}

} // namespace frit::autodiff
