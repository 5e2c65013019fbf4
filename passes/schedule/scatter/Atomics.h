// What the scatters share that use a GPU's atomics on integers.

#ifndef FRIT_PASSES_SCHEDULE_SCATTER_ATOMICS_H
#define FRIT_PASSES_SCHEDULE_SCATTER_ATOMICS_H

#include "passes/schedule/scatter/Scatter.h"

namespace frit {

void combineAtomically(Emitter &e, Combiner combiner, mlir::Value value,
                       const Access &access);

/// The histograms of integers that one batch works in.
struct BatchHistograms {
  IndexExpr batch;
  Values buffers;
  IndexExpr start, stride;

  Access at(size_t histogram, IndexExpr element,
            const Conditions &conditions = {}) const {
    return {buffers[histogram], start + element * stride, conditions};
  }
};

/// A thread runs `body` for each number below `count`, in each batch. A phase
/// starts when the one before it has ended for its batch.
struct Phase {
  llvm::StringRef name;
  IndexExpr count;
  llvm::function_ref<void(const Launch &, const BatchHistograms &,
                          IndexExpr number)>
      body;
};

/// Each phase is a launch, and the histograms of `size` elements are
/// workspaces.
void launchPhases(LaunchSequence &sequence, const Scatter &scatter,
                  llvm::ArrayRef<mlir::Type> histograms, IndexExpr size,
                  llvm::ArrayRef<Phase> phases);

/// The most updates of a batch that one block takes.
constexpr int64_t kMostBlockUpdates = (1 << 15) - 1;

/// One launch runs all phases, with a block for each batch. Its `histograms`
/// histograms of `size` words are in shared memory. `fitInBlocks` must hold.
void runPhasesInBlocks(LaunchSequence &sequence, const Scatter &scatter,
                       llvm::StringRef name, int64_t histograms, IndexExpr size,
                       llvm::ArrayRef<Phase> phases);

} // namespace frit

#endif // FRIT_PASSES_SCHEDULE_SCATTER_ATOMICS_H
