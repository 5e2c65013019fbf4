// The way into the compiler from C.
//
// This library's copy of LLVM is its own, so it may set LLVM's handlers.

#include "api/c/Guard.h"

#include "api/support/Recovery.h"

#include <mutex>

using namespace frit;
using runtime::Status;

FritStatus frit::guard(llvm::function_ref<Status()> work) {
  static std::once_flag once;
  std::call_once(once, abandonOnLLVMErrors);

  bool failedBefore = !getAbandonReason().empty();
  Status status;
  if (attempt([&] { status = work(); }))
    return publish(std::move(status));

  std::string_view reason = getAbandonReason();
  FritStatus code =
      reason == kOutOfMemory ? FRIT_OUT_OF_MEMORY : FRIT_COMPILE_ERROR;
  try {
    return publish(runtime::error(
        code, failedBefore ? "an earlier failure" : "a failure",
        " has stopped the compiler for the rest of this process: ", reason));
  } catch (const std::bad_alloc &) {
    // This message is short enough to need no memory.
    return runtime::publish({code, std::string(kOutOfMemory)});
  }
}
