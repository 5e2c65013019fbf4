// The description of a device, from which schedules take their parameters.

#ifndef FRIT_DIALECTS_KERNEL_TARGET_H
#define FRIT_DIALECTS_KERNEL_TARGET_H

#include "mlir/IR/Operation.h"
#include "llvm/Support/Error.h"

#include <cstdint>
#include <string>

namespace frit {

/// A target is written `kind[:arch][,key=value...]`. The architecture picks the
/// defaults, and a key is a field's name in snake case:
///
///   cpu   cpu:x86-64-v3   cuda:sm_80   vulkan:minimal,max_buffers=6
struct Target {
  enum Kind : uint8_t { Cpu, Cuda, Vulkan };

  /// The module attribute that holds a target's text.
  static constexpr llvm::StringLiteral kAttr = "kernel.target";

  Kind kind = Cpu;
  /// An x86-64 level, an `sm_` version, or the name of a profile. A bare
  /// `cpu` is the highest x86-64 level that the host has.
  std::string arch;

  /// The widest memory access, and on a CPU the size of a vector register.
  int64_t vectorBytes = 16;
  /// The vector registers of a CPU.
  int64_t vectorRegisters = 16;
  /// The threads that can exchange values by `kernel.shuffle`.
  int64_t subgroupSize = 1;
  /// The most threads in a block.
  int64_t maxThreads = 1;
  /// The scratch that a block may have.
  int64_t scratchBytes = 1 << 20;
  /// How many blocks it takes to occupy each core or multiprocessor once.
  int64_t processors = 16;
  /// The most buffers that one kernel may take.
  int64_t maxBuffers = 256;
  /// The most bytes of one buffer that a kernel may reach; 0 is no limit.
  int64_t maxBufferBytes = 0;
  /// The most blocks along one axis of a Vulkan dispatch.
  int64_t maxGroups = 65535;
  /// The bytes of scalar arguments that a Vulkan kernel may take.
  int64_t pushConstantBytes = 128;
  /// The most steps that all loops of a Vulkan thread may take; 0 is no limit.
  int64_t maxLoopSteps = 0;

  /// Whether there are matrix units for `kernel.fragment`s of each type.
  bool matrixF16 = false;
  bool matrixBf16 = false;
  /// Whether there is `kernel.copy_async`.
  bool asyncCopy = false;
  /// Whether there are the copy engine and the matrix units of sm_90a.
  bool warpgroups = false;
  /// Whether products of f32 may round their factors to TF32, on matrix units.
  bool tf32 = false;
  /// Optional arithmetic and storage types.
  bool int64 = true;
  bool float64 = true;
  bool float16 = true;
  bool storage8 = true;
  bool storage16 = true;

  bool isGpu() const { return kind != Cpu; }
  /// Whether the matrix units take factors of this type.
  bool hasMatrixUnits(mlir::Type factor) const;
  /// Whether they also take them from the threads' registers.
  bool multipliesPatches(mlir::Type factor) const {
    return hasMatrixUnits(factor) && !factor.isF32() && subgroupSize == 32;
  }

  static llvm::Expected<Target> parse(llvm::StringRef spec);
  /// The target of the module that holds `op`, or is it. Emits an error if it
  /// has none.
  static mlir::FailureOr<Target> lookUp(mlir::Operation *op);
  /// The same, but a CPU of no special kind if the module has none.
  static mlir::FailureOr<Target> lookUpOrDefault(mlir::Operation *op);
  /// Text that parses to this target on any host.
  std::string str() const;
};

} // namespace frit

#endif // FRIT_DIALECTS_KERNEL_TARGET_H
