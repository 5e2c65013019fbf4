// The order of the passes that settle arithmetic.

#include "passes/math/Passes.h"

#include "mlir/Pass/PassManager.h"

void frit::addMathPasses(mlir::OpPassManager &manager) {
  manager.addPass(createWidenFloatsPass());
  // Before the expansions, whose own shifts and casts need no guards.
  manager.addPass(createDefineArithPass());
  manager.addPass(createExpandMathPass());
  manager.addPass(createExpandCastsPass());
}
