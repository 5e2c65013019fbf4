// The largest program that Frit takes.
//
// The limits lie well above real use. They keep a program from exhausting the
// stack, or much time and memory, before it is refused. docs/limits.md states
// them.

#ifndef FRIT_API_COMPILER_LIMITS_H
#define FRIT_API_COMPILER_LIMITS_H

#include "mlir/IR/BuiltinOps.h"
#include "llvm/Support/SourceMgr.h"

namespace frit {

/// Holds the main buffer, which is text, to the limits before MLIR's parser
/// sees it. That parser recurses, and cannot be stopped early.
mlir::LogicalResult checkTextLimits(const llvm::SourceMgr &sources,
                                    mlir::MLIRContext *context);

/// Whether `text` names nothing but Frit's own ops and scalar arithmetic, as
/// the text that its frontends write does. Their parsers are fuzzed, and
/// trusted.
bool isPlainText(llvm::StringRef text);

/// The module need not have been verified.
mlir::LogicalResult checkLimits(mlir::ModuleOp module);

} // namespace frit

#endif // FRIT_API_COMPILER_LIMITS_H
