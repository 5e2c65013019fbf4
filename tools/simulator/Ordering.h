// Which accesses to shared memory are ordered: happens-before, by vector
// clocks.
//
// A warp's time goes up whenever one of its threads arrives at a barrier. The
// thread leaves its time there, with all the times that it knows, and a thread
// that waits at the barrier learns them. Each access is recorded with its time,
// and races with any other whose thread has not learnt that time.
//
//   thread 0, time 1   st.shared [x]   records (thread 0, time 1) at x
//   thread 0           bar.sync        the barrier knows thread 0 up to 1
//   thread 40          bar.sync        thread 40 knows thread 0 up to 1
//   thread 40          ld.shared [x]   ordered; without either barrier, a race
//
// An asynchronous access is ordered after what its thread knew at its start. It
// is ordered before nothing until its Completion has a time, which only a wait
// gives it. So the data may move at once, and a missing wait is found whichever
// warp the simulator runs first.

#ifndef FRIT_TOOLS_SIMULATOR_ORDERING_H
#define FRIT_TOOLS_SIMULATOR_ORDERING_H

#include "llvm/ADT/SmallVector.h"

#include <cstdint>
#include <optional>
#include <vector>

namespace frit::simulator {

constexpr unsigned kWarpSize = 32;

/// A set of a warp's lanes, one bit each.
using Mask = uint32_t;
constexpr Mask kAllLanes = UINT32_MAX;

/// The lanes of a mask, for a loop.
struct Lanes {
  unsigned operator*() const { return __builtin_ctz(mask); }
  void operator++() { mask &= mask - 1; }
  bool operator==(const Lanes &) const = default;
  Lanes begin() const { return *this; }
  Lanes end() const { return {0}; }

  Mask mask;
};

using Time = uint32_t;
constexpr Time kNever = UINT32_MAX;

/// What has a time: each thread of a cluster, warp by warp, and after them each
/// mbarrier, whose time is the number of its completed phases.
using Agent = uint32_t;

/// How much of one agent's past is known.
struct Known {
  Time seen = 0;
  /// Up to here, a `fence.proxy.async` has also made the agent's stores visible
  /// to TMA and wgmma.
  Time fenced = 0;
};

class Clock {
public:
  Known operator[](Agent agent) const {
    return agent < times.size() ? times[agent] : Known();
  }
  void learn(Agent agent, Known known);
  void join(const Clock &other);
  void fence();

private:
  std::vector<Known> times;
};

/// What one thread knows. The lanes of a warp share a clock, so what a thread
/// knows of itself is kept apart.
struct Viewpoint {
  Known operator[](Agent agent) const;

  const Clock &clock;
  Agent self = kNever;
  Time lastFence = 0;
};

/// The end of asynchronous accesses. It is known to whoever knows the `time` of
/// any of the agents `first + lane`.
struct Completion {
  Agent first = 0;
  Mask lanes = 1;
  Time time = kNever;
};

/// What makes an access.
enum class Unit : uint8_t { Thread, CpAsync, Tma, Wgmma };

struct Access {
  bool isInAsyncProxy() const {
    return unit == Unit::Tma || unit == Unit::Wgmma;
  }

  Unit unit;
  bool isWrite;
  /// Which bytes of a 16-byte chunk, one bit each.
  uint16_t bytes;
  /// The threads `first + lane` made or started the access.
  Agent first;
  Mask lanes;
  /// A thread's time; for the other units, the index of a Completion.
  uint32_t when;
  uint32_t instruction;
};

/// An earlier access that is not ordered before the present one.
struct Race {
  Access earlier;
  Agent thread;
  uint64_t offset;
  /// Whether all that lacks is a `fence.proxy.async`.
  bool lacksFence;
};

/// The accesses to one block's shared memory with which a later one may race.
class History {
public:
  static constexpr unsigned kChunkBytes = 16;

  History(uint64_t bytes, const std::vector<Completion> &completions)
      : chunks((bytes + kChunkBytes - 1) / kChunkBytes),
        completions(completions) {}

  /// The access is one thread's, and lies within a chunk.
  std::optional<Race> record(Access access, uint64_t offset, unsigned bytes,
                             const Viewpoint &view);

  /// An access that may still be under way when the block ends, given all that
  /// its threads knew as they ended.
  std::optional<Race> findUnfinished(const Clock &atEnd) const;

private:
  struct Chunk {
    llvm::SmallVector<Access, 1> writes, reads;
  };

  std::optional<Agent> findUnordered(const Access &earlier,
                                     const Viewpoint &view,
                                     Time Known::*part) const;

  std::vector<Chunk> chunks;
  const std::vector<Completion> &completions;
};

} // namespace frit::simulator

#endif // FRIT_TOOLS_SIMULATOR_ORDERING_H
