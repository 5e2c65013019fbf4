// Settles, before fusion, which updates and scatters overwrite their
// destinations.

#include "passes/fusion/Donation.h"
#include "passes/fusion/Plan.h"

#include "dialects/view/ViewOps.h"
#include "passes/analysis/GroupFormula.h"

using namespace mlir;

namespace frit {

/// The one update or scatter that has `tensor` as its destination, or null.
static Operation *getNextWrite(Value tensor) {
  auto writes = llvm::make_filter_range(tensor.getUses(), [](OpOperand &use) {
    return use.getOperandNumber() == 0 &&
           isa<view::UpdateOp, axis::ScatterOp>(use.getOwner());
  });
  return llvm::hasSingleElement(writes) ? writes.begin()->getOwner() : nullptr;
}

/// Whether `update` follows another, in a chain of many.
static bool continuesLongChain(view::UpdateOp update) {
  size_t length = 1;
  for (auto op = update; length <= kFewPieces &&
                         (op = op.getDest().getDefiningOp<view::UpdateOp>());)
    ++length;
  if (length == 1)
    return false;
  for (Operation *op = update;
       length <= kFewPieces && (op = getNextWrite(op->getResult(0)));)
    ++length;
  return length > kFewPieces;
}

/// Whether the destination of `op` is dead once `op` starts. In a long chain,
/// other ops may read it if they lead to nothing but the update's slice, which
/// fusion then stores.
static bool isLastRead(Operation *op) {
  constexpr size_t kMostOpsBetween = 64;
  SmallVector<OpOperand *, 2> reads = getReads(op->getOperand(0));
  auto update = dyn_cast<view::UpdateOp>(op);
  if (reads.size() == 1 || !update || !continuesLongChain(update))
    return reads.size() == 1;
  if (update.getSlice() == update.getDest())
    return false;
  llvm::erase(reads, &update.getDestMutable());
  llvm::SmallPtrSet<Operation *, 8> between;
  while (!reads.empty()) {
    OpOperand *read = reads.pop_back_val();
    Operation *reader = read->getOwner();
    if (read == &update.getSliceMutable() || !between.insert(reader).second)
      continue;
    if (reader == op || !isFusible(reader) ||
        reader->getBlock() != op->getBlock() ||
        between.size() > kMostOpsBetween)
      return false;
    for (Value result : reader->getResults())
      reads.append(getReads(result));
  }
  return true;
}

/// The parameter that the last of a chain of writes in place, from `op` on, is
/// returned as; or null.
static const Parameter *findResult(Operation *op, const Signature &signature) {
  for (Operation *next = getNextWrite(op->getResult(0));
       next && isLastRead(next); next = getNextWrite(op->getResult(0)))
    op = next;
  for (OpOperand &use : op->getUses())
    if (isa<func::ReturnOp>(use.getOwner()))
      return &signature.results[use.getOperandNumber()];
  return nullptr;
}

/// Whether the memory of `op`'s destination can become its result.
static bool canOverwrite(Operation *op, const Signature &signature,
                         const Parameter *result) {
  Value dest = op->getOperand(0);
  if (!isLastRead(op) || dest.getParentBlock() != op->getBlock())
    return false;
  auto argument = dyn_cast<BlockArgument>(dest);
  if (!argument)
    return isComputed(dest) && !isa<axis::ScanOp>(dest.getDefiningOp());
  if (!isa<func::FuncOp>(op->getParentOp()))
    return false;
  const Parameter &donor = signature.arguments[argument.getArgNumber()];
  constexpr int64_t kWidestAccess = 16;
  return donor.donated && donor.strides.empty() &&
         (donor.alignment == 0 || donor.alignment >= kWidestAccess) &&
         (!result || (mayTakeOver(signature, *result, donor) &&
                      result->alignment <= donor.alignment));
}

/// Where a map or a view gives the destination, or a strided result needs a
/// copy anyway, one kernel can do that and a few updates too.
static bool gainsInPlace(view::UpdateOp update, bool isStrided) {
  Operation *producer = update.getDest().getDefiningOp();
  bool isInMemory = !producer || writesInPlace(producer) ||
                    isStoredInPieces(producer) ||
                    isa<axis::ReduceOp, axis::ContractOp>(producer);
  return (isInMemory && !isStrided) || continuesLongChain(update);
}

void planWritesInPlace(func::FuncOp function, const Signature &signature) {
  DenseMap<Operation *, const Parameter *> results;
  function.walk([&](Operation *op) {
    if (!isa<view::UpdateOp, axis::ScatterOp>(op) ||
        op->getParentOfType<kernel::RegionOp>())
      return;
    OpBuilder builder(op);
    // All writes of a chain lead to the same result.
    auto known = results.find(op->getOperand(0).getDefiningOp());
    bool continues = known != results.end() && isLastRead(op) &&
                     getNextWrite(op->getOperand(0)) == op;
    const Parameter *result =
        continues ? known->second : findResult(op, signature);
    results[op] = result;
    bool isStrided = result && !result->strides.empty();
    if (auto update = dyn_cast<view::UpdateOp>(op)) {
      op->removeAttr(kInPlaceAttr);
      if (!gainsInPlace(update, isStrided) ||
          !isa<func::FuncOp>(op->getParentOp()) ||
          !canOverwrite(op, signature, result))
        return;
      op->setAttr(kInPlaceAttr, builder.getUnitAttr());
    } else if (!canOverwrite(op, signature, result)) {
      op->setOperand(0, copyTensor(builder, op->getLoc(), op->getOperand(0)));
    }
    for (OpOperand &use : llvm::make_early_inc_range(op->getUses())) {
      builder.setInsertionPoint(use.getOwner());
      if (isStrided && isa<func::ReturnOp>(use.getOwner()))
        use.set(copyTensor(builder, op->getLoc(), use.get()));
    }
  });
}

} // namespace frit
