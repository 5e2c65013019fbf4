// The LLVM passes that kernels need.

#ifndef FRIT_API_CODEGEN_OPTIMIZER_H
#define FRIT_API_CODEGEN_OPTIMIZER_H

namespace llvm {
class Module;
class TargetMachine;
} // namespace llvm

namespace frit {

void optimize(llvm::Module &module, llvm::TargetMachine &machine);

} // namespace frit

#endif // FRIT_API_CODEGEN_OPTIMIZER_H
