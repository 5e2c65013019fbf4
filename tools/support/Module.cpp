// Loads a module through the runtime's C API.

#include "tools/support/Module.h"
#include "tools/support/Error.h"

using namespace llvm;

namespace frit::tools {

Error toError(FritStatus status) {
  if (status == FRIT_OK)
    return Error::success();
  return makeError("{0}", fritLastError());
}

bool Module::matches(StringRef contents) {
  return contents.starts_with("FRIT");
}

Expected<Module> Module::load(StringRef contents, FritDevice *device) {
  FritModule *loaded = nullptr;
  if (Error error = toError(
          fritModuleLoadFor(contents.data(), contents.size(), device, &loaded)))
    return error;
  Module result;
  result.module.reset(loaded, fritModuleRelease);
  return result;
}

} // namespace frit::tools
