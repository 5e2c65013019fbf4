// Makes a state of each element along a short last axis of a scan's states.
//
// The step of a small system of equations takes its state apart and stacks the
// next one. No kernel holds a state whose elements depend on each other, but it
// does hold several states that do.

#include "passes/restructure/Passes.h"

#include "dialects/axis/Associative.h"
#include "dialects/builder/Tensor.h"
#include "dialects/common/Verify.h"
#include "dialects/pw/PwOps.h"
#include "dialects/view/ViewOps.h"
#include "passes/fusion/Plan.h"
#include "passes/support/CloneStep.h"
#include "passes/support/Dataflow.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace frit::builder;
using frit::axis::ScanOp;
using frit::support::Values;

namespace frit {

#define GEN_PASS_DEF_SPLITSTATESPASS
#include "passes/restructure/Passes.h.inc"

static int64_t getLastExtent(Value tensor) {
  ArrayRef<int64_t> shape = getStaticShape(tensor);
  return shape.empty() ? 0 : shape.back();
}

/// The extent of the axis to split, or 0.
static int64_t findExtent(ScanOp scan) {
  constexpr int64_t kLongest = 16;
  if (scan.getStates().empty() || scan->hasAttr(kAssociativeAttr) ||
      scan->hasAttr(kHostLoopAttr) ||
      llvm::none_of(*scan.getBody(),
                    llvm::IsaPred<view::NarrowOp, view::FlipOp>))
    return 0;
  int64_t extent =
      getLastExtent(*llvm::max_element(scan.getStates(), [](Value a, Value b) {
        return support::getRank(a) < support::getRank(b);
      }));
  return extent > 1 && extent <= kLongest ? extent : 0;
}

/// Emits the scan with split states and outputs, and returns its results whole.
static Values split(Expansion &e, ScanOp scan, int64_t extent) {
  auto takeApart = [&](ValueRange wholes, ValueRange likes) {
    Values parts;
    for (auto [whole, like] : llvm::zip_equal(e.all(wholes), likes)) {
      int64_t axis = whole.getLastAxis();
      if (getLastExtent(like) != extent)
        parts.push_back(whole);
      else
        for (int64_t k : llvm::seq(extent))
          parts.push_back(whole.narrow(axis, k, 1)
                              .reshape(withoutAxis(whole.getShape(), axis)));
    }
    return parts;
  };
  auto join = [&](ValueRange parts, ValueRange likes, TypeRange types) {
    Values wholes;
    for (auto [like, type] : llvm::zip_equal(likes, types)) {
      size_t count = getLastExtent(like) == extent ? extent : 1;
      auto own = e.all(parts.take_front(count));
      parts = parts.drop_front(count);
      wholes.push_back(
          (count == 1 ? own[0] : stack(own, own[0].getRank())).get(type));
    }
    return wholes;
  };

  ValueRange states = scan.getStates();
  Values likes(scan.getOutputSlices());
  llvm::append_range(likes, states);
  auto body = [&](OpBuilder &, Location, ValueRange now, ValueRange carried) {
    Values yielded = support::cloneStep(
        e, scan, now, join(carried, states, states.getTypes()));
    return takeApart(yielded, likes);
  };
  Values inits = takeApart(scan.getInits(), states);
  auto parts = ScanOp::create(e, scan.getInputs(), inits, scan.getAxis(),
                              scan.getReverse(), body);
  return join(parts.getResults(), likes, scan.getResultTypes());
}

/// Whether `scan` is one kernel.
static FailureOr<bool> fits(ScanOp scan, const Target &target) {
  std::unique_ptr<SizeAnalysis> sizes =
      SizeAnalysis::run(scan->getParentOfType<func::FuncOp>());
  if (!sizes)
    return failure();
  CostModel costs(*sizes, target);
  return findScanRefusal(scan, costs).empty();
}

namespace {
struct SplitStatesPass : impl::SplitStatesPassBase<SplitStatesPass> {
  using Base::Base;

  LogicalResult tryToSplit(ScanOp scan, const Target &target);

  void runOnOperation() override {
    func::FuncOp function = getOperation();
    auto scans = llvm::filter_to_vector(function.getOps<ScanOp>(), findExtent);
    if (!function.getBody().hasOneBlock() || scans.empty())
      return markAllAnalysesPreserved();
    FailureOr<Target> target = Target::lookUpOrDefault(function);
    if (failed(target) ||
        llvm::any_of(
            scans,
            [&](ScanOp scan) { return failed(tryToSplit(scan, *target)); }) ||
        failed(eraseDeadOpsButTheirChecks(function)))
      signalPassFailure();
  }
};
} // namespace

/// Emits the split scan beside `scan`, and gives it the users of `scan` if it
/// is one kernel. The caller erases whichever of the two is left without users.
LogicalResult SplitStatesPass::tryToSplit(ScanOp scan, const Target &target) {
  FailureOr<bool> isOneKernel = fits(scan, target);
  if (failed(isOneKernel) || *isOneKernel)
    return isOneKernel;
  // The steps must not come after the axis that is split.
  int64_t extent = findExtent(scan);
  if (llvm::any_of(scan.getOutputSlices(), [&](Value slice) {
        return getLastExtent(slice) == extent &&
               support::getRank(slice) == int64_t(scan.getAxis());
      }))
    return success();
  Expansion e(scan.getLoc(), scan);
  auto uses = llvm::map_to_vector(scan->getUses(), [](OpOperand &use) {
    return std::pair(&use, use.get());
  });
  scan->replaceAllUsesWith(split(e, scan, extent));
  Operation *parts = scan->getPrevNode();
  while (!isa<ScanOp>(parts))
    parts = parts->getPrevNode();
  isOneKernel = fits(cast<ScanOp>(parts), target);
  if (failed(isOneKernel))
    return failure();
  if (!*isOneKernel)
    for (auto [use, old] : uses)
      use->set(old);
  else if (remarks)
    emitRemark(scan.getLoc(), "split the states of this scan in ") << extent;
  return success();
}

} // namespace frit
