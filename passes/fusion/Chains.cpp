// Finds the chains in a block, and partitions it around them.
//
// From a factor of each contraction, the walk goes back to contractions that
// have as many results as that factor has elements. What lies between is a
// chain if `buildFormula` agrees. A tensor of that size is worth not storing
// only if nothing else needs it, so each of its users must be in some chain.

#include "passes/fusion/Plan.h"

#include "dialects/pw/PwOps.h"
#include "dialects/view/ViewOps.h"
#include "passes/analysis/GroupFormula.h"
#include "passes/analysis/Online.h"
#include "passes/schedule/Schedules.h"

#include <queue>

using namespace mlir;

namespace frit {

namespace {
using Ops = llvm::SmallSetVector<Operation *, 16>;

class ChainFinder {
public:
  ChainFinder(SizeAnalysis &sizes, CostModel &costs)
      : sizes(sizes), costs(costs) {}

  std::vector<Chain> find(Block &block);
  bool isOneKernel(const Chain &chain, ElementWalk::Membership contains);

private:
  Ops collectScoreOps(OpOperand &weights, bool withReductions);
  void addIndexOps(Chain &chain);
  int64_t getDepth(axis::ContractOp scores);
  bool isTooDeep(Operation *op);
  bool isBetterStored(Operation *op, ArrayRef<Chain> chains);
  std::optional<Chain> findChain(axis::ContractOp output,
                                 ArrayRef<Chain> earlier);

