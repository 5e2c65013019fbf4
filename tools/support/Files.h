// Reads files, and writes them so that a failed run changes none. The path "-"
// is standard input or output.

#ifndef FRIT_TOOLS_SUPPORT_FILES_H
#define FRIT_TOOLS_SUPPORT_FILES_H

#include "llvm/ADT/ArrayRef.h"
#include "llvm/Support/Error.h"
#include "llvm/Support/MemoryBuffer.h"

#include <string>

namespace frit::tools {

llvm::Expected<std::unique_ptr<llvm::MemoryBuffer>>
readFile(llvm::StringRef path);

struct OutputFile {
  std::string path;
  std::string contents;
};

/// Writes each file beside its place, and only then moves them all there. A
/// file that is replaced keeps its permissions, and a link to it stays a link.
/// None may be the file `source`, or the file `plans`.
llvm::Error writeFiles(llvm::ArrayRef<OutputFile> files, llvm::StringRef source,
                       llvm::StringRef plans = "");

/// Tells before a long task whether `writeFiles` would refuse `path`.
llvm::Error checkWritable(llvm::StringRef path, llvm::StringRef source);

} // namespace frit::tools

#endif // FRIT_TOOLS_SUPPORT_FILES_H
