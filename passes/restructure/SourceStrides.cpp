// How the memory that a tensor is computed from lies along the tensor's axes.

#include "passes/restructure/SourceStrides.h"

#include "dialects/axis/AxisOps.h"
#include "dialects/builder/Factor.h"
#include "dialects/pw/PwOps.h"
#include "passes/analysis/IgnoringData.h"
#include "passes/restructure/WindowedView.h"

using namespace mlir;

namespace frit {

/// Empty unless `address` moves evenly along each range of `index`.
static Shape getStridesAlong(IndexExpr address, ArrayRef<IndexExpr> index) {
  Shape strides;
  for (IndexExpr range : index) {
    std::optional<IndexExpr> stride =
        range == 0 ? range : address.getStride(range);
    if (!stride || !stride->getRanges().empty() || (*stride == 0 && range != 0))
      return {};
    strides.push_back(*stride);
  }
  return strides;
}

/// For a convolution in groups: its input, and the element of that in the place
/// of the result's at `index`. The two will have one layout.
static std::optional<std::pair<Value, Index>>
findGroupedInput(axis::ContractOp op, const Index &index, SizeAnalysis &sizes) {
  std::array labels = builder::labelOperands(op);
  Shape shape = sizes.getShape(op.getResult());
  if (op.getLhsBatch().empty() || shape.front() == 1)
    return std::nullopt;
  for (auto [input, own] : llvm::zip_equal(op->getOperands(), labels)) {
    if (!WindowedView(input, sizes).overlaps)
      continue;
    auto others = llvm::filter_to_vector(
        llvm::seq(std::ssize(shape)),
        [&](int64_t label) { return !llvm::is_contained(own, label); });
    // A group's channels are the first axis that is summed.
    IndexExpr zero = sizes.getAlgebra().getConstant(0);
    IndexExpr channel = others.size() == 1 ? index[others.front()] : zero;
    Index place;
    for (int64_t label : own)
      place.push_back(label < std::ssize(shape) ? index[label]
                                                : std::exchange(channel, zero));
    return std::pair(input, place);
  }
  return std::nullopt;
}

SourceStrides findSourceStrides(Value tensor, SizeAnalysis &sizes) {
  // These bound the search in a deep graph, or among many reshapes.
  constexpr size_t kMostVisits = 64;
  constexpr int64_t kLongestIndex = 64;
  IgnoringData context(sizes);
  Index ranges;
  for (IndexExpr extent : sizes.getShape(tensor))
    ranges.push_back(sizes.getAlgebra().makeRange(extent));

  SourceStrides found;
  SmallVector<std::pair<Value, Index>, 0> pending = {{tensor, ranges}};
  auto visit = [&](Value value, const Index &index) {
    auto isShort = [](IndexExpr at) { return at.getSize() <= kLongestIndex; };
    if (isa<TensorType>(value.getType()) && pending.size() < kMostVisits &&
        llvm::all_of(index, isShort) &&
        !llvm::is_contained(pending, std::pair(value, index)))
      pending.emplace_back(value, index);
  };
  // NOLINTNEXTLINE(modernize-loop-convert): the list grows.
  for (size_t next = 0; next < pending.size(); ++next) {
    auto [value, index] = pending[next];
    Operation *op = value.getDefiningOp();
    if (auto map = dyn_cast_if_present<pw::MapOp>(op)) {
      for (Value input : map.getInputs())
        visit(input, index);
    } else if (auto view = dyn_cast_if_present<ViewOpInterface>(op)) {
      if (sizes.countElements(value) != 0)
        for (const ViewRead &read : view.mapIndex(index, context))
          visit(read.source, read.index);
    } else if (!isa_and_present<pw::IotaOp>(op)) {
      auto contract = dyn_cast_if_present<axis::ContractOp>(op);
      found.followsContraction |= bool(contract);
      if (auto input = contract ? findGroupedInput(contract, index, sizes)
                                : std::nullopt)
        visit(input->first, input->second);
      else if (found.strides.empty())
        found.strides = getStridesAlong(sizes.getAddress(value, index), ranges);
    }
  }
  if (found.strides.empty())
    found.strides = sizes.getStrides(tensor);
  return found;
}

} // namespace frit
