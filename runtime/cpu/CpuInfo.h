// What this processor can do.
//
// Features go by LLVM's names. Only those that a code generator uses unasked
// are known: no kernel holds an instruction for cryptography or the system.

#ifndef FRIT_RUNTIME_CPU_CPUINFO_H
#define FRIT_RUNTIME_CPU_CPUINFO_H

#include <string>
#include <string_view>

namespace frit::runtime {

/// The processor's brand string.
std::string getCpuName();

/// Whether `feature` is known, and the processor or the system lacks it.
bool lacksCpuFeature(std::string_view feature);

} // namespace frit::runtime

#endif // FRIT_RUNTIME_CPU_CPUINFO_H
