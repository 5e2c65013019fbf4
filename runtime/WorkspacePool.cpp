// Lend memory to calls.
//
// Workspaces grow to the largest call that they have served.

#include "runtime/WorkspacePool.h"

#include <algorithm>

using namespace frit::runtime;

/// Bounds the memory that is left behind by streams that have ended.
constexpr size_t kMaxIdle = 64;

Status WorkspacePool::Lease::acquire(void *stream, uint64_t bytes) {
  Queue queue;
  FRIT_TRY(pool.heap.device->identify(stream, queue));

  std::list<Workspace> evicted;
  {
    std::scoped_lock lock(pool.mutex);
    std::list<Workspace> &from = queue.capture ? pool.captured : pool.idle;
    auto found = std::ranges::find_if(from, [&](const Workspace &workspace) {
      // Growing would free memory that the graph refers to.
      return workspace.queue == queue &&
             (!queue.capture || workspace.memory.getSize() >= bytes);
    });
    if (found != from.end())
      held.splice(held.end(), from, found);
    else if (pool.idle.size() >= kMaxIdle)
      evicted.splice(evicted.end(), pool.idle, std::prev(pool.idle.end()));
  }
  if (held.empty())
    held.emplace_back().queue = queue;

  Memory &memory = held.front().memory;
  uint64_t size = memory.getSize();
  if (size >= bytes)
    return {};
  // Leave room, or sizes that creep up would allocate at every call.
  if (uint64_t roomy = size + size / 2;
      roomy > bytes && memory.allocate(pool.heap, roomy).ok())
    return {};
  return memory.allocate(pool.heap, bytes);
}

WorkspacePool::Lease::~Lease() {
  if (held.empty())
    return;
  std::scoped_lock lock(pool.mutex);
  std::list<Workspace> &to =
      held.front().queue.capture ? pool.captured : pool.idle;
  to.splice(to.begin(), held);
}
