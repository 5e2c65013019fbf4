// Keeps a typo from crashing the process.
//
// Some of upstream's parsers and verifiers follow a null pointer, or index out
// of bounds, where they should give an error, and its bytecode reader trusts
// its input. No list of those cases stays complete. So a source is read first
// in a child process, and a crash there becomes an error at the op's place.

#ifndef FRIT_API_COMPILER_TRIALREAD_H
#define FRIT_API_COMPILER_TRIALREAD_H

#include "mlir/IR/MLIRContext.h"
#include "llvm/Support/MemoryBufferRef.h"

namespace frit {

/// Emits an error, and fails, if MLIR crashes as it parses or verifies
/// `source`. Any other fault in it is left for the real read to report.
mlir::LogicalResult tryToRead(llvm::MemoryBufferRef source,
                              mlir::MLIRContext *context);

} // namespace frit

#endif // FRIT_API_COMPILER_TRIALREAD_H
