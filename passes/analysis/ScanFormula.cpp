// The formula of a scan that is one kernel.
//
// One step is built as a kernel of its own would be. The loop can move inside
// that kernel if each element of a state is read only by the point that
// computes its next value: the rows then never meet, and each keeps its states
// on chip. An output may also be a total, which sums across the rows. Failing
// that, the rows may be whole lines of the states.

#include "passes/analysis/NestBuilder.h"

#include "dialects/view/ViewOps.h"
#include "passes/analysis/MatrixScan.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace frit {

namespace {
class ScanBuilder final : public NestBuilder {
public:
  ScanBuilder(axis::ScanOp scan, const GroupSpec &group, SizeAnalysis &sizes);

  /// Makes totals of the outputs that sum a tensor of a state's shape along its
  /// last axis but one. Returns whether there are any.
  bool findTotals();
  /// The formula whose rows are the lines along `axis` of the states and
  /// outputs. It may be a `MatrixScan`.
  GroupFormula buildOverLines(size_t axis);

private:
  struct Total {
    axis::ReduceOp sum;
    Value slice, target;
  };

  void findSinks() override;
  LogicalResult walkSinks() override;
  LogicalResult addStores() override;
  LogicalResult addCarry(unsigned number);
  LogicalResult addTotal(Total total);
  const Demand *findRead(unsigned number) const;

  axis::ScanOp scan;
  /// Where the output slices and the final states that are needed go, or null.
  SmallVector<Value> outputTargets, stateTargets;
  SmallVector<Total> totals;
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
    if (sizes.countElements(output.value) == 0)
      continue;
    if (number < outputTargets.size())
      outputTargets[number] = output.target;
    else
      stateTargets[number - outputTargets.size()] = output.target;
  }
}

