// Counts a formula's operations, and shares the least work out among kernels.

#include "passes/work/KernelWork.h"

#include "dialects/common/Interfaces.h"

#include "llvm/Support/Format.h"

#include <map>

using namespace mlir;

namespace frit::work {

/// Each node counts once for each point of the ranges that it depends on. A
/// masked load counts where its mask fails too, since the lanes are spent.
static double countOperations(const Formula &formula, SizeEstimator &evaluate) {
  auto countPoints = [&](ArrayRef<IndexExpr> ranges) {
    double points = 1;
    for (IndexExpr range : keepRanges(ranges))
      points *= evaluate(getExtent(range));
    return points;
  };
  double operations = 0;
  for (const Node *node : formula.getNodes()) {
    if (node->isReduction())
      operations += countPoints(node->ranges) * countPoints(node->exprs);
    else if (node->kind == Node::Load ||
             (node->kind == Node::Scalar && isOperation(*node->name)))
      operations += countPoints(node->ranges);
  }
  for (const Store &store : formula.stores)
    operations +=
        countPoints(formula.rows) * countPoints(store.ranges) *
        (formula.time && !store.isFinal ? countPoints(formula.time) : 1);
  return operations;
}

void KernelWork::addCall(Operation *kernel, kernel::RegionOp region,
                         const Formula &formula, IndexExpr bytes,
                         ArrayRef<IndexExpr> loops) {
  double count = 1;
  for (IndexExpr steps : loops)
    count *= evaluate(steps);
  Work work = {count * countOperations(formula, evaluate),
               count * evaluate(bytes)};
  Call &call = calls.emplace_back(Call{kernel, {}, work, count});
  region.getBody()->walk([&](Operation *op) {
    if (isa<PrimitiveOpInterface>(op))
      call.places.insert_range(getPlaces(op->getLoc()));
  });
}

/// The least work, by call.
class KernelWork::Shares {
public:
  Shares(const Least &least, ArrayRef<Call> calls);

  Work getShare(const Call &call) const;

private:
  using Places = llvm::SmallSetVector<int64_t, 8>;

  Places findPlaces(const Call &call) const;
  Work count(const Places &inside, function_ref<double(int64_t)> share) const;

