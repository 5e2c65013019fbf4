// Settles, before fusion, which ops share memory with others: the loops that
// the host runs, and the writes in place.

#include "passes/fusion/Plan.h"

#include "dialects/view/ViewOps.h"
#include "passes/analysis/GroupFormula.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;

namespace frit {

/// Whether `tensor` is the result of an op that will be in a kernel.
static bool isComputed(Value tensor) {
  Operation *op = tensor.getDefiningOp();
  return op && (isFusible(op) || isa<kernel::RegionOp>(op));
}

//===----------------------------------------------------------------------===//
// Scans
//===----------------------------------------------------------------------===//

/// Why `scan` cannot be one kernel, or empty.
static std::string findFault(axis::ScanOp scan, SizeAnalysis &sizes,
                             CostModel &costs) {
  auto contains = [&](Operation *op) {
    return scan->isAncestor(op) && !op->hasTrait<OpTrait::ConstantLike>();
  };
  GroupSpec group = {contains, {}, {}, costs.getLimits()};
  for (Value result : scan.getResults())
    if (!result.use_empty())
      group.outputs.push_back({result, result, /*isSink=*/true});
  if (group.outputs.empty())
    return "";
  auto [formula, refusal] = buildFormula(group, sizes);
  return formula ? costs.findFault(*formula) : refusal;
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
  auto faults = llvm::map_to_vector(scans, [&](axis::ScanOp scan) {
    return merge ? findFault(scan, *sizes, costs) : "fusion is switched off";
  });
  for (auto [scan, fault] : llvm::zip_equal(scans, faults))
    if (!fault.empty())
      scan->setAttr(kHostLoopAttr, StringAttr::get(scan.getContext(), fault));
  for (axis::ScanOp scan : scans) {
    if (scan->hasAttr(kHostLoopAttr))
      separateLoopValues(scan);
  }
  return success();
}

//===----------------------------------------------------------------------===//
// Writes in place
//===----------------------------------------------------------------------===//

/// The one use of `tensor`'s elements, or null.
static OpOperand *getOnlyRead(Value tensor) {
  auto reads = llvm::make_filter_range(tensor.getUses(), [](OpOperand &use) {
    return !isa<tensor::DimOp>(use.getOwner());
  });
  return llvm::hasSingleElement(reads) ? &*reads.begin() : nullptr;
}

/// The parameter that the last of a chain of writes in place, from `op` on, is
/// returned as; or null.
static const Parameter *findResult(Operation *op, const Signature &signature) {
  while (op->hasOneUse() && op->use_begin()->getOperandNumber() == 0 &&
         isa<view::UpdateOp, axis::ScatterOp>(*op->user_begin()))
    op = *op->user_begin();
  for (OpOperand &use : op->getUses())
    if (isa<func::ReturnOp>(use.getOwner()))
      return &signature.results[use.getOperandNumber()];
  return nullptr;
}

/// Whether the memory of `op`'s destination can become its result.
static bool canOverwrite(Operation *op, const Signature &signature) {
  Value dest = op->getOperand(0);
  if (!getOnlyRead(dest) || dest.getParentBlock() != op->getBlock())
    return false;
  auto argument = dyn_cast<BlockArgument>(dest);
  if (!argument)
    return isComputed(dest) && !isa<axis::ScanOp>(dest.getDefiningOp());
  if (!isa<func::FuncOp>(op->getParentOp()))
    return false;
  const Parameter &donor = signature.arguments[argument.getArgNumber()];
  const Parameter *result = findResult(op, signature);
  constexpr int64_t kWidestAccess = 16;
  return donor.donated && donor.strides.empty() &&
         (donor.alignment == 0 || donor.alignment >= kWidestAccess) &&
         (!result ||
          (result->type == donor.type && result->alignment <= donor.alignment &&
           result->isUnsigned == donor.isUnsigned));
}

void planWritesInPlace(func::FuncOp function, const Signature &signature) {
  function.walk([&](Operation *op) {
    if (!isa<view::UpdateOp, axis::ScatterOp>(op) ||
        op->getParentOfType<kernel::RegionOp>())
      return;
    OpBuilder builder(op);
    const Parameter *result = findResult(op, signature);
    bool isStrided = result && !result->strides.empty();
    if (isa<view::UpdateOp>(op)) {
      // Where a map or a view gives the destination, one kernel can do both.
      Operation *producer = op->getOperand(0).getDefiningOp();
      bool isInMemory = !producer || writesInPlace(producer) ||
                        isa<axis::ReduceOp, axis::ContractOp>(producer);
      op->removeAttr(kInPlaceAttr);
      if (isInMemory && !isStrided && isa<func::FuncOp>(op->getParentOp()) &&
          canOverwrite(op, signature))
        op->setAttr(kInPlaceAttr, builder.getUnitAttr());
      return;
    }
    if (!canOverwrite(op, signature))
      op->setOperand(0, copyTensor(builder, op->getLoc(), op->getOperand(0)));
    for (OpOperand &use : llvm::make_early_inc_range(op->getUses())) {
      builder.setInsertionPoint(use.getOwner());
      if (isStrided && isa<func::ReturnOp>(use.getOwner()))
        use.set(copyTensor(builder, op->getLoc(), use.get()));
    }
  });
}

} // namespace frit
