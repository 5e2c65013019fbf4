// Lend memory to calls.
//
// A call has a workspace to itself while it is being issued. On an asynchronous
// device its kernels use the workspace for longer, so only a later call on the
// same queue may have it next.

#ifndef FRIT_RUNTIME_WORKSPACEPOOL_H
#define FRIT_RUNTIME_WORKSPACEPOOL_H

#include "runtime/Memory.h"

#include <list>
#include <mutex>

namespace frit::runtime {

struct Workspace {
  Queue queue;
  Memory memory;
  /// The status word of a call that waits for its kernels; empty until needed.
  Memory status;
};

class WorkspacePool {
public:
  /// A borrowed workspace, which goes back at the end of the scope.
  class Lease {
  public:
    explicit Lease(WorkspacePool &pool) : pool(pool) {}
    Lease(const Lease &) = delete;
    ~Lease();

    /// Borrows one of at least `bytes` for work on `stream`.
    Status acquire(void *stream, uint64_t bytes);

    Workspace *operator->() { return &held.front(); }

  private:
    WorkspacePool &pool;
    /// A node moves between this list and the pool's, which allocates nothing.
    std::list<Workspace> held;
  };

  explicit WorkspacePool(const Heap &heap) : heap(heap) {}

private:
  Heap heap;
  std::mutex mutex;
  /// The most recently used come first.
  std::list<Workspace> idle;
  /// Those that a graph refers to. They last as long as the pool.
  std::list<Workspace> captured;
};

} // namespace frit::runtime

#endif // FRIT_RUNTIME_WORKSPACEPOOL_H
