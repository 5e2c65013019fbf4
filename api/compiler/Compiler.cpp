// From source text to a .frit module.
//
// Parses, settles the target, runs its pipeline, and emits what was asked for.

#include "api/compiler/Compiler.h"

#include "api/codegen/Codegen.h"
#include "api/compiler/Limits.h"
#include "api/compiler/Plans.h"
#include "api/compiler/SourceText.h"
#include "api/compiler/TrialRead.h"
#include "api/compiler/WriteModule.h"
#include "api/pipelines/Pipelines.h"
#include "api/pipelines/Resume.h"
#include "api/spirv/Spirv.h"
#include "conversions/KernelToSPIRV/Passes.h"
#include "conversions/LinalgToFrit/Passes.h"
#include "dialects/kernel/DeviceModule.h"
#include "dialects/kernel/KernelOps.h"
#include "runtime/frit_runtime.h"

#include "mlir/Bytecode/BytecodeReader.h"
#include "mlir/IR/Verifier.h"
#include "mlir/Parser/Parser.h"
#include "mlir/Pass/PassManager.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSwitch.h"

using namespace mlir;
using namespace frit;

std::optional<Emit> frit::parseEmit(StringRef name) {
  return llvm::StringSwitch<std::optional<Emit>>(name)
      .Case("module", Emit::Module)
      .Case("mlir", Emit::Mlir)
      .Case("llvm", Emit::LlvmIR)
      .Case("asm", Emit::Assembly)
      .Case("ptx", Emit::Ptx)
      .Case("spirv", Emit::Spirv)
      .Default(std::nullopt);
}

static std::unique_ptr<MLIRContext> createContext() {
  DialectRegistry registry;
  registerDialects(registry);
  registerExtensionDialects(registry);
  registerCodegenTranslations(registry);
  registerSPIRVDialect(registry);
  // Threads of MLIR's would not survive a fork of the host program.
  auto context =
      std::make_unique<MLIRContext>(registry, MLIRContext::Threading::DISABLED);
  context->printOpOnDiagnostic(false);
  return context;
}

Compiler::Compiler() : context(createContext()) {
  handler.emplace(sources, context.get(), diagnosticStream);
}

Compiler::~Compiler() = default;

OwningOpRef<ModuleOp> Compiler::parse(StringRef source, StringRef name) {
  auto file = decodeSource({source, name});
  if (!file) {
    emitError(UnknownLoc::get(context.get()), toString(file.takeError()));
    return nullptr;
  }
  llvm::MemoryBufferRef contents = **file;
  bool isText = !isBytecode(contents);
  // The handler remembers buffers by name, so it starts afresh with them.
  sources = llvm::SourceMgr();
  sources.AddNewSourceBuffer(std::move(*file), SMLoc());
  handler.emplace(sources, context.get(), diagnosticStream);

  if (isText && failed(checkTextLimits(sources, context.get())))
    return nullptr;
  if (!(isText && isPlainText(contents.getBuffer())) &&
      failed(tryToRead(contents, context.get())))
    return nullptr;
  auto module = parseSourceFile<ModuleOp>(
      sources, ParserConfig(context.get(), /*verifyAfterParse=*/false));
  if (!module || failed(checkLimits(*module)) || failed(verify(*module)))
    return nullptr;
  return module;
}

std::string Compiler::takeDiagnostics() {
  // A fault in the options has no place in the source.
  constexpr llvm::StringLiteral kNowhere = "<unknown>:0: ";
  // A line of the source may hold a constant of many megabytes.
  constexpr size_t kLongestLine = 2000;
  std::string text;
  for (StringRef line : llvm::split(diagnostics, '\n')) {
    line.consume_front(kNowhere);
    text += line.take_front(kLongestLine);
    text += line.size() > kLongestLine ? " ...\n" : "\n";
  }
  text.pop_back();
  diagnostics.clear();
  return text;
}

/// Puts the spec of the default device, if there is one, in the place of a bare
/// "cuda" or "vulkan".
static std::string resolveDevice(StringRef spec) {
  StringRef head = spec.split(',').first;
  for (FritBackend backend : {FRIT_BACKEND_CUDA, FRIT_BACKEND_VULKAN}) {
    FritDevice *device;
    if (head.trim() == fritBackendName(backend) &&
        fritDeviceGet(backend, 0, &device) == FRIT_OK)
      return (fritDeviceInfo(device)->target + spec.substr(head.size())).str();
  }
  return spec.str();
}

/// What is wrong with asking for `emit` on `target`; null if nothing is.
static const char *findMismatch(Emit emit, const Target &target) {
  if (emit == Emit::Ptx && target.kind != Target::Cuda)
    return "PTX is for a CUDA target";
  if (emit == Emit::Spirv && target.kind != Target::Vulkan)
    return "SPIR-V is for a Vulkan target";
  if (emit == Emit::LlvmIR && target.kind == Target::Vulkan)
    return "LLVM IR is for a CPU or CUDA target";
  return nullptr;
}

