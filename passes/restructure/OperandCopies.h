// Which operands `--pad-operands` copies, and how.

#ifndef FRIT_PASSES_RESTRUCTURE_OPERANDCOPIES_H
#define FRIT_PASSES_RESTRUCTURE_OPERANDCOPIES_H

#include "dialects/kernel/Target.h"
#include "passes/restructure/WindowedView.h"

namespace frit {

/// One operand of a contraction, and the copy that it is to get.
struct ContractOperand {
  ContractOperand(axis::ContractOp op, unsigned number, SizeAnalysis &sizes);

  bool isOwn(int64_t label) const {
    return !llvm::is_contained(otherLabels, label);
  }
  bool isSummed(int64_t label) const { return label >= resultRank; }
  bool isBatch(int64_t label) const {
    return !isOwn(label) && !isSummed(label);
  }
  bool slides(int64_t label) const;
  /// The label of an axis of the source that has no windows, or nothing.
  std::optional<int64_t> getLabel(int64_t axis) const;
  /// How far a step along `label` moves in memory.
  double estimateStride(int64_t label) const;

  mlir::Value value;
  builder::Labels labels, otherLabels;
  int64_t resultRank;
  WindowedView view;
  /// The source's axes that have several elements, the closest in memory first.
  llvm::SmallVector<int64_t> byStride;
  Shape strides;

  /// Whether the source is computed, and not just moved, so that fusion will
  /// store it in a layout that is still open.
  bool isComputed;

  /// The axis of the source along which the kernel is to load, if that is
  /// chosen.
  std::optional<int64_t> inner;
  bool isCopied = false;
  /// The zeros that the copy has after each run of that axis.
  int64_t multiple = 1;
  /// Whether those are elements of the operand too, and not only of its memory.
  bool grows = false;
  /// Whether the copy holds the windows' margins too.
  bool hasMargins = true;
  /// Whether the copy is of the windows instead, each in one run.
  bool isUnfolded = false;
};

/// Fills in the copies that the two `operands` of `op` are to get, if it has at
/// least `threshold` multiply-adds. Returns whether there are any.
bool planCopies(axis::ContractOp op,
                llvm::MutableArrayRef<ContractOperand> operands,
                SizeAnalysis &sizes, const Target &target, int64_t threshold);

} // namespace frit

#endif // FRIT_PASSES_RESTRUCTURE_OPERANDCOPIES_H
