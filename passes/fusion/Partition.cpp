// Decides which values are stored, in one pass from the last op to the first.
//
// By the time an op is reached, each of its users has a place. So it is known
// in how many ways, and how often, the op would be computed if it joined them.
// A way is a group and a path of views from that group's root: two paths may
// come to the same index, which only makes the count cautious.

#include "passes/fusion/Plan.h"

#include "dialects/axis/AxisOps.h"
#include "dialects/pw/PwOps.h"
#include "dialects/view/ViewOps.h"

#include "passes/analysis/GroupFormula.h"
#include "passes/analysis/Quantized.h"
#include "passes/support/Dataflow.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/Matchers.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;

namespace frit {

bool isFusible(Operation *op) {
  if (isStoredInPieces(op))
    return false;
  return isa<ViewOpInterface, pw::MapOp, pw::IotaOp, axis::ReduceOp,
             axis::ContractOp, axis::ScatterOp, axis::SortOp>(op) ||
         (isa<axis::ScanOp>(op) && !op->hasAttr(kHostLoopAttr));
}

namespace {
struct Way {
  Group *group;
  unsigned path;
  double viewDepth;
  double evaluations;
  /// Whether the group needs the value in memory.
  bool needsMemory = false;
  /// Whether it leads to a factor of a matrix product.
  bool isFactor = false;
};

class Partitioner {
public:
  Partitioner(CostModel &costs, bool merge, ArrayRef<Chain> chains);
  Plan run(Block &block);

private:
  SmallVector<Way> collectWays(Operation *op);
  SetVector<Value> getInputs(Operation *op) const;
  bool isBestStoredPermuted(Operation *op, double reads);
  bool shouldJoin(Operation *op, ArrayRef<Way> ways);
  bool fits(Operation *op, Group &group, size_t copies);
  Group &startGroup(Operation *op);
  void join(Operation *op, const Way &way);
  bool joinChains(Operation *op);

