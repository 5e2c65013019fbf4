// frit-lsp-server: MLIR's language server, with Frit's dialects.

#include "api/pipelines/Pipelines.h"

#include "mlir/Tools/mlir-lsp-server/MlirLspServerMain.h"

extern "C" int fritLspServerMain(int argc, char **argv) {
  mlir::DialectRegistry registry;
  frit::registerDialects(registry);
  return failed(mlir::MlirLspServerMain(argc, argv, registry));
}
