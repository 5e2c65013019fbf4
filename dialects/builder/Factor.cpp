// Turns labels into the permutations and the axis lists that ops take.

#include "dialects/builder/Factor.h"

namespace frit::builder {

Tensor Factor::spread(Axes wanted, llvm::ArrayRef<Size> shape) const {
  llvm::SmallVector<int64_t> order;
  Sizes aligned;
  for (auto [label, size] : llvm::zip_equal(wanted, shape)) {
    if (has(label))
      order.push_back(find(label));
    // The expand adds leading axes itself.
    if (!order.empty())
      aligned.push_back(has(label) ? size : 1);
  }
  Tensor x = tensor.permute(order);
  if (aligned.size() > order.size())
    x = x.reshape(aligned);
  return wanted.size() > order.size() ? x.expand(shape) : x;
}

Factor contract(const Factor &a, const Factor &b, Axes kept, DType type) {
  AxisPairs batch, over;
  Labels labels, free;
  for (int64_t label : a.labels) {
    if (!b.has(label)) {
      free.push_back(label);
      continue;
    }
    bool isBatch = llvm::is_contained(kept, label);
    AxisPairs &pairs = isBatch ? batch : over;
    pairs.lhs.push_back(a.find(label));
    pairs.rhs.push_back(b.find(label));
    if (isBatch)
      labels.push_back(label);
  }
  labels.append(free);
  for (int64_t label : b.labels)
    if (!a.has(label))
      labels.push_back(label);
  return {contract(a.tensor, b.tensor, batch, over, type), labels};
}

std::array<Labels, 2> labelOperands(axis::ContractOp op) {
  Labels lhs(op.getLhs().getType().getRank()),
      rhs(op.getRhs().getType().getRank());
  int64_t next = 0;
  for (auto [i, j] : llvm::zip_equal(op.getLhsBatch(), op.getRhsBatch()))
    lhs[i] = rhs[j] = next++;
  for (int64_t i : op.getLhsFree())
    lhs[i] = next++;
  for (int64_t j : op.getRhsFree())
    rhs[j] = next++;
  for (auto [i, j] :
       llvm::zip_equal(op.getLhsContracted(), op.getRhsContracted()))
    lhs[i] = rhs[j] = next++;
  return {lhs, rhs};
}

} // namespace frit::builder
