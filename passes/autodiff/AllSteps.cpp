// Builds the scans of a derivative, and what runs after them on all steps.

#include "passes/autodiff/AllSteps.h"

#include "dialects/common/Verify.h"
#include "dialects/pw/PwOps.h"
#include "dialects/view/ViewOps.h"
#include "passes/analysis/GroupFormula.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace frit::axis;

namespace frit::autodiff {

//===----------------------------------------------------------------------===//
// Loop
//===----------------------------------------------------------------------===//

Loop::Loop(Expansion &e, ScanOp old, bool reverse)
    : e(e), axis(old.getAxis()), reverse(reverse), ops(getOps(*old.getBody())),
      inputs(old.getInputs()), slices(old.getInputSlices()) {}

Value Loop::addInput(Value input) {
  inputs.push_back(input);
  RankedTensorType type =
      RankedTensorType::Builder(getTensorType(input)).dropDim(axis);
  return slices.emplace_back(aside.addArgument(type, e.getLoc()));
}

Value Loop::addState(Value init) {
  inits.push_back(init);
  return states.emplace_back(aside.addArgument(init.getType(), e.getLoc()));
}

void Loop::addTotal(Value term, Value like) {
  Value total = addState(fullLike(e(like), 0, getWideType(like)));
  nexts.push_back(extend([&] {
    return map(e, {total, term}, [](Elements x) { return x[0] + x[1].wide(); });
  }));
}

SmallVector<Operation *> Loop::getStep() {
  SmallVector<Operation *> step = ops;
  llvm::append_range(step, llvm::make_pointer_range(aside));
  return step;
}

ScanOp Loop::create(ArrayRef<Value> outputs) {
  Values yielded(outputs);
  yielded.append(nexts);
  DenseSet<Value> read(llvm::from_range, yielded);
  auto body = [&](OpBuilder &, Location, ValueRange now, ValueRange carried) {
    IRMapping mapping;
    mapping.map(slices, now);
    mapping.map(states, carried);
    return cloneOps(e, keepNeeded(getStep(), read), mapping, yielded);
  };
  return ScanOp::create(e, inputs, inits, axis, reverse, body);
}

//===----------------------------------------------------------------------===//
// AllSteps
//===----------------------------------------------------------------------===//

/// A loop with no sums can take in those along the last axis of its state, if
/// that is short, and stay one kernel.
void AllSteps::findRowLocal(ArrayRef<Operation *> step) {
  constexpr int64_t kLongestRow = 256;
  if (loop.states.size() != 1)
    return;
  ArrayRef<int64_t> shape = getStaticShape(loop.states.front());
  if (shape.size() < 2 || shape.back() < 2 || shape.back() > kLongestRow)
    return;
  auto isLocal = [&](Value value) {
    return !value.getDefiningOp() || !varying.contains(value) ||
           rowLocal.contains(value);
  };
  for (Operation *op : step) {
    auto reduce = dyn_cast<ReduceOp>(op);
    bool isAlongRow =
        reduce && getStaticShape(reduce.getInputs()[0]) == shape &&
        llvm::equal(reduce.getAxes(), ArrayRef(std::ssize(shape) - 1));
    if ((isAlongRow ||
         (!isSum(op) && !isa<ScanOp, ScatterOp, SortOp, scf::IfOp>(op))) &&
        llvm::all_of(op->getOperands(), isLocal))
      rowLocal.insert_range(op->getResults());
  }
  if (!llvm::all_of(loop.nexts, isLocal))
    rowLocal.clear();
}

/// Whether `output` is just a sum, across the rows, of what they each have.
bool AllSteps::isTotal(Value output) const {
  auto sum = lookThrough<view::ReshapeOp>(output).getDefiningOp<ReduceOp>();
  return sum && isSumAcrossRows(sum) && rowLocal.contains(sum.getInputs()[0]) &&
         getStaticShape(sum.getInputs()[0]) ==
             getStaticShape(loop.states.front());
}

/// The value of the state's shape that `term` is a sum of, or else `term`.
static Value getSummand(Value term) {
  auto reduce = term.getDefiningOp<ReduceOp>();
  return reduce && reduce.getCombiner() == Combiner::Sum &&
                 reduce.getNumResults() == 1
             ? reduce.getInputs()[0]
             : term;
}

AllSteps::AllSteps(Loop &loop, ArrayRef<Value> outputs, ArrayRef<Value> terms)
    : loop(loop), e(loop.e) {
  SmallVector<Operation *> step = loop.getStep();
  varying.insert_range(loop.slices);
  varying.insert_range(loop.states);
  auto varies = [&](Value value) { return varying.contains(value); };
  for (Operation *op : step)
    if (!isa<tensor::DimOp>(op) && llvm::any_of(getValuesRead(op), varies))
      varying.insert_range(op->getResults());

  DenseSet<Value> inLoop(llvm::from_range, loop.nexts);
  keepNeeded(step, inLoop);
  findRowLocal(step);
  DenseSet<Value> needed;
  for (Value output : outputs)
    if (varies(output) && (rowLocal.contains(output) || isTotal(output)))
      stacked.insert(output);
    else
      needed.insert(output);
  for (Value term : terms) {
    Value summand = getSummand(term);
    if (varies(summand) && rowLocal.contains(summand) &&
        summand.getType() == loop.states.front().getType())
      carriedTotals.try_emplace(summand);
    else
      needed.insert(term);
  }
  for (Operation *op : llvm::reverse(step)) {
    Values results = llvm::filter_to_vector(
        Values(op->getResults()), [&](Value v) { return needed.contains(v); });
    if (results.empty())
      continue;
    if (isSum(op) && varies(results[0]) &&
        (inLoop.contains(results[0]) || rowLocal.contains(results[0]))) {
      stacked.insert_range(results);
      continue;
    }
    hasSums |= isSum(op);
    canLeave &=
        isSum(op) || !varies(results[0]) ||
        isa<pw::MapOp, view::ReshapeOp, view::ExpandOp, view::PermuteOp>(op);
    needed.insert_range(getValuesRead(op));
    after.push_back(op);
  }
  for (Value state : loop.states)
    if (needed.contains(state))
      stacked.insert(state);
}

Values AllSteps::emit() {
  Values inputs = llvm::map_to_vector(loop.inputs, [&](Value input) -> Value {
    return e(input).moveAxis(loop.axis, 0);
  });
  stacker = std::make_unique<Stacker>(e, varying, e(inputs.front()).size(0));
  for (auto [slice, input] : llvm::zip_equal(loop.slices, inputs))
    stacker->define(slice, input);
  // On its own axis the loop stacks a gradient just as it is wanted.
  if (llvm::any_of(stacked, [&](Value v) { return getRank(v) < loop.axis; })) {
    loop.inputs = inputs;
    loop.axis = 0;
  }
  for (Value term : carriedTotals.keys())
    loop.addTotal(term, loop.inits.front());
  Values finals;
  if (!loop.states.empty()) {
    ScanOp scan = loop.create(stacked.getArrayRef());
    for (auto [value, output] : llvm::zip_equal(stacked, scan.getOutputs()))
      stacker->define(value, e(output).moveAxis(loop.axis, 0));
    finals = scan.getFinalStates();
    for (auto &[term, total] : llvm::reverse(carriedTotals))
      total = finals.pop_back_val();
  }
  for (Operation *op : llvm::reverse(after))
    stacker->emit(op);
  return finals;
}

Tensor AllSteps::getTotal(Value value) {
  Tensor total = e(carriedTotals.lookup(getSummand(value)));
  if (!total)
    return stacker->getTotal(value);
  return getSummand(value) == value
             ? total
             : sumOut(total, value.getDefiningOp<ReduceOp>().getAxes());
}

} // namespace frit::autodiff
