// Rewrites that avoid known faults of LLVM's code generators and of ptxas.

#ifndef FRIT_API_CODEGEN_WORKAROUNDS_H
#define FRIT_API_CODEGEN_WORKAROUNDS_H

namespace llvm {
class Function;
class TargetMachine;
} // namespace llvm

namespace frit {

/// Must come after all optimisation, which could undo it.
void workAroundBackendFaults(llvm::Function &function,
                             const llvm::TargetMachine &machine);

} // namespace frit

#endif // FRIT_API_CODEGEN_WORKAROUNDS_H
