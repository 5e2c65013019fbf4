// The entry points through which mlir-opt loads Frit's dialects and passes.

#include "api/pipelines/Pipelines.h"

#include "mlir/Tools/Plugins/DialectPlugin.h"
#include "mlir/Tools/Plugins/PassPlugin.h"

using namespace mlir;

/// A host may load this file as either kind of plugin, or as both.
static void registerPassesOnce() {
  [[maybe_unused]] static bool done = (frit::registerPasses(), true);
}

extern "C" DialectPluginLibraryInfo mlirGetDialectPluginInfo() {
  return {MLIR_PLUGIN_API_VERSION, "Frit", FRIT_VERSION,
          [](DialectRegistry *registry) {
            frit::registerDialects(*registry);
            registerPassesOnce();
          }};
}

extern "C" PassPluginLibraryInfo mlirGetPassPluginInfo() {
  return {MLIR_PLUGIN_API_VERSION, "Frit", FRIT_VERSION, registerPassesOnce};
}
