// frit-opt: runs Frit's passes, and a few of upstream's, on MLIR.

#include "api/compiler/SourceText.h"
#include "api/compiler/TrialRead.h"
#include "api/pipelines/Pipelines.h"
#include "conversions/KernelToSPIRV/Passes.h"
#include "conversions/LinalgToFrit/Passes.h"
#include "tools/support/Files.h"
#include "tools/support/Tool.h"

#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/IR/Diagnostics.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "mlir/Transforms/Passes.h"
#include "llvm/Support/InitLLVM.h"
#include "llvm/Support/SourceMgr.h"

using namespace mlir;

static LogicalResult report(llvm::Error error) {
  if (!error)
    return success();
  llvm::errs() << "frit-opt: error: " << toString(std::move(error)) << "\n";
  return failure();
}

/// Tries each of the parts into which upstream's driver will split `file`.
static LogicalResult tryParts(llvm::MemoryBufferRef file,
                              const MlirOptMainConfig &config,
                              DialectRegistry &registry) {
  MLIRContext context(registry, MLIRContext::Threading::DISABLED);
  context.allowUnregisteredDialects(config.shouldAllowUnregisteredDialects());
  llvm::SourceMgr sources;
  sources.AddNewSourceBuffer(llvm::MemoryBuffer::getMemBuffer(file), SMLoc());
  SourceMgrDiagnosticHandler printer(sources, &context);

  SmallVector<StringRef> parts;
  if (StringRef marker = config.inputSplitMarker(); !marker.empty())
    file.getBuffer().split(parts, marker);
  else
    parts.push_back(file.getBuffer());
  // Empty lines stand for those before a part, so that places stay right.
  std::string before;
  for (StringRef part : parts) {
    std::string text = before + part.str();
    if (failed(frit::tryToRead({text, file.getBufferIdentifier()}, &context)))
      return failure();
    before.append(part.count('\n'), '\n');
  }
  return success();
}

/// Reads and writes files as the other tools do, not as upstream's driver does.
static LogicalResult transform(StringRef input, StringRef output,
                               DialectRegistry &registry) {
  auto config = MlirOptMainConfig::createFromCLOptions();
  auto file = llvm::MemoryBuffer::getMemBuffer("");
  if (!config.shouldShowDialects() && !config.shouldListPasses())
    if (failed(report(frit::tools::readFile(input).moveInto(file))) ||
        failed(report(frit::decodeSource(*file).moveInto(file))) ||
        failed(tryParts(*file, config, registry)))
      return failure();
  if (output == "-")
    return MlirOptMain(llvm::outs(), std::move(file), registry, config);

  frit::tools::OutputFile result{output.str(), ""};
  llvm::raw_string_ostream stream(result.contents);
  if (failed(MlirOptMain(stream, std::move(file), registry, config)))
    return failure();
  return report(frit::tools::writeFiles(result, /*source=*/""));
}

extern "C" int fritOptMain(int argc, char **argv) {
  llvm::InitLLVM initialization(argc, argv);
  frit::tools::setVersion("frit-opt");
  // The options of LLVM's code generators would fill the help.
  for (auto &[name, option] : llvm::cl::getRegisteredOptions())
    if (!llvm::is_contained({"help", "version"}, name))
      option->setHiddenFlag(llvm::cl::Hidden);
  DialectRegistry registry;
  frit::registerDialects(registry);
  frit::registerExtensionDialects(registry);
  frit::registerSPIRVDialect(registry);
  registry.insert<LLVM::LLVMDialect, NVVM::NVVMDialect>();

  frit::registerPasses();
  registerCanonicalizerPass();
  registerCSEPass();
  registerInlinerPass();
  registerStripDebugInfoPass();
  registerSymbolDCEPass();
  auto [input, output] =
      registerAndParseCLIOptions(argc, argv, "Frit's optimizer\n", registry);
  return asMainReturnCode(transform(input, output, registry));
}
