// A stand-in for libvulkan.so.1. It passes every call to the real loader, at
// MOCK_LOADER, but for the changes that the words in MOCK_VULKAN ask for:
//
//   lost      the device is lost at the first submission
//   full      no memory can be allocated
//   discrete  a card with its own memory, whose bindings start at 256 bytes
//   bare      no 64-bit types
//   twice     the device is listed as a software one, and then as a card
//   reckless  barriers are dropped
//   trace     recording is written to stderr

#define VK_NO_PROTOTYPES
#include <vulkan/vulkan_core.h>

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static PFN_vkGetInstanceProcAddr findReal;
static VkInstance theInstance;

#define REAL(name) ((PFN_vk##name)findReal(theInstance, "vk" #name))

static int wants(const char *word) {
  return strstr(getenv("MOCK_VULKAN"), word) != NULL;
}

static void trace(const char *event) {
  if (wants("trace"))
    fprintf(stderr, "mock: %s\n", event);
}

static VkResult EnumeratePhysicalDevices(VkInstance instance, uint32_t *count,
                                         VkPhysicalDevice *devices) {
  uint32_t one = 1;
  if (devices)
    REAL(EnumeratePhysicalDevices)(instance, &one, devices);
  *count = wants("twice") ? 2 : 1;
  if (devices)
    devices[*count - 1] = devices[0];
  return VK_SUCCESS;
}

static void GetPhysicalDeviceProperties(VkPhysicalDevice device,
                                        VkPhysicalDeviceProperties *result) {
  static int calls;
  REAL(GetPhysicalDeviceProperties)(device, result);
  if (wants("twice") && calls++ == 0) {
    strcpy(result->deviceName, "Mock software");
    result->deviceType = VK_PHYSICAL_DEVICE_TYPE_CPU;
  } else if (wants("twice") || wants("discrete")) {
    strcpy(result->deviceName, "Mock card");
    result->deviceType = VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU;
    result->limits.minStorageBufferOffsetAlignment = 256;
  }
}

static void GetPhysicalDeviceFeatures2(VkPhysicalDevice device,
                                       VkPhysicalDeviceFeatures2 *result) {
  REAL(GetPhysicalDeviceFeatures2)(device, result);
  if (wants("bare"))
    result->features.shaderInt64 = result->features.shaderFloat64 = VK_FALSE;
}

static VkResult AllocateMemory(VkDevice device,
                               const VkMemoryAllocateInfo *info,
                               const VkAllocationCallbacks *allocator,
                               VkDeviceMemory *memory) {
  return wants("full") ? VK_ERROR_OUT_OF_DEVICE_MEMORY
                       : REAL(AllocateMemory)(device, info, allocator, memory);
}

static VkResult QueueSubmit(VkQueue queue, uint32_t count,
                            const VkSubmitInfo *submits, VkFence fence) {
  trace("submit");
  return wants("lost") ? VK_ERROR_DEVICE_LOST
                       : REAL(QueueSubmit)(queue, count, submits, fence);
}

static void CmdCopyBuffer(VkCommandBuffer commands, VkBuffer from, VkBuffer to,
                          uint32_t count, const VkBufferCopy *regions) {
  trace("copy");
  REAL(CmdCopyBuffer)(commands, from, to, count, regions);
}

static void CmdDispatch(VkCommandBuffer commands, uint32_t x, uint32_t y,
                        uint32_t z) {
  char event[64];
  snprintf(event, sizeof(event), "dispatch %u %u %u", x, y, z);
  trace(event);
  REAL(CmdDispatch)(commands, x, y, z);
}

static void
CmdPipelineBarrier(VkCommandBuffer commands, VkPipelineStageFlags from,
                   VkPipelineStageFlags to, VkDependencyFlags flags,
                   uint32_t count, const VkMemoryBarrier *memory,
                   uint32_t numBuffers, const VkBufferMemoryBarrier *buffers,
                   uint32_t numImages, const VkImageMemoryBarrier *images) {
  trace("barrier");
  if (!wants("reckless"))
    REAL(CmdPipelineBarrier)(commands, from, to, flags, count, memory,
                             numBuffers, buffers, numImages, images);
}

PFN_vkVoidFunction vkGetInstanceProcAddr(VkInstance instance,
                                         const char *name) {
  if (!findReal)
    findReal = (PFN_vkGetInstanceProcAddr)dlsym(
        dlopen(getenv("MOCK_LOADER"), RTLD_NOW), "vkGetInstanceProcAddr");
  if (instance)
    theInstance = instance;
#define OFFER(function)                                                        \
  if (!strcmp(name, "vk" #function))                                           \
    return (PFN_vkVoidFunction)function;
  OFFER(EnumeratePhysicalDevices)
  OFFER(GetPhysicalDeviceProperties)
  OFFER(GetPhysicalDeviceFeatures2)
  OFFER(AllocateMemory)
  OFFER(QueueSubmit)
  OFFER(CmdCopyBuffer)
  OFFER(CmdDispatch)
  OFFER(CmdPipelineBarrier)
  return findReal(instance, name);
}
