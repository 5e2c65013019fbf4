// Lend memory to calls.
//
// Workspaces grow to the largest call that they have served. Freeing may wait
// for the device, so it is done without the lock.

#include "runtime/WorkspacePool.h"

using namespace frit::runtime;

/// Bounds the memory that is left behind by streams that have ended.
constexpr size_t kMaxIdle = 64;

/// Whether `a` serves a call of `bytes` better than `b`: the smallest that is
/// large enough is best, and then the largest.
static bool fitsBetter(uint64_t a, uint64_t b, uint64_t bytes) {
  return b >= bytes ? a >= bytes && a < b : a > b;
}

/// Moves the best workspace of `queue` to `to`, if there is one.
void WorkspacePool::take(Queue queue, uint64_t bytes,
                         std::list<Workspace> &to) {
  std::list<Workspace> evicted;
  std::scoped_lock lock(mutex);
  std::list<Workspace> &from = queue.capture ? captured : idle;
  auto best = from.end();
  for (auto each = from.begin(); each != from.end(); ++each) {
    uint64_t size = each->memory.getSize();
    // Growing would free memory that the graph refers to.
    if (each->queue != queue || (queue.capture && size < bytes))
      continue;
    if (best == from.end() || fitsBetter(size, best->memory.getSize(), bytes))
      best = each;
  }
  if (best != from.end())
    to.splice(to.end(), from, best);
  else if (idle.size() >= kMaxIdle)
    evicted.splice(evicted.end(), idle, std::prev(idle.end()));
}

Status WorkspacePool::tieToGraph(void *stream, Queue queue) {
  auto release = [pool = shared_from_this(), queue](void *) {
    // With the lock, so that a caller's allocator is not used after clear().
    std::scoped_lock lock(pool->mutex);
    pool->captured.remove_if(
        [&](const Workspace &each) { return each.queue == queue; });
  };
  return heap.device->getStreams()->retain(stream, {nullptr, release});
}

Status WorkspacePool::Lease::acquire(void *stream, Queue queue, uint64_t bytes,
                                     const std::weak_ptr<const void> &user) {
  pool.take(queue, bytes, held);
  if (held.empty()) {
    if (queue.capture)
      FRIT_TRY(pool.tieToGraph(stream, queue));
    held.emplace_back().queue = queue;
  }

  Workspace &workspace = held.front();
  uint64_t size = workspace.memory.getSize();
  if (size < bytes || workspace.user.expired())
    workspace.user = user;
  if (size >= bytes)
    return {};
  // Leave room, or sizes that creep up would allocate at every call.
  if (uint64_t roomy = size + size / 2;
      roomy > bytes && workspace.memory.allocate(pool.heap, roomy).ok())
    return {};
  return workspace.memory.allocate(pool.heap, bytes);
}

WorkspacePool::Lease::~Lease() {
  if (held.empty())
    return;
  std::scoped_lock lock(pool.mutex);
  std::list<Workspace> &to =
      held.front().queue.capture ? pool.captured : pool.idle;
  to.splice(to.begin(), held);
}

void WorkspacePool::trim() {
  std::list<Workspace> unused;
  std::scoped_lock lock(mutex);
  for (auto next = idle.begin(); next != idle.end();)
    if (auto each = next++; each->user.expired())
      unused.splice(unused.end(), idle, each);
}

void WorkspacePool::clear() {
  std::scoped_lock lock(mutex);
  idle.clear();
  captured.clear();
}
