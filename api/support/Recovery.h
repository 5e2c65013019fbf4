// Outlive a compiler that cannot go on.
//
// LLVM has no way to report that memory has run out. So work that meets that,
// or a fatal error, is abandoned where it stands: no destructor runs, its
// memory is lost, and its locks stay taken. The process lives on, but the
// compiler may not be entered again.

#ifndef FRIT_API_SUPPORT_RECOVERY_H
#define FRIT_API_SUPPORT_RECOVERY_H

#include "llvm/ADT/STLFunctionalExtras.h"

#include <string_view>

namespace frit {

constexpr std::string_view kOutOfMemory = "out of memory";

/// Runs `work`, unless some has been abandoned. Tells whether none has.
bool attempt(llvm::function_ref<void()> work);

/// Why work was abandoned, on any thread; empty if none was.
std::string_view getAbandonReason();

/// Has LLVM abandon the attempt where it would abort. This holds for all who
/// share this copy of LLVM.
void abandonOnLLVMErrors();

} // namespace frit

#endif // FRIT_API_SUPPORT_RECOVERY_H
