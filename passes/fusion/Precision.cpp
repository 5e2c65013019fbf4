// Keeps precise the sums that take their terms one at a time.
//
// A long running sum would lose the same part of each small term to a large
// total. So each step hands on what it has lost, and the next adds that to its
// term (Kahan's compensated summation). This holds for any length, reads
// nothing twice, and leaves a sum that is exact as it is.

#include "passes/fusion/Plan.h"

#include "dialects/axis/AxisOps.h"
#include "dialects/builder/Tensor.h"
#include "dialects/common/Verify.h"
#include "dialects/pw/PwOps.h"
#include "passes/schedule/Schedules.h"
#include "passes/support/Dataflow.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace frit {

using namespace builder;
using namespace support;

/// The tensors and scalars in the body of `scan` that depend on a state.
static DenseSet<Value> findStateful(axis::ScanOp scan) {
  DenseSet<Value> stateful(llvm::from_range, scan.getStates());
  auto isStateful = [&](Value value) { return stateful.contains(value); };
  scan.getBody()->walk<WalkOrder::PreOrder>([&](Operation *op) {
    if (llvm::any_of(getValuesRead(op), isStateful))
      stateful.insert_range(op->getResults());
    if (auto step = dyn_cast<pw::MapOp>(op))
      for (auto [input, element] :
           llvm::zip_equal(step.getInputs(), step.getBody()->getArguments()))
        if (isStateful(input))
          stateful.insert(element);
  });
  return stateful;
}

/// If state `number` is a running sum, the operand through which its addition
/// or subtraction takes a term that depends on no state.
static OpOperand *findTerm(axis::ScanOp scan, unsigned number,
                           const DenseSet<Value> &stateful) {
  auto next = dyn_cast<OpResult>(scan.getNextStates()[number]);
  auto step = next ? dyn_cast<pw::MapOp>(next.getOwner()) : nullptr;
  if (!step || step->getBlock() != scan.getBody() ||
      getWideType(next) != getElementTypeOrSelf(next))
    return nullptr;
  Operation *sum =
      step.getYieldedValues()[next.getResultNumber()].getDefiningOp();
  if (!isa_and_present<arith::AddFOp, arith::SubFOp>(sum) ||
      sum->getParentOp() != step)
    return nullptr;
  for (unsigned side : llvm::seq(isa<arith::AddFOp>(sum) ? 2u : 1u)) {
    auto total = dyn_cast<BlockArgument>(sum->getOperand(side));
    if (total && total.getOwner() == step.getBody() &&
        step.getInputs()[total.getArgNumber()] == scan.getStates()[number] &&
        !stateful.contains(sum->getOperand(1 - side)))
      return &sum->getOpOperand(1 - side);
  }
  return nullptr;
}

/// Has the addition that takes `term` also take what was `lost` before. Returns
/// the tensor of what it loses in its turn.
static Value compensate(OpOperand &term, Value lost) {
  Operation *sum = term.getOwner();
  auto step = cast<pw::MapOp>(sum->getParentOp());
  step.getInputsMutable().append(lost);
  Expansion e(sum->getLoc(), sum);
  Scalar carried(e,
                 step.getBody()->addArgument(term.get().getType(), e.getLoc()));
  Scalar corrected = Scalar(e, term.get()) + carried;
  term.set(corrected);

  e.setInsertionPointAfter(sum);
  Scalar before(e, sum->getOperand(1 - term.getOperandNumber()));
  Scalar after(e, sum->getResult(0));
  Scalar added = isa<arith::AddFOp>(sum) ? after - before : before - after;
  // An infinite total must stay so, and not become NaN.
  Scalar isFinite = abs(added) < HUGE_VAL;
  Value error = select(isFinite, corrected - added, 0);
  return appendResult(step, error, lost.getType())->getResults().back();
}

/// Gives each state of `scan` that is a running sum a partner for its error.
static void compensate(axis::ScanOp scan) {
  int64_t steps = getStaticShape(scan.getInputs().front())[scan.getAxis()];
  if (ShapedType::isStatic(steps) && steps <= kLongestPlainSum)
    return;
  DenseSet<Value> stateful = findStateful(scan);
  SmallVector<OpOperand *> terms;
  for (unsigned number : llvm::seq<unsigned>(scan.getStates().size()))
    terms.push_back(findTerm(scan, number, stateful));

  for (auto [number, term] : llvm::enumerate(terms)) {
    if (!term)
      continue;
    Expansion e(scan.getLoc(), scan);
    Type type = scan.getStates()[number].getType();
    Type finalType = scan.getFinalStates()[number].getType();
    // Adding -0 changes nothing, not even the sign of a zero.
    Value nothing = map(e, scan.getInits()[number],
                        [](Elements x) { return x[0].like(-0.0); });
    Value lost = scan.getBody()->addArgument(type, scan.getLoc());
    scan.getInitsMutable().append(nothing);
    scan = cast<axis::ScanOp>(
        appendResult(scan, compensate(*term, lost), finalType));
  }
}

void keepSumsPrecise(func::FuncOp function) {
  function.walk([](axis::ScanOp scan) {
    if (!scan->getParentOfType<kernel::RegionOp>())
      compensate(scan);
  });
}

} // namespace frit
