// An open device and its queue.
//
// Work is submitted and waited for under one lock. Only a call that can be
// interrupted gives the lock up meanwhile, and enter() waits for its work. So
// while a thread has entered, the device is idle and anything may be destroyed.

#ifndef FRIT_RUNTIME_VULKAN_CONTEXT_H
#define FRIT_RUNTIME_VULKAN_CONTEXT_H

#include "runtime/Interruption.h"
#include "runtime/vulkan/Adapter.h"

#include <mutex>

namespace frit::runtime::vulkan {

class Context {
public:
  explicit Context(Adapter adapter) : adapter(std::move(adapter)) {}

  /// Takes the lock, and waits until the device is idle.
  std::unique_lock<std::mutex> enter();
  /// Whether work may be running. It needs the lock.
  bool isBusy() const { return running != 0; }

  /// Opens the device the first time. Fails from when the device is lost.
  Status makeReady();

  /// Runs `commands` and waits for them. With an `interruption`, other threads
  /// may enter meanwhile, and the device may be busy on return.
  Status submit(VkCommandBuffer commands, Interruption *interruption = nullptr);

  const Adapter adapter;
  /// Guards this, and every object of the device's.
  std::mutex mutex;

  VkDevice device = VK_NULL_HANDLE;
  Owned<VkCommandPool, vkDestroyCommandPool> commandPool;
  Owned<VkPipelineCache, vkDestroyPipelineCache> pipelineCache;

private:
  Status open();
  Status finish();
  void markLost();

  VkQueue queue = VK_NULL_HANDLE;
  Owned<VkFence, vkDestroyFence> fence;
  /// How many submissions there were, and the number of the one that has not
  /// been waited for, or 0.
  uint64_t submissions = 0, running = 0;
  bool opened = false;
  Status health;
};

/// A command buffer. It sees all earlier work, and the host sees its writes.
class Commands {
public:
  explicit Commands(Context &context) : context(context) {}
  Commands(const Commands &) = delete;
  ~Commands();

  /// Drops what was recorded before.
  Status begin();
  Status end();

  /// Makes later kernels wait for earlier ones, and see what they wrote.
  void separateKernels();

  operator VkCommandBuffer() const { return buffer; }

private:
  void barrier(VkPipelineStageFlags fromStages, VkAccessFlags writes,
               VkPipelineStageFlags toStages, VkAccessFlags accesses);

  Context &context;
  VkCommandBuffer buffer = VK_NULL_HANDLE;
};

} // namespace frit::runtime::vulkan

#endif // FRIT_RUNTIME_VULKAN_CONTEXT_H
