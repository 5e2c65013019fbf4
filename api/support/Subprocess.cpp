// Runs work that may crash, in a copy of this process.
//
// The child reports through shared memory, and not by its exit status, which a
// host that reaps all its children would take away.

#include "api/support/Subprocess.h"

#include "llvm/ADT/ScopeExit.h"
#include "llvm/Support/ErrorHandling.h"

#include <chrono>
#include <csignal>
#include <fcntl.h>
#include <new>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <thread>
#include <unistd.h>

using namespace llvm;
using namespace std::chrono_literals;

namespace {
struct Progress {
  volatile uint64_t mark = 0;
  volatile bool survived = false;
};
} // namespace

[[noreturn]] static void runChild(function_ref<void(frit::Mark)> work,
                                  Progress &progress) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  prctl(PR_SET_DUMPABLE, 0);
  for (int fault : {SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGTRAP})
    std::signal(fault, SIG_DFL);
  int nowhere = open("/dev/null", O_WRONLY);
  for (int stream : {STDOUT_FILENO, STDERR_FILENO})
    dup2(nowhere, stream);

  // No handler of the host's may unwind into the host's own code.
  static Progress *current;
  current = &progress;
  std::new_handler survive = [] {
    current->survived = true;
    _exit(0);
  };
  std::set_new_handler(survive);
  remove_bad_alloc_error_handler();
  install_bad_alloc_error_handler(
      [](void *, const char *, bool) { std::get_new_handler()(); });
  remove_fatal_error_handler();
  install_fatal_error_handler([](void *, const char *, bool) { _exit(1); });

  work([&](uint64_t mark) { progress.mark = mark; });
  progress.survived = true;
  _exit(0);
}

static std::chrono::nanoseconds getProcessorTime(pid_t process) {
  clockid_t clock;
  timespec time = {};
  if (clock_getcpuclockid(process, &clock) == 0)
    clock_gettime(clock, &time);
  return std::chrono::seconds(time.tv_sec) +
         std::chrono::nanoseconds(time.tv_nsec);
}

/// Waits for `child` to end. Kills it and returns false if it is idle for as
/// long as `patience`: it is then waiting for a lock that another thread of
/// this process held at the fork.
static bool awaitEnd(pid_t child, std::chrono::microseconds patience) {
  std::chrono::microseconds pause = 50us, idle = 0us;
  std::chrono::nanoseconds worked = 0ns;
  while (waitpid(child, nullptr, WNOHANG) == 0) {
    if (idle >= patience) {
      kill(child, SIGKILL);
      waitpid(child, nullptr, 0);
      return false;
    }
    std::this_thread::sleep_for(pause);
    auto before = std::exchange(worked, getProcessorTime(child));
    idle = worked == before ? idle + pause : 0us;
    pause = std::min<std::chrono::microseconds>(pause * 5 / 4, 10ms);
  }
  return true;
}

Expected<std::optional<uint64_t>>
frit::findCrashIn(function_ref<void(Mark)> work) {
  void *shared = mmap(nullptr, sizeof(Progress), PROT_READ | PROT_WRITE,
                      MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (shared == MAP_FAILED)
    return errorCodeToError(errnoAsErrorCode());
  scope_exit unmap([&] { munmap(shared, sizeof(Progress)); });
  for (std::chrono::microseconds patience = 500ms;; patience *= 2) {
    auto *progress = new (shared) Progress;
    pid_t child = fork();
    if (child < 0)
      return errorCodeToError(errnoAsErrorCode());
    if (child == 0)
      runChild(work, *progress);
    if (awaitEnd(child, patience))
      return progress->survived ? std::nullopt
                                : std::optional(uint64_t(progress->mark));
  }
}
