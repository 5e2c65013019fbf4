// Finds the values that need a derivative: those on a path from a chosen
// argument to a result.

#include "passes/autodiff/Rules.h"

#include "dialects/axis/AxisOps.h"
#include "dialects/pw/PwOps.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace frit::autodiff {

using Edges = DenseMap<Value, SmallVector<Value, 2>>;

/// Whether a change in `from` may show in `to`. An integer is constant between
/// its jumps, unless it holds the bits of a float. Those are followed, so that
/// the cast back is refused.
static bool carries(Operation *op, Value from, Value to) {
  Type type = getElementTypeOrSelf(to);
  if (!type.isIntOrIndex())
    return true;
  return isa<arith::BitcastOp>(op) ||
         (!isFloat(from) && type.isInteger() && !type.isInteger(1));
}

static void forEachEdge(Operation *op,
                        function_ref<void(Value from, Value to)> visit) {
  auto pairUp = [&](ValueRange sources, ValueRange targets) {
    for (auto [from, to] : llvm::zip_equal(sources, targets))
      visit(from, to);
  };
  if (auto map = dyn_cast<pw::MapOp>(op)) {
    pairUp(map.getInputs(), map.getBody()->getArguments());
    pairUp(map.getYieldedValues(), map.getResults());
  } else if (auto scan = dyn_cast<axis::ScanOp>(op)) {
    pairUp(scan.getOperands(), scan.getBody()->getArguments());
    pairUp(scan.getOutputSlices(), scan.getOutputs());
    pairUp(scan.getNextStates(), scan.getStates());
    pairUp(scan.getStates(), scan.getFinalStates());
  } else if (auto branch = dyn_cast<scf::IfOp>(op);
             branch && branch.getNumResults() > 0) {
    pairUp(branch.thenYield().getResults(), branch.getResults());
    pairUp(branch.elseYield().getResults(), branch.getResults());
  } else {
    // An op with effects may pass a value on through memory that it is given.
    Values read = getValuesRead(op), written(op->getResults());
    if (!isMemoryEffectFree(op))
      llvm::copy_if(read, std::back_inserter(written),
                    [](Value v) { return isa<BaseMemRefType>(v.getType()); });
    for (Value from : read)
      for (Value to : written)
        if (carries(op, from, to))
          visit(from, to);
  }
}

static DenseSet<Value> reach(ValueRange start, Edges &edges) {
  DenseSet<Value> seen(llvm::from_range, start);
  for (Values open(start); !open.empty();)
    for (Value next : edges[open.pop_back_val()])
      if (seen.insert(next).second)
        open.push_back(next);
  return seen;
}

DenseSet<Value> findActiveValues(Block &body, ValueRange arguments) {
  Edges users, sources;
  body.walk([&](Operation *op) {
    forEachEdge(op, [&](Value from, Value to) {
      users[from].push_back(to);
      sources[to].push_back(from);
    });
  });
  Values results =
      llvm::filter_to_vector(body.getTerminator()->getOperands(), isFloat);
  DenseSet<Value> varied = reach(arguments, users), active;
  for (Value value : reach(results, sources))
    if (varied.contains(value))
      active.insert(value);
  return active;
}

Primal::Primal(Block &body, ValueRange arguments, SizeAnalysis &sizes)
    : active(findActiveValues(body, arguments)) {
  body.walk([&](pw::MapOp map) {
    Value weights = map.getResult(0);
    if (map.getNumResults() == 1 && active.contains(weights))
      if (auto softmax = matching::matchSoftmax(weights, sizes))
        softmaxes.insert({weights, {*softmax, softmax->getProductUse()}});
  });
}

} // namespace frit::autodiff
