// Combines the segments in one chunk of a sequence that is sorted by
// destination.

#include "passes/schedule/scatter/ChunkWalk.h"

#include "passes/schedule/emit/Arithmetic.h"

using namespace mlir;

namespace frit {

Access Carries::locateTotal(const Scatter &scatter, IndexExpr slot,
                            const Point &vector,
                            const Conditions &conditions) const {
  Access total = {totals.buffer,
                  totals.address + slot * scatter.width +
                      scatter.getColumn(vector),
                  conditions};
  total.conditions.append(vector.getBounds(scatter.columns));
  return total;
}

namespace {
struct ChunkWalk {
  /// What is loaded for one entry.
  struct Entry {
    /// Whether the next entry is of the same segment.
    Value continues;
    IndexExpr destination;
    /// Where the segment's total goes to the destination, and where it is the
    /// chunk's first carry.
    Conditions isApplied, isCarried;
    /// The elements of the destination are read early only on a GPU.
    Values updates, olds;
  };

  void run(int64_t length);
  Value getDestination(IndexExpr i);
  Value findCrossing(IndexExpr i);
  Entry load(IndexExpr i);
  void applyTotals(const Entry &entry, const Values &totals);
  void leaveCarry(int64_t edge, const Values &totals,
                  const Conditions &conditions);
  void finish(Value tail, const Values &totals);

  Evaluator &evaluator;
  Emitter &e;
  const Scatter &scatter;
  const Walker &walker;
  const SegmentedEntries &entries;
  Type totalType;
  const std::optional<Carries> &carries;
  /// The destination of the segment that crosses the first edge.
  Value head = {};
  Values identities = {};
};
} // namespace

/// An entry outside the sequence is dropped.
Value ChunkWalk::getDestination(IndexExpr i) {
  Value destination = entries.getDestination(min(max(i, 0), entries.count - 1));
  Value exists = e.test({i, entries.count - 1 - i});
  if (!exists)
    return destination;
  return select(e, exists, destination,
                e.index(scatter.destinations, destination.getType()));
}

/// The destination of the segment that crosses the edge before entry `i`. If
/// there is none, it is that of a dropped entry.
Value ChunkWalk::findCrossing(IndexExpr i) {
  Value after = getDestination(i);
  Value none = e.index(scatter.destinations, after.getType());
  if (!carries)
    return none;
  return select(e, isEqual(e, getDestination(i - 1), after), after, none);
}

ChunkWalk::Entry ChunkWalk::load(IndexExpr i) {
  Value own = getDestination(i);
  Value continues = isEqual(e, own, getDestination(i + 1));
  IndexExpr destination = e.name(own, scatter.destinations + 1);
  IndexExpr ends = -1 - holds(e, continues);
  IndexExpr isKept = scatter.destinations - 1 - destination;
  IndexExpr isHead = holds(e, isEqual(e, own, head));
  Entry entry = {continues,
                 destination,
                 {ends, isKept, -1 - isHead},
                 {ends, isKept, isHead},
                 entries.getUpdates(i, destination),
                 {}};
  if (!e.target.isGpu() || !scatter.store.combiner)
    return entry;
  for (const Point &vector : walker.vectors) {
    Access old = scatter.locate(evaluator, vector, destination);
    old.conditions.append(entry.isApplied);
    entry.olds.push_back(e.read(old));
  }
  return entry;
}

void ChunkWalk::applyTotals(const Entry &entry, const Values &totals) {
  for (auto [k, vector] : llvm::enumerate(walker.vectors)) {
    Access place = scatter.locate(evaluator, vector, entry.destination);
    Value value = totals[k];
    if (scatter.store.combiner)
      value = scatter.apply(
          e, entry.olds.empty() ? e.read(place) : entry.olds[k], value);
    e.write(value, place);
  }
}

void ChunkWalk::leaveCarry(int64_t edge, const Values &totals,
                           const Conditions &conditions) {
  e.when(conditions, [&] {
    for (auto [vector, total] : llvm::zip_equal(walker.vectors, totals))
      e.write(total, carries->locateTotal(scatter, 2 * walker.chunk + edge,
                                          vector, {}));
  });
}

/// `totals` are those of the segment that crosses the last edge, to `tail`.
void ChunkWalk::finish(Value tail, const Values &totals) {
  IndexExpr hasTail =
      holds(e, isBelow(e, tail, e.index(scatter.destinations, tail.getType())));
  leaveCarry(1, totals, {hasTail});
  // A segment that crosses both edges has all of its total at the last.
  leaveCarry(0, identities, {hasTail, holds(e, isEqual(e, head, tail))});

  // Of the walkers of one chunk, that of the first column names its carries.
  IndexExpr column = getFirstLane(e, scatter.getColumn(walker.vectors[0]));
  Value buffer = carries->destinations.buffer;
  IndexExpr slot = carries->destinations.address + 2 * walker.chunk;
  Type word = cast<kernel::BufferType>(buffer.getType()).getElementType();
  e.write(e.convert(head, word), {buffer, slot, {-column}});
  e.write(e.convert(tail, word), {buffer, slot + 1, {-column}});
}

void ChunkWalk::run(int64_t length) {
  // A GPU starts the loads of several entries before it needs the first.
  int64_t group = e.target.isGpu() ? 4 : 1;
  IndexExpr first = walker.chunk * length;
  head = findCrossing(first);
  Value tail = findCrossing(first + length);
  for (const Point &vector : walker.vectors)
    identities.push_back(scatter.getIdentity(
        e, totalType, e.countLanes(scatter.getColumn(vector))));

  auto walkGroup = [&](IndexExpr number, Values totals) {
    auto loaded = llvm::map_to_vector<4>(llvm::seq(group), [&](int64_t k) {
      return load(first + number * group + k);
    });
    for (const Entry &entry : loaded) {
      for (auto [total, update] : llvm::zip_equal(totals, entry.updates))
        total = scatter.combine(e, total, e.convert(update, totalType));
      e.when(entry.isApplied, [&] { applyTotals(entry, totals); });
      if (carries)
        leaveCarry(0, totals, entry.isCarried);
      totals = select(e, entry.continues, totals, identities);
    }
    return totals;
  };
  Values totals = e.loop(ceilDiv(min(entries.count - first, length), group),
                         identities, walkGroup);
  if (carries)
    finish(tail, totals);
}

void walkChunk(Evaluator &evaluator, const Scatter &scatter,
               const Walker &walker, const SegmentedEntries &entries,
               int64_t length, Type totalType,
               const std::optional<Carries> &carries) {
  ChunkWalk{evaluator, evaluator.emitter, scatter, walker,
            entries,   totalType,         carries}
      .run(length);
}

} // namespace frit
