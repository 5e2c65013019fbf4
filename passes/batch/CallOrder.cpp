// An order for a program's calls in which those that are alike run together.

#include "passes/batch/CallOrder.h"

#include "dialects/kernel/Tables.h"

#include <deque>
#include <set>

using namespace mlir;

namespace frit {

namespace {
/// The steps so far that the next one to touch a buffer may have to follow.
struct History {
  /// The last write, or the last writes to different pieces of one whole.
  SmallVector<size_t, 1> writers;
  Attribute whole;
  /// What those writers follow, and the steps that have read since.
  SmallVector<size_t, 1> before, readers;
};

class Orderer {
public:
  Orderer(ArrayRef<Step> steps, double budget)
      : steps(steps), budget(budget), needs(steps.size()),
        neededBy(steps.size()), missing(steps.size()), isDone(steps.size()),
        isWaiting(steps.size()) {}
  std::vector<SmallVector<size_t, 1>> run();

private:
  void findNeeds();
  void noteReady(size_t step);
  void hold(size_t step, int change);
  SmallVector<size_t, 1> collectBatch(size_t step);
  void emit(size_t step);
  void demand(size_t step);

  ArrayRef<Step> steps;
  double budget;
  std::vector<SmallVector<size_t, 2>> needs, neededBy;
  /// How many of its needs each step still lacks.
  std::vector<size_t> missing;
  std::vector<bool> isDone, isWaiting;
  /// The steps of each kind that lack nothing.
  DenseMap<size_t, std::set<size_t>> ready;
  /// How many waiting steps read each buffer, and the bytes of those buffers.
  DenseMap<Value, int> holders;
  double heldBytes = 0;
  std::vector<SmallVector<size_t, 1>> groups;
};
} // namespace

void Orderer::findNeeds() {
  DenseMap<Value, History> histories;
  for (auto [number, step] : llvm::enumerate(steps)) {
    Attribute whole = step.op->getAttr(kernel::kWholeAttr);
    for (const Step::Access &access : step.accesses) {
      History &history = histories[access.buffer];
      if (!access.isWrite) {
        needs[number].append(history.writers);
        history.readers.push_back(number);
        continue;
      }
      if (!whole || whole != history.whole || !history.readers.empty()) {
        history.before = std::exchange(history.writers, {});
        history.before.append(std::exchange(history.readers, {}));
        history.whole = whole;
      }
      needs[number].append(history.before);
      history.writers.push_back(number);
    }
    missing[number] = needs[number].size();
    for (size_t need : needs[number])
      neededBy[need].push_back(number);
    noteReady(number);
  }
}

void Orderer::noteReady(size_t step) {
  if (std::optional<size_t> kind = steps[step].kind; kind && missing[step] == 0)
    ready[*kind].insert(step);
}

/// `change` is 1 as the step starts to wait, and -1 as it stops.
void Orderer::hold(size_t step, int change) {
  isWaiting[step] = change > 0;
  for (const Step::Access &access : steps[step].accesses) {
    if (access.isWrite)
      continue;
    int &count = holders[access.buffer];
    if (count == 0 || count + change == 0)
      heldBytes += change * access.bytes;
    count += change;
  }
}

SmallVector<size_t, 1> Orderer::collectBatch(size_t step) {
  SmallVector<size_t, 1> batch = {step};
  std::optional<size_t> kind = steps[step].kind;
  if (!kind)
    return batch;
  double bytes = 0;
  for (size_t other : ready[*kind]) {
    if (other == step)
      continue;
    // A step that is next anyway does not run early, and the pieces of a whole
    // share memory that is alive already.
    if (other != step + batch.size() &&
        !steps[other].op->hasAttr(kernel::kWholeAttr))
      for (const Step::Access &access : steps[other].accesses)
        bytes += access.isWrite ? access.bytes : 0;
    if (bytes > budget)
      break;
    batch.push_back(other);
  }
  if (batch.size() < steps[step].fewest)
    batch.truncate(1);
  llvm::sort(batch);
  return batch;
}

void Orderer::emit(size_t step) {
  for (size_t member : groups.emplace_back(collectBatch(step))) {
    isDone[member] = true;
    if (std::optional<size_t> kind = steps[member].kind)
      ready[*kind].erase(member);
    if (isWaiting[member])
      hold(member, -1);
    for (size_t follower : neededBy[member]) {
      missing[follower] -= 1;
      noteReady(follower);
    }
  }
}

/// Runs `step`, after all that it needs, directly or not, in their old order.
void Orderer::demand(size_t step) {
  llvm::SetVector<size_t> lacking;
  lacking.insert(step);
  for (size_t next = 0; next < lacking.size(); ++next)
    if (missing[lacking[next]] > 0)
      for (size_t need : needs[lacking[next]])
        if (!isDone[need])
          lacking.insert(need);
  auto sorted = lacking.takeVector();
  llvm::sort(sorted);
  for (size_t each : sorted)
    if (!isDone[each])
      emit(each);
}

std::vector<SmallVector<size_t, 1>> Orderer::run() {
  findNeeds();
  std::deque<size_t> waiting;
  auto releaseOldest = [&] {
    demand(waiting.front());
    waiting.pop_front();
  };
  for (size_t step : llvm::seq(steps.size())) {
    if (isDone[step])
      continue;
    if (!steps[step].kind) {
      demand(step);
      continue;
    }
    hold(step, 1);
    waiting.push_back(step);
    while (heldBytes > budget && !waiting.empty())
      releaseOldest();
  }
  while (!waiting.empty())
    releaseOldest();
  return std::move(groups);
}

std::vector<SmallVector<size_t, 1>> orderSteps(ArrayRef<Step> steps,
                                               double budget) {
  return Orderer(steps, budget).run();
}

} // namespace frit
