// Recognises the scans whose states are one scalar a row, and plans those whose
// steps may be regrouped.

#include "passes/schedule/scan/ScalarScans.h"

#include "passes/analysis/SizeAnalysis.h"
#include "passes/schedule/emit/Accesses.h"
#include "passes/schedule/tiles/Tile.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;

namespace frit {

bool hasScalarSteps(const Formula &formula) {
  auto isPlain = [&](const Store &store) {
    return store.ranges.empty() && !store.combiner && !store.isTotal &&
           formula.getInputs(store).size() == 1;
  };
  return formula.getReductions().empty() &&
         llvm::all_of(formula.stores, isPlain) &&
         llvm::all_of(formula.carries,
                      [](const Carry &carry) { return carry.ranges.empty(); });
}

bool runsAlongSteps(const Formula &formula) {
  int64_t along = 0, across = 0;
  auto count = [&](IndexExpr address) {
    if (!address.dependsOn(formula.time))
      return;
    if (isContiguous(address, formula.time))
      ++along;
    else
      ++across;
  };
  for (const Node *node : formula.getNodes())
    if (node->kind == Node::Load)
      count(node->exprs[0]);
  for (const Store &store : formula.stores)
    count(store.address);
  return along >= across;
}

/// The combiner that `node` applies, if its steps may be regrouped. Those of a
/// 16-bit sum round as the program says, and a product of some floats may
/// overflow where no running product does.
static std::optional<Combiner> findCombiner(const Node *node) {
  if (node->type.isInteger(1))
    return std::nullopt;
  if (node->is<arith::AddIOp>() ||
      (node->is<arith::AddFOp>() &&
       getAccumulatorType(node->type) == node->type))
    return Combiner::Sum;
  if (node->is<arith::MulIOp>())
    return Combiner::Product;
  if (node->is<arith::MaximumFOp>() || node->is<arith::MaxSIOp>())
    return Combiner::Max;
  if (node->is<arith::MinimumFOp>() || node->is<arith::MinSIOp>())
    return Combiner::Min;
  if (node->is<arith::MaxUIOp>())
    return Combiner::UMax;
  if (node->is<arith::MinUIOp>())
    return Combiner::UMin;
  return std::nullopt;
}

/// The operand of the binary `node` that is not `one`, or null if both are not.
static const Node *getOtherOperand(const Node *node, const Node *one) {
  if (node->operands[0] == one)
    return node->operands[1];
  return node->operands[1] == one ? node->operands[0] : nullptr;
}

static bool subtracts(const Node *node, const Node *a, const Node *b) {
  return node->is<arith::SubFOp>() && node->operands[0] == a &&
         node->operands[1] == b;
}

/// Whether `lost` compensates `sum` as `keepSumsPrecise` writes it:
///
///   corrected = term + lost
///   next sum  = sum + corrected
///   next lost = is finite ? corrected - (next sum - sum) : 0
static bool compensates(const Carry &lost, const RunningTotal &sum) {
  const Node *corrected = sum.term;
  if (!sum.carry->next->is<arith::AddFOp>() ||
      !corrected->is<arith::AddFOp>() || corrected->operands[1] != lost.state ||
      !lost.next->is<arith::SelectOp>())
    return false;
  const Node *error = lost.next->operands[1];
  return error->is<arith::SubFOp>() && error->operands[0] == corrected &&
         subtracts(error->operands[1], sum.carry->next, sum.carry->state) &&
         lost.next->operands[2]->getFloat() == 0.0;
}

static std::optional<RunningTotal> matchRunningTotal(const Formula &formula,
                                                     const Carry &carry) {
  std::optional<Combiner> combiner = findCombiner(carry.next);
  const Node *term =
      combiner ? getOtherOperand(carry.next, carry.state) : nullptr;
  if (!term)
    return std::nullopt;
  RunningTotal total = {&carry, *combiner, term};
  for (const Carry &lost : formula.carries)
    if (compensates(lost, total))
      total = {&carry, *combiner, term->operands[0], &lost};
  if (!isKnownAhead(total.term))
    return std::nullopt;
  return total;
}

/// The states of `formula`; or nothing, unless all are running totals.
static SmallVector<RunningTotal, 1> matchRunningTotals(const Formula &formula) {
  SmallVector<RunningTotal, 1> totals;
  llvm::SmallPtrSet<const Node *, 4> nexts, losts;
  for (const Carry &carry : formula.carries) {
    if (std::optional<RunningTotal> total = matchRunningTotal(formula, carry)) {
      totals.push_back(*total);
      nexts.insert(carry.next);
      if (total->lost)
        losts.insert(total->lost->state);
    }
  }
  // What a sum has lost at each step is never computed, so nothing may read it.
  std::vector<const Node *> read =
      Formula::collect(getValues(formula.stores),
                       [&](const Node *node) { return nexts.contains(node); });
  if (totals.size() + losts.size() != formula.carries.size() ||
      llvm::any_of(read, [&](auto *node) { return losts.contains(node); }))
    totals.clear();
  return totals;
}

//===----------------------------------------------------------------------===//
// Plans
//===----------------------------------------------------------------------===//

/// The threads with which a multiprocessor keeps its memory busy.
static constexpr int64_t kThreadsPerProcessor = 1024;

static int64_t getWidestBytes(const PrefixPlan &plan) {
  int64_t bytes = 4;
  for (const RunningTotal &total : plan.totals)
    bytes = std::max(bytes, kernel::getByteSize(total.term->type));
  return bytes;
}

/// Lanes across the rows need no tree, and serve unless the steps lie side by
/// side or the rows are too few for a vector.
static bool planOnCpu(const Formula &formula, const Target &target,
                      PrefixPlan &plan) {
  constexpr double kFewestSteps = 8, kFewestColumns = 4;
  IndexExpr steps = getExtent(formula.time);
  if (estimate(steps) < kFewestSteps ||
      (!runsAlongSteps(formula) && !formula.rows.empty() &&
       estimate(getExtent(formula.rows.back())) >= kFewestColumns))
    return false;
  plan.width =
      fitPowerOfTwo(steps, 2, target.vectorBytes / getWidestBytes(plan));
  plan.unroll = fitPowerOfTwo(steps / plan.width, 1, 4);
  return true;
}

static bool planOnGpu(const Formula &formula, const Target &target,
                      PrefixPlan &plan) {
  // A thread loads this much of a tile at once, and so many threads a segment.
  constexpr int64_t kBytesInFlight = 64, kCoalescing = 8;
  constexpr int64_t kMostWarps = 16, kFewestStepsAcross = 128;
  IndexExpr steps = getExtent(formula.time);
  double rows = estimate(formula.getAlgebra().countPoints(formula.rows));
  auto wanted = double(target.processors * kThreadsPerProcessor);
  if (runsAlongSteps(formula) || formula.rows.empty()) {
    SmallVector<const Node *> terms;
    for (const RunningTotal &total : plan.totals)
      terms.push_back(total.term);
    plan.width =
        countLanes(terms, formula.stores, formula.time, target.vectorBytes);
  } else if (2 * rows >= wanted || estimate(steps) < kFewestStepsAcross) {
    return false;
  } else {
    plan.columns =
        fitPowerOfTwo(getExtent(formula.rows.back()), 1, target.subgroupSize);
  }
  IndexExpr vectors = steps / plan.width;
  int64_t room = target.subgroupSize / plan.columns;
  int64_t most = std::clamp<int64_t>(
      kBytesInFlight / getWidestBytes(plan) / plan.width, 1, room > 1 ? 8 : 16);
  plan.inWarp =
      std::max(fitPowerOfTwo(ceilDiv(vectors, most), 1, room),
               fitPowerOfTwo(vectors, 1, std::min(room, kCoalescing)));
  plan.unroll = fitPowerOfTwo(ceilDiv(vectors, plan.inWarp), 1, most);
  while (plan.inWarp == room && plan.warps < kMostWarps &&
         2 * plan.warps * target.subgroupSize <= target.maxThreads &&
         rows * double(plan.getSharing()) < wanted &&
         estimate(steps) >= double(2 * plan.getTile()))
    plan.warps *= 2;
  return true;
}

/// How many chunks a row may have, which is 0 or 1 if it is to stay whole.
static IndexExpr countChunks(const Formula &formula, const Target &target,
                             const PrefixPlan &plan) {
  // Chunks read the terms twice, so they must gain several times over.
  constexpr int64_t kLeastGain = 4;
  // A row must also take longer than a launch, or than waking a CPU's thread.
  constexpr int64_t kFewestTiles = 8, kShortestOnCpu = 1 << 15;
  // Each thread adds up at most this many totals of earlier chunks.
  constexpr int64_t kMostEarlier = 64;
  IndexExpr steps = getExtent(formula.time);
  IndexExpr rows = max(formula.getAlgebra().countPoints(formula.rows), 1);
  int64_t wanted = target.processors;
  IndexExpr most = steps / (kLeastGain * kShortestOnCpu) * kLeastGain;
  if (target.isGpu()) {
    wanted = wanted * kThreadsPerProcessor / plan.getSharing();
    rows = ceilDiv(rows, plan.columns) * plan.columns;
    most = steps / (kFewestTiles * plan.getTile()) * kFewestTiles;
  }
  return min(min(wanted / kLeastGain / rows * kLeastGain, most),
             kMostEarlier * plan.getSharing());
}

std::optional<PrefixPlan> planPrefixScan(const Formula &formula,
                                         const Target &target, bool mayCut) {
  if (!hasScalarSteps(formula))
    return std::nullopt;
  PrefixPlan plan = {matchRunningTotals(formula)};
  if (plan.totals.empty() ||
      !(target.isGpu() ? planOnGpu : planOnCpu)(formula, target, plan))
    return std::nullopt;
  IndexExpr tiles = ceilDiv(getExtent(formula.time), plan.getTile());
  IndexExpr chunks = countChunks(formula, target, plan);
  // The totals of chunks travel as integers of their own width.
  if (!mayCut || chunks.getInterval().high <= 1 ||
      (getWidestBytes(plan) > 4 && !target.int64)) {
    plan.chunks = formula.getAlgebra().getConstant(1);
    plan.length = tiles * plan.getTile();
    return plan;
  }
  IndexExpr each = max(ceilDiv(tiles, max(chunks, 1)), 1);
  plan.chunks = max(ceilDiv(tiles, each), 1);
  plan.length = each * plan.getTile();
  return plan;
}

} // namespace frit
