// Vector clocks, and the search for races in a block's history.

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

/// A thread whose part of `earlier` is not known to `view`.
std::optional<Agent> History::findUnordered(const Access &earlier,
                                            const Viewpoint &view,
                                            Time Known::*part) const {
  if (earlier.unit == Unit::Thread) {
    for (unsigned lane : Lanes{earlier.lanes})
      if (view[earlier.first + lane].*part < earlier.when)
        return earlier.first + lane;
    return std::nullopt;
  }
  const Completion &end = completions[earlier.when];
  for (unsigned lane : Lanes{end.lanes})
    if (view[end.first + lane].*part >= end.time)
      return std::nullopt;
  return earlier.first + *Lanes{earlier.lanes};
}

/// Whatever is ordered after a thread's read is ordered after its earlier reads
/// of those bytes too, so these are forgotten.
static void addRead(llvm::SmallVectorImpl<Access> &reads, const Access &read) {
  bool isAdded = false, hasEmpty = false;
  for (Access &other : reads) {
    if (other.first != read.first || other.unit != read.unit ||
        (other.bytes & ~read.bytes))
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

std::optional<Race> History::record(Access access, uint64_t offset,
                                    unsigned bytes, const Viewpoint &view) {
  Chunk &chunk = chunks[offset / kChunkBytes];
  access.bytes = ((1U << bytes) - 1) << offset % kChunkBytes;
  for (const Access &earlier : chunk.writes) {
    if (!(earlier.bytes & access.bytes))
      continue;
    if (std::optional<Agent> by = findUnordered(earlier, view, &Known::seen))
      return Race{earlier, *by, offset, /*lacksFence=*/false};
    if (access.isInAsyncProxy() && !earlier.isInAsyncProxy())
      if (auto by = findUnordered(earlier, view, &Known::fenced))
        return Race{earlier, *by, offset, /*lacksFence=*/true};
  }
  if (!access.isWrite) {
    addRead(chunk.reads, access);
    return std::nullopt;
  }

  for (const Access &earlier : chunk.reads)
    if (earlier.bytes & access.bytes)
      if (std::optional<Agent> by = findUnordered(earlier, view, &Known::seen))
        return Race{earlier, *by, offset, /*lacksFence=*/false};
  forget(chunk.reads, access.bytes);
  forget(chunk.writes, access.bytes);
  chunk.writes.push_back(access);
  return std::nullopt;
}

std::optional<Race> History::findUnfinished(const Clock &atEnd) const {
  for (auto [index, chunk] : llvm::enumerate(chunks))
    for (const auto *accesses : {&chunk.writes, &chunk.reads})
      for (const Access &access : *accesses)
        // A thread may end with its own cp.async under way.
        if (access.unit != Unit::CpAsync)
          if (auto by = findUnordered(access, {atEnd}, &Known::seen))
            return Race{access, *by, index * kChunkBytes, /*lacksFence=*/false};
  return std::nullopt;
}

} // namespace frit::simulator
