// Joins producers to consumers, and siblings to each other.
//
// Groups are kept in an order in which they can run. Merging two moves the
// groups between them to either side, as Pearce and Kelly's dynamic topological
// sort does, and is refused if one of those lies on a path from one to the
// other.

#include "passes/fusion/Plan.h"

#include "dialects/pw/PwOps.h"
#include "passes/analysis/GroupFormula.h"

using namespace mlir;

namespace frit {

namespace {
using Groups = llvm::SmallSetVector<Group *, 8>;

class Merger {
public:
  Merger(Plan &plan, SizeAnalysis &sizes, CostModel &costs)
      : plan(plan), sizes(sizes), costs(costs) {}
  void run();

private:
  Groups getProducers(Group *group);
  Groups getConsumers(Group *group);
  Groups getSiblings(Group *group);
  std::optional<Groups> findBetween(Group *from, Group *to);
  GroupFormula buildTogether(ArrayRef<Group *> groups);
  double countLoadedBytes(Group *group);
  std::string tryToMerge(Group *other, Group *group, bool asSiblings,
                         bool mustShare = true);
  bool sharesNextToNothing(Group *other, Group *group, double bytes);
  bool isSmallMap(Group *group);
  bool areSmallUpdates(Group *other, Group *group);
  bool joinOtherReader(Group *chain, Group *group);
  void absorb(Group *other, Group *group);

