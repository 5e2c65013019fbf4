// Takes out of a scan what need not wait for the step before.
//
// In an LSTM and its gradient, only h · U lies on the path from state to state:
//
//   before the loop   X · W, for all steps in one product
//   in the loop       gates = (X · W)[t] + h · U
//   after the loop    dW = Xᵀ · dGates, where each step had added its own term
//
// The loop stacks the values that the ops after it read. What is left of it is
// often one kernel.

#include "passes/restructure/Passes.h"

#include "dialects/axis/Associative.h"
#include "dialects/pw/PwOps.h"
#include "dialects/view/ViewOps.h"
#include "passes/fusion/Plan.h"
#include "passes/support/Dataflow.h"
#include "passes/support/Stacker.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace frit::builder;
using namespace frit::support;
using frit::axis::ScanOp;

namespace frit {

#define GEN_PASS_DEF_DISTRIBUTESCANSPASS
#include "passes/restructure/Passes.h.inc"

/// With fewer steps, or with more elements in one, a step's kernels are large
/// enough as they are. A scan over the layers of a model has such steps.
static constexpr double kFewestSteps = 16, kMostElements = 1 << 20;
/// The new tensors may be so many times as large as the inputs and outputs.
static constexpr double kMostGrowth = 4;

static Value skipViews(Value value) {
  return lookThrough<view::ReshapeOp, view::ExpandOp, view::PermuteOp>(value);
}

/// The sum that `next` adds to `state`, if nothing else reads either of them.
static Value findTerm(Value state, Value next) {
  auto map = next.getDefiningOp<pw::MapOp>();
  if (!map || map.getNumOperands() != 2 || map.getNumResults() != 1 ||
      !llvm::is_contained(map.getInputs(), state) || !state.hasOneUse() ||
      !next.hasOneUse() || getWideType(state) != getElementTypeOrSelf(state))
    return {};
  auto add = map.getYieldedValues()[0].getDefiningOp<arith::AddFOp>();
  if (!add || add.getLhs() == add.getRhs() || pw::holdsChecks(map) ||
      !llvm::all_of(add->getOperands(), [&](Value operand) {
        return llvm::is_contained(map.getBody()->getArguments(), operand);
      }))
    return {};
  Value term = map.getInputs()[map.getInputs()[0] == state];
  Operation *sum =
      lookThrough<view::ReshapeOp, view::PermuteOp>(term).getDefiningOp();
  auto reduce = dyn_cast_if_present<axis::ReduceOp>(sum);
  bool isPlainSum = reduce && reduce.getCombiner() == Combiner::Sum &&
                    reduce.getNumResults() == 1;
  return isPlainSum || isa_and_present<axis::ContractOp>(sum) ? term : Value();
}

namespace {
/// Where each op of a step is to run.
class Distribution {
public:
  /// Without `movesLateSums`, all that depends on a state stays in the loop.
  Distribution(ScanOp scan, bool movesLateSums);
  bool gains(const Target &target);
  bool fitsInMemory(CostModel &costs);
  void rewrite();

private:
  void classify();
  /// Whether `op` is a product of which one factor is the same in all steps.
  bool sharesFactor(Operation *op) const {
    return isa<axis::ContractOp>(op) &&
           llvm::any_of(op->getOperands(),
                        [&](Value x) { return !varying.contains(x); });
  }
  void findRecurrence();
  void placeOutputs();
  SmallVector<Operation *> keepInLoop(DenseSet<Value> &roots);
  ScanOp createLoop(Expansion &e, Stacker &stacker);

