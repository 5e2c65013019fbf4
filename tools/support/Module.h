// A loaded .frit module, and the runtime's errors.

#ifndef FRIT_TOOLS_SUPPORT_MODULE_H
#define FRIT_TOOLS_SUPPORT_MODULE_H

#include "runtime/frit_runtime.h"

#include "llvm/ADT/ArrayRef.h"
#include "llvm/Support/Error.h"

#include <memory>

namespace frit::tools {

/// The runtime's message, unless `status` is FRIT_OK.
llvm::Error toError(FritStatus status);

class Module {
public:
  /// Whether `contents` claim to be a module.
  static bool matches(llvm::StringRef contents);
  /// Of several targets, takes the best for `device`, or else for this host.
  static llvm::Expected<Module> load(llvm::StringRef contents,
                                     FritDevice *device = nullptr);

  const FritModule *get() const { return module.get(); }
  const FritModuleInfo &getInfo() const { return *fritModuleInfo(get()); }
  llvm::ArrayRef<FritFunctionInfo> getFunctions() const {
    return {getInfo().functions, getInfo().numFunctions};
  }

private:
  std::shared_ptr<FritModule> module;
};

} // namespace frit::tools

#endif // FRIT_TOOLS_SUPPORT_MODULE_H