  SizeAnalysis &sizes;
  CostModel &costs;
};
} // namespace

/// The most ops that a walk back from one op visits.
static constexpr size_t kMaxWalk = 128;

static SmallVector<Operation *> sortOps(const Ops &ops) {
  auto sorted = llvm::to_vector(ops);
  llvm::sort(sorted,
             [](Operation *a, Operation *b) { return a->isBeforeInBlock(b); });
  return sorted;
}

/// Adds the producers of `ops`, and theirs, as far as `passes` allows.
static void walkBack(Ops &ops, function_ref<bool(Operation *)> passes) {
  for (size_t next = 0; next < std::min(ops.size(), kMaxWalk); ++next)
    if (Operation *op = ops[next]; passes(op))
      for (Value operand : op->getOperands())
        if (Operation *producer = operand.getDefiningOp();
            producer && producer->getBlock() == op->getBlock() &&
            isFusible(producer))
          ops.insert(producer);
}

static bool isMapOrView(Operation *op) {
  return isa<pw::MapOp, pw::IotaOp, ViewOpInterface>(op) && !writesInPlace(op);
}

/// The ops from the scores to the weights, both included.
Ops ChainFinder::collectScoreOps(OpOperand &weights, bool withReductions) {
  Operation *last = weights.get().getDefiningOp();
  if (!last || last->getBlock() != weights.getOwner()->getBlock())
    return {};
  auto passes = [&](Operation *op) {
    return isMapOrView(op) || (withReductions && isa<axis::ReduceOp>(op));
  };
  Ops reached, between;
  reached.insert(last);
  walkBack(reached, passes);
  IndexExpr count = sizes.countElements(weights.get());
  for (Operation *op : sortOps(reached))
    if (isa<axis::ContractOp>(op)
            ? sizes.countElements(op->getResult(0)) == count
            : passes(op) && llvm::any_of(op->getOperands(), [&](Value operand) {
                return between.contains(operand.getDefiningOp());
              }))
      between.insert(op);
  return between.contains(last) ? between : Ops();
}

/// Adds the reductions of `ops` that do not lead to the weights, such as a sum
/// by which the output is divided afterwards.
static void addSideReductions(Ops &ops, Operation *output) {
  Ops reached = ops, needed;
  auto needsNoOutput = [&](Value operand) {
    Operation *producer = operand.getDefiningOp();
    return !isa<TensorType>(operand.getType()) || !producer ||
           reached.contains(producer) ||
           producer->getBlock() != output->getBlock() ||
           producer->isBeforeInBlock(output);
  };
  for (size_t next = 0; next < std::min(reached.size(), kMaxWalk); ++next)
    if (ops.contains(reached[next]) || isMapOrView(reached[next]))
      for (Operation *user : reached[next]->getUsers())
        if (user->getBlock() == output->getBlock() &&
            (isMapOrView(user) || isa<axis::ReduceOp>(user)) &&
            llvm::all_of(user->getOperands(), needsNoOutput))
          reached.insert(user);
  SmallVector<Operation *> sorted = sortOps(reached);
  for (Operation *op : llvm::reverse(sorted))
    if (ops.contains(op) || isa<axis::ReduceOp>(op) ||
        llvm::any_of(op->getUsers(),
                     [&](Operation *user) { return needed.contains(user); }))
      needed.insert(op);
  ops = Ops(llvm::from_range, llvm::reverse(needed));
}

/// Whether `op` checks indices, or does more arithmetic than a mask of
/// positions takes, as a generator of random bits does.
static bool isCostly(Operation *op) {
  constexpr int64_t kMostCost = 64;
  int64_t cost = 0;
  if (auto map = dyn_cast<pw::MapOp>(op))
    for (Operation &scalarOp : *map.getBody())
      cost += getArithmeticCost(scalarOp.getName());
  return cost > kMostCost || isa<view::GatherOp>(op);
}

/// Adds the maps and views that only lead to the chain's maps, where they come
/// from positions or from far smaller tensors. Stored, a mask would be as large
/// as the scores of a head, and say nothing about which keys to skip.
void ChainFinder::addIndexOps(Chain &chain) {
  Ops reached;
  for (Operation *op : chain.ops)
    if (!isa<axis::ContractOp>(op))
      reached.insert(op);
  walkBack(reached, [&](Operation *op) { return isMapOrView(op); });
  // What is costly, and no larger than the scores' operands, is computed once.
  double small = 0;
  for (Operation *op : llvm::drop_end(chain.ops))
    if (isa<axis::ContractOp>(op))
      for (Value operand : op->getOperands())
        small = std::max(small, costs.countElements(operand));
  Ops cheap;
  for (Operation *op : sortOps(reached)) {
    if (!isMapOrView(op) || chain.ops.contains(op))
      continue;
    double elements = costs.countElements(op->getResult(0));
    if (isCostly(op) && elements <= small)
      continue;
    if (llvm::all_of(op->getOperands(), [&](Value operand) {
          return !isa<TensorType>(operand.getType()) || isSplat(operand) ||
                 cheap.contains(operand.getDefiningOp()) ||
                 2 * costs.countElements(operand) <= elements;
        }))
      cheap.insert(op);
  }
  for (Operation *op : llvm::reverse(cheap))
    if (llvm::any_of(op->getUsers(), [&](Operation *user) {
          return !isa<axis::ContractOp>(user) &&
                 (chain.ops.contains(user) || chain.copies.contains(user));
        }))
      chain.copies.insert(op);
}

bool ChainFinder::isOneKernel(const Chain &chain,
                              ElementWalk::Membership contains) {
  GroupSpec spec = {contains, {}, {}, costs.getLimits()};
  for (Value statistic : chain.statistics)
    spec.outputs.push_back(
        {statistic, statistic, llvm::none_of(statistic.getUsers(), contains)});
  Value result = chain.output->getResult(0);
  spec.outputs.push_back({result, result, /*isSink=*/true});
  std::unique_ptr<Formula> formula = buildFormula(spec, sizes).formula;
  return formula && hasNestedReductions(*formula) &&
         costs.findRefusal(*formula).empty();
}

/// The most terms that a result of `scores` can have.
int64_t ChainFinder::getDepth(axis::ContractOp scores) {
  Shape shape = sizes.getShape(scores.getLhs());
  IndexExpr depth = sizes.getAlgebra().getConstant(1);
  for (int64_t axis : scores.getLhsContracted())
    depth = depth * shape[axis];
  return depth.getInterval().high;
}

/// Whether `op` is a contraction that no tile can hold as its scores. To ask
/// that first saves building a formula for each pair of layers in a model.
bool ChainFinder::isTooDeep(Operation *op) {
  auto scores = dyn_cast<axis::ContractOp>(op);
  return scores && getDepth(scores) > kLongestOnlineSide;
}

/// Whether `op` gives scores that several chains would each compute, though a
/// CPU reads them sooner and they take little memory. So it is with the hidden
/// layer of a perceptron and its gradients.
bool ChainFinder::isBetterStored(Operation *op, ArrayRef<Chain> chains) {
  constexpr int64_t kLeastDepth = 64, kMostGrowth = 8;
  auto scores = dyn_cast<axis::ContractOp>(op);
  if (!scores || costs.getTarget().isGpu() || !scores.getLhsBatch().empty() ||
      getDepth(scores) < kLeastDepth)
    return false;
  double factors = costs.countElements(scores.getLhs()) +
                   costs.countElements(scores.getRhs());
  auto computes = [&](const Chain &chain) {
    return chain.output != op && chain.ops.contains(op);
  };
  return costs.countElements(scores.getResult()) <= kMostGrowth * factors &&
         llvm::count_if(chains, computes) > 1;
}

/// Whether `chain` has the reductions of an earlier one, and more scores. So it
/// is in a gradient, whose other chains read what that one has stored. If it
/// does too, they can all be one pass.
static bool repeatsReductions(const Chain &chain, ArrayRef<Chain> earlier) {
  return llvm::any_of(earlier, [&](const Chain &other) {
    auto isShared = [&](Operation *op) {
      return isa<axis::ReduceOp>(op) && other.ops.contains(op);
    };
    auto isNew = [&](Operation *op) {
      return isa<axis::ContractOp>(op) && !other.ops.contains(op);
    };
    return llvm::any_of(chain.ops, isShared) && llvm::any_of(chain.ops, isNew);
  });
}

std::optional<Chain> ChainFinder::findChain(axis::ContractOp output,
                                            ArrayRef<Chain> earlier) {
  // The more reductions a chain has, the fewer need scores of their own.
  enum Reductions : uint8_t { All, OnTheWay, None };
  // The larger factor is the one that is more worth not storing.
  bool isRightLarger = costs.countElements(output.getRhs()) >
                       costs.countElements(output.getLhs());
  for (bool isRight : {isRightLarger, !isRightLarger}) {
    for (Reductions which : {All, OnTheWay, None}) {
      OpOperand &weights = output->getOpOperand(isRight);
      Chain chain = {output, collectScoreOps(weights, which != None)};
      if (llvm::any_of(chain.ops, [&](auto *op) { return isTooDeep(op); }))
        continue;
      size_t before = chain.ops.size();
      if (which == All && before > 0)
        addSideReductions(chain.ops, output);
      if (before == 0 || (which == All && chain.ops.size() == before))
        continue;
      if (costs.getTarget().warpgroups && repeatsReductions(chain, earlier))
        continue;
      for (Operation *op : chain.ops)
        if (isa<axis::ReduceOp>(op))
          llvm::append_range(chain.statistics, op->getResults());
      chain.ops.insert(output);
      addIndexOps(chain);
      if (isOneKernel(chain, [&](Operation *op) { return chain.contains(op); }))
        return chain;
    }
  }
  return std::nullopt;
}

/// Drops the chains that would have to store their scores, and gives each
/// reduction that is used elsewhere to the first chain that has it.
static void settle(std::vector<Chain> &chains) {
  for (size_t before = SIZE_MAX; before != chains.size();) {
    before = chains.size();
    // The uses whose value and user some one chain has.
    DenseSet<OpOperand *> chained;
    for (const Chain &chain : chains)
      for (Operation *op : chain.ops)
        for (OpOperand &use : op->getOpOperands())
          if (chain.ops.contains(use.get().getDefiningOp()))
            chained.insert(&use);
    DenseSet<Operation *> claimed;
    for (Chain &chain : chains) {
      // What follows from reductions alone is computed again by who needs it.
      Ops ofRows;
      chain.statistics.clear();
      for (Operation *op : llvm::drop_end(chain.ops)) {
        bool isReduction = isa<axis::ReduceOp>(op);
        if (isReduction || (!isa<axis::ContractOp>(op) &&
                            llvm::all_of(op->getOperands(), [&](Value operand) {
                              Operation *producer = operand.getDefiningOp();
                              return ofRows.contains(producer) ||
                                     !chain.ops.contains(producer);
                            })))
          ofRows.insert(op);
        else if (!llvm::all_of(op->getUses(), [&](OpOperand &use) {
                   return chained.contains(&use);
                 }))
          chain.output = nullptr;
        if (isReduction && claimed.insert(op).second)
          llvm::append_range(chain.statistics, op->getResults());
      }
    }
    llvm::erase_if(chains, [](const Chain &chain) { return !chain.output; });
  }
}

std::vector<Chain> ChainFinder::find(Block &block) {
  std::vector<Chain> chains;
  for (auto output : block.getOps<axis::ContractOp>())
    if (std::optional<Chain> chain = findChain(output, chains))
      chains.push_back(std::move(*chain));
  DenseSet<Operation *> stored;
  for (const Chain &chain : chains)
    for (Operation *op : llvm::drop_end(chain.ops))
      if (isBetterStored(op, chains))
        stored.insert(op);
  llvm::erase_if(chains, [&](const Chain &chain) {
    return llvm::any_of(llvm::drop_end(chain.ops),
                        [&](Operation *op) { return stored.contains(op); });
  });
  settle(chains);

  // A contraction cannot end one chain and start another. Reductions make the
  // better claim to it, and then the earlier chain does.
  DenseSet<Operation *> outputs, scores;
  for (bool reduces : {true, false}) {
    llvm::erase_if(chains, [&](const Chain &chain) {
      if (llvm::any_of(chain.ops, llvm::IsaPred<axis::ReduceOp>) != reduces)
        return false;
      if (scores.contains(chain.output) ||
          llvm::any_of(chain.ops,
                       [&](auto *op) { return outputs.contains(op); }))
        return true;
      outputs.insert(chain.output);
      scores.insert_range(llvm::drop_end(chain.ops));
      return false;
    });
  }
  return chains;
}

/// Moves each group after those from which it reads. Fails on a cycle.
static LogicalResult orderGroups(Plan &plan) {
  auto isLater = [](Group *a, Group *b) { return a->order > b->order; };
  std::priority_queue<Group *, std::vector<Group *>, decltype(isLater)> ready;
  DenseMap<Group *, int64_t> awaited;
  for (Group &group : plan.groups)
    if (!(awaited[&group] = llvm::count_if(group.inputs, [&](Value input) {
            return plan.writers.contains(input);
          })))
      ready.push(&group);
  int64_t order = -std::ssize(plan.groups);
  while (!ready.empty()) {
    Group *group = ready.top();
    ready.pop();
    group->order = order++;
    for (Value root : group->roots)
      for (Group *reader : plan.readers[root])
        if (--awaited[reader] == 0)
          ready.push(reader);
  }
  return success(order == 0);
}

Plan partitionAroundChains(Block &block, SizeAnalysis &sizes,
                           CostModel &costs) {
  ChainFinder finder(sizes, costs);
  std::vector<Chain> chains = finder.find(block);
  for (;;) {
    settle(chains);
    Plan plan = partition(block, costs, /*merge=*/true, chains);
    if (chains.empty())
      return plan;
    if (failed(orderGroups(plan))) {
      chains.clear();
      continue;
    }
    // The prologues that have joined a chain may have spoilt it.
    size_t before = chains.size();
    llvm::erase_if(chains, [&](Chain &chain) {
      llvm::erase_if(chain.statistics, [&](Value value) {
        return !plan.writers.contains(value);
      });
      Group *group = plan.writers.lookup(chain.output->getResult(0));
      return !group || !finder.isOneKernel(chain, [&](Operation *op) {
        return group->ops.contains(op);
      });
    });
    if (chains.size() == before)
      return plan;
  }
}

} // namespace frit