bool ScanBuilder::findTotals() {
  for (auto [slice, target] :
       llvm::zip_equal(scan.getOutputSlices(), outputTargets)) {
    Value source = slice;
    while (auto reshape = source.getDefiningOp<view::ReshapeOp>())
      source = reshape.getSource();
    auto sum = source.getDefiningOp<axis::ReduceOp>();
    if (!target || !sum || !scan->isAncestor(sum) || !isSumAcrossRows(sum))
      continue;
    Shape shape = sizes.getShape(sum.getInputs()[0]);
    if (shape[sum.getAxes()[0]] != 1 &&
        llvm::any_of(scan.getStates(), [&](Value state) {
          return sizes.getShape(state) == shape;
        }))
      totals.push_back({sum, slice, std::exchange(target, {})});
  }
  return !totals.empty();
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
  if (sinks.empty() && !totals.empty())
    sinks.push_back(totals.front().sum.getInputs()[0]);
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
  // Anything else goes where a state of its shape does, if there is one.
  auto walkRest = [&](Value tensor) {
    for (unsigned number : llvm::seq<unsigned>(stateTargets.size()))
      if (const Demand *read = findRead(number);
          read && sizes.getShape(read->value) == sizes.getShape(tensor))
        return demand(tensor, read->index);
    return walkSink(tensor);
  };
  for (auto [slice, target] :
       llvm::zip_equal(scan.getOutputSlices(), outputTargets))
    if (target && !isReached(slice) && failed(walkRest(slice)))
      return failure();
  for (Total total : totals)
    if (failed(walkRest(total.sum.getInputs()[0])))
      return failure();
  for (auto [number, target] : llvm::enumerate(stateTargets))
    if (target && !findRead(number) &&
        failed(walkRest(scan.getStates()[number])))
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

LogicalResult ScanBuilder::addTotal(Total total) {
  const Demand *terms = findWhole(total.sum.getInputs()[0]);
  if (!terms)
    return failure();
  Index kept = terms->index;
  IndexExpr summed = kept[total.sum.getAxes()[0]];
  kept.erase(kept.begin() + total.sum.getAxes()[0]);
  IndexExpr position =
      algebra.flatten(kept, sizes.getShape(total.sum.getResult(0)));
  Index at = algebra.unflatten(position, sizes.getShape(total.slice));
  Store &store = addStore(*terms, total.target, walk->placeAtStep(scan, at));
  store.isTotal = true;
  bool isUnlike = llvm::any_of(formula->stores, [&](const Store &other) {
    return other.isTotal &&
           (other.ranges != store.ranges || other.address.dependsOn(summed));
  });
  if (isUnlike || !llvm::is_contained(formula->rows, summed) ||
      !visitsEachElementOnce(*terms))
    return refuse(
        "a sum in its step is neither along its rows nor across them");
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
  for (Total total : totals)
    if (failed(addTotal(total)))
      return failure();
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

GroupFormula ScanBuilder::buildOverLines(size_t axis) {
  Shape shape = sizes.getShape(scan.getStates()[0]);
  shape.erase(shape.begin() + axis);
  Index row = llvm::map_to_vector<4>(
      shape, [&](IndexExpr extent) { return algebra.makeRange(extent); });
  formula->rows = keepRanges(row);
  walk.emplace(*formula, sizes, group.contains, group.limits,
               ElementWalk::Nesting::Lines);
  auto findLines = [&](Value tensor) -> std::optional<Index> {
    Shape own = sizes.getShape(tensor);
    if (own.size() != shape.size() + 1 || sizes.countElements(tensor) == 0)
      return std::nullopt;
    Index at = row;
    at.insert(at.begin() + axis, formula->getInnerRanges(own[axis])[0]);
    own.erase(own.begin() + axis);
    return own == shape ? std::optional(at) : std::nullopt;
  };
  auto walkLines = [&](Value tensor) {
    std::optional<Index> at = findLines(tensor);
    return at && succeeded(demand(tensor, *at));
  };
  // An output may have its axes in another order than the states.
  auto walkOutput = [&](Value slice) {
    auto turn = slice.getDefiningOp<view::PermuteOp>();
    std::optional<Index> at =
        turn && slice.hasOneUse() ? findLines(turn.getSource()) : std::nullopt;
    if (!at)
      return walkLines(slice);
    return succeeded(demand(
        slice, llvm::map_to_vector<4>(turn.getPermutation(), [&](int64_t from) {
          return (*at)[from];
        })));
  };
  bool walked = llvm::all_of(scan.getStates(), walkLines) &&
                llvm::all_of(scan.getNextStates(), walkLines);
  for (auto [slice, target] :
       llvm::zip_equal(scan.getOutputSlices(), outputTargets))
    walked = walked && (!target || walkOutput(slice));
  return finish(success(walked));
}

bool isSumAcrossRows(axis::ReduceOp op) {
  Value terms = op.getInputs()[0];
  Type type = getElementTypeOrSelf(terms);
  int64_t rank = cast<RankedTensorType>(terms.getType()).getRank();
  return op.getCombiner() == Combiner::Sum && op.getNumResults() == 1 &&
         getAccumulatorType(type).isF32() &&
         getElementTypeOrSelf(op.getResult(0)) == type &&
         llvm::equal(op.getAxes(), ArrayRef(rank - 2));
}

GroupFormula buildScanFormula(axis::ScanOp scan, const GroupSpec &group,
                              SizeAnalysis &sizes) {
  GroupFormula result = ScanBuilder(scan, group, sizes).build();
  if (result.formula || scan.getStates().empty())
    return result;
  if (ScanBuilder builder(scan, group, sizes); builder.findTotals())
    if (GroupFormula summing = builder.build(); summing.formula)
      return summing;
  if (scan.getBody()->getOps<axis::ContractOp>().empty())
    return result;
  // A state is the left factor of its products, or the right one.
  size_t rank = sizes.getShape(scan.getStates()[0]).size();
  std::string refusal;
  for (size_t back = 1; back <= 2 && rank >= 2; ++back) {
    GroupFormula lines =
        ScanBuilder(scan, group, sizes).buildOverLines(rank - back);
    if (lines.formula && hasLines(*lines.formula) &&
        matchMatrixScan(*lines.formula, lines.refusal))
      return lines;
    // The axis that has led to a formula gives the better reason.
    if (!lines.refusal.empty() && (refusal.empty() || lines.formula))
      refusal = lines.refusal;
  }
  return {nullptr, refusal.empty() ? result.refusal : refusal};
}

} // namespace frit
