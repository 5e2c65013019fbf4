// Vector clocks, and the search for races in a chunk's history.

#include "tools/simulator/Ordering.h"

#include "llvm/ADT/STLExtras.h"

namespace frit::simulator {

static Known getLater(Known a, Known b) {
  return {std::max(a.seen, b.seen), std::max(a.fenced, b.fenced)};
}

void Clock::learn(Agent agent, Known known) {
  if (agent >= times.size())
    times.resize(agent + 1);
  times[agent] = getLater(times[agent], known);
}

void Clock::join(const Clock &other) {
  if (times.size() < other.times.size())
    times.resize(other.times.size());
  for (size_t agent = 0; agent < other.times.size(); ++agent)
    times[agent] = getLater(times[agent], other.times[agent]);
}

void Clock::fence() {
  for (Known &known : times)
    known.fenced = known.seen;
}

Known Viewpoint::operator[](Agent agent) const {
  if (agent != self)
    return clock[agent];
  return getLater(clock[agent], {kNever - 1, lastFence});
}

Mask Viewpoint::findUnordered(const Access &earlier, Time Known::*part) const {
  if (earlier.cluster != cluster)
    return earlier.lanes;
  if (earlier.isAsync()) {
    const Completion &end = completions[earlier.when];
    for (unsigned lane : Lanes{end.lanes})
      if ((*this)[end.first + lane].*part >= end.time)
        return 0;
    return earlier.lanes;
  }
  Mask unordered = 0;
  for (unsigned lane : Lanes{earlier.lanes})
    unordered |= Mask((*this)[earlier.first + lane].*part < earlier.when)
                 << lane;
  return unordered;
}

/// Whatever is ordered after a thread's read is ordered after its earlier reads
/// of those bytes too, so these are forgotten.
static void addRead(llvm::SmallVectorImpl<Access> &reads, const Access &read) {
  bool isAdded = false, hasEmpty = false;
  for (Access &other : reads) {
    // Whatever would race with this read races with an earlier cluster's too.
    isAdded |= other.cluster != read.cluster && !(read.bytes & ~other.bytes);
    if (other.first != read.first || other.cluster != read.cluster ||
        other.unit != read.unit || (other.bytes & ~read.bytes))
      continue;
    if (other.bytes == read.bytes && other.when == read.when &&
        other.instruction == read.instruction) {
      other.lanes |= read.lanes;
      isAdded = true;
    } else {
      other.lanes &= ~read.lanes;
      hasEmpty |= other.lanes == 0;
    }
  }
  if (hasEmpty)
    llvm::erase_if(reads, [](const Access &other) { return !other.lanes; });
  if (!isAdded)
    reads.push_back(read);
}

/// Whatever is ordered after a write is ordered after all that came before it.
static void forget(llvm::SmallVectorImpl<Access> &accesses, uint16_t bytes) {
  for (Access &access : accesses)
    access.bytes &= ~bytes;
  llvm::erase_if(accesses, [](const Access &access) { return !access.bytes; });
}

Race Chunk::record(const Access &access, const Viewpoint &view) {
  for (const Access &earlier : writes) {
    if (!(earlier.bytes & access.bytes))
      continue;
    if (access.unit == Unit::ReadOnlyCache)
      return {&earlier, earlier.lanes};
    if (Mask lanes = view.findUnordered(earlier))
      return {&earlier, lanes};
    if (access.isInAsyncProxy() && !earlier.isInAsyncProxy())
      if (Mask lanes = view.findUnordered(earlier, &Known::fenced))
        return {&earlier, lanes, /*lacksFence=*/true};
  }
  // Atomics need no order among themselves, just as reads need none. So they
  // are kept among the reads, but one of each kind is a race.
  bool isAtomic = access.unit == Unit::Atomic;
  if (!access.isWrite || isAtomic) {
    for (const Access &earlier : reads)
      if ((earlier.unit == Unit::Atomic) != isAtomic &&
          (earlier.bytes & access.bytes))
        if (Mask lanes = view.findUnordered(earlier))
          return {&earlier, lanes};
    addRead(reads, access);
    return {};
  }

  for (const Access &earlier : reads)
    if (earlier.bytes & access.bytes)
      if (Mask lanes = view.findUnordered(earlier))
        return {&earlier, lanes};
  forget(reads, access.bytes);
  forget(writes, access.bytes);
  writes.push_back(access);
  return {};
}

Race Chunk::findUnfinished(const Viewpoint &view) const {
  for (const auto *accesses : {&writes, &reads})
    for (const Access &access : *accesses)
      // A thread may end with its own cp.async under way.
      if (access.unit != Unit::CpAsync)
        if (Mask lanes = view.findUnordered(access))
          return {&access, lanes};
  return {};
}

} // namespace frit::simulator