  CostModel &costs;
  bool merge;
  Plan plan;
  DenseMap<Value, SmallVector<Way, 1>> waysOf;
  DenseMap<std::pair<unsigned, OpOperand *>, unsigned> paths;
  DenseMap<Group *, int64_t> work;
  DenseMap<Group *, size_t> raggedPieces;
  DenseMap<Group *, DenseSet<const void *>> scalars;
  /// The scalars that come, by ops that stay in place, from computed tensors.
  DenseSet<Value> lateScalars;
  DenseMap<Operation *, SmallVector<const Chain *, 1>> chainsOf;
  DenseMap<const Chain *, Group *> groupOf;
};
} // namespace

Partitioner::Partitioner(CostModel &costs, bool merge, ArrayRef<Chain> chains)
    : costs(costs), merge(merge) {
  for (const Chain &chain : chains)
    for (Operation *op :
         llvm::concat<Operation *const>(chain.ops, chain.copies))
      chainsOf[op].push_back(&chain);
}

static bool isTensor(Value value) { return isa<TensorType>(value.getType()); }

static size_t countTensorOperands(Operation *op) {
  return llvm::count_if(op->getOperands(), isTensor);
}

/// The scalars that a kernel takes from the host on behalf of `op`. Of a size
/// it takes only the symbols, which many sizes share.
static SmallVector<const void *> getScalarsRead(Operation *op,
                                                SizeAnalysis &sizes) {
  llvm::SmallSetVector<const void *, 4> scalars;
  for (Value value : support::getValuesRead(op)) {
    if (isTensor(value) || matchPattern(value, m_Constant()))
      continue;
    IndexExpr size =
        value.getType().isIndex() ? sizes.lookUpSize(value) : IndexExpr();
    if (!size) {
      scalars.insert(value.getAsOpaquePointer());
      continue;
    }
    size.walk([&](const Atom *atom) {
      if (atom->kind == Atom::Symbol)
        scalars.insert(atom);
    });
  }
  // `to_vector` would make a list of the two iterators, which are pointers too.
  return SmallVector<const void *>(scalars.getArrayRef());
}

/// The values read by `op` that have to wait for some group.
SetVector<Value> Partitioner::getInputs(Operation *op) const {
  SetVector<Value> values(llvm::from_range, support::getValuesRead(op));
  values.remove_if([&](Value value) {
    return isTensor(value) ? isSplat(value) : !lateScalars.contains(value);
  });
  return values;
}

static int64_t getWork(Operation *op) {
  int64_t work = 0;
  op->walk([&](Operation *) { ++work; });
  return work;
}

/// A view that divides no index adds only a term or a condition to it.
static double weighView(Operation *op) {
  auto reshape = dyn_cast<view::ReshapeOp>(op);
  bool divides = reshape && reshape.getType().getRank() <=
                                reshape.getSource().getType().getRank();
  return divides || countTensorOperands(op) > 1 ? 1 : 0.125;
}

static bool onlyWidens(Operation *op) {
  auto map = dyn_cast<pw::MapOp>(op);
  return map && map.getInputs().size() == 1 &&
         llvm::all_of(map.getBody()->without_terminator(),
                      llvm::IsaPred<arith::ExtFOp>) &&
         !map.getBody()->without_terminator().empty();
}

/// Whether `op` may find a fault in data, and so need the status word.
static bool mayFault(Operation *op) {
  if (pw::holdsChecks(op))
    return true;
  auto isIndices = [](Type type) {
    return isa<TensorType>(type) && getElementTypeOrSelf(type).isInteger();
  };
  return op
      ->walk([&](Operation *inner) {
        return isa<ViewOpInterface, axis::ScatterOp>(inner) &&
                       llvm::any_of(llvm::drop_begin(inner->getOperandTypes()),
                                    isIndices)
                   ? WalkResult::interrupt()
                   : WalkResult::advance();
      })
      .wasInterrupted();
}

/// Whether `op` writes in place, and into an argument of the function.
static bool overwritesArgument(Operation *op) {
  if (!writesInPlace(op))
    return false;
  Operation *earlier = op->getOperand(0).getDefiningOp();
  return !earlier || overwritesArgument(earlier);
}

SmallVector<Way> Partitioner::collectWays(Operation *op) {
  llvm::SmallMapVector<std::pair<Group *, unsigned>, Way, 4> ways;
  for (Value result : op->getResults())
    for (const Way &way : waysOf[result])
      ways.insert({{way.group, way.path}, way});
  return llvm::to_vector(llvm::make_second_range(ways));
}

bool Partitioner::fits(Operation *op, Group &group, size_t copies) {
  int64_t buffers = int64_t(group.inputs.size() + group.roots.size());
  for (Value result : op->getResults())
    buffers -= group.inputs.contains(result);
  for (Value input : getInputs(op))
    buffers += !group.inputs.contains(input);
  // Half of the room for scalars is left to sizes.
  DenseSet<const void *> &taken = scalars[&group];
  int64_t added =
      llvm::count_if(getScalarsRead(op, costs.getSizes()),
                     [&](const void *each) { return !taken.contains(each); });
  if (added > 0 &&
      taken.size() + added > CostModel::getMaxScalars(costs.getTarget()) / 2)
    return false;
  if (raggedPieces[&group] + countRaggedPieces(op) >
      2 * CostModel::getMaxRaggedPieces(costs.getTarget()))
    return false;
  // The schedules of these two ops add buffers of their own.
  int64_t limit = costs.getTarget().maxBuffers -
                  isa<axis::ScatterOp, axis::SortOp>(group.ops.front());
  if (buffers == limit)
    buffers += mayFault(op) || llvm::any_of(group.ops, mayFault);
  return buffers <= limit &&
         work[&group] + getWork(op) * int64_t(copies) <= CostModel::kMaxWork;
}

/// Whether a reshape joins what `permute` has taken apart into a last axis, in
/// runs that are no whole boxes of TMA. So it is with heads of 32 elements.
static bool makesShortRuns(view::PermuteOp permute) {
  constexpr int64_t kBox = 64, kLarge = 1 << 18;
  auto reshape = dyn_cast<view::ReshapeOp>(*permute->user_begin());
  ShapedType source = permute.getSource().getType();
  if (!reshape || reshape.getType().getRank() == 0 ||
      kernel::getByteSize(source.getElementType()) != 2 ||
      (source.hasStaticShape() && source.getNumElements() < kLarge))
    return false;
  int64_t run = 1, next = source.getRank() - 1;
  for (int64_t axis : llvm::reverse(permute.getPermutation())) {
    while (next > axis && source.getDimSize(next) == 1)
      --next;
    if (source.getDimSize(axis) == 1)
      continue;
    if (axis != next--)
      break;
    if (source.isDynamicDim(axis))
      return false;
    run *= source.getDimSize(axis);
  }
  return run > 1 && run % kBox != 0 &&
         reshape.getType().getShape().back() > run;
}

/// Whether `op` is a permutation that is better stored than left to a product,
/// whose reshape then finds a plain matrix, as when heads are merged. That is
/// so if it permutes a map that is read so often that it will be stored. An
/// epilogue keeps the order of its own product, if TMA can follow that.
bool Partitioner::isBestStoredPermuted(Operation *op, double reads) {
  auto permute = dyn_cast<view::PermuteOp>(op);
  if (!permute || !costs.getTarget().warpgroups)
    return false;
  if (reads >= costs.countElements(permute) && makesShortRuns(permute))
    return true;
  auto map = permute.getSource().getDefiningOp<pw::MapOp>();
  auto isProduct = [](Value x) { return x.getDefiningOp<axis::ContractOp>(); };
  return map && map->hasOneUse() &&
         permute.getPermutation().back() == permute.getType().getRank() - 1 &&
         llvm::none_of(map.getInputs(), isProduct) &&
         reads >= CostModel::kFewestUses * costs.countElements(permute);
}

/// Whether `op` gathers, or puts what was gathered in the order in which it is
/// read, as a table of biases with a column for each head needs.
static bool endsGather(Operation *op) {
  if (!isa<view::PermuteOp>(op))
    return isa<view::GatherOp>(op);
  do
    op = op->getOperand(0).getDefiningOp();
  while (isa_and_present<view::ReshapeOp>(op));
  return isa_and_present<view::GatherOp>(op);
}

bool Partitioner::shouldJoin(Operation *op, ArrayRef<Way> ways) {
  OpClass opClass = cast<PrimitiveOpInterface>(op).getOpClass();
  if (!merge || writesInPlace(op) || op->hasAttr(kStoredAttr) ||
      (opClass != OpClass::Map && opClass != OpClass::View) ||
      costs.countElements(op->getResult(0)) == 0)
    return false;
  // A broadcast only drops parts of an index, and to store it repeats elements.
  bool mayLengthenIndex = opClass == OpClass::View && !isa<view::ExpandOp>(op);
  llvm::SmallMapVector<Group *, size_t, 4> copies;
  double evaluations = 0;
  for (const Way &way : ways) {
    if (way.needsMemory ||
        (mayLengthenIndex && way.viewDepth >= CostModel::kMaxViewDepth))
      return false;
    // On a CPU, a call that fails leaves no wrong value in an argument.
    if (!costs.getTarget().isGpu() &&
        overwritesArgument(way.group->ops.front()) && mayFault(op))
      return false;
    // After a product, a map that narrows or that leads to another product
    // does best as an epilogue.
    if (opClass == OpClass::Map && costs.followsContraction(op) &&
        (way.isFactor || costs.narrows(op)))
      return false;
    // So does one that rounds a reduction for a product, which can then copy
    // it.
    if (opClass == OpClass::Map && costs.followsReduction(op) && way.isFactor &&
        costs.narrows(op))
      return false;
    if (way.isFactor && way.viewDepth == 0 &&
        costs.isWorthJoiningUp(op, way.evaluations))
      return false;
    if (way.isFactor && way.viewDepth >= 1 &&
        isBestStoredPermuted(op, way.evaluations))
      return false;
    // An online kernel would check a mask's indices again for each tile.
    constexpr double kManyTiles = 16;
    if (way.group->hasChain && !way.isFactor && endsGather(op) &&
        way.evaluations >= kManyTiles * costs.countElements(op->getResult(0)))
      return false;
    copies[way.group] += 1;
    evaluations += way.evaluations;
  }
  for (auto [group, count] : copies)
    if (!fits(op, *group, count))
      return false;
  // A view costs nothing by itself: what it leads to is judged in its turn.
  // The same holds for a cast whose result would only take more room.
  if (opClass == OpClass::View ||
      (onlyWidens(op) && llvm::none_of(ways, std::mem_fn(&Way::isFactor))))
    return ways.size() <= CostModel::kMaxCopies * CostModel::kMaxCopies &&
           (ways.size() <= CostModel::kMaxCopies ||
            countTensorOperands(op) == 1);
  return ways.size() <= CostModel::kMaxCopies &&
         costs.isWorthRecomputing(op, evaluations, copies.size());
}

Group &Partitioner::startGroup(Operation *op) {
  Group &group = plan.groups.emplace_front();
  group.opaque = !isFusible(op);
  group.order = -std::ssize(plan.groups);
  for (Value result : op->getResults()) {
    if (!waysOf[result].empty()) {
      group.roots.push_back(result);
      plan.writers[result] = &group;
    }
  }
  return group;
}

void Partitioner::join(Operation *op, const Way &way) {
  Group &group = *way.group;
  group.ops.insert(op);
  work[&group] += getWork(op);
  raggedPieces[&group] += countRaggedPieces(op);
  for (Value result : op->getResults())
    group.inputs.remove(result);
  auto needMemory = [&](Value tensor) {
    waysOf[tensor].push_back({&group, ~0u, 0, 0, /*needsMemory=*/true});
  };
  scalars[&group].insert_range(getScalarsRead(op, costs.getSizes()));
  for (Value input : getInputs(op)) {
    group.inputs.insert(input);
    if (!isTensor(input))
      needMemory(input);
  }
  if (op->getNumRegions() != 0 && !isa<pw::MapOp>(op))
    visitUsedValuesDefinedAbove(
        op->getRegions(), [&](OpOperand *use) { needMemory(use->get()); });
  if (group.opaque) {
    llvm::for_each(op->getOperands(), needMemory);
    return;
  }
  if (writesInPlace(op)) {
    needMemory(op->getOperand(0));
    // Whatever else reads the destination leads to the slice, and must be done.
    if (getReads(op->getOperand(0)).size() > 1)
      needMemory(op->getOperand(1));
  }

  OpClass opClass = cast<PrimitiveOpInterface>(op).getOpClass();
  for (OpOperand &operand : op->getOpOperands()) {
    if (!isa<TensorType>(operand.get().getType()))
      continue;
    Way next = way;
    if (opClass != OpClass::Map)
      next.path = paths.try_emplace({way.path, &operand}, paths.size() + 1)
                      .first->second;
    double elements = costs.countElements(operand.get());
    if (opClass == OpClass::View && !writesInPlace(op)) {
      next.viewDepth += weighView(op);
      // An operand that is one of several is read in its share of the result.
      if (countTensorOperands(op) > 1)
        next.evaluations *=
            std::min(elements / costs.countElements(op->getResult(0)), 1.0);
    } else if (opClass != OpClass::Map) {
      // A lone product widens codes at little cost, but an online kernel does
      // not. It does so for each tile of the other factor, which past so many
      // rows costs an H100 more than one pass that stores the wide weights.
      constexpr double kMostUses = 512;
      bool isFree =
          isa<axis::ContractOp>(op) && !group.hasChain &&
          costs.countUses(operand) <= kMostUses &&
          isBestReadAsCodes(operand.get(), costs.getSizes(), costs.getTarget());
      next.evaluations = isFree ? 0 : elements * costs.countReads(operand);
      next.isFactor = costs.countUses(operand) >= CostModel::kFewestUses;
    }
    waysOf[operand.get()].push_back(next);
  }
}

/// Puts `op` in the groups of its chains. Returns whether that leaves it
/// nothing to do for others.
bool Partitioner::joinChains(Operation *op) {
  SmallVector<const Chain *, 1> chains = chainsOf.lookup(op);
  for (const Chain *chain : chains) {
    Group *&group = groupOf[chain];
    if (!group) {
      group = &plan.groups.emplace_front();
      group->order = -std::ssize(plan.groups);
      group->hasChain = true;
    }
    join(op, {group, 0, 0, costs.countElements(op->getResult(0))});
    for (Value result : op->getResults())
      llvm::erase_if(waysOf[result],
                     [&](const Way &way) { return way.group == group; });
  }
  for (const Chain *chain : chains) {
    for (Value result : op->getResults()) {
      if ((op == chain->output ||
           llvm::is_contained(chain->statistics, result)) &&
          !waysOf[result].empty()) {
        groupOf[chain]->roots.push_back(result);
        plan.writers[result] = groupOf[chain];
      }
    }
  }
  return !chains.empty() && llvm::all_of(op->getResults(), [&](Value result) {
    return waysOf[result].empty() || plan.writers.contains(result);
  });
}

Plan Partitioner::run(Block &block) {
  // An op that stays in place has to be ordered only if it waits for another.
  // A kernel keeps its turn in any case, or its results would live for longer.
  auto waits = [&](Operation *op) {
    return llvm::any_of(getInputs(op),
                        [](Value value) { return isa<OpResult>(value); });
  };
  for (Operation &op : block) {
    if (isFusible(&op))
      costs.account(&op);
    else if (waits(&op))
      lateScalars.insert_range(op.getResults());
  }

  for (Operation &op : llvm::reverse(block)) {
    if (!isFusible(&op)) {
      if (waits(&op) || isa<kernel::RegionOp>(op))
        join(&op, {&startGroup(&op), 0, 0, 0});
    } else if (joinChains(&op)) {
      continue;
    } else if (SmallVector<Way> ways = collectWays(&op);
               shouldJoin(&op, ways)) {
      for (const Way &way : ways)
        join(&op, way);
    } else {
      join(&op, {&startGroup(&op), 0, 0, costs.countElements(op.getResult(0))});
    }
  }
  for (Group &group : plan.groups)
    for (Value input : group.inputs)
      plan.readers[input].insert(&group);
  return std::move(plan);
}

Plan partition(Block &block, CostModel &costs, bool merge,
               ArrayRef<Chain> chains) {
  return Partitioner(costs, merge, chains).run(block);
}

} // namespace frit
