//===- Codegen.cpp - Machine code for CPUs, and PTX -----------------------===//
//
// Each call has an LLVM context and a target machine of its own.
//
//===----------------------------------------------------------------------===//

#include "api/codegen/Codegen.h"
#include "api/codegen/Linker.h"
#include "api/codegen/Optimizer.h"
#include "conversions/common/EntryLowering.h"

#include "mlir/Target/LLVMIR/Dialect/Builtin/BuiltinToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/NVVM/NVVMToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Export.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/IR/Module.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/Target/TargetMachine.h"
#include "llvm/TargetParser/X86TargetParser.h"

#include <mutex>

using namespace mlir;
using namespace frit;

static void initializeBackEnds() {
  LLVMInitializeX86TargetInfo();
  LLVMInitializeX86Target();
  LLVMInitializeX86TargetMC();
  LLVMInitializeX86AsmPrinter();
  LLVMInitializeNVPTXTargetInfo();
  LLVMInitializeNVPTXTarget();
  LLVMInitializeNVPTXTargetMC();
  LLVMInitializeNVPTXAsmPrinter();
  // Only an option gives shared memory 32-bit pointers. This copy of LLVM is
  // Frit's own.
  if (auto *option = llvm::cl::getRegisteredOptions().lookup("nvptx-short-ptr"))
    static_cast<llvm::cl::opt<bool> *>(option)->setValue(true);
}

static std::unique_ptr<llvm::TargetMachine>
createMachine(const Target &target) {
  static std::once_flag once;
  std::call_once(once, initializeBackEnds);

  bool cuda = target.kind == Target::Cuda;
  llvm::Triple triple(cuda ? "nvptx64-nvidia-cuda"
                           : "x86_64-unknown-linux-gnu");
  std::string error;
  const llvm::Target *backEnd =
      llvm::TargetRegistry::lookupTarget(triple, error);
  llvm::TargetOptions options;
  // In PTX this also marks each op `.rn`, so that ptxas fuses none.
  options.AllowFPOpFusion = llvm::FPOpFusion::Strict;
  return std::unique_ptr<llvm::TargetMachine>(backEnd->createTargetMachine(
      triple, target.arch, /*Features=*/"", options, llvm::Reloc::PIC_,
      std::nullopt, llvm::CodeGenOptLevel::Default));
}

namespace {

/// The kernels of a lowered module, in LLVM.
class Kernels {
public:
  explicit Kernels(ModuleOp lowered) : lowered(lowered) {}

  /// Translates and optimises.
  LogicalResult translate();

  bool isForCuda() const { return target.kind == Target::Cuda; }
  std::string print() const;
  FailureOr<std::string> compile(llvm::CodeGenFileType type);

private:
  void setAttributes(llvm::Function &function) const;

  ModuleOp lowered;
  Target target;
  llvm::LLVMContext context;
  std::unique_ptr<llvm::TargetMachine> machine;
  std::unique_ptr<llvm::Module> module;
};

} // namespace

void Kernels::setAttributes(llvm::Function &function) const {
  function.setDoesNotThrow();
  function.addFnAttr("no-builtins");
  function.addFnAttr("target-cpu", target.arch);
  if (isForCuda())
    return;
  // Left alone, LLVM splits 512-bit vectors.
  std::string width = std::to_string(8 * target.vectorBytes);
  function.addFnAttr("prefer-vector-width", width);
  function.addFnAttr("min-legal-vector-width", width);
  // Profilers can then walk the stack.
  function.setUWTableKind(llvm::UWTableKind::Async);
}

LogicalResult Kernels::translate() {
  FailureOr<Target> found = Target::lookUp(lowered);
  if (failed(found))
    return failure();
  target = *found;
  auto device = lowered.lookupSymbol<ModuleOp>(kDeviceModule);
  if (!device || target.kind == Target::Vulkan)
    return lowered.emitError("expected a module that has been converted to "
                             "the LLVM or the NVVM dialect");

  context.setDiscardValueNames(true);
  machine = createMachine(target);
  // The translation adds ops to the module that it is given.
  OwningOpRef<ModuleOp> copy = device.clone();
  llvm::DataLayout layout = machine->createDataLayout();
  (*copy)->setAttr(
      LLVM::LLVMDialect::getDataLayoutAttrName(),
      StringAttr::get(device.getContext(), layout.getStringRepresentation()));
  module = translateModuleToLLVMIR(*copy, context, "frit");
  if (!module)
    return failure();
  module->setTargetTriple(machine->getTargetTriple());
  for (llvm::Function &function : *module)
    if (!function.isDeclaration())
      setAttributes(function);
  optimize(*module, *machine);
  return success();
}

std::string Kernels::print() const {
  std::string text;
  llvm::raw_string_ostream(text) << *module;
  return text;
}

FailureOr<std::string> Kernels::compile(llvm::CodeGenFileType type) {
  SmallString<0> code;
  {
    llvm::raw_svector_ostream stream(code);
    llvm::legacy::PassManager passes;
    if (machine->addPassesToEmitFile(passes, stream, nullptr, type))
      return lowered.emitError()
             << "LLVM has no code generator for '" << target.arch << "'";
    passes.run(*module);
  }
  // PTX is linked with nothing, but only the driver would say so.
  if (size_t at = code.find(".extern .func");
      isForCuda() && at != StringRef::npos)
    return lowered.emitError() << "the PTX calls a function that it lacks: "
                               << code.substr(at).split('\n').first;
  return code.str().str();
}

void frit::registerCodegenTranslations(DialectRegistry &registry) {
  registerBuiltinDialectTranslation(registry);
  registerLLVMDialectTranslation(registry);
  registerNVVMDialectTranslation(registry);
}

FailureOr<std::string> frit::emitLLVMIR(ModuleOp lowered) {
  Kernels kernels(lowered);
  if (failed(kernels.translate()))
    return failure();
  return kernels.print();
}

FailureOr<std::string> frit::emitAssembly(ModuleOp lowered) {
  Kernels kernels(lowered);
  if (failed(kernels.translate()))
    return failure();
  return kernels.compile(llvm::CodeGenFileType::AssemblyFile);
}

FailureOr<std::string> frit::emitBinary(ModuleOp lowered) {
  Kernels kernels(lowered);
  if (failed(kernels.translate()))
    return failure();
  if (kernels.isForCuda())
    return kernels.compile(llvm::CodeGenFileType::AssemblyFile);
  FailureOr<std::string> object =
      kernels.compile(llvm::CodeGenFileType::ObjectFile);
  if (failed(object))
    return failure();
  llvm::Expected<std::string> image = linkSharedObject(*object);
  if (!image)
    return lowered.emitError()
           << "cannot link the kernels: " << llvm::toString(image.takeError());
  return std::move(*image);
}

std::vector<std::string> frit::getRequiredCpuFeatures(const Target &target) {
  if (target.kind != Target::Cpu)
    return {};
  SmallVector<StringRef> features;
  llvm::X86::getFeaturesForCPU(target.arch, features);
  return {features.begin(), features.end()};
}
