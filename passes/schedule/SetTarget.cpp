// Records the target in the module.

#include "dialects/kernel/Target.h"
#include "passes/schedule/Passes.h"

using namespace mlir;

namespace frit {

#define GEN_PASS_DEF_SETTARGETPASS
#include "passes/schedule/Passes.h.inc"

namespace {
struct SetTargetPass : impl::SetTargetPassBase<SetTargetPass> {
  using Base::Base;

  void runOnOperation() override {
    ModuleOp module = getOperation();
    llvm::Expected<Target> target = Target::parse(spec);
    if (!target) {
      emitError(module.getLoc(), toString(target.takeError()));
      return signalPassFailure();
    }
    module->setAttr(Target::kAttr,
                    StringAttr::get(&getContext(), target->str()));
    markAllAnalysesPreserved();
  }
};
} // namespace

} // namespace frit
