// The derivatives of a scan.
//
// Its tangent is a scan that carries the states and their tangents. Its reverse
// rule is a scan in the other direction, which reads the state before each step
// and carries the states' cotangents.
//
// A reversed step sums across whatever the forward step broadcast, and so is no
// longer one kernel. But those sums do not feed the next step. Only what does
// stays in the loop, with the sums that its kernel can take along the way.
// The rest runs afterwards, on all steps at once.

#include "passes/autodiff/Rules.h"

#include "dialects/axis/AxisOps.h"
#include "dialects/common/Verify.h"
#include "dialects/pw/PwOps.h"
#include "dialects/view/ViewOps.h"
#include "passes/analysis/GroupFormula.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace frit::axis;

namespace frit::autodiff {

namespace {
/// A scan in the making. Its ops and arguments lie in the old body or `aside`.
struct Loop {
  Loop(Writer &b, ScanOp old, bool reverse)
      : b(b), axis(old.getAxis()), reverse(reverse),
        ops(getOps(*old.getBody())), inputs(old.getInputs()),
        slices(old.getInputSlices()) {}

  /// These return the argument that a step sees.
  Value addInput(Value input) {
    inputs.push_back(input);
    RankedTensorType type =
        RankedTensorType::Builder(getTensorType(input)).dropDim(axis);
    return slices.emplace_back(aside.addArgument(type, b.getLoc()));
  }
  Value addState(Value init) {
    inits.push_back(init);
    return states.emplace_back(aside.addArgument(init.getType(), b.getLoc()));
  }

  /// Adds a state of the shape of `like`, in which `term` is added up.
  void addTotal(Value term, Value like) {
    Value total = addState(full(b, getSizes(b, like), getWideType(like), 0));
    nexts.push_back(extend([&] {
      return map(b, {total, term},
                 [](Elements x) { return x[0] + x[1].wide(); });
    }));
  }

  /// Appends the ops that `build` emits to the step.
  template <typename Fn>
  std::invoke_result_t<Fn> extend(Fn build) {
    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPointToEnd(&aside);
    return build();
  }

  SmallVector<Operation *> getStep() {
    SmallVector<Operation *> step = ops;
    llvm::append_range(step, llvm::make_pointer_range(aside));
    return step;
  }

  /// The scan that stacks `outputs`.
  ScanOp create(ArrayRef<Value> outputs) {
    Values yielded(outputs);
    yielded.append(nexts);
    DenseSet<Value> read(llvm::from_range, yielded);
    auto body = [&](OpBuilder &, Location, ValueRange now, ValueRange carried) {
      IRMapping mapping;
      mapping.map(slices, now);
      mapping.map(states, carried);
      for (Operation *op : keepNeeded(getStep(), read))
        b.clone(*op, mapping);
      return llvm::map_to_vector(
          yielded, [&](Value value) { return mapping.lookupOrDefault(value); });
    };
    return ScanOp::create(b, inputs, inits, axis, reverse, body);
  }

  Writer &b;
  int64_t axis;
  bool reverse;
  SmallVector<Operation *> ops;
  Block aside;
  Values inputs, slices, inits, states, nexts;
};

/// Computes the values of a loop's step for all steps, along a new first axis.
class AllSteps {
public:
  /// Each of `outputs` will be asked for, and the total of each of `terms`.
  AllSteps(Loop &loop, ArrayRef<Value> outputs, ArrayRef<Value> terms);
  /// Whether all that they need can leave the loop, and some should.
  bool isWorthwhile() const {
    return canLeave && (hasSums || !carriedTotals.empty());
  }
  /// Emits the loop and what follows it. Returns the final states.
  Values emit();

  Value get(Value value);
  Value getTotal(Value value);

private:
  void findRowLocal(ArrayRef<Operation *> step);
  bool isTotal(Value output) const;
  Sizes withSteps(ArrayRef<OpFoldResult> sizes);
  Value contract(ContractOp op, bool sumsSteps);
  void emit(Operation *op);

