// From lowered IR to a .frit file.
//
// The last step of a compilation: generates the device's code, and packs it
// with the host programs, the constants and the reports.

#ifndef FRIT_API_COMPILER_WRITEMODULE_H
#define FRIT_API_COMPILER_WRITEMODULE_H

#include "dialects/kernel/Target.h"

#include "mlir/IR/BuiltinOps.h"

namespace frit {

/// The bytes of the file. `lowered` has been through the whole pipeline.
mlir::FailureOr<std::string> writeModule(mlir::ModuleOp lowered,
                                         const Target &target);

} // namespace frit

#endif // FRIT_API_COMPILER_WRITEMODULE_H