  Plan &plan;
  SizeAnalysis &sizes;
  CostModel &costs;
  DenseMap<Group *, double> loadedBytes;
  /// The last few groups, of those visited, that read each tensor.
  DenseMap<Value, SmallVector<Group *, 4>> recentReaders;
};
} // namespace

Groups Merger::getProducers(Group *group) {
  Groups producers;
  for (Value input : group->inputs)
    if (Group *writer = plan.writers.lookup(input))
      producers.insert(writer);
  return producers;
}

Groups Merger::getConsumers(Group *group) {
  Groups consumers;
  for (Value root : group->roots)
    consumers.insert_range(plan.readers[root]);
  return consumers;
}

Groups Merger::getSiblings(Group *group) {
  Groups siblings, producers = getProducers(group);
  for (Value input : group->inputs)
    for (Group *reader : recentReaders[input])
      if (reader != group && !reader->ops.empty() &&
          !producers.contains(reader))
        siblings.insert(reader);
  return siblings;
}

/// The groups between the two that `from` reaches in the direction of `to`;
/// nothing if one of them reaches `to`, or if there are too many to tell.
std::optional<Groups> Merger::findBetween(Group *from, Group *to) {
  constexpr size_t kMaxSearch = 256;
  bool forwards = from->order < to->order;
  Groups found;
  found.insert(from);
  for (size_t next = 0; next < found.size(); ++next) {
    Group *group = found[next];
    for (Group *neighbour :
         forwards ? getConsumers(group) : getProducers(group)) {
      if ((neighbour == to && group != from) || found.size() > kMaxSearch)
        return std::nullopt;
      if (neighbour != to && (neighbour->order < to->order) == forwards)
        found.insert(neighbour);
    }
  }
  found.remove(from);
  return found;
}

GroupFormula Merger::buildTogether(ArrayRef<Group *> groups) {
  auto contains = [&](Operation *op) {
    return llvm::any_of(groups, [&](Group *g) { return g->ops.contains(op); });
  };
  SmallVector<Value> roots;
  for (Group *group : groups)
    llvm::append_range(roots, group->roots);
  llvm::sort(roots, [](Value a, Value b) {
    auto x = cast<OpResult>(a), y = cast<OpResult>(b);
    return x.getOwner() == y.getOwner()
               ? x.getResultNumber() < y.getResultNumber()
               : x.getOwner()->isBeforeInBlock(y.getOwner());
  });
  GroupSpec spec = {contains,
                    {},
                    roots,
                    costs.getLimits(),
                    llvm::any_of(groups, [](Group *g) { return g->hasChain; })};
  for (Value root : roots)
    if (llvm::any_of(plan.readers[root], [&](Group *reader) {
          return !llvm::is_contained(groups, reader);
        }))
      spec.outputs.push_back(
          {root, root, llvm::none_of(root.getUsers(), contains)});
  return buildFormula(spec, sizes);
}

double Merger::countLoadedBytes(Group *group) {
  auto [known, isNew] = loadedBytes.try_emplace(group, 0);
  if (isNew)
    if (GroupFormula alone = buildTogether(group); alone.formula)
      known->second = CostModel::countLoadedBytes(*alone.formula);
  return known->second;
}

void Merger::absorb(Group *other, Group *group) {
  group->ops.insert_range(other->ops);
  group->hasChain |= other->hasChain;
  for (Value input : other->inputs) {
    plan.readers[input].remove(other);
    plan.readers[input].insert(group);
    group->inputs.insert(input);
  }
  for (Value root : other->roots) {
    plan.writers[root] = group;
    group->roots.push_back(root);
  }
  for (Value root : group->roots)
    if (plan.readers[root].remove(group))
      group->inputs.remove(root);
  if (group->boundary.empty()) {
    group->boundary = std::move(other->boundary);
    group->refusedReader = other->refusedReader;
  }
  *other = Group();
}

/// Whether `group` only moves what goes into a scan, or has come out of one.
static bool isViewForLoop(const Group *group) {
  auto isLoop = [](Operation *op) { return op && op->hasAttr(kHostLoopAttr); };
  return llvm::all_of(group->ops, llvm::IsaPred<ViewOpInterface>) &&
         (llvm::any_of(group->roots.front().getUsers(), isLoop) ||
          llvm::any_of(group->inputs, [&](Value input) {
            return isLoop(input.getDefiningOp());
          }));
}

/// Whether `group` writes one of many pieces. Such kernels are best left alike,
/// so that they can share a launch.
static bool writesOneOfManyPieces(const Group *group) {
  return llvm::any_of(group->roots, [](Value root) {
    return root.hasOneUse() && isStoredInPieces(*root.user_begin()) &&
           root.user_begin()->getNumOperands() > kFewPieces;
  });
}

static bool onlyMapsAndMoves(const Group *group) {
  return llvm::all_of(group->ops, [](Operation *op) {
    return isa<ViewOpInterface, pw::MapOp>(op) && !writesInPlace(op);
  });
}

/// Whether both write so much that neither a launch nor the `bytes` that they
/// share matter. Dropout's masks share only a key, and as one kernel would be
/// kept from the epilogues that hide their arithmetic.
bool Merger::sharesNextToNothing(Group *other, Group *group, double bytes) {
  constexpr double kMany = 16, kVeryMany = 4096;
  double fewest = std::min(costs.countElements(other->roots.front()),
                           costs.countElements(group->roots.front()));
  return fewest > kMany * CostModel::getLaunchCost(costs.getTarget()) &&
         fewest > kVeryMany * bytes;
}

/// Whether `group` only maps and moves, and so few elements that its launch is
/// most of its cost. The rotation of one token's queries is such a group.
bool Merger::isSmallMap(Group *group) {
  constexpr double kCostPerElement = 16;
  return onlyMapsAndMoves(group) &&
         kCostPerElement * costs.countElements(group->roots.front()) <=
             CostModel::getLaunchCost(costs.getTarget());
}

/// Whether both update in place, and write less than a launch costs. The links
/// of a chain of updates are left alike, so that they can share a launch.
bool Merger::areSmallUpdates(Group *other, Group *group) {
  Operation *a = other->ops.front(), *b = group->ops.front();
  auto isLink = [](Operation *op) {
    return op->getOperand(0).getDefiningOp<view::UpdateOp>() ||
           llvm::any_of(op->getUsers(), llvm::IsaPred<view::UpdateOp>);
  };
  return canUpdateTogether(a, b, sizes) && !isLink(a) && !isLink(b) &&
         !getProducers(other).contains(group) &&
         !getProducers(group).contains(other) &&
         costs.countElements(cast<view::UpdateOp>(a).getSlice()) <=
             CostModel::getLaunchCost(costs.getTarget());
}

/// Merges `other` into `group`, or returns the reason not to.
std::string Merger::tryToMerge(Group *other, Group *group, bool asSiblings,
                               bool mustShare) {
  auto isEmpty = [&](Value root) { return sizes.countElements(root) == 0; };
  if (llvm::any_of(other->roots, isEmpty) ||
      llvm::any_of(group->roots, isEmpty))
    return "one of them is empty";
  bool updatesTogether = asSiblings && areSmallUpdates(other, group);
  for (Group *each : {other, group})
    if (Operation *root = each->ops.front();
        isa<axis::ScanOp>(root) || (writesInPlace(root) && !updatesTogether))
      return "a scan, or a write in place, takes only the maps and views "
             "before it";
  if (isa<axis::SortOp>(other->ops.front()) ||
      isa<axis::SortOp>(group->ops.front()))
    return "a sort takes only the maps and views before it";
  if (asSiblings && (isViewForLoop(other) || isViewForLoop(group)))
    return "a loop of the host's can read it where it lies";
  if (!asSiblings && llvm::any_of(other->roots, [&](Value root) {
        return root.getDefiningOp()->hasAttr(kStoredAttr) &&
               group->inputs.contains(root);
      }))
    return "it is marked to be stored";
  if (writesOneOfManyPieces(other) && writesOneOfManyPieces(group) &&
      asSiblings)
    return "each writes one of many pieces";
  if (group->hasChain && !asSiblings && !other->hasChain &&
      !isSmallMap(other) && llvm::any_of(other->roots, [&](Value root) {
        return costs.followsContraction(root.getDefiningOp());
      }))
    return "it does better as the epilogue of the contraction before it";
  if (group->hasChain && !other->hasChain &&
      llvm::any_of(getConsumers(other), [&](Group *reader) {
        return reader != group && reader->hasChain;
      }))
    return "online kernels that need it could then not share a pass";
  auto [early, late] = std::minmax(
      other, group, [](Group *a, Group *b) { return a->order < b->order; });
  std::optional<Groups> before = findBetween(late, early);
  std::optional<Groups> after = before ? findBetween(early, late) : before;
  if (!after)
    return "another kernel must run between them";

  GroupFormula merged = buildTogether({other, group});
  if (!merged.formula)
    return merged.refusal;
  if (std::string refusal = costs.findRefusal(*merged.formula);
      !refusal.empty())
    return refusal;
  double bytes = CostModel::countLoadedBytes(*merged.formula);
  if (asSiblings && mustShare && !updatesTogether) {
    double a = countLoadedBytes(other), b = countLoadedBytes(group);
    if (a + b - bytes <= std::min(a, b) / 4 ||
        sharesNextToNothing(other, group, a + b - bytes))
      return "they share too little";
  }
  loadedBytes[group] = bytes;

  auto byOrder = [](Group *a, Group *b) { return a->order < b->order; };
  auto first = before->takeVector(), last = after->takeVector();
  llvm::sort(first, byOrder);
  llvm::sort(last, byOrder);
  // `other` keeps its place in the sequence, as an empty group.
  auto sequence = llvm::to_vector(first);
  sequence.append({other, group});
  sequence.append(last);
  auto orders =
      llvm::map_to_vector(sequence, [](Group *g) { return g->order; });
  llvm::sort(orders);
  for (auto [moved, order] : llvm::zip_equal(sequence, orders))
    moved->order = order;
  absorb(other, group);
  return "";
}

/// The two outputs of a chain share their rows, so neither can be permuted
/// without the other. Merges the reader of the second into `group`, which reads
/// the first, if `chain` can take in both at once.
bool Merger::joinOtherReader(Group *chain, Group *group) {
  Groups readers = getConsumers(chain);
  if (!chain->hasChain || !readers.remove(group) || readers.size() != 1 ||
      readers[0]->opaque)
    return false;
  if (!onlyMapsAndMoves(group) || !onlyMapsAndMoves(readers[0]))
    return false;
  GroupFormula all = buildTogether({chain, group, readers[0]});
  return all.formula && costs.findRefusal(*all.formula).empty() &&
         tryToMerge(readers[0], group, /*asSiblings=*/true, /*mustShare=*/false)
             .empty();
}

void Merger::run() {
  constexpr size_t kMaxSiblings = 4;
  for (Group &group : plan.groups) {
    if (group.opaque)
      continue;
    // Absorbing a producer brings its producers within reach.
    Groups tried;
    for (bool merged = true; std::exchange(merged, false);) {
      auto producers = getProducers(&group).takeVector();
      llvm::sort(producers,
                 [](Group *a, Group *b) { return a->order > b->order; });
      for (Group *producer : producers) {
        if (producer->opaque || !tried.insert(producer))
          continue;
        std::string refusal = tryToMerge(producer, &group, false);
        if (!refusal.empty() && joinOtherReader(producer, &group))
          refusal = tryToMerge(producer, &group, false);
        if ((merged = refusal.empty()))
          break;
        producer->boundary = refusal;
        producer->refusedReader = group.roots.front().getLoc();
      }
    }
    for (Group *sibling : getSiblings(&group))
      tryToMerge(sibling, &group, /*asSiblings=*/true);
    for (Value input : group.inputs) {
      SmallVector<Group *, 4> &recent = recentReaders[input];
      if (recent.size() == kMaxSiblings)
        recent.erase(recent.begin());
      recent.push_back(&group);
    }
  }
}

void mergeGroups(Plan &plan, SizeAnalysis &sizes, CostModel &costs) {
  Merger(plan, sizes, costs).run();
}

} // namespace frit
