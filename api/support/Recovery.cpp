// Outlive a compiler that cannot go on.
//
// An exception passes through code that was compiled without them, and cleans
// nothing up there. Nothing here allocates.

#include "api/support/Recovery.h"

#include "llvm/Support/ErrorHandling.h"

#include <atomic>
#include <exception>
#include <mutex>
#include <new>

namespace {
struct FatalError : std::exception {};
} // namespace

static char firstReason[256];
static std::atomic<size_t> reasonLength = 0;

static void record(std::string_view reason) {
  static std::mutex turn;
  std::scoped_lock lock(turn);
  if (reasonLength == 0)
    reasonLength = reason.copy(firstReason, sizeof(firstReason));
}

std::string_view frit::getAbandonReason() {
  return {firstReason, reasonLength};
}

bool frit::attempt(llvm::function_ref<void()> work) {
  // A thread's first use of exceptions allocates, so it must come early.
  [[maybe_unused]] volatile int inFlight = std::uncaught_exceptions();
  try {
    if (getAbandonReason().empty())
      work();
  } catch (const FatalError &) {
  } catch (const std::exception &) {
    // Only allocation throws.
    record(kOutOfMemory);
  }
  return getAbandonReason().empty();
}

void frit::abandonOnLLVMErrors() {
  llvm::install_bad_alloc_error_handler(
      [](void *, const char *, bool) { throw std::bad_alloc(); });
  llvm::install_fatal_error_handler([](void *, const char *reason, bool) {
    record(reason);
    throw FatalError();
  });
}
