// What a physical device can do.
//
// Reads a device's features and limits once, tells them to the compiler as a
// target, and holds modules to them.

#ifndef FRIT_RUNTIME_VULKAN_ADAPTER_H
#define FRIT_RUNTIME_VULKAN_ADAPTER_H

#include "runtime/vulkan/Loader.h"

#include <optional>
#include <string_view>

namespace frit::runtime::vulkan {

class Adapter {
public:
  /// Nothing if the device is older than Vulkan 1.1, or cannot compute.
  static std::optional<Adapter> inspect(VkInstance instance, uint32_t version,
                                        VkPhysicalDevice physical);

  /// The target spec that compiles for exactly this device.
  std::string getTarget() const;

  /// Whether the device meets one of Code::requirements.
  bool meets(std::string_view requirement) const;

  uint32_t getMaxBuffers() const;
  /// For a kernel that needs subgroups of this size; 1 if it needs none.
  uint32_t getMaxThreads(uint32_t subgroupSize) const;

  /// Creates the logical device, with one queue and every feature that a
  /// module may need.
  Status createDevice(VkDevice &device) const;

  VkPhysicalDevice physical = VK_NULL_HANDLE;
  VkPhysicalDeviceProperties properties{};
  VkPhysicalDeviceMemoryProperties memory{};
  uint64_t maxAllocationBytes = 0;
  uint32_t queueFamily = 0;
  uint32_t timestampBits = 0;
  /// The steps after which the driver ends a thread's loops; 0 if it never
  /// does.
  uint32_t maxLoopSteps = 0;
  /// Whether pipelines choose their subgroup size. If not, there is only one.
  bool choosesSubgroupSize = false;

private:
  struct Features;

  bool hasExtension(std::string_view name) const;
  /// Whether an extension is there, or part of the device's version of Vulkan.
  bool offers(const char *extension, uint32_t coreSince) const;
  void queryFeatures(Features &features) const;
  void readAbilities(VkInstance instance);

  uint32_t version = 0;
  std::vector<VkExtensionProperties> extensions;

  bool int64 = false, float64 = false, float16 = false;
  bool storage8 = false, storage16 = false;
  bool floatControls = false, matrixF16 = false;
  /// All 1 where Frit cannot count on full subgroups that shuffle.
  uint32_t subgroupSize = 1, minSubgroupSize = 1, maxSubgroupSize = 1;
  uint32_t maxSubgroups = 0;
  uint32_t processors = 0;
};

} // namespace frit::runtime::vulkan

#endif // FRIT_RUNTIME_VULKAN_ADAPTER_H
