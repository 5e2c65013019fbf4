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

} // namespace frit::builder
