// Which accesses to memory are ordered: happens-before, by vector clocks.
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
// warp the simulator runs first. Nothing orders the accesses of two clusters.

#ifndef FRIT_TOOLS_SIMULATOR_ORDERING_H
#define FRIT_TOOLS_SIMULATOR_ORDERING_H

#include "llvm/ADT/SmallVector.h"

#include <cstdint>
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

/// The end of asynchronous accesses. It is known to whoever knows the `time` of
/// any of the agents `first + lane`.
struct Completion {
  Agent first = 0;
  Mask lanes = 1;
  Time time = kNever;
};

/// What makes an access. A load with `.nc` goes by a cache that sees no store.
enum class Unit : uint8_t {
  Thread,
  ReadOnlyCache,
  Atomic,
  CpAsync,
  Tma,
  Wgmma
};

struct Access {
  bool isAsync() const { return unit == Unit::CpAsync || isInAsyncProxy(); }
  bool isInAsyncProxy() const {
    return unit == Unit::Tma || unit == Unit::Wgmma;
  }

  Unit unit;
  bool isWrite;
  /// Which bytes of a chunk, one bit each.
  uint16_t bytes;
  /// The threads `first + lane` of a cluster made or started the access.
  uint32_t cluster;
  Agent first;
  Mask lanes;
  /// The threads' time; if it is asynchronous, the index of its Completion.
  uint32_t when;
  uint32_t instruction;
};

/// What one thread knows. The lanes of a warp share a clock, so what a thread
/// knows of itself is kept apart.
struct Viewpoint {
  Known operator[](Agent agent) const;
  /// Those of the access's lanes whose part of it is not known to be over.
  Mask findUnordered(const Access &earlier,
                     Time Known::*part = &Known::seen) const;

  uint32_t cluster;
  const std::vector<Completion> &completions;
  const Clock &clock;
  Agent self = kNever;
  Time lastFence = 0;
};

/// An earlier access that is not ordered before the present one.
struct Race {
  explicit operator bool() const { return earlier; }

  const Access *earlier = nullptr;
  Mask lanes = 0;
  /// Whether all that lacks is a `fence.proxy.async`.
  bool lacksFence = false;
};

/// The accesses to 16 aligned bytes with which a later one may race.
class Chunk {
public:
  static constexpr unsigned kBytes = 16;

  /// The access is one thread's. If it races, it is not recorded.
  Race record(const Access &access, const Viewpoint &view);
  /// An access that may still be under way, for all that `view` knows.
  Race findUnfinished(const Viewpoint &view) const;

private:
  llvm::SmallVector<Access, 1> writes, reads;
};

} // namespace frit::simulator

#endif // FRIT_TOOLS_SIMULATOR_ORDERING_H
