// The kernel that turns a fault into a failed assertion.
//
// It is one thread, which reads a GuardTable after the kernels of a call.

#ifndef FRIT_RUNTIME_CUDA_GUARD_H
#define FRIT_RUNTIME_CUDA_GUARD_H

#include <string>

namespace frit::runtime::cuda {

constexpr const char *kGuardName = "frit_guard";

/// Its PTX. An `early` guard needs sm_90: it may start before the kernel that
/// it follows has ended, and waits for that by itself.
std::string writeGuard(bool early);

} // namespace frit::runtime::cuda

#endif // FRIT_RUNTIME_CUDA_GUARD_H
