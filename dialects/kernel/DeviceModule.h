// The nested module to which a conversion moves the bodies of the entries.

#ifndef FRIT_DIALECTS_KERNEL_DEVICEMODULE_H
#define FRIT_DIALECTS_KERNEL_DEVICEMODULE_H

#include "mlir/IR/BuiltinOps.h"

namespace frit::kernel {

/// Appends it to `module`. It is `@device`, unless that name is taken.
mlir::ModuleOp createDeviceModule(mlir::ModuleOp module);

/// Null unless the entries of `module` have been converted.
mlir::ModuleOp findDeviceModule(mlir::ModuleOp module);

} // namespace frit::kernel

#endif // FRIT_DIALECTS_KERNEL_DEVICEMODULE_H
