// Lend memory to calls.
//
// A call has a workspace to itself while it is being issued. On a device with
// streams its kernels use the workspace for longer, so only a later call on the
// same queue may have it next. All instances on a device share one pool, unless
// they have an allocator of their own.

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
  /// Who needed it to be this large.
  std::weak_ptr<const void> user;
};

class WorkspacePool : public std::enable_shared_from_this<WorkspacePool> {
public:
  /// A borrowed workspace, which goes back at the end of the scope.
  class Lease {
  public:
    explicit Lease(WorkspacePool &pool) : pool(pool) {}
    Lease(const Lease &) = delete;
    ~Lease();

    /// Borrows one of at least `bytes` for work on `stream`, which is `queue`.
    Status acquire(void *stream, Queue queue, uint64_t bytes,
                   const std::weak_ptr<const void> &user);

    Workspace *operator->() { return &held.front(); }

  private:
    WorkspacePool &pool;
    /// A node moves between this list and the pool's, which allocates nothing.
    std::list<Workspace> held;
  };

  explicit WorkspacePool(const Heap &heap) : heap(heap) {}

  /// Frees the idle workspaces whose users are gone.
  void trim();
  /// Frees all, even those of graphs. No call may be in progress.
  void clear();

  /// Keep other threads out, as a fork needs.
  void lock() { mutex.lock(); }
  void unlock() { mutex.unlock(); }

private:
  void take(Queue queue, uint64_t bytes, std::list<Workspace> &to);
  Status tieToGraph(void *stream, Queue queue);

  Heap heap;
  std::mutex mutex;
  /// The most recently used come first.
  std::list<Workspace> idle;
  /// Those that a graph refers to. They last as long as it does.
  std::list<Workspace> captured;
};

} // namespace frit::runtime

#endif // FRIT_RUNTIME_WORKSPACEPOOL_H
