// Settles, before fusion, which scans are loops that the host runs.

#include "passes/fusion/Plan.h"

#include "passes/analysis/GroupFormula.h"

using namespace mlir;

namespace frit {

std::string findScanRefusal(axis::ScanOp scan, CostModel &costs) {
  if (llvm::any_of(*scan.getBody(),
                   [](Operation &op) { return isStoredInPieces(&op); }))
    return "a step joins too many pieces for one kernel";
  auto contains = [&](Operation *op) {
    return scan->isAncestor(op) && !op->hasTrait<OpTrait::ConstantLike>();
  };
  GroupSpec group = {contains, {}, {}, costs.getLimits()};
  for (Value result : scan.getResults())
    if (!result.use_empty())
      group.outputs.push_back({result, result, /*isSink=*/true});
  if (group.outputs.empty())
    return "";
  auto [formula, refusal] = buildFormula(group, costs.getSizes());
  return formula ? costs.findRefusal(*formula) : refusal;
}

/// The loop's buffers hold what it is handed and what it yields, so each of
/// those must be computed for that purpose alone.
static void separateLoopValues(axis::ScanOp scan) {
  Location loc = scan.getLoc();
  OpBuilder builder(scan);
  for (OpOperand &init : scan.getInitsMutable())
    init.set(copyTensor(builder, loc, init.get()));
  // An input lies in memory, and the module should not have to hold it.
  for (OpOperand &input : scan.getInputsMutable())
    if (isSplat(input.get()))
      input.set(copyTensor(builder, loc, input.get()));

  Operation *yield = scan.getBody()->getTerminator();
  builder.setInsertionPoint(yield);
  DenseSet<Value> seen;
  for (OpOperand &operand : yield->getOpOperands()) {
    Value value = operand.get();
    if (!isComputed(value) || value.getParentBlock() != scan.getBody() ||
        writesInPlace(value.getDefiningOp()) || !seen.insert(value).second)
      operand.set(copyTensor(builder, loc, value));
  }

  builder.setInsertionPointAfter(scan);
  for (Value state : scan.getFinalStates()) {
    if (llvm::any_of(state.getUsers(),
                     [](Operation *op) { return isa<func::ReturnOp>(op); })) {
      Value copy = copyTensor(builder, loc, state);
      state.replaceAllUsesExcept(copy, copy.getDefiningOp());
    }
  }
}

LogicalResult planScans(func::FuncOp function, const Target &target,
                        bool merge) {
  SmallVector<axis::ScanOp> scans;
  function.walk([&](axis::ScanOp scan) {
    if (!scan->hasAttr(kHostLoopAttr) &&
        !scan->getParentOfType<kernel::RegionOp>())
      scans.push_back(scan);
  });
  if (scans.empty())
    return success();
  // A tensor constant belongs to the program, and not to one step.
  for (axis::ScanOp scan : scans)
    for (Operation &op : llvm::make_early_inc_range(*scan.getBody()))
      if (op.hasTrait<OpTrait::ConstantLike>())
        op.moveBefore(scan);

  std::unique_ptr<SizeAnalysis> sizes = SizeAnalysis::run(function);
  if (!sizes)
    return failure();
  CostModel costs(*sizes, target);
  auto refusals = llvm::map_to_vector(scans, [&](axis::ScanOp scan) {
    return merge ? findScanRefusal(scan, costs) : "fusion is switched off";
  });
  for (auto [scan, refusal] : llvm::zip_equal(scans, refusals))
    if (!refusal.empty())
      scan->setAttr(kHostLoopAttr, StringAttr::get(scan.getContext(), refusal));
  for (axis::ScanOp scan : scans) {
    if (scan->hasAttr(kHostLoopAttr))
      separateLoopValues(scan);
  }
  return success();
}

} // namespace frit
