// What a kernel may ask of a Vulkan target.

#ifndef FRIT_CONVERSIONS_KERNELTOSPIRV_SUPPORT_H
#define FRIT_CONVERSIONS_KERNELTOSPIRV_SUPPORT_H

#include "dialects/kernel/KernelOps.h"
#include "dialects/kernel/Target.h"

namespace frit::shader {

/// The push-constant words of a scalar argument. An `index` takes two only if
/// it is cast to 64 bits.
unsigned getPushWords(mlir::BlockArgument argument);

/// Emits an error, which names the target's key, at the first thing in `entry`
/// that `target` cannot do.
mlir::LogicalResult checkSupport(kernel::EntryOp entry, const Target &target);

} // namespace frit::shader

#endif // FRIT_CONVERSIONS_KERNELTOSPIRV_SUPPORT_H
