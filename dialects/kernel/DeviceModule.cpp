// Knows the device module by its place, since any name may be a function's.

#include "dialects/kernel/DeviceModule.h"

#include "dialects/kernel/KernelOps.h"

using namespace mlir;

namespace frit::kernel {

ModuleOp createDeviceModule(ModuleOp module) {
  auto device = ModuleOp::create(module.getLoc(), "device");
  SymbolTable(module).insert(device);
  return device;
}

ModuleOp findDeviceModule(ModuleOp module) {
  auto isConverted = [](EntryOp entry) { return entry.isExternal(); };
  if (module.getBody()->empty() ||
      !llvm::all_of(module.getOps<EntryOp>(), isConverted))
    return nullptr;
  return dyn_cast<ModuleOp>(module.getBody()->back());
}

} // namespace frit::kernel
