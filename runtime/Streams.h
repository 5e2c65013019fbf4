// What a back end adds if its calls return before their work is done.
//
// Work then goes on a stream, which runs it in order. While a stream is being
// captured, its work goes into a graph instead, which the caller may launch any
// number of times, on any stream.

#ifndef FRIT_RUNTIME_STREAMS_H
#define FRIT_RUNTIME_STREAMS_H

#include "runtime/Status.h"

#include <cstdint>
#include <memory>

namespace frit::runtime {

/// Work that a device runs in order. Calls on one queue can share a workspace.
struct Queue {
  uint64_t id = 0;
  /// Non-zero while the work goes into a graph.
  uint64_t capture = 0;

  bool operator==(const Queue &) const = default;
};

/// A point in the work of a stream.
class Fence {
public:
  virtual ~Fence() = default;
  /// Whether the work before it has ended, and cannot be launched again.
  virtual bool isPassed() const = 0;
};

class Streams {
public:
  virtual ~Streams() = default;

  virtual Status identify(void *stream, Queue &queue) = 0;
  virtual Status synchronize(void *stream) = 0;
  /// Makes later work on `stream` wait for the work that `earlier` has so far.
  virtual Status follow(void *stream, void *earlier) = 0;
  virtual Status createFence(void *stream, std::unique_ptr<Fence> &fence) = 0;

  /// Keeps `object` as long as the graph that `stream` is being captured in.
  virtual Status retain(void *stream, std::shared_ptr<const void> object) = 0;
  /// Drops what was kept for graphs that are gone. That may wait for the
  /// device.
  virtual void collect() = 0;

  /// Host memory that kernels reach at the same address. It is never freed, and
  /// stays readable if the device fails.
  virtual Status allocateMapped(uint64_t bytes, void *&memory) = 0;
};

} // namespace frit::runtime

#endif // FRIT_RUNTIME_STREAMS_H
