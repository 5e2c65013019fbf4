// Compiles a program with some plans, and reads what else its kernels offer.

#include "api/tune/Candidate.h"

#include "api/compiler/WriteModule.h"
#include "dialects/kernel/KernelOps.h"
#include "dialects/kernel/Plans.h"

using namespace mlir;
using frit::runtime::Status;

namespace frit::tuning {

Status toStatus(FritStatus code) {
  return code == FRIT_OK ? Status() : Status{code, fritLastError()};
}

Status Candidate::load(Compiler &compiler, ModuleOp source,
                       CompileOptions options, const Plans &plans,
                       FritDevice *device) {
  options.plans = plans;
  OwningOpRef<ModuleOp> lowered = compiler.lower(source, options);
  FailureOr<std::string> bytes;
  if (lowered)
    bytes = writeModule(*lowered, *Target::lookUp(*lowered));
  std::string diagnostics = compiler.takeDiagnostics();
  if (failed(bytes))
    return {FRIT_COMPILE_ERROR, diagnostics};
  for (auto entry : lowered->getOps<kernel::EntryOp>()) {
    auto key = entry->getAttrOfType<StringAttr>(kernel::kKeyAttr);
    keys[entry.getName()] = key ? key.str() : "";
  }
  tunables = listTunables(*lowered);

  FritModule *loaded = nullptr;
  FRIT_TRY(toStatus(fritModuleLoad(bytes->data(), bytes->size(), &loaded)));
  module.reset(loaded, fritModuleRelease);
  FritInstance *created = nullptr;
  FRIT_TRY(toStatus(fritInstanceCreate(loaded, device, &created)));
  instance.reset(created, fritInstanceRelease);
  return {};
}

} // namespace frit::tuning
