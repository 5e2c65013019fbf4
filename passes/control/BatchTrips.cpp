// Runs the trips of a loop of scalars in batches, each of them one kernel.
//
// To launch a trip and fetch its condition takes the host far longer than a few
// scalar ops take. So each trip is followed by a scan of trips that may be
// idle:
//
//   while test(x):              while test(x):
//     x = step(x)                 x = step(x)
//                                 256 times: x = select(test(x), step(x), x)
//
// An idle step is never a fault: it has no check, and the select discards what
// it reads at a bad index.

#include "passes/control/Outliner.h"

#include "dialects/axis/AxisOps.h"
#include "dialects/builder/Tensor.h"
#include "dialects/fused/FusedOps.h"
#include "dialects/pw/PwOps.h"
#include "dialects/view/ViewOps.h"
#include "passes/analysis/Formula.h"
#include "passes/support/Dataflow.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace frit::builder;
using namespace frit::support;

namespace frit::control {

/// The idle steps of the last batch are wasted, so a batch has at most this
/// many simple instructions: about as long as the host takes for a few trips.
constexpr int64_t kBatchCost = 4096;
constexpr int64_t kFewestSteps = 8, kMostSteps = 256;

static bool hasOneElement(Value value) {
  auto type = dyn_cast<RankedTensorType>(value.getType());
  return type && type.hasStaticShape() && type.getNumElements() == 1;
}

/// Whether `op` takes a few instructions, and may run in an idle step.
static bool canRunIdle(Operation *op) {
  if (op->hasTrait<OpTrait::ConstantLike>() || isHostArithmetic(op) ||
      isa<tensor::DimOp>(op))
    return true;
  if (isa<pw::MapOp, fused::ActivationOp>(op))
    return hasOneElement(op->getResult(0)) && !pw::holdsChecks(op);
  // An update faults at a bad start, even if its result is discarded.
  return isa<ViewOpInterface>(op) && !isa<view::UpdateOp>(op) &&
         !op->hasAttr("view.strict");
}

void batchTrips(scf::WhileOp loop) {
  scf::ConditionOp condition = loop.getConditionOp();
  auto read = condition.getCondition().getDefiningOp<tensor::ExtractOp>();
  if (!read || !read->hasOneUse() || !hasOneElement(read.getTensor()) ||
      loop.getInits().empty() || !llvm::all_of(loop.getInits(), hasOneElement))
    return;
  SmallVector<Operation *> test = getOps(*loop.getBeforeBody());
  SmallVector<Operation *> step = getOps(*loop.getAfterBody());
  llvm::erase(test, read);
  if (!llvm::all_of(test, canRunIdle) || !llvm::all_of(step, canRunIdle))
    return;
  int64_t cost = loop.getNumOperands();
  loop.walk([&](pw::MapOp map) {
    for (Operation &op : *map.getBody())
      cost += getArithmeticCost(op.getName());
  });
  int64_t steps = std::min(kBatchCost / cost, kMostSteps);
  if (steps < kFewestSteps)
    return;

  scf::YieldOp yield = loop.getYieldOp();
  Expansion e(loop.getLoc(), yield);
  auto takeTrip = [&](OpBuilder &, Location, ValueRange, ValueRange old) {
    IRMapping mapping;
    mapping.map(loop.getBeforeArguments(), old);
    mapping.map(loop.getAfterArguments(),
                cloneOps(e, test, mapping, condition.getArgs()));
    Tensor holds = e(mapping.lookupOrDefault(read.getTensor())).reshape({});
    Values states = cloneOps(e, step, mapping, yield.getResults());
    for (auto [state, kept] : llvm::zip_equal(states, old))
      state = select(holds, e(state), e(kept)).get(kept.getType());
    return states;
  };
  Value counts = iota(e, {steps}, 0, e.getI32Type());
  auto batch = axis::ScanOp::create(e, counts, yield.getResults(), /*axis=*/0,
                                    /*reverse=*/false, takeTrip);
  yield->setOperands(batch.getResults());
}

} // namespace frit::control
