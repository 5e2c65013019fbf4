// Lets a caller end a long call.
//
// A back end polls wherever it could stop. Most polls only read a counter, so a
// short call never reaches the caller's hook.

#ifndef FRIT_RUNTIME_INTERRUPTION_H
#define FRIT_RUNTIME_INTERRUPTION_H

#include "runtime/Status.h"

#include <x86intrin.h>

namespace frit::runtime {

/// Belongs to one call, and to the thread that makes it.
class Interruption {
public:
  explicit Interruption(const FritRunOptions &options)
      : hook(options.interrupted), context(options.context),
        asked(hook ? __rdtsc() : 0) {}

  /// Whether the call is to end. The hook may make calls of its own, so no lock
  /// may be held.
  bool poll() {
    if (hook && !stopped && __rdtsc() - asked > kPeriod)
      ask();
    return stopped;
  }

  Status getStatus() const {
    return stopped ? error(FRIT_INTERRUPTED, "the call was interrupted")
                   : Status();
  }

private:
  /// In ticks of the time-stamp counter: 27 ms at 2.5 GHz.
  static constexpr uint64_t kPeriod = 1 << 26;

  /// A hook is never entered again from a call that it makes.
  void ask() {
    static thread_local bool asking = false;
    if (asking)
      return;
    asking = true;
    stopped = hook(context) != 0;
    asking = false;
    asked = __rdtsc();
  }

  int (*hook)(void *);
  void *context;
  uint64_t asked;
  bool stopped = false;
};

} // namespace frit::runtime

#endif // FRIT_RUNTIME_INTERRUPTION_H
