// Serialises shaders, and says what their capabilities ask of a device.

#include "api/spirv/Spirv.h"

#include "dialects/kernel/DeviceModule.h"
#include "dialects/kernel/Target.h"

#include "mlir/Dialect/SPIRV/IR/SPIRVOps.h"
#include "mlir/Target/SPIRV/Serialization.h"

#include <set>

using namespace mlir;

namespace frit {

static FailureOr<ModuleOp> getDevice(ModuleOp lowered) {
  if (ModuleOp device = kernel::findDeviceModule(lowered))
    return device;
  return emitError(lowered.getLoc())
         << "expected a module @device: run --convert-kernel-to-spirv first";
}

/// Empty for a capability that every device has, or that another one covers.
static std::string getRequirement(spirv::Capability capability,
                                  const Target &target) {
  using enum spirv::Capability;
  switch (capability) {
  case Int64:
    return "int64";
  case Float64:
    return "float64";
  case Float16:
    return "float16";
  case StorageBuffer8BitAccess:
    return "storage8";
  case StorageBuffer16BitAccess:
    return "storage16";
  case SignedZeroInfNanPreserve:
    return "float_controls";
  case CooperativeMatrixKHR:
    return "matrix_f16";
  case GroupNonUniform:
    return "subgroup_size=" + std::to_string(target.subgroupSize);
  default:
    return "";
  }
}

FailureOr<SpirvCode> emitSpirv(ModuleOp lowered) {
  FailureOr<Target> target = Target::lookUp(lowered);
  FailureOr<ModuleOp> device = getDevice(lowered);
  if (failed(target) || failed(device))
    return failure();

  SpirvCode code;
  std::set<std::string> requirements;
  for (auto shader : device->getOps<spirv::ModuleOp>()) {
    if (failed(spirv::serialize(shader,
                                code.kernels[shader.getName().value_or("")])))
      return failure();
    for (spirv::Capability capability :
         shader.getVceTripleAttr().getCapabilities())
      requirements.insert(getRequirement(capability, *target));
  }
  requirements.erase("");
  code.requirements.assign(requirements.begin(), requirements.end());
  return code;
}

FailureOr<std::string> emitSpirvText(ModuleOp lowered) {
  FailureOr<ModuleOp> device = getDevice(lowered);
  if (failed(device))
    return failure();
  std::string text;
  llvm::raw_string_ostream stream(text);
  for (Operation &shader : *device->getBody()) {
    shader.print(stream, OpPrintingFlags().useLocalScope());
    stream << '\n';
  }
  return text;
}

} // namespace frit
