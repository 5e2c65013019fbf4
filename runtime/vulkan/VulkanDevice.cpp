// The Vulkan back end.
//
// Lists the devices, real GPUs first. A device is opened when it is first used.

#include "runtime/vulkan/VulkanExecutable.h"

#include <map>

using namespace frit::runtime;
using namespace frit::runtime::vulkan;

namespace {

class VulkanDevice final : public Device {
public:
  VulkanDevice(const Adapter &adapter, int32_t index)
      : Device({FRIT_BACKEND_VULKAN,
                {kDLVulkan, index},
                adapter.properties.deviceName,
                adapter.getTarget(),
                /*isStarted=*/adapter.properties.deviceType !=
                    VK_PHYSICAL_DEVICE_TYPE_CPU}),
        context(adapter), allocator(context) {}

  Status allocate(uint64_t bytes, void *&handle) override {
    std::unique_lock lock = context.enter();
    FRIT_TRY(context.makeReady());
    freeRetired();
    return allocator.allocate(bytes, handle);
  }

  void free(void *handle) override {
    // This does not wait for an interrupted call, whose caller is unwinding.
    std::scoped_lock lock(context.mutex);
    retired.push_back(handle);
    if (!context.isBusy())
      freeRetired();
  }

  Status write(Buffer to, const void *from, uint64_t bytes, void *) override {
    std::unique_lock lock = context.enter();
    FRIT_TRY(context.makeReady());
    return allocator.write(to, from, bytes);
  }

  Status read(Buffer from, void *to, uint64_t bytes, void *) override {
    std::unique_lock lock = context.enter();
    FRIT_TRY(context.makeReady());
    return allocator.read(from, to, bytes);
  }

  Status load(const Code &code,
              std::unique_ptr<Executable> &executable) override {
    auto loaded = std::make_unique<VulkanExecutable>(context, allocator);
    FRIT_TRY(loaded->load(code));
    executable = std::move(loaded);
    return {};
  }

private:
  void freeRetired() {
    for (void *handle : retired)
      allocator.free(handle);
    retired.clear();
  }

  Context context;
  Allocator allocator;
  /// Memory that was freed while the device was busy.
  std::vector<void *> retired;
};

} // namespace

/// Lower is better.
static int getRank(const Adapter &adapter) {
  switch (adapter.properties.deviceType) {
  case VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU:
    return 0;
  case VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU:
    return 1;
  case VK_PHYSICAL_DEVICE_TYPE_CPU:
    return 3;
  default:
    return 2;
  }
}

Status frit::runtime::findVulkanDevices(DeviceList &devices) {
  VkInstance instance;
  uint32_t version;
  FRIT_TRY(createInstance(instance, version));

  auto listed =
      enumerate(VkPhysicalDevice(), vkEnumeratePhysicalDevices, instance);
  std::multimap<int, Adapter> adapters;
  for (VkPhysicalDevice physical : listed)
    if (auto adapter = Adapter::inspect(instance, version, physical))
      adapters.emplace(getRank(*adapter), *adapter);
  if (adapters.empty() && !listed.empty())
    return error(FRIT_UNAVAILABLE,
                 "no device has Vulkan 1.1 and a compute queue");

  for (const auto &[rank, adapter] : adapters)
    devices.push_back(std::make_unique<VulkanDevice>(adapter, devices.size()));
  return check(VK_SUCCESS, "list the devices");
}
