// Gathers what a run is to write, until it is known to have succeeded.

#ifndef FRIT_TOOLS_RUN_OUTPUTS_H
#define FRIT_TOOLS_RUN_OUTPUTS_H

#include "tools/frit-run/Function.h"
#include "tools/support/Files.h"

#include <map>

namespace frit::tools {

class Outputs {
public:
  /// `flags` are each `[NAME=]x.npy` or `[NAME=]x.safetensors`, for the `ports`
  /// of `functions`: their arguments or their results.
  static llvm::Expected<Outputs> plan(llvm::ArrayRef<std::string> flags,
                                      llvm::ArrayRef<Function> functions,
                                      std::vector<Port> Function::*ports);

  /// Takes note of the values of one function's ports.
  void record(const Function &function, llvm::ArrayRef<Array> values);

  /// Adds the files to `files`.
  llvm::Error encode(std::vector<OutputFile> &files) const;

private:
  struct File {
    std::string path;
    /// The port that it holds; empty for all.
    std::string name;
    std::map<std::string, Array> arrays;
  };

  std::vector<File> planned;
  std::vector<Port> Function::*ports = nullptr;
  bool several = false;
};

/// Prints the type of each result, and its first elements.
void printResults(const Function &function, llvm::ArrayRef<Array> results);

} // namespace frit::tools

#endif // FRIT_TOOLS_RUN_OUTPUTS_H
