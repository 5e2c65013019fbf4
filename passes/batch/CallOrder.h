// An order for a program's calls in which those that are alike run together.
//
// A call that could join a batch waits until another step needs it. It then
// runs with all calls of its kind that are ready, later ones included. Waiting
// keeps its inputs alive, and running early its outputs, so both are bounded.

#ifndef FRIT_PASSES_BATCH_CALLORDER_H
#define FRIT_PASSES_BATCH_CALLORDER_H

#include "mlir/IR/Value.h"

#include <optional>
#include <vector>

namespace frit {

/// A call, or a loop of calls.
struct Step {
  struct Access {
    mlir::Value buffer;
    bool isWrite;
    /// The memory that moving the step keeps alive; 0 for an argument or
    /// result.
    double bytes = 0;
  };

  mlir::Operation *op;
  /// One for each buffer.
  llvm::SmallVector<Access> accesses = {};
  /// Steps of one kind can be a batch. The kinds are numbered from 0.
  std::optional<size_t> kind = {};
  /// The fewest steps of that kind for which a batch pays.
  size_t fewest = 2;
};

/// The numbers of the `steps`, in groups that run one after another. A group is
/// one step, or a batch. `budget` is in bytes.
std::vector<llvm::SmallVector<size_t, 1>> orderSteps(llvm::ArrayRef<Step> steps,
                                                     double budget);

} // namespace frit

#endif // FRIT_PASSES_BATCH_CALLORDER_H
