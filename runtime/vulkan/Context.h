// An open device and its queue.
//
// Work is submitted and waited for in one step, under one lock. So while a
// thread holds the lock, the device is idle and anything may be destroyed.

#ifndef FRIT_RUNTIME_VULKAN_CONTEXT_H
#define FRIT_RUNTIME_VULKAN_CONTEXT_H

#include "runtime/vulkan/Adapter.h"

#include <mutex>

namespace frit::runtime::vulkan {

class Context {
public:
  explicit Context(Adapter adapter) : adapter(std::move(adapter)) {}

  /// Opens the device the first time. Fails from when the device is lost.
  Status makeReady();

  /// Runs `commands` and waits for them.
  Status submit(VkCommandBuffer commands);

  const Adapter adapter;
  /// Guards this, and every object of the device's.
  std::mutex mutex;

  VkDevice device = VK_NULL_HANDLE;
  Owned<VkCommandPool, vkDestroyCommandPool> commandPool;
  Owned<VkPipelineCache, vkDestroyPipelineCache> pipelineCache;

private:
  Status open();

  VkQueue queue = VK_NULL_HANDLE;
  Owned<VkFence, vkDestroyFence> fence;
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
