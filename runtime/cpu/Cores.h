// The cores that this process may use, and how many threads to run on them.

#ifndef FRIT_RUNTIME_CPU_CORES_H
#define FRIT_RUNTIME_CPU_CORES_H

#include "runtime/Status.h"

#include <sched.h>

namespace frit::runtime {

struct ThreadPlan {
  /// The threads of a job whose caller asks for `wanted`, or with 0 for none.
  unsigned count(size_t wanted) const;

  /// Where workers may run; empty if the system does not tell.
  cpu_set_t cores;
  unsigned least, usual, most;
};

/// FRIT_NUM_THREADS fixes the number of threads. Without it there is at most
/// one for each core that the affinity mask and the container's quota allow,
/// and OMP_NUM_THREADS may lower the usual number.
Status planThreads(ThreadPlan &plan);

} // namespace frit::runtime

#endif // FRIT_RUNTIME_CPU_CORES_H
