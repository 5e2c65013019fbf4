// The signature of the program that stands for a function.

#ifndef FRIT_PASSES_RANGEIFY_PROGRAMSIGNATURE_H
#define FRIT_PASSES_RANGEIFY_PROGRAMSIGNATURE_H

#include "dialects/kernel/KernelOps.h"
#include "dialects/kernel/Signature.h"
#include "dialects/kernel/Target.h"

namespace frit {

/// What a program holds the elements of a `tensor` in.
kernel::BufferType getBufferType(mlir::Type tensor);

/// The bytes of a GPU's widest access. Its tensors are so aligned by default,
/// and its kernels gain nothing from more.
constexpr int64_t kGpuAlignment = 16;

/// The bytes to which a tensor is aligned, if need be by default.
int64_t getAlignment(const Parameter &parameter, const Target &target);

/// A program in no module, with the arguments of `function` and no ops.
kernel::ProgramOp createProgram(mlir::FunctionOpInterface function,
                                const Signature &signature,
                                const Target &target);

} // namespace frit

#endif // FRIT_PASSES_RANGEIFY_PROGRAMSIGNATURE_H
