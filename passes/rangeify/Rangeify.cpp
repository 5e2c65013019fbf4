// Turns tensors into buffers, and movement into index arithmetic.

#include "passes/rangeify/Passes.h"

#include "dialects/pw/PwOps.h"
#include "dialects/view/ViewOps.h"
#include "passes/fusion/Passes.h"
#include "passes/rangeify/ProgramWriter.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;

namespace frit {

#define GEN_PASS_DEF_RANGEIFYPASS
#include "passes/rangeify/Passes.h.inc"

static LogicalResult rangeify(func::FuncOp function, const Target &target,
                              SymbolTable &symbols) {
  if (failed(fuseByClass(function, {.merge = false})))
    return failure();
  std::unique_ptr<SizeAnalysis> sizes = SizeAnalysis::run(function);
  if (!sizes)
    return failure();
  return ProgramWriter(function, *sizes, target, symbols).write();
}

namespace {
struct RangeifyPass : impl::RangeifyPassBase<RangeifyPass> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    FailureOr<Target> target = Target::lookUpOrDefault(module);
    if (failed(target))
      return signalPassFailure();
    SymbolTable symbols(module);
    for (auto function : llvm::to_vector(module.getOps<func::FuncOp>()))
      if (failed(rangeify(function, *target, symbols)))
        return signalPassFailure();
  }
};
} // namespace

} // namespace frit
