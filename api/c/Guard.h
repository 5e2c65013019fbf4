// The way into the compiler from C.
//
// Whatever happens in the compiler, the caller gets a status.

#ifndef FRIT_API_C_GUARD_H
#define FRIT_API_C_GUARD_H

#include "runtime/Status.h"

#include "llvm/ADT/STLFunctionalExtras.h"

namespace frit {

/// Publishes the status of `work`, or why it could not end.
FritStatus guard(llvm::function_ref<runtime::Status()> work);

} // namespace frit

#endif // FRIT_API_C_GUARD_H
