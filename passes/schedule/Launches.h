// The variants of a kernel, and how the host chooses one and launches it.

#ifndef FRIT_PASSES_SCHEDULE_LAUNCHES_H
#define FRIT_PASSES_SCHEDULE_LAUNCHES_H

#include "passes/schedule/ReadKernel.h"
#include "passes/schedule/emit/Emitter.h"

#include "llvm/ADT/StringMap.h"

namespace frit {

constexpr int64_t kMaxNarrow = std::numeric_limits<int32_t>::max();

/// The entries for a kernel, and what the host must know to launch them.
struct Variant {
  llvm::SmallVector<std::pair<kernel::EntryOp, HostWork>, 1> entries;
  std::unique_ptr<IndexAlgebra> algebra;
  llvm::SmallVector<SizeArgument> sizes;
  /// Expressions that must not be negative.
  Conditions required;
  /// Expressions that must not pass `kMaxNarrow`.
  llvm::SmallVector<IndexExpr> bounds;
  /// How many rows of arguments a call of the kernel passes.
  size_t rows = 1;

  bool assumesMultiples() const {
    return llvm::any_of(sizes, [](auto &size) { return size.multiple != 1; });
  }
};

/// By the name of their kernel.
using Variants = llvm::StringMap<llvm::SmallVector<Variant, 2>>;

/// Replaces each call with the launches of the first variant whose assumptions
/// hold.
void launchKernels(kernel::ProgramOp program, const Variants &variants);

} // namespace frit

#endif // FRIT_PASSES_SCHEDULE_LAUNCHES_H
