// From kernel.program to a host program.
//
// Translates the host's side of a function to the register program that
// runtime/Module.fbs defines.

#ifndef FRIT_API_COMPILER_ENCODEPROGRAM_H
#define FRIT_API_COMPILER_ENCODEPROGRAM_H

#include "api/compiler/ModuleBuilder.h"

namespace frit {

/// Adds `program` to the module, as a function.
mlir::LogicalResult encodeProgram(kernel::ProgramOp program,
                                  ModuleBuilder &module);

} // namespace frit

#endif // FRIT_API_COMPILER_ENCODEPROGRAM_H