static LogicalResult runPipeline(ModuleOp module, const Target &target,
                                 const CompileOptions &options) {
  auto passes = PassManager::on<ModuleOp>(module.getContext());
  std::string errors;
  llvm::raw_string_ostream errorStream(errors);
  if (failed(buildPipeline(passes, target, options.pipelineOptions, errorStream,
                           module)))
    return emitError(UnknownLoc::get(module.getContext()))
           << "invalid pipeline options '"
           << StringRef(options.pipelineOptions).trim()
           << "': " << StringRef(errors).trim();
  if (options.instrument && failed(options.instrument(passes)))
    return failure();
  if (options.plans)
    setPlans(module, *options.plans);
  return passes.run(module);
}

/// The binary modules of the kernels, one after the other.
static FailureOr<std::string> emitShaders(ModuleOp lowered) {
  FailureOr<SpirvCode> code = emitSpirv(lowered);
  if (failed(code))
    return failure();
  std::string bytes;
  for (kernel::EntryOp entry : lowered.getOps<kernel::EntryOp>()) {
    ArrayRef<uint32_t> words = code->kernels[entry.getSymName()];
    bytes.append(reinterpret_cast<const char *>(words.data()),
                 words.size() * sizeof(uint32_t));
  }
  return bytes;
}

static FailureOr<std::string> emit(ModuleOp lowered, const Target &target,
                                   Emit form) {
  if (form == Emit::Mlir) {
    std::string text;
    llvm::raw_string_ostream stream(text);
    lowered.print(stream);
    return text + "\n";
  }
  if (!kernel::findDeviceModule(lowered))
    return emitError(UnknownLoc::get(lowered.getContext()),
                     "a pipeline that stops early can only emit MLIR");
  switch (form) {
  case Emit::Module:
    return writeModule(lowered, target);
  case Emit::LlvmIR:
    return emitLLVMIR(lowered);
  case Emit::Spirv:
    return emitShaders(lowered);
  default:
    return target.kind == Target::Vulkan ? emitSpirvText(lowered)
                                         : emitAssembly(lowered);
  }
}

static FailureOr<Target> findTarget(ModuleOp module, StringRef spec,
                                    Emit emit) {
  Location nowhere = UnknownLoc::get(module.getContext());
  // Fusion and all that follows it have planned for the limits of one target.
  auto planned = module->getAttrOfType<StringAttr>(Target::kAttr);
  if (planned && findPhase(module) == Phase::Tensors)
    planned = nullptr;
  if (planned && spec == planned.getValue().split(':').first)
    spec = planned.getValue();
  llvm::Expected<Target> target = Target::parse(resolveDevice(spec));
  if (!target)
    return emitError(nowhere, toString(target.takeError()));
  if (planned) {
    FailureOr<Target> own = Target::lookUp(module);
    if (failed(own))
      return failure();
    if (own->str() != target->str())
      return emitError(module.getLoc())
             << "this IR is fused for the target '" << planned.getValue()
             << "', found '" << spec << "': start from an earlier pass";
  }
  if (const char *mismatch = findMismatch(emit, *target))
    return emitError(nowhere) << mismatch << ", found '" << spec << "'";
  return *target;
}

OwningOpRef<ModuleOp> Compiler::lower(ModuleOp module,
                                      const CompileOptions &options) {
  FailureOr<Target> target = findTarget(module, options.target, options.emit);
  if (failed(target))
    return nullptr;
  OwningOpRef<ModuleOp> lowered = module.clone();
  if (failed(runPipeline(*lowered, *target, options)))
    return nullptr;
  return lowered;
}

FailureOr<std::string> Compiler::compile(ModuleOp module,
                                         const CompileOptions &options) {
  OwningOpRef<ModuleOp> copy = module.clone();
  return consume(*copy, options);
}

FailureOr<std::string> Compiler::consume(ModuleOp module,
                                         const CompileOptions &options) {
  SmallVector<StringRef> specs;
  StringRef(options.target).split(specs, ';');
  if (specs.size() > 1 && options.emit != Emit::Module)
    return emitError(UnknownLoc::get(context.get()))
           << "only a module can have several targets, found '"
           << options.target << "'";

  std::string product;
  bool hasPlans =
      options.emit != Emit::Mlir && options.plans && !options.plans->empty();
  bool followsPlans = false;
  for (StringRef &spec : specs) {
    OwningOpRef<ModuleOp> copy =
        &spec == &specs.back() ? nullptr : module.clone();
    ModuleOp lowered = copy ? *copy : module;
    FailureOr<Target> target = findTarget(lowered, spec, options.emit);
    if (failed(target) || failed(runPipeline(lowered, *target, options)))
      return failure();
    followsPlans |= hasPlans && matchPlans(lowered, *options.plans);
    FailureOr<std::string> part = emit(lowered, *target, options.emit);
    if (failed(part))
      return failure();
    product = std::move(product) + std::move(*part);
  }
  if (hasPlans && !followsPlans)
    emitWarning(UnknownLoc::get(context.get()))
        << "none of the plans is for a kernel of this program on '"
        << options.target << "': tune it again, for that target";
  return product;
}
