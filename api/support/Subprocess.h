// Runs work that may crash, in a copy of this process.

#ifndef FRIT_API_SUPPORT_SUBPROCESS_H
#define FRIT_API_SUPPORT_SUBPROCESS_H

#include "llvm/ADT/STLFunctionalExtras.h"
#include "llvm/Support/Error.h"

namespace frit {

/// Lets the work say how far it has come.
using Mark = llvm::function_ref<void(uint64_t)>;

/// Runs `work` in a child that prints nothing. If the child crashes, gives the
/// last number that it marked, or 0. Running out of memory is no crash.
llvm::Expected<std::optional<uint64_t>>
findCrashIn(llvm::function_ref<void(Mark)> work);

} // namespace frit

#endif // FRIT_API_SUPPORT_SUBPROCESS_H
