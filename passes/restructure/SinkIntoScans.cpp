// Moves a map of a scan's stacked output into the scan's body, as its epilogue.

#include "passes/restructure/Passes.h"

#include "dialects/axis/Associative.h"
#include "dialects/axis/AxisOps.h"
#include "dialects/common/Verify.h"
#include "dialects/pw/PwOps.h"

#include "mlir/IR/IRMapping.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;

namespace frit {

#define GEN_PASS_DEF_SINKINTOSCANSPASS
#include "passes/restructure/Passes.h.inc"

static bool isReadOnlyBy(Value value, Operation *reader) {
  return !value.use_empty() &&
         llvm::all_of(value.getUsers(),
                      [&](Operation *user) { return user == reader; });
}

/// Whether all that `map` takes from `scan` can be had slice by slice.
static bool readsSlices(pw::MapOp map, axis::ScanOp scan) {
  return llvm::all_of(map.getInputs(), [&](Value input) {
    if (input.getDefiningOp() != scan)
      return true;
    // A static extent is a check, which must outlive the output.
    return llvm::is_contained(scan.getOutputs(), input) &&
           llvm::equal(getCommonShape({map.getResult(0), input}),
                       getStaticShape(map.getResult(0)));
  });
}

/// The one of `scan` and `map` whose place an op that does both can take.
static Operation *findPlace(axis::ScanOp scan, pw::MapOp map) {
  Block *block = scan->getBlock();
  if (llvm::none_of(scan->getUsers(), [&](Operation *user) {
        return block->findAncestorOpInBlock(*user)->isBeforeInBlock(map);
      }))
    return map;

  SetVector<Value> needed(llvm::from_range, map.getInputs());
  getUsedValuesDefinedAbove(map.getRegion(), needed);
  if (llvm::none_of(needed, [&](Value value) {
        Operation *op = value.getDefiningOp();
        return op && op->getBlock() == block && scan->isBeforeInBlock(op);
      }))
    return scan;
  return nullptr;
}

/// Replaces `scan` and `map` by one scan before `place`.
static axis::ScanOp sink(axis::ScanOp scan, pw::MapOp map, Operation *place) {
  auto getSliceType = [&](Value tensor) -> RankedTensorType {
    return RankedTensorType::Builder(getTensorType(tensor))
        .dropDim(scan.getAxis());
  };
  Block *body = scan.getBody();
  IRMapping slices;
  slices.map(scan.getInputs(), scan.getInputSlices());
  slices.map(scan.getOutputs(), scan.getOutputSlices());
  for (Value input : map.getInputs()) {
    if (slices.contains(input))
      continue;
    slices.map(input, body->insertArgument(scan.getInputs().size(),
                                           getSliceType(input), map.getLoc()));
    scan.getInputsMutable().append(input);
  }

  Operation *yield = body->getTerminator();
  OpBuilder builder(yield);
  Operation *step = builder.clone(*map, slices);
  for (Value slice : step->getResults())
    slice.setType(getSliceType(slice));

  // The map's results come first, and then all of the scan's that others need.
  SmallVector<Value> replaced(map.getResults()), yielded(step->getResults());
  for (auto [result, slice] :
       llvm::zip_equal(scan.getResults(), yield->getOperands())) {
    if (!isReadOnlyBy(result, map)) {
      replaced.push_back(result);
      yielded.push_back(slice);
    }
  }
  yield->setOperands(yielded);

  builder.setInsertionPoint(place);
  auto both = axis::ScanOp::create(
      builder, scan.getLoc(), ValueRange(replaced).getTypes(), scan.getInputs(),
      scan.getInits(), scan.getAxis(), scan.getReverse());
  if (Attribute promise = scan->getAttr(kAssociativeAttr))
    both->setAttr(kAssociativeAttr, promise);
  both.getRegion().takeBody(scan.getRegion());
  for (auto [old, result] : llvm::zip_equal(replaced, both.getResults()))
    old.replaceAllUsesWith(result);
  map.erase();
  scan.erase();
  return both;
}

/// Sinks one map into `scan` and returns the new scan, or returns null.
static axis::ScanOp sinkAnyMap(axis::ScanOp scan, bool remarks) {
  for (Value output : scan.getOutputs()) {
    if (output.use_empty())
      continue;
    auto map = dyn_cast<pw::MapOp>(*output.user_begin());
    // A check in the body would keep the scan from being split.
    if (!map || map->getBlock() != scan->getBlock() || pw::holdsChecks(map) ||
        !isReadOnlyBy(output, map) || !readsSlices(map, scan))
      continue;
    Operation *place = findPlace(scan, map);
    if (!place)
      continue;
    if (remarks)
      emitRemark(map.getLoc(), "moved this map into the scan before it");
    return sink(scan, map, place);
  }
  return nullptr;
}

namespace {
struct SinkIntoScansPass : impl::SinkIntoScansPassBase<SinkIntoScansPass> {
  using Base::Base;

  void runOnOperation() override {
    if (!getOperation().getBody().hasOneBlock() ||
        getOperation().getOps<axis::ScanOp>().empty())
      return markAllAnalysesPreserved();
    for (axis::ScanOp scan :
         llvm::to_vector(getOperation().getOps<axis::ScanOp>()))
      while (scan)
        scan = sinkAnyMap(scan, remarks);
  }
};
} // namespace

} // namespace frit
