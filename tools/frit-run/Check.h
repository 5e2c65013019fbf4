// Compares what a call on a device has given with the interpreter's results.

#ifndef FRIT_TOOLS_RUN_CHECK_H
#define FRIT_TOOLS_RUN_CHECK_H

#include "tools/frit-run/Program.h"
#include "tools/support/Array.h"

namespace frit::tools {

/// Results that do not agree with the interpreter's.
class Mismatch : public llvm::ErrorInfo<Mismatch, llvm::StringError> {
public:
  explicit Mismatch(const llvm::Twine &text)
      : ErrorInfo(text, llvm::inconvertibleErrorCode()) {}

  static inline char ID = 0; // NOLINT(readability-identifier-naming)
};

std::vector<interpreter::Tensor> toTensors(llvm::ArrayRef<Array> arrays);

/// Prints the function's line if they agree. `fault` is what the device said of
/// a bad index or a failed check, if anything.
llvm::Error checkResults(Program &program, const Function &function,
                         llvm::ArrayRef<Array> arguments,
                         llvm::ArrayRef<Array> results, llvm::StringRef fault);

} // namespace frit::tools

#endif // FRIT_TOOLS_RUN_CHECK_H
