// A .frit file as it grows.
//
// Programs and their launches add to it. A kernel or a constant is stored once,
// however many use it.

#ifndef FRIT_API_COMPILER_MODULEBUILDER_H
#define FRIT_API_COMPILER_MODULEBUILDER_H

#include "dialects/kernel/KernelOps.h"
#include "runtime/Module.fbs.h"

namespace frit {

class ModuleBuilder {
public:
  /// Adds the kernels of `lowered`, without their code.
  explicit ModuleBuilder(mlir::ModuleOp lowered);

  uint32_t getKernel(mlir::StringAttr name) const { return kernels.at(name); }
  mlir::FailureOr<uint32_t> addConstant(kernel::ConstantOp constant);

  /// The bytes of the file.
  std::string finish() const;

  format::ModuleT tables;

private:
  llvm::DenseMap<mlir::StringAttr, uint32_t> kernels;
  llvm::DenseMap<mlir::Attribute, uint32_t> constants;
  std::string constantSection;
};

} // namespace frit

#endif // FRIT_API_COMPILER_MODULEBUILDER_H
