// The scans whose steps may be regrouped, and what their splits share.

#include "passes/restructure/Cumulative.h"

#include "dialects/axis/Associative.h"
#include "dialects/common/Scalars.h"
#include "dialects/pw/PwOps.h"
#include "passes/support/Dataflow.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace frit::builder;

namespace frit {

//===----------------------------------------------------------------------===//
// Matching
//===----------------------------------------------------------------------===//

/// How `op` takes a term into a state, if its steps may be regrouped.
static std::optional<Cumulative> classify(Operation *op) {
  Type type = op->getResult(0).getType();
  // What a 16-bit state loses at each step is part of the program's meaning.
  if (isa<arith::AddFOp, arith::MulFOp>(op) && getAccumulatorType(type) != type)
    return std::nullopt;
  std::optional<Combiner> combiner = matchCombiner(op);
  if (!combiner)
    return std::nullopt;
  return Cumulative{isa<arith::MulFOp>(op) ? Cumulative::FloatProduct
                                           : Cumulative::Combined,
                    *combiner};
}

/// Whether the tensors in `body` are all its arguments, or maps of those.
static bool holdsOnlyMaps(Block &body) {
  auto isScalarOrOwn = [&](Value value) {
    return !isa<TensorType>(value.getType()) || value.getParentBlock() == &body;
  };
  return llvm::all_of(body, [&](Operation &op) {
    if (isa<pw::MapOp, axis::YieldOp>(op))
      return op.getNumOperands() > 0 &&
             llvm::all_of(op.getOperands(), isScalarOrOwn);
    return op.getNumRegions() == 0 &&
           llvm::none_of(op.getOperandTypes(), llvm::IsaPred<TensorType>) &&
           llvm::none_of(op.getResultTypes(), llvm::IsaPred<TensorType>);
  });
}

/// Adds to `values` all that the ops of `block` compute from them.
static void addDependents(Block &block, DenseSet<Value> &values) {
  for (Operation &op : block)
    if (llvm::any_of(op.getOperands(),
                     [&](Value v) { return values.contains(v); }))
      values.insert_range(op.getResults());
}

static std::optional<Cumulative> matchOneState(axis::ScanOp scan) {
  Value state = scan.getStates().front(), next = scan.getNextStates().front();
  auto map = next.getDefiningOp<pw::MapOp>();
  if (!map)
    return std::nullopt;

  DenseSet<Value> stateful = {state}, stateElements;
  addDependents(*scan.getBody(), stateful);
  bool readsSlice = false;
  for (auto [input, element] :
       llvm::zip_equal(map.getInputs(), map.getBody()->getArguments())) {
    if (input == state)
      stateElements.insert(element);
    if (stateful.contains(input))
      stateful.insert(element);
    else
      readsSlice = true;
  }
  addDependents(*map.getBody(), stateful);

  Operation *op = map.getYieldedValues()[cast<OpResult>(next).getResultNumber()]
                      .getDefiningOp();
  if (!readsSlice || !op || op->getNumOperands() != 2)
    return std::nullopt;
  for (unsigned side : {0, 1})
    if (stateElements.contains(op->getOperand(side)) &&
        !stateful.contains(op->getOperand(1 - side)))
      return classify(op);
  return std::nullopt;
}

/// Whether `scan` has the promise, and the form that the promise is about.
static bool isAssociative(axis::ScanOp scan) {
  size_t count = scan.getInits().size();
  Block::BlockArgListType slices = scan.getInputSlices();
  if (!scan->hasAttr(kAssociativeAttr) || count == 0 || slices.size() < count)
    return false;
  DenseSet<Value> needed(llvm::from_range, scan.getNextStates());
  support::keepNeeded(support::getOps(*scan.getBody()), needed);
  Type first = slices.front().getType();
  auto matchesState = [&](size_t k) {
    Type type = slices[k].getType();
    return type == scan.getStates()[k].getType() &&
           succeeded(verifyCompatibleShape(type, first));
  };
  return llvm::all_of(llvm::seq(count), matchesState) &&
         llvm::none_of(slices.drop_front(count),
                       [&](Value slice) { return needed.contains(slice); });
}

std::optional<Cumulative> matchCumulative(axis::ScanOp scan) {
  // A check could fail in the steps that pad the last chunk.
  if (!holdsOnlyMaps(*scan.getBody()) || pw::holdsChecks(scan))
    return std::nullopt;
  if (scan.getInits().size() == 1)
    if (std::optional<Cumulative> found = matchOneState(scan))
      return found;
  // There is no identity to pad with, so those steps spoil the final states.
  if (isAssociative(scan) && scan.getFinalStates().use_empty())
    return Cumulative{Cumulative::Associative};
  return std::nullopt;
}

//===----------------------------------------------------------------------===//
// Scans of chunks
//===----------------------------------------------------------------------===//

Tensors ChunkAxes::scanSteps(TensorList inputs, TensorList inits,
                             StepFunction step) const {
  return scanAll(inputs, inits, axis + 1, reverse, step);
}

Tensors ChunkAxes::scanChunks(TensorList inputs, TensorList inits,
                              StepFunction step) const {
  Tensors results = scanAll(inputs, inits, axis, reverse, step);
  auto op = results.front().get().getDefiningOp<axis::ScanOp>();
  op->setAttr(kAssociativeAttr, UnitAttr::get(op.getContext()));
  overChunks.push_back(op);
  return results;
}

Tensors ChunkAxes::findStarts(TensorList totals, TensorList inits,
                              StepFunction combine) const {
  Tensors results =
      scanChunks(totals, inits, [&](TensorList total, TensorList states) {
        Tensors yielded(states);
        yielded.append(combine(total, states));
        return yielded;
      });
  results.truncate(inits.size());
  return results;
}

} // namespace frit
