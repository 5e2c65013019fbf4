// Writes out the shaders of a module that has been lowered for Vulkan.

#ifndef FRIT_API_SPIRV_SPIRV_H
#define FRIT_API_SPIRV_SPIRV_H

#include "mlir/IR/BuiltinOps.h"
#include "llvm/ADT/StringMap.h"

#include <string>
#include <vector>

namespace frit {

struct SpirvCode {
  /// The binary module of each `kernel.entry`, by name.
  llvm::StringMap<llvm::SmallVector<uint32_t, 0>> kernels;
  /// What the kernels use and a device may lack: "int64", "subgroup_size=32".
  /// The runtime reads their threads, buffers and scratch for itself.
  std::vector<std::string> requirements;
};

mlir::FailureOr<SpirvCode> emitSpirv(mlir::ModuleOp lowered);

/// The shaders in the SPIR-V dialect's syntax.
mlir::FailureOr<std::string> emitSpirvText(mlir::ModuleOp lowered);

} // namespace frit

#endif // FRIT_API_SPIRV_SPIRV_H
