// Shows that CPU kernels touch no byte outside the memory that they are given.

#ifndef FRIT_TOOLS_RUN_GUARDPAGES_H
#define FRIT_TOOLS_RUN_GUARDPAGES_H

#include "runtime/frit_runtime.h"

#include "llvm/Support/Error.h"

namespace frit::tools {

/// Runs `call` twice on copies of its tensors, which must have strides. First
/// each copy, and the workspace, starts right after a page that may not be
/// touched, and then it ends right before one. A touch ends the process.
llvm::Error runBetweenGuardPages(FritInstance *instance,
                                 const FritFunctionInfo &function,
                                 const FritCall &call);

} // namespace frit::tools

#endif // FRIT_TOOLS_RUN_GUARDPAGES_H