  const Least &least;
  DenseMap<Attribute, int64_t> numbers;
  /// The calls that hold the same places are counted together. That keeps the
  /// time linear where all ops have one location.
  struct Group {
    double weight = 0;
    Work least;
  };
  std::map<SmallVector<int64_t, 8>, Group> groups;
  /// For each place, the weight of all the calls that hold it.
  std::vector<double> weights;
  /// For each place, the uses by it and the tensors from it.
  std::vector<SmallVector<Least::Use, 2>> reads;
  std::vector<SmallVector<int64_t, 1>> results;
  /// For each tensor, the places that read it.
  std::vector<SmallVector<int64_t, 2>> readers;
  /// What the places in no call need, and the weight of all calls.
  Work unplaced;
  double totalWeight = 0;
};

/// A call without operations still has a weight, so that each sum of them does.
static double weigh(double operations) { return operations + 1; }

KernelWork::Shares::Shares(const Least &least, ArrayRef<Call> calls)
    : least(least), weights(least.places.size()), reads(least.places.size()),
      results(least.places.size()), readers(least.tensors.size()) {
  for (auto [number, place] : llvm::enumerate(least.places))
    numbers[place] = int64_t(number);
  for (auto [number, tensor] : llvm::enumerate(least.tensors))
    if (tensor.producer != Least::kOutside)
      results[tensor.producer].push_back(int64_t(number));
  for (Least::Use use : least.uses) {
    readers[use.tensor].push_back(use.reader);
    if (use.reader != Least::kOutside)
      reads[use.reader].push_back(use);
  }
  for (const Call &call : calls) {
    totalWeight += weigh(call.work.operations);
    Places places = findPlaces(call);
    for (int64_t place : places)
      weights[place] += weigh(call.work.operations);
    groups[places.takeVector()].weight += weigh(call.work.operations);
  }
  for (auto &[places, group] : groups)
    group.least = count(Places(llvm::from_range, places), [&](int64_t place) {
      return group.weight / weights[place];
    });
  Places rest;
  for (auto [place, weight] : llvm::enumerate(weights))
    if (weight == 0)
      rest.insert(int64_t(place));
  unplaced = count(rest, [](int64_t) { return 1.0; });
  // An argument or a constant that is returned is copied by no op of its own.
  for (auto [number, reader, elements] : least.uses) {
    const Least::Tensor &tensor = least.tensors[number];
    if (reader == Least::kOutside && tensor.producer == Least::kOutside)
      unplaced.move(double(elements) + double(tensor.written), tensor);
  }
}

KernelWork::Shares::Places
KernelWork::Shares::findPlaces(const Call &call) const {
  Places places;
  for (Attribute place : call.places)
    if (auto found = numbers.find(place); found != numbers.end())
      places.insert(found->second);
  return places;
}

/// The operations of the places `inside`, and the loads and stores of the
/// tensors that pass between them and the others.
KernelWork::Work
KernelWork::Shares::count(const Places &inside,
                          function_ref<double(int64_t)> share) const {
  Work work;
  auto isOutside = [&](int64_t place) { return !inside.contains(place); };
  llvm::SmallMapVector<int64_t, double, 8> loaded;
  for (int64_t place : inside) {
    work.operations += share(place) * double(least.operations[place]);
    for (Least::Use use : reads[place])
      if (isOutside(least.tensors[use.tensor].producer))
        loaded[use.tensor] += share(place) * double(use.elements);
    for (int64_t number : results[place])
      if (llvm::any_of(readers[number], isOutside))
        work.move(share(place) * double(least.tensors[number].written),
                  least.tensors[number]);
  }
  for (auto [number, elements] : loaded)
    work.move(std::min(elements, double(least.tensors[number].read)),
              least.tensors[number]);
  return work;
}

KernelWork::Work KernelWork::Shares::getShare(const Call &call) const {
  double weight = weigh(call.work.operations);
  const Group &group = groups.at(findPlaces(call).takeVector());
  double own = weight / group.weight, common = weight / totalWeight;
  return {own * group.least.operations + common * unplaced.operations,
          own * group.least.bytes + common * unplaced.bytes};
}

DenseMap<Operation *, std::string> KernelWork::describe(const Least *least) {
  struct Sums {
    Work done, needed;
    double calls = 0;
  };
  DenseMap<Operation *, Sums> kernels;
  std::optional<Shares> shares;
  if (least)
    shares.emplace(*least, calls);
  for (const Call &call : calls) {
    auto &[done, needed, count] = kernels[call.kernel];
    Work share = shares ? shares->getShare(call) : Work();
    done = {done.operations + call.work.operations,
            done.bytes + call.work.bytes};
    needed = {needed.operations + share.operations, needed.bytes + share.bytes};
    count += call.count;
  }

  Basis basis = std::max(evaluate.basis, least ? least->basis : Basis::Exact);
  DenseMap<Operation *, std::string> texts;
  for (auto &[kernel, sums] : kernels) {
    llvm::raw_string_ostream text(texts[kernel]);
    auto print = [&](Work work) {
      text << llvm::format("%.0f operations on %.0f bytes", work.operations,
                           work.bytes);
    };
    print(sums.done);
    if (sums.calls != 1)
      text << llvm::format(" in %.0f calls", sums.calls);
    if (least) {
      text << "; its ops need ";
      print(sums.needed);
    }
    if (basis != Basis::Exact)
      text << (basis == Basis::Hinted ? ", at the hinted sizes"
                                      : ", at guessed sizes");
  }
  return texts;
}

} // namespace frit::work
