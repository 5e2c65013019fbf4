// Replay the calls that repeat.
//
// Launching a graph takes the host less time than launching even one kernel,
// but making it takes as long as several calls. So a call gets a graph once it
// has come a few times on one stream, with the same sizes, scalars and
// addresses.

#ifndef FRIT_RUNTIME_CUDA_GRAPHS_H
#define FRIT_RUNTIME_CUDA_GRAPHS_H

#include "runtime/Device.h"
#include "runtime/cuda/Driver.h"

#include <list>
#include <mutex>

namespace frit::runtime::cuda {

/// Chains kernels node by node. Capturing a stream would be less code, but
/// would fail any other thread that waits for the device meanwhile.
class GraphWriter {
public:
  /// Takes what cuLaunchKernelEx would.
  Status add(const LaunchConfig &config, Function function, void **parameters);
  Status finish(GraphExec &replay);

private:
  Owned<Graph> graph{driver.graphDestroy};
  GraphNode last = nullptr;
};

/// Remembers the latest calls. It needs their context to be current.
class GraphCache {
  struct Call {
    uint64_t hash = 0;
    /// All that the driver is told, so equal keys mean equal work.
    std::vector<uint64_t> key;
    size_t launches = 0;
    unsigned sightings = 0;
    Owned<GraphExec> graph{driver.graphExecDestroy};
  };

public:
  /// The sighting at which a call gets its graph.
  static constexpr unsigned kPatience = 8;
  /// The bounds on what is remembered, since a graph holds device memory.
  static constexpr size_t kMaxCalls = 256, kMaxLaunches = 4096;

  static bool admits(std::span<const Launch> launches) {
    return launches.size() <= kMaxLaunches;
  }

  /// Counts a call, and has its graph to itself for a scope: the driver does
  /// not let threads share one.
  class Lease {
  public:
    Lease(GraphCache &cache, std::span<const Launch> launches, Stream stream);
    Lease(const Lease &) = delete;
    ~Lease();

    bool isDue() const { return held.front().sightings == kPatience; }
    /// Null until the caller has set it.
    GraphExec &getGraph() { return held.front().graph.handle; }

  private:
    GraphCache &cache;
    /// A node moves between this list and the cache's, which allocates nothing.
    std::list<Call> held;
  };

  /// For when no call is under way.
  void clear() { calls.clear(); }

private:
  std::mutex mutex;
  /// The latest first, and the sum of their launches.
  std::list<Call> calls;
  size_t launches = 0;
};

} // namespace frit::runtime::cuda

#endif // FRIT_RUNTIME_CUDA_GRAPHS_H