  Loop &loop;
  Writer &b;
  OpFoldResult length;
  DenseSet<Value> varying;
  /// The ops that run after the loop, and what it stacks for them.
  SmallVector<Operation *> after;
  SetVector<Value> stacked;
  /// The values of which a row of the state can compute its own part.
  DenseSet<Value> rowLocal;
  /// The terms that the loop adds up itself, and then their totals.
  llvm::MapVector<Value, Value> carriedTotals;
  /// A value that does not vary maps to its one copy.
  IRMapping copies;
  bool canLeave = true, hasSums = false;
};
} // namespace

//===----------------------------------------------------------------------===//
// All steps at once
//===----------------------------------------------------------------------===//

static bool isSum(Operation *op) { return isa<ReduceOp, ContractOp>(op); }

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
    if ((isAlongRow || (!isSum(op) && !isa<ScanOp, ScatterOp>(op))) &&
        llvm::all_of(op->getOperands(), isLocal))
      rowLocal.insert_range(op->getResults());
  }
  if (!llvm::all_of(loop.nexts, isLocal))
    rowLocal.clear();
}

/// Whether `output` is just a sum, across the rows, of what they each have.
bool AllSteps::isTotal(Value output) const {
  while (auto reshape = output.getDefiningOp<view::ReshapeOp>())
    output = reshape.getSource();
  auto sum = output.getDefiningOp<ReduceOp>();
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
    : loop(loop), b(loop.b) {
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

Sizes AllSteps::withSteps(ArrayRef<OpFoldResult> sizes) {
  Sizes all = {length};
  for (OpFoldResult size : sizes) {
    auto value = dyn_cast<Value>(size);
    all.push_back(value ? copies.lookupOrDefault(value) : size);
  }
  return all;
}

Value AllSteps::get(Value value) {
  Value copy = copies.lookupOrDefault(value);
  if (varying.contains(value))
    return copy;
  return view::ExpandOp::create(b, copy, withSteps(getSizes(b, copy)));
}

static SmallVector<int64_t> shift(ArrayRef<int64_t> axes, bool withFirst) {
  SmallVector<int64_t> shifted(withFirst, 0);
  for (int64_t axis : axes)
    shifted.push_back(axis + 1);
  return shifted;
}

Value AllSteps::contract(ContractOp op, bool sumsSteps) {
  Type type = getElementTypeOrSelf(op.getResult());
  Value lhs = op.getLhs(), rhs = op.getRhs();
  if (sumsSteps || (varying.contains(lhs) && varying.contains(rhs))) {
    lhs = get(lhs);
    return ContractOp::create(b, lhs, get(rhs),
                              shift(op.getLhsBatch(), !sumsSteps),
                              shift(op.getRhsBatch(), !sumsSteps),
                              shift(op.getLhsContracted(), sumsSteps),
                              shift(op.getRhsContracted(), sumsSteps), type);
  }
  // The steps are a free axis of the one operand that varies.
  auto place = [&](Value operand, ArrayRef<int64_t> axes) {
    return varying.contains(operand) ? shift(axes, false)
                                     : llvm::to_vector(axes);
  };
  Value product = ContractOp::create(
      b, copies.lookupOrDefault(lhs), copies.lookupOrDefault(rhs),
      place(lhs, op.getLhsBatch()), place(rhs, op.getRhsBatch()),
      place(lhs, op.getLhsContracted()), place(rhs, op.getRhsContracted()),
      type);
  size_t before = varying.contains(lhs) ? 0 : op.getLhsFree().size();
  return moveAxis(b, product, op.getLhsBatch().size() + before, 0);
}

void AllSteps::emit(Operation *op) {
  auto dim = dyn_cast<tensor::DimOp>(op);
  if (dim && varying.contains(dim.getSource()))
    return copies.map(
        dim.getResult(),
        getSize(b, get(dim.getSource()), *dim.getConstantIndex() + 1).get());
  if (!varying.contains(op->getResult(0))) {
    b.clone(*op, copies);
    return;
  }

  Values results;
  if (auto product = dyn_cast<ContractOp>(op)) {
    results = {contract(product, /*sumsSteps=*/false)};
  } else if (auto order = dyn_cast<view::PermuteOp>(op)) {
    results = {permute(b, get(order.getSource()),
                       shift(order.getPermutation(), true))};
  } else if (auto sized = dyn_cast<view::ReshapeOp>(op)) {
    Value source = get(sized.getSource());
    results = {reshape(b, source, withSteps(sized.getMixedSizes()))};
  } else if (auto repeat = dyn_cast<view::ExpandOp>(op)) {
    Value source = get(repeat.getSource());
    Sizes sizes = withSteps(repeat.getMixedSizes()), own = getSizes(b, source);
    own.insert(own.begin() + 1, sizes.size() - own.size(), b.getIndexAttr(1));
    results = {view::ExpandOp::create(b, reshape(b, source, own), sizes)};
  } else {
    Values operands =
        llvm::map_to_vector(op->getOperands(), [&](Value v) { return get(v); });
    Operation *copy = b.clone(*op, copies);
    copy->setOperands(operands);
    if (auto reduce = dyn_cast<ReduceOp>(copy))
      reduce.setAxes(shift(reduce.getAxes(), false));
    results = copy->getResults();
    for (Value result : results)
      result.setType(
          RankedTensorType(RankedTensorType::Builder(getTensorType(result))
                               .insertDim(getStaticShape(operands[0])[0], 0)));
  }
  // What an expand broadcasts follows from the types, so they must stay.
  for (auto [old, result] : llvm::zip_equal(op->getResults(), results))
    copies.map(old, retype(b, result,
                           RankedTensorType(
                               RankedTensorType::Builder(getTensorType(old))
                                   .insertDim(getStaticShape(result)[0], 0))));
}

Values AllSteps::emit() {
  Values inputs = llvm::map_to_vector(loop.inputs, [&](Value input) {
    return moveAxis(b, input, loop.axis, 0);
  });
  length = getSize(b, inputs.front(), 0);
  copies.map(loop.slices, inputs);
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
      copies.map(value, moveAxis(b, output, loop.axis, 0));
    finals = scan.getFinalStates();
    for (auto &[term, total] : llvm::reverse(carriedTotals))
      total = finals.pop_back_val();
  }
  for (Operation *op : llvm::reverse(after))
    emit(op);
  return finals;
}

/// A sum that ends a step takes in the steps too, so that they are not stored.
Value AllSteps::getTotal(Value value) {
  Operation *op = value.getDefiningOp();
  if (Value total = carriedTotals.lookup(getSummand(value)))
    return getSummand(value) == value
               ? total
               : sum(b, total, cast<ReduceOp>(op).getAxes());
  if (op && varying.contains(value) && !stacked.contains(value)) {
    if (auto product = dyn_cast<ContractOp>(op))
      return contract(product, /*sumsSteps=*/true);
    if (auto order = dyn_cast<view::PermuteOp>(op))
      return permute(b, getTotal(order.getSource()), order.getPermutation());
    auto reduce = dyn_cast<ReduceOp>(op);
    if (reduce && reduce.getCombiner() == Combiner::Sum &&
        reduce.getResult(0) == value)
      return sum(b, get(reduce.getInputs()[0]), shift(reduce.getAxes(), true));
  }
  return sum(b, get(value), 0);
}

//===----------------------------------------------------------------------===//
// The rules
//===----------------------------------------------------------------------===//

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
  Writer &b = d.builder;
  Loop loop(b, scan, !scan.getReverse());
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
      gradients.push_back(moveAxis(b, all.get(output), 0, scan.getAxis()));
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
