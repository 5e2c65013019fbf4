// The derivatives of a scan.
//
// Its tangent is a scan that carries the states and their tangents. Its reverse
// rule is a scan in the other direction, which reads the state before each step
// and carries the states' cotangents.

#include "passes/autodiff/AllSteps.h"

using namespace mlir;
using namespace frit::axis;

namespace frit::autodiff {

/// The active values that the body takes from above.
static Values getCaptured(Derivatives &d, ScanOp scan) {
  SetVector<Value> captured;
  scan.getBody()->walk([&](Operation *op) {
    for (Value operand : op->getOperands())
      if (d.isActive(operand) &&
          !scan.getRegion().isAncestor(operand.getParentRegion()))
        captured.insert(operand);
  });
  return Values(captured.getArrayRef());
}

static LogicalResult pushForward(Derivatives &d, ScanOp scan) {
  Loop loop(d.builder, scan, scan.getReverse());
  loop.inits = scan.getInits();
  loop.states = Values(scan.getStates());
  loop.nexts = scan.getNextStates();
  Derivatives step = d.nest();
  for (Value value : getCaptured(d, scan))
    step.add(value, d.get(value));
  for (auto [input, slice] :
       llvm::zip_equal(scan.getInputs(), scan.getInputSlices()))
    if (d.get(input))
      step.add(slice, loop.addInput(d.get(input)));
  for (auto [init, state] : llvm::zip_equal(scan.getInits(), scan.getStates()))
    if (d.isActive(state) && isFloat(state))
      step.add(state, loop.addState(d.getOrZero(init)));
  if (failed(loop.extend([&] { return step.sweep(loop.ops); })))
    return failure();

  Values outputs, tangents, finals;
  for (auto [output, slice] :
       llvm::zip_equal(scan.getOutputs(), scan.getOutputSlices())) {
    if (step.get(slice)) {
      outputs.push_back(output);
      tangents.push_back(step.get(slice));
    }
  }
  for (auto [state, next, last] : llvm::zip_equal(
           scan.getStates(), scan.getNextStates(), scan.getFinalStates())) {
    if (step.get(state)) {
      loop.nexts.push_back(loop.extend([&] { return step.getOrZero(next); }));
      finals.push_back(last);
    }
  }
  if (outputs.empty() && finals.empty())
    return success();
  ScanOp both = loop.create(tangents);
  for (auto [output, tangent] : llvm::zip_equal(outputs, both.getOutputs()))
    d.add(output, tangent);
  for (auto [last, tangent] :
       llvm::zip_equal(finals, both.getResults().take_back(finals.size())))
    d.add(last, tangent);
  return success();
}

/// Runs all of the step in the loop, with a running sum for each of `totals`.
/// Returns the stacked outputs, the final states and the sums.
static Values runStepByStep(Loop &loop, ArrayRef<Value> outputs,
                            ArrayRef<Value> totals, ArrayRef<Value> likes) {
  for (auto [term, like] : llvm::zip_equal(totals, likes))
    loop.addTotal(term, like);
  if (outputs.empty() && loop.states.empty())
    return {};
  return loop.create(outputs).getResults();
}

static LogicalResult pullBack(Derivatives &d, ScanOp scan) {
  Loop loop(d.builder, scan, !scan.getReverse());
  Derivatives step = d.nest();
  auto seed = [&](Value value, Value cotangent) {
    loop.extend([&] { step.add(value, cotangent); });
  };
  for (auto [output, slice] :
       llvm::zip_equal(scan.getOutputs(), scan.getOutputSlices()))
    if (d.get(output))
      seed(slice, loop.addInput(d.get(output)));
  // `recordStates` has made the states the last outputs.
  llvm::append_range(loop.slices, scan.getStates());
  llvm::append_range(loop.inputs,
                     scan.getOutputs().take_back(scan.getInits().size()));
  Values states, inits;
  for (auto [init, state, next, last] :
       llvm::zip_equal(scan.getInits(), scan.getStates(), scan.getNextStates(),
                       scan.getFinalStates())) {
    if (d.isActive(state) && isFloat(state)) {
      seed(next, loop.addState(d.getOrZero(last)));
      states.push_back(state);
      inits.push_back(init);
    }
  }
  if (failed(loop.extend([&] { return step.sweep(loop.ops); })))
    return failure();
  for (Value state : states)
    loop.nexts.push_back(loop.extend([&] { return step.getOrZero(state); }));

  Values inputs, outputs, captured, totals;
  for (auto [input, slice] :
       llvm::zip_equal(scan.getInputs(), scan.getInputSlices())) {
    if (step.get(slice)) {
      inputs.push_back(input);
      outputs.push_back(step.get(slice));
    }
  }
  for (Value value : getCaptured(d, scan)) {
    if (step.get(value)) {
      captured.push_back(value);
      totals.push_back(step.get(value));
    }
  }

  Values gradients;
  AllSteps all(loop, outputs, totals);
  if (all.isWorthwhile()) {
    Values finals = all.emit();
    for (Value output : outputs)
      gradients.push_back(all.get(output).moveAxis(0, scan.getAxis()));
    gradients.append(finals);
    for (Value term : totals)
      gradients.push_back(all.getTotal(term));
  } else {
    gradients = runStepByStep(loop, outputs, totals, captured);
  }
  for (auto [value, gradient] :
       llvm::zip_equal(llvm::concat<Value>(inputs, inits, captured), gradients))
    d.add(value, gradient);
  return success();
}

static LogicalResult differentiateScan(Derivatives &d, ScanOp scan) {
  return d.mode == Derivatives::Reverse ? pullBack(d, scan)
                                        : pushForward(d, scan);
}

void registerScanRules(DialectRegistry &registry) {
  registry.addExtension(+[](MLIRContext *context, AxisDialect *) {
    attach<ScanOp, differentiateScan>(*context);
  });
}

} // namespace frit::autodiff
