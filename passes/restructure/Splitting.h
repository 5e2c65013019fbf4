// What the passes share that split a long op into chunks.

#ifndef FRIT_PASSES_RESTRUCTURE_SPLITTING_H
#define FRIT_PASSES_RESTRUCTURE_SPLITTING_H

#include "dialects/kernel/Target.h"
#include "passes/analysis/SizeAnalysis.h"

namespace frit {

/// Calls `split(op, chunks)` on each `OpTy` of `function` to which
/// `countChunks(op, sizes, target, threshold)` gives several. All are counted
/// first, since a split outdates the sizes. Returns whether any was split.
template <typename OpTy, typename Count, typename Split>
mlir::FailureOr<bool> splitIntoChunks(mlir::func::FuncOp function,
                                      int64_t threshold, Count countChunks,
                                      Split split) {
  if (function.isExternal() || function.getOps<OpTy>().empty())
    return false;
  mlir::FailureOr<Target> target = Target::lookUpOrDefault(function);
  if (failed(target))
    return mlir::failure();
  std::unique_ptr<SizeAnalysis> sizes = SizeAnalysis::run(function);
  if (!sizes)
    return mlir::failure();

  llvm::SmallVector<std::pair<OpTy, int64_t>> splits;
  for (OpTy op : function.getOps<OpTy>())
    if (int64_t chunks = countChunks(op, *sizes, *target, threshold);
        chunks > 1)
      splits.emplace_back(op, chunks);
  for (auto [op, chunks] : splits)
    split(op, chunks);
  return !splits.empty();
}

} // namespace frit

#endif // FRIT_PASSES_RESTRUCTURE_SPLITTING_H
