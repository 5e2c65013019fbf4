// An open device and its queue.

#include "runtime/vulkan/Context.h"

#include <tuple>

namespace frit::runtime::vulkan {

Status Context::open() {
  FRIT_TRY(adapter.createDevice(device));
  vkGetDeviceQueue(device, adapter.queueFamily, 0, &queue);
  VkCommandPoolCreateInfo pool{
      .sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
      .flags = VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT,
      .queueFamilyIndex = adapter.queueFamily};
  FRIT_TRY(commandPool.create(device, vkCreateCommandPool, pool,
                              "create a command pool"));
  FRIT_TRY(pipelineCache.create(
      device, vkCreatePipelineCache,
      VkPipelineCacheCreateInfo{VK_STRUCTURE_TYPE_PIPELINE_CACHE_CREATE_INFO},
      "create a pipeline cache"));
  return fence.create(device, vkCreateFence,
                      VkFenceCreateInfo{VK_STRUCTURE_TYPE_FENCE_CREATE_INFO},
                      "create a fence");
}

Status Context::makeReady() {
  if (!std::exchange(opened, true))
    health = open();
  return health;
}

std::unique_lock<std::mutex> Context::enter() {
  std::unique_lock lock(mutex);
  // A failure stays in `health`.
  if (isBusy())
    std::ignore = finish();
  return lock;
}

void Context::markLost() {
  health = error(FRIT_DEVICE_ERROR, "the Vulkan device '",
                 adapter.properties.deviceName,
                 "' was lost, and cannot be used again in this process");
}

Status Context::finish() {
  running = 0;
  VkResult result =
      vkWaitForFences(device, 1, fence.address(), VK_TRUE, UINT64_MAX);
  if (result == VK_SUCCESS)
    result = vkResetFences(device, 1, fence.address());
  // After a failed wait, nothing says that the device is idle.
  if (result != VK_SUCCESS)
    markLost();
  return check(result, "run commands");
}

Status Context::submit(VkCommandBuffer commands, Interruption *interruption) {
  constexpr uint64_t kPollNanoseconds = 30'000'000;
  VkSubmitInfo info{.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO,
                    .commandBufferCount = 1,
                    .pCommandBuffers = &commands};
  if (VkResult result = vkQueueSubmit(queue, 1, &info, fence)) {
    if (result == VK_ERROR_DEVICE_LOST)
      markLost();
    return check(result, "run commands");
  }
  uint64_t own = running = ++submissions;
  while (interruption && vkWaitForFences(device, 1, fence.address(), VK_TRUE,
                                         kPollNanoseconds) == VK_TIMEOUT) {
    mutex.unlock();
    bool stopped = interruption->poll();
    mutex.lock();
    if (stopped)
      return interruption->getStatus();
    if (running != own)
      return health;
  }
  return finish();
}

constexpr VkPipelineStageFlags kWorkStages =
    VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT | VK_PIPELINE_STAGE_TRANSFER_BIT;
constexpr VkAccessFlags kWorkWrites =
    VK_ACCESS_SHADER_WRITE_BIT | VK_ACCESS_TRANSFER_WRITE_BIT;
constexpr VkAccessFlags kWorkReads =
    VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_TRANSFER_READ_BIT;

Commands::~Commands() {
  if (buffer)
    vkFreeCommandBuffers(context.device, context.commandPool, 1, &buffer);
}

void Commands::barrier(VkPipelineStageFlags fromStages, VkAccessFlags writes,
                       VkPipelineStageFlags toStages, VkAccessFlags accesses) {
  VkMemoryBarrier memory{.sType = VK_STRUCTURE_TYPE_MEMORY_BARRIER,
                         .srcAccessMask = writes,
                         .dstAccessMask = accesses};
  vkCmdPipelineBarrier(buffer, fromStages, toStages, 0, 1, &memory, 0, nullptr,
                       0, nullptr);
}

Status Commands::begin() {
  VkCommandBufferAllocateInfo allocation{
      .sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
      .commandPool = context.commandPool,
      .level = VK_COMMAND_BUFFER_LEVEL_PRIMARY,
      .commandBufferCount = 1};
  FRIT_TRY(check(
      buffer ? vkResetCommandBuffer(buffer, 0)
             : vkAllocateCommandBuffers(context.device, &allocation, &buffer),
      "make a command buffer"));
  VkCommandBufferBeginInfo info{VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO};
  FRIT_TRY(check(vkBeginCommandBuffer(buffer, &info), "record commands"));
  barrier(kWorkStages, kWorkWrites, kWorkStages, kWorkReads | kWorkWrites);
  return {};
}

Status Commands::end() {
  barrier(kWorkStages, kWorkWrites, VK_PIPELINE_STAGE_HOST_BIT,
          VK_ACCESS_HOST_READ_BIT | VK_ACCESS_HOST_WRITE_BIT);
  return check(vkEndCommandBuffer(buffer), "record commands");
}

void Commands::separateKernels() {
  barrier(VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT, VK_ACCESS_SHADER_WRITE_BIT,
          VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT,
          VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_SHADER_WRITE_BIT);
}

} // namespace frit::runtime::vulkan