  ScanOp scan;
  bool movesLateSums;
  SmallVector<Operation *> ops;
  /// What differs from step to step, and of that what only the loop can give.
  DenseSet<Value> varying, late;
  /// For each state the term that it only adds up, or null.
  Values terms;
  /// The values from which the next states are computed.
  DenseSet<Value> recurrence;
  /// What is computed before the loop for it, and what it stacks.
  SetVector<Value> ahead, stacked;
  /// The ops that run outside the loop, and the values that they are to give.
  SmallVector<Operation *> outside;
  DenseSet<Value> wanted;
};
} // namespace

Distribution::Distribution(ScanOp scan, bool movesLateSums)
    : scan(scan), movesLateSums(movesLateSums), ops(getOps(*scan.getBody())) {
  classify();
  findRecurrence();
  placeOutputs();
}

void Distribution::classify() {
  varying.insert_range(scan.getBody()->getArguments());
  late.insert_range(scan.getStates());
  for (Operation *op : ops) {
    Values reads = getValuesRead(op);
    auto readsAny = [&](const DenseSet<Value> &set) {
      return llvm::any_of(reads, [&](Value v) { return set.contains(v); });
    };
    if (!Stacker::canEmit(op) || readsAny(late))
      late.insert_range(op->getResults());
    if (!Stacker::canEmit(op) || readsAny(varying))
      varying.insert_range(op->getResults());
  }
}

/// The ops that the loop runs for `roots`, to which it adds what they read.
SmallVector<Operation *> Distribution::keepInLoop(DenseSet<Value> &roots) {
  auto isComputed = [&](Operation *op) {
    return !ahead.contains(op->getResult(0));
  };
  return keepNeeded(llvm::filter_to_vector(ops, isComputed), roots);
}

void Distribution::findRecurrence() {
  for (auto [state, next] :
       llvm::zip_equal(scan.getStates(), scan.getNextStates())) {
    terms.push_back(movesLateSums ? findTerm(state, next) : Value());
    if (!terms.back())
      recurrence.insert(next);
  }
  for (Operation *op : ops)
    if (!Stacker::canEmit(op))
      recurrence.insert_range(op->getResults());
  DenseSet<Value> read = recurrence;
  for (Operation *op : keepNeeded(ops, read))
    if (sharesFactor(op) && !late.contains(op->getResult(0)))
      ahead.insert(op->getResult(0));
  keepInLoop(recurrence);
  ahead.remove_if([&](Value value) { return !recurrence.contains(value); });
}

void Distribution::placeOutputs() {
  DenseSet<Value> followsSum;
  for (Operation *op : ops)
    if (movesLateSums && !recurrence.contains(op->getResult(0)) &&
        (isSum(op) || llvm::any_of(op->getOperands(), [&](Value operand) {
           return followsSum.contains(operand);
         })))
      followsSum.insert_range(op->getResults());

  // An output that is only a map of the recurrence stays as its epilogue.
  DenseSet<Value> epilogues;
  for (Value output : scan.getOutputSlices())
    if (Value source = skipViews(output); !followsSum.contains(source))
      epilogues.insert(source);
  wanted.insert_range(scan.getOutputSlices());
  wanted.insert_range(ahead);
  DenseSet<Value> needed = wanted;
  needed.insert_range(terms);
  for (Operation *op : llvm::reverse(ops)) {
    Values results = llvm::filter_to_vector(
        Values(op->getResults()), [&](Value v) { return needed.contains(v); });
    auto isInLoop = [&](Value value) {
      return late.contains(value) && skipViews(value) == value &&
             (recurrence.contains(value) || epilogues.contains(value));
    };
    if (llvm::any_of(results, isInLoop)) {
      stacked.insert_range(results);
    } else if (!results.empty()) {
      needed.insert_range(getValuesRead(op));
      if (!isa<view::ReshapeOp, view::PermuteOp>(op) ||
          wanted.contains(results[0]))
        wanted.insert_range(op->getOperands());
      outside.push_back(op);
    }
  }
  std::reverse(outside.begin(), outside.end());
  for (Value state : scan.getStates())
    if (needed.contains(state))
      stacked.insert(state);
}

bool Distribution::fitsInMemory(CostModel &costs) {
  if (llvm::any_of(llvm::concat<const Value>(ahead, stacked), [&](Value value) {
        return !isa<TensorType>(value.getType()) ||
               getRank(value) < int64_t(scan.getAxis());
      }))
    return false;
  double present = 0, added = 0, largest = 0;
  DenseSet<Value> outputs;
  for (Value slice : scan.getInputSlices())
    present += costs.countElements(slice);
  for (Value slice : scan.getOutputSlices()) {
    present += costs.countElements(slice);
    outputs.insert(skipViews(slice));
  }
  for (Value value : stacked)
    added += outputs.contains(value) ? 0 : costs.countElements(value);
  // Fusion may store a map too. A term is summed, and not stacked.
  for (Operation *op : outside) {
    Value result = op->getResult(0);
    if (!varying.contains(result) || !wanted.contains(result) ||
        outputs.contains(result))
      continue;
    if (isSum(op))
      added += costs.countElements(result);
    else if (isa<pw::MapOp>(op))
      largest = std::max(largest, costs.countElements(result));
  }
  return std::max(added, largest) <=
         std::min(kMostGrowth * present, kMostElements);
}

/// A GPU saves a launch for each step. To a CPU those cost less than to stack
/// what its caches had held, so it gains only by larger products.
bool Distribution::gains(const Target &target) {
  if (target.isGpu())
    return llvm::any_of(outside, isSum) ||
           llvm::any_of(scan.getOutputSlices(),
                        [&](Value slice) { return !late.contains(slice); });
  return llvm::any_of(outside, [&](Operation *op) {
    return sharesFactor(op) ||
           (isa<axis::ContractOp>(op) && !wanted.contains(op->getResult(0)));
  });
}

ScanOp Distribution::createLoop(Expansion &e, Stacker &stacker) {
  Values inputs, slices, inits, states, yielded(stacked.getArrayRef());
  for (auto [init, state, next, term] : llvm::zip_equal(
           scan.getInits(), scan.getStates(), scan.getNextStates(), terms)) {
    if (term)
      continue;
    inits.push_back(init);
    states.push_back(state);
    yielded.push_back(next);
  }
  if (yielded.empty())
    return {};
  DenseSet<Value> read(llvm::from_range, yielded);
  SmallVector<Operation *> step = keepInLoop(read);
  IRMapping mapping;
  for (Value value : ahead) {
    if (!varying.contains(value)) {
      mapping.map(value, stacker.getCopy(value));
      continue;
    }
    inputs.push_back(stacker.get(value).moveAxis(0, scan.getAxis()));
    slices.push_back(value);
  }
  for (auto [input, slice] :
       llvm::zip_equal(scan.getInputs(), scan.getInputSlices())) {
    // A scan takes its length from an input.
    if (read.contains(slice) ||
        (inputs.empty() && slice == scan.getInputSlices().back())) {
      inputs.push_back(input);
      slices.push_back(slice);
    }
  }
  auto body = [&](OpBuilder &, Location, ValueRange now, ValueRange carried) {
    mapping.map(slices, now);
    mapping.map(states, carried);
    return cloneOps(e, step, mapping, yielded);
  };
  return ScanOp::create(e, inputs, inits, scan.getAxis(), scan.getReverse(),
                        body);
}

void Distribution::rewrite() {
  Expansion e(scan.getLoc(), scan);
  int64_t axis = scan.getAxis();
  Stacker stacker(e, varying, e(scan.getInputs()[0]).size(axis));
  auto emit = [&](bool isLate) {
    for (Operation *op : outside) {
      e.setLoc(op->getLoc());
      if (late.contains(op->getResult(0)) == isLate)
        stacker.emit(op);
    }
    e.setLoc(scan.getLoc());
  };
  for (auto [input, slice] :
       llvm::zip_equal(scan.getInputs(), scan.getInputSlices()))
    stacker.define(slice, e(input).moveAxis(axis, 0));
  emit(/*isLate=*/false);
  ScanOp loop = createLoop(e, stacker);
  for (auto [number, value] : llvm::enumerate(stacked))
    stacker.define(value, e(loop.getResult(number)).moveAxis(axis, 0));
  emit(/*isLate=*/true);

  SmallVector<Tensor> results;
  for (Value slice : scan.getOutputSlices())
    results.push_back(stacker.get(slice).moveAxis(0, axis));
  size_t next = stacked.size();
  for (auto [init, term] : llvm::zip_equal(scan.getInits(), terms))
    results.push_back(term ? e(init) + stacker.getTotal(term)
                           : e(loop.getResult(next++)));
  for (auto [old, result] : llvm::zip_equal(scan.getResults(), results))
    old.replaceAllUsesWith(result.get(old.getType()));
}

/// A scan of scans keeps few states on purpose, as checkpoints do.
static bool mayGain(ScanOp scan) {
  SmallVector<Operation *> ops = getOps(*scan.getBody());
  return !scan->hasAttr(kAssociativeAttr) && !scan->hasAttr(kHostLoopAttr) &&
         (scan.getOutputs().size() > 1 || llvm::any_of(ops, isSum)) &&
         llvm::all_of(ops, [](Operation *op) {
           return !isa<ScanOp>(op) && op->getNumResults() > 0 &&
                  isMemoryEffectFree(op);
         });
}

namespace {
struct DistributeScansPass
    : impl::DistributeScansPassBase<DistributeScansPass> {
  using Base::Base;

  LogicalResult distribute(func::FuncOp function);

  void runOnOperation() override {
    if (!getOperation().getBody().hasOneBlock() ||
        llvm::none_of(getOperation().getOps<ScanOp>(), mayGain))
      return markAllAnalysesPreserved();
    if (failed(distribute(getOperation())))
      signalPassFailure();
  }
};
} // namespace

LogicalResult DistributeScansPass::distribute(func::FuncOp function) {
  FailureOr<Target> target = Target::lookUpOrDefault(function);
  if (failed(target) || failed(eraseDeadOpsButTheirChecks(function)))
    return failure();
  std::unique_ptr<SizeAnalysis> sizes = SizeAnalysis::run(function);
  if (!sizes)
    return failure();
  CostModel costs(*sizes, *target);
  // The sizes are those of the old ops, so all plans come before any rewrite.
  std::vector<Distribution> plans;
  for (ScanOp scan : function.getOps<ScanOp>()) {
    IndexExpr steps = sizes->getShape(scan.getInputs()[0])[scan.getAxis()];
    if (!mayGain(scan) || estimate(steps) < kFewestSteps ||
        findScanRefusal(scan, costs).empty())
      continue;
    for (bool movesLateSums : {true, false}) {
      Distribution plan(scan, movesLateSums);
      if (plan.gains(*target) && plan.fitsInMemory(costs)) {
        if (remarks)
          emitRemark(scan.getLoc(), "moved out of this scan what does not "
                                    "lead from one state to the next");
        plans.push_back(std::move(plan));
        break;
      }
    }
  }
  // A later scan may read an earlier one's results, which it names in its plan.
  for (Distribution &plan : llvm::reverse(plans))
    plan.rewrite();
  return plans.empty() ? success() : eraseDeadOpsButTheirChecks(function);
}

} // namespace frit
