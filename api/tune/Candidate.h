// A program that is compiled with some plans, and loaded on a device.

#ifndef FRIT_API_TUNE_CANDIDATE_H
#define FRIT_API_TUNE_CANDIDATE_H

#include "api/compiler/Plans.h"
#include "runtime/Status.h"

namespace frit::tuning {

struct Candidate {
  runtime::Status load(Compiler &compiler, mlir::ModuleOp source,
                       CompileOptions options, const Plans &plans,
                       FritDevice *device);

  std::shared_ptr<FritModule> module;
  std::shared_ptr<FritInstance> instance;
  /// By the names that the module gives its kernels. Those that follow one plan
  /// have one key.
  llvm::StringMap<std::string> keys;
  /// By key.
  std::map<std::string, Tunables> tunables;
};

/// What a function of the C API has just returned, with its message.
runtime::Status toStatus(FritStatus code);

} // namespace frit::tuning

#endif // FRIT_API_TUNE_CANDIDATE_H
