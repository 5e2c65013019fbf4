// From lowered IR to a .frit file.
//
// A CPU or CUDA module has one binary for all its kernels; on Vulkan each
// kernel has its own.

#include "api/compiler/WriteModule.h"

#include "api/codegen/Codegen.h"
#include "api/compiler/EncodeProgram.h"
#include "api/spirv/Spirv.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

using namespace mlir;
using namespace frit;

static_assert(int(Target::Cpu) == int(format::Backend::Cpu) &&
              int(Target::Cuda) == int(format::Backend::Cuda) &&
              int(Target::Vulkan) == int(format::Backend::Vulkan));

static LogicalResult addShaders(ModuleOp lowered, format::ModuleT &tables) {
  FailureOr<SpirvCode> code = emitSpirv(lowered);
  if (failed(code))
    return failure();
  tables.requirements = std::move(code->requirements);
  for (const auto &kernel : tables.kernels) {
    ArrayRef<uint32_t> words = code->kernels[kernel->name];
    const auto *bytes = reinterpret_cast<const uint8_t *>(words.data());
    kernel->binary.assign(bytes, bytes + words.size() * sizeof(uint32_t));
  }
  return success();
}

static LogicalResult addCode(ModuleOp lowered, const Target &target,
                             format::ModuleT &tables) {
  if (tables.kernels.empty())
    return success();
  if (target.kind == Target::Vulkan)
    return addShaders(lowered, tables);
  FailureOr<std::string> binary = emitBinary(lowered);
  if (failed(binary))
    return failure();
  tables.binary.assign(binary->begin(), binary->end());
  if (target.kind == Target::Cpu)
    tables.requirements = getRequiredCpuFeatures(target);
  return success();
}

/// Refuses a function that no caller could find in the module.
static LogicalResult checkFunctions(ModuleOp lowered) {
  WalkResult result = lowered.walk([](Operation *op) -> WalkResult {
    if (isa<func::FuncOp>(op))
      return op->emitError("expected every function in the outermost module, "
                           "found one in a nested module");
    if (auto program = dyn_cast<kernel::ProgramOp>(op);
        program && program.getName().contains('\0'))
      return op->emitError("expected a function's name without a NUL");
    return success();
  });
  return failure(result.wasInterrupted());
}

FailureOr<std::string> frit::writeModule(ModuleOp lowered,
                                         const Target &target) {
  if (failed(checkFunctions(lowered)))
    return failure();
  ModuleBuilder module(lowered);
  module.tables.backend = format::Backend(target.kind);
  module.tables.target = target.str();
  for (kernel::ProgramOp program : lowered.getOps<kernel::ProgramOp>())
    if (failed(encodeProgram(program, module)))
      return failure();
  if (module.tables.functions.empty())
    return emitError(lowered.getLoc(),
                     "expected a public function with a body, found none");
  if (failed(addCode(lowered, target, module.tables)))
    return failure();
  return module.finish();
}
