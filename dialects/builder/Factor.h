// Tensors whose axes have labels, as in Einstein's notation.
//
//   contract({a, {i, k}}, {b, {j, k}}, /*kept=*/{i, j})   // a · bᵀ

#ifndef FRIT_DIALECTS_BUILDER_FACTOR_H
#define FRIT_DIALECTS_BUILDER_FACTOR_H

#include "dialects/axis/AxisOps.h"
#include "dialects/builder/Tensor.h"

namespace frit::builder {

using Labels = llvm::SmallVector<int64_t>;

/// A tensor whose axis `k` runs along `labels[k]`. It does not vary along other
/// labels.
struct Factor {
  Tensor tensor;
  Labels labels;

  bool has(int64_t label) const { return llvm::is_contained(labels, label); }
  /// The axis that runs along `label`.
  int64_t find(int64_t label) const {
    return llvm::find(labels, label) - labels.begin();
  }
  /// The tensor with an axis for each of `wanted`, which include its own labels
  /// and have the extents `shape`.
  Tensor spread(Axes wanted, llvm::ArrayRef<Size> shape) const;
};

/// Sums products over the labels that both factors have, but for those `kept`.
Factor contract(const Factor &a, const Factor &b, Axes kept, DType type = {});

/// Labels for the axes of a contraction's operands. The result's axes have the
/// first ones, in their order, and the contracted axes those after.
std::array<Labels, 2> labelOperands(axis::ContractOp op);

} // namespace frit::builder

#endif // FRIT_DIALECTS_BUILDER_FACTOR_H
