// What is left of a formula without its numbers.
//
// These two kernels have one skeleton, with a hole for each capital letter:
//
//   y[300i + j]       = x[100i + j] * 2    for i < 8, j < 100
//   y[300i + j + 100] = x[200i + j] * 3    for i < 8, j < 200
//   y[Ai + j + B]     = x[Ci + j + D] * E  for i < F, j < G
//
// A stride of 1 is no hole, since the schedules depend on it. Those of products
// and reductions depend on all numbers but the offsets of loads and stores, so
// such a kernel has holes only for these.

#ifndef FRIT_PASSES_BATCH_SKELETON_H
#define FRIT_PASSES_BATCH_SKELETON_H

#include "dialects/kernel/KernelOps.h"
#include "passes/analysis/Formula.h"

namespace frit {

struct Skeleton {
  /// Equal for formulas that differ only in what fills their holes.
  std::vector<uintptr_t> key;
  /// What fills each hole: an expression of sizes, or the bits of a constant.
  llvm::SmallVector<IndexExpr> holes;
  /// Whether each hole is for a constant.
  llvm::SmallVector<bool> isConstant;
};

/// Whether `formula` has no loop within its rows, and no index from data.
bool isPlainMap(const Formula &formula);

/// `formula` has been read from `kernel`. It has a skeleton if it is a plain
/// map, or has constant sizes and reductions that each stand directly in a row.
std::optional<Skeleton> getSkeleton(kernel::FuncOp kernel,
                                    const Formula &formula);

/// Makes `filled` a formula like `formula`, but with these in its holes. They
/// may be of another algebra.
void fillSkeleton(const Formula &formula, llvm::ArrayRef<IndexExpr> holes,
                  Formula &filled);

} // namespace frit

#endif // FRIT_PASSES_BATCH_SKELETON_H
