// The formula of a scan that is one kernel.
//
// One step is built as a kernel of its own would be. The loop can move inside
// that kernel if each element of a state is read only by the point that
// computes its next value: the rows then never meet, and each keeps its states
// on chip.

#include "passes/analysis/NestBuilder.h"

using namespace mlir;

namespace frit {

namespace {
class ScanBuilder final : public NestBuilder {
public:
  ScanBuilder(axis::ScanOp scan, const GroupSpec &group, SizeAnalysis &sizes);

private:
  void findSinks() override;
  LogicalResult walkSinks() override;
  LogicalResult addStores() override;
  LogicalResult addCarry(unsigned number);
  const Demand *findRead(unsigned number) const;

  axis::ScanOp scan;
  /// Where the output slices and the final states that are needed go, or null.
  SmallVector<Value> outputTargets, stateTargets;
};
} // namespace

ScanBuilder::ScanBuilder(axis::ScanOp scan, const GroupSpec &group,
                         SizeAnalysis &sizes)
    : NestBuilder(group, sizes), scan(scan),
      outputTargets(scan.getOutputs().size()),
      stateTargets(scan.getInits().size()) {
  formula->time = algebra.makeDistinctRange(
      sizes.getShape(scan.getInputs()[0])[scan.getAxis()]);
  for (const GroupOutput &output : group.outputs) {
    unsigned number = cast<OpResult>(output.value).getResultNumber();
    if (sizes.countElements(output.value) != 0)
      (number < outputTargets.size()
           ? outputTargets[number]
           : stateTargets[number - outputTargets.size()]) = output.target;
  }
}

void ScanBuilder::findSinks() {
  // A slice from which another is computed is stored where it is computed.
  for (bool anyUse : {false, true})
    for (auto [slice, target] :
         llvm::zip_equal(scan.getOutputSlices(), outputTargets))
      if (target && (anyUse ? sinks.empty() : slice.hasOneUse()))
        sinks.push_back(slice);
  for (auto [next, target] :
       llvm::zip_equal(scan.getNextStates(), stateTargets))
    if (target && sinks.empty())
      sinks.push_back(next);
}

const NestBuilder::Demand *ScanBuilder::findRead(unsigned number) const {
  Value state = axis::ScanOp(scan).getStates()[number];
  for (const Demand &read : walk->getDemands())
    if (read.value == state)
      return &read;
  return nullptr;
}

LogicalResult ScanBuilder::walkSinks() {
  if (failed(NestBuilder::walkSinks()))
    return failure();
  auto isReached = [&](Value value) {
    return llvm::any_of(walk->getDemands(),
                        [&](auto &seen) { return seen.value == value; });
  };
  // Each state that is read needs its next value there, which may read others.
  SmallVector<bool> done(stateTargets.size());
  auto followStates = [&] {
    for (bool found = true; std::exchange(found, false);) {
      for (auto [number, next] : llvm::enumerate(scan.getNextStates())) {
        const Demand *read = done[number] ? nullptr : findRead(number);
        if (read && failed(demand(next, read->index)))
          return failure();
        if (read)
          done[number] = found = true;
      }
    }
    return success();
  };
  if (failed(followStates()))
    return failure();
  for (auto [slice, target] :
       llvm::zip_equal(scan.getOutputSlices(), outputTargets))
    if (target && !isReached(slice) && failed(walkSink(slice)))
      return failure();
  for (auto [number, target] : llvm::enumerate(stateTargets))
    if (target && !findRead(number) &&
        failed(walkSink(scan.getStates()[number])))
      return failure();
  return followStates();
}

LogicalResult ScanBuilder::addCarry(unsigned number) {
  auto reads = demandsOf.lookup(scan.getStates()[number]);
  if (reads.empty())
    return success();
  const Demand &read = *reads.front();
  if (reads.size() > 1 || !visitsEachElementOnce(read))
    return refuse("an element of its state depends on other elements");
  const Node *initial = walk->getElement(scan.getInits()[number], read.index);
  const Node *next = walk->getElement(scan.getNextStates()[number], read.index);
  if (!initial || !next)
    return refuse(walk->getRefusal());

  Location loc = scan.getLoc();
  const Node *state =
      read.node->kind == Node::State ? read.node : read.node->operands[0];
  formula->carries.push_back({state, walk->toStorage(initial, loc),
                              walk->toStorage(next, loc),
                              getInnerRanges(read)});
  if (Value target = stateTargets[number])
    addStore(read, target, read.index).isFinal = true;
  return success();
}

LogicalResult ScanBuilder::addStores() {
  for (auto [slice, target] :
       llvm::zip_equal(scan.getOutputSlices(), outputTargets)) {
    const Demand *whole = target ? findWhole(slice) : nullptr;
    if (target && !whole)
      return failure();
    if (whole)
      addStore(*whole, target, walk->placeAtStep(scan, whole->index));
  }
  for (unsigned number : llvm::seq<unsigned>(stateTargets.size()))
    if (failed(addCarry(number)))
      return failure();
  // Registers hold a state, so each loop that reads it must visit it in one
  // way.
  SmallVector<ArrayRef<IndexExpr>> loops;
  for (const Node *reduction : formula->getReductions())
    loops.push_back(reduction->exprs);
  for (const Store &store : formula->stores)
    loops.push_back(store.ranges);
  for (const Carry &carry : formula->carries)
    loops.push_back(carry.ranges);
  for (const Carry &carry : formula->carries)
    for (ArrayRef<IndexExpr> loop : loops)
      if (loop != ArrayRef(carry.ranges) &&
          llvm::any_of(loop, [&](IndexExpr range) {
            return llvm::is_contained(carry.ranges, range);
          }))
        return refuse("its state is visited together with other axes");
  return success();
}

GroupFormula buildScanFormula(axis::ScanOp scan, const GroupSpec &group,
                              SizeAnalysis &sizes) {
  return ScanBuilder(scan, group, sizes).build();
}

} // namespace frit
