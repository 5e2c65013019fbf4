// frit-opt: runs Frit's passes, and a few of upstream's, on MLIR.

#include "api/pipelines/Pipelines.h"
#include "conversions/KernelToSPIRV/Passes.h"

#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "mlir/Transforms/Passes.h"

using namespace mlir;

extern "C" int fritOptMain(int argc, char **argv) {
  DialectRegistry registry;
  frit::registerDialects(registry);
  frit::registerSPIRVDialect(registry);
  registry.insert<LLVM::LLVMDialect, NVVM::NVVMDialect>();

  frit::registerPasses();
  registerCanonicalizerPass();
  registerCSEPass();
  registerStripDebugInfoPass();
  registerSymbolDCEPass();
  return asMainReturnCode(
      MlirOptMain(argc, argv, "Frit's optimizer\n", registry));
}
