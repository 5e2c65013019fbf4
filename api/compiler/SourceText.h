// MLIR as editors save it.
//
// MLIR's parser reads only UTF-8 with no byte-order mark, and bytecode.

#ifndef FRIT_API_COMPILER_SOURCETEXT_H
#define FRIT_API_COMPILER_SOURCETEXT_H

#include "llvm/Support/Error.h"
#include "llvm/Support/MemoryBuffer.h"

namespace frit {

/// A copy of `file` for that parser. Text may start with a byte-order mark, and
/// then be UTF-16. An error starts with the file's name, and calls what it
/// should hold `kind`.
llvm::Expected<std::unique_ptr<llvm::MemoryBuffer>>
decodeSource(llvm::MemoryBufferRef file, llvm::StringRef kind = "MLIR");

} // namespace frit

#endif // FRIT_API_COMPILER_SOURCETEXT_H
