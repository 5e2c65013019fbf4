// Cuts each function that branches or loops into subgraphs that do neither.

#include "passes/control/Outliner.h"
#include "passes/control/Passes.h"

#include "conversions/LinalgToFrit/Passes.h"
#include "dialects/axis/AxisOps.h"
#include "dialects/fused/FusedOps.h"
#include "dialects/pw/PwOps.h"
#include "dialects/view/ViewOps.h"
#include "passes/unfuse/Passes.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Pass/PassManager.h"

using namespace mlir;

namespace frit {

#define GEN_PASS_DEF_OUTLINESUBGRAPHSPASS
#include "passes/control/Passes.h.inc"

/// Replaces `source` with a `control.func` that has its body.
static control::FuncOp takeOver(func::FuncOp source, SymbolTable &symbols) {
  OpBuilder builder(source.getContext());
  auto function = control::FuncOp::create(
      builder, source.getLoc(), source.getName(), source.getFunctionType(),
      source.getSymVisibilityAttr(), source.getAllArgAttrs(),
      source.getAllResultAttrs());
  function.getRegion().takeBody(source.getBody());
  Operation *end = function.getBody()->getTerminator();
  builder.setInsertionPoint(end);
  control::YieldOp::create(builder, end->getLoc(), end->getOperands());
  end->erase();
  Block::iterator place = std::next(source->getIterator());
  symbols.erase(source);
  symbols.insert(function, place);
  return function;
}

namespace {
struct OutlineSubgraphsPass
    : impl::OutlineSubgraphsPassBase<OutlineSubgraphsPass> {
  void getDependentDialects(DialectRegistry &registry) const override {
    Base::getDependentDialects(registry);
    createConvertLinalgToFritPass()->getDependentDialects(registry);
    registerUnfuseRules(registry);
  }

  LogicalResult outline(func::FuncOp source, SymbolTable &symbols) {
    // A kernel may have been planned to overwrite what a subgraph only borrows.
    if (auto regions = source.getOps<kernel::RegionOp>(); !regions.empty())
      return emitError((*regions.begin()).getLoc())
             << "@" << source.getName() << " branches or loops, and is fused "
             << "already: run --outline-subgraphs before --fuse-by-class";
    FailureOr<Signature> signature = Signature::read(source);
    if (failed(signature))
      return failure();
    control::FuncOp function = takeOver(source, symbols);
    control::simplifyControl(*function.getBody());
    function.walk(control::batchTrips);
    control::Outliner outliner(function, *signature);
    if (failed(control::liftScalars(function)) ||
        failed(outliner.outline(*function.getBody())))
      return failure();
    control::settleOwnership(outliner);

    // A scalar from data enters and leaves a subgraph by upstream's ops.
    OpPassManager import(func::FuncOp::getOperationName());
    import.addPass(createConvertLinalgToFritPass());
    for (func::FuncOp subgraph : outliner.finish(symbols))
      if (failed(runPipeline(import, subgraph)))
        return failure();
    control::passHintsOn(function, symbols);
    return success();
  }

  void runOnOperation() override {
    auto functions = llvm::filter_to_vector(
        getOperation().getOps<func::FuncOp>(), [](func::FuncOp function) {
          return function.getBody().hasOneBlock() &&
                 isa<func::ReturnOp>(function.front().back()) &&
                 control::holdsControl(function.front());
        });
    if (functions.empty())
      return markAllAnalysesPreserved();
    SymbolTable symbols(getOperation());
    for (func::FuncOp function : functions)
      if (failed(outline(function, symbols)))
        return signalPassFailure();
  }
};
} // namespace

} // namespace frit
