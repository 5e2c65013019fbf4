// What a physical device can do.

#include "runtime/vulkan/Adapter.h"

#include "runtime/vulkan/Extensions.h"

#include <algorithm>
#include <bit>

namespace frit::runtime::vulkan {

constexpr uint32_t kNeverCore = UINT32_MAX;
constexpr uint32_t kNvidia = 0x10de;
/// LP_MAX_TGSI_LOOP_ITERATIONS in Mesa.
constexpr uint32_t kLavapipeLoopSteps = 65535;

/// Puts `link` into the chain that starts at `head`.
template <typename Head, typename Link>
static void chain(Head &head, Link &link) {
  link.pNext = std::exchange(head.pNext, &link);
}

/// The optional features that Frit uses, as a chain that both asks for them and
/// enables them.
struct Adapter::Features {
  VkPhysicalDeviceFeatures2 core{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2};
  VkPhysicalDevice16BitStorageFeatures storage16{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_16BIT_STORAGE_FEATURES};
  VkPhysicalDevice8BitStorageFeatures storage8{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_8BIT_STORAGE_FEATURES};
  VkPhysicalDeviceShaderFloat16Int8Features narrow{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_FLOAT16_INT8_FEATURES};
  VkPhysicalDeviceVulkanMemoryModelFeatures model{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_MEMORY_MODEL_FEATURES};
  VkPhysicalDeviceSubgroupSizeControlFeatures subgroups{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_FEATURES};
  matrix::Features matrices;
  /// Those that are not part of the device's version of Vulkan.
  std::vector<const char *> extensions;
};

bool Adapter::hasExtension(std::string_view name) const {
  return std::ranges::any_of(extensions, [&](const VkExtensionProperties &it) {
    return it.extensionName == name;
  });
}

bool Adapter::offers(const char *extension, uint32_t coreSince) const {
  return version >= coreSince || hasExtension(extension);
}

void Adapter::queryFeatures(Features &features) const {
  auto use = [&](const char *extension, uint32_t coreSince, auto &...links) {
    if (!offers(extension, coreSince))
      return;
    if (version < coreSince)
      features.extensions.push_back(extension);
    (chain(features.core, links), ...);
  };
  chain(features.core, features.storage16);
  use(VK_KHR_SHADER_FLOAT_CONTROLS_EXTENSION_NAME, VK_API_VERSION_1_2);
  use(VK_KHR_8BIT_STORAGE_EXTENSION_NAME, VK_API_VERSION_1_2,
      features.storage8);
  use(VK_KHR_SHADER_FLOAT16_INT8_EXTENSION_NAME, VK_API_VERSION_1_2,
      features.narrow);
  use(VK_KHR_VULKAN_MEMORY_MODEL_EXTENSION_NAME, VK_API_VERSION_1_2,
      features.model);
  use(VK_EXT_SUBGROUP_SIZE_CONTROL_EXTENSION_NAME, VK_API_VERSION_1_3,
      features.subgroups);
  use(matrix::kExtension, kNeverCore, features.matrices);
  vkGetPhysicalDeviceFeatures2(physical, &features.core);

  // Robust access, among the rest, would slow every kernel.
  VkPhysicalDeviceFeatures &core = features.core.features;
  core = {.shaderFloat64 = core.shaderFloat64, .shaderInt64 = core.shaderInt64};
  features.matrices.robustBufferAccess = VK_FALSE;
}

/// Whether a subgroup multiplies 16 x 16 matrices of f16 into one of f32.
static bool multipliesHalves(VkInstance instance, VkPhysicalDevice physical) {
  using matrix::Shape;
  auto list = reinterpret_cast<matrix::ListShapes>(
      vkGetInstanceProcAddr(instance, matrix::kListShapes));
  return list &&
         std::ranges::any_of(enumerate(Shape(), list, physical), [](Shape it) {
           return it.rows == 16 && it.columns == 16 && it.depth == 16 &&
                  it.lhs == Shape::Float16 && it.rhs == Shape::Float16 &&
                  it.sum == Shape::Float32 && it.result == Shape::Float32 &&
                  !it.saturates && it.scope == Shape::Subgroup;
         });
}

void Adapter::readAbilities(VkInstance instance) {
  VkPhysicalDeviceProperties2 all{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2};
  VkPhysicalDeviceMaintenance3Properties sizes{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MAINTENANCE_3_PROPERTIES};
  VkPhysicalDeviceSubgroupProperties subgroup{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_PROPERTIES};
  VkPhysicalDeviceSubgroupSizeControlProperties control{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_PROPERTIES};
  VkPhysicalDeviceFloatControlsProperties floats{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FLOAT_CONTROLS_PROPERTIES};
  VkPhysicalDeviceShaderSMBuiltinsPropertiesNV nvidia{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_SM_BUILTINS_PROPERTIES_NV};
  VkPhysicalDeviceShaderCoreProperties2AMD amd{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_CORE_PROPERTIES_2_AMD};
  chain(all, sizes);
  chain(all, subgroup);
  if (offers(VK_EXT_SUBGROUP_SIZE_CONTROL_EXTENSION_NAME, VK_API_VERSION_1_3))
    chain(all, control);
  if (offers(VK_KHR_SHADER_FLOAT_CONTROLS_EXTENSION_NAME, VK_API_VERSION_1_2))
    chain(all, floats);
  if (hasExtension(VK_NV_SHADER_SM_BUILTINS_EXTENSION_NAME))
    chain(all, nvidia);
  if (hasExtension(VK_AMD_SHADER_CORE_PROPERTIES_2_EXTENSION_NAME))
    chain(all, amd);
  vkGetPhysicalDeviceProperties2(physical, &all);
  Features features;
  queryFeatures(features);

  maxAllocationBytes = sizes.maxMemoryAllocationSize;
  if (all.properties.vendorID == VK_VENDOR_ID_MESA &&
      all.properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_CPU)
    maxLoopSteps = kLavapipeLoopSteps;
  processors = std::max(nvidia.shaderSMCount, amd.activeComputeUnitCount);
  int64 = features.core.features.shaderInt64;
  storage8 = features.storage8.storageBuffer8BitAccess;
  storage16 = features.storage16.storageBuffer16BitAccess;

  // A float type is of use only if it keeps NaN and rounds to nearest.
  floatControls = floats.shaderSignedZeroInfNanPreserveFloat32 &&
                  floats.shaderRoundingModeRTEFloat32;
  float16 = features.narrow.shaderFloat16 &&
            floats.shaderSignedZeroInfNanPreserveFloat16 &&
            floats.shaderRoundingModeRTEFloat16;
  float64 = features.core.features.shaderFloat64 &&
            floats.shaderSignedZeroInfNanPreserveFloat64 &&
            floats.shaderRoundingModeRTEFloat64;

  choosesSubgroupSize =
      features.subgroups.subgroupSizeControl &&
      (control.requiredSubgroupSizeStages & VK_SHADER_STAGE_COMPUTE_BIT);
  if (!features.subgroups.computeFullSubgroups ||
      !(subgroup.supportedOperations & VK_SUBGROUP_FEATURE_SHUFFLE_BIT))
    return;
  minSubgroupSize =
      choosesSubgroupSize ? control.minSubgroupSize : subgroup.subgroupSize;
  maxSubgroupSize =
      choosesSubgroupSize ? control.maxSubgroupSize : subgroup.subgroupSize;
  subgroupSize = std::clamp(32u, minSubgroupSize, maxSubgroupSize);
  maxSubgroups = control.maxComputeWorkgroupSubgroups;
  matrixF16 = features.matrices.cooperativeMatrix && float16 &&
              features.model.vulkanMemoryModel &&
              multipliesHalves(instance, physical);
}

std::optional<Adapter> Adapter::inspect(VkInstance instance, uint32_t version,
                                        VkPhysicalDevice physical) {
  Adapter adapter;
  adapter.physical = physical;
  vkGetPhysicalDeviceProperties(physical, &adapter.properties);
  vkGetPhysicalDeviceMemoryProperties(physical, &adapter.memory);
  adapter.version = std::min(version, adapter.properties.apiVersion);

  auto families = enumerate(VkQueueFamilyProperties(),
                            vkGetPhysicalDeviceQueueFamilyProperties, physical);
  auto family = std::ranges::find_if(families, [](const auto &it) {
    return it.queueFlags & VK_QUEUE_COMPUTE_BIT;
  });
  if (adapter.version < VK_API_VERSION_1_1 || family == families.end())
    return std::nullopt;
  adapter.queueFamily = family - families.begin();
  adapter.timestampBits = family->timestampValidBits;
  adapter.extensions =
      enumerate(VkExtensionProperties(), vkEnumerateDeviceExtensionProperties,
                physical, /*layer=*/nullptr);
  adapter.readAbilities(instance);
  return adapter;
}

uint32_t Adapter::getMaxBuffers() const {
  const VkPhysicalDeviceLimits &limits = properties.limits;
  return std::min({limits.maxPerStageDescriptorStorageBuffers,
                   limits.maxDescriptorSetStorageBuffers,
                   limits.maxPerStageResources});
}

uint32_t Adapter::getMaxThreads(uint32_t size) const {
  const VkPhysicalDeviceLimits &limits = properties.limits;
  uint64_t threads = std::min(limits.maxComputeWorkGroupInvocations,
                              limits.maxComputeWorkGroupSize[0]);
  if (size > 1 && choosesSubgroupSize)
    threads = std::min(threads, uint64_t(size) * maxSubgroups);
  return threads;
}

std::string Adapter::getTarget() const {
  constexpr uint32_t kUsefulBuffers = 256;
  const VkPhysicalDeviceLimits &limits = properties.limits;
  std::ostringstream spec;
  spec.imbue(std::locale::classic());
  spec << std::boolalpha
       << "vulkan:" << (properties.vendorID == kNvidia ? "nvidia" : "desktop")
       << ",subgroup_size=" << subgroupSize
       << ",max_threads=" << std::bit_floor(getMaxThreads(subgroupSize))
       << ",scratch_bytes=" << limits.maxComputeSharedMemorySize;
  if (processors > 0)
    spec << ",processors=" << processors;
  if (maxLoopSteps > 0)
    spec << ",max_loop_steps=" << maxLoopSteps;
  // The watch on a kernel's loops takes one buffer.
  spec << ",max_buffers="
       << std::min(getMaxBuffers() - (maxLoopSteps > 0), kUsefulBuffers)
       << ",max_buffer_bytes=" << limits.maxStorageBufferRange
       << ",push_constant_bytes=" << limits.maxPushConstantsSize
       << ",matrix_f16=" << matrixF16 << ",int64=" << int64
       << ",float64=" << float64 << ",float16=" << float16
       << ",storage8=" << storage8 << ",storage16=" << storage16;
  return spec.str();
}

bool Adapter::meets(std::string_view requirement) const {
  for (uint32_t size = minSubgroupSize; size <= maxSubgroupSize; size *= 2)
    if (requirement == "subgroup_size=" + std::to_string(size))
      return true;
  const std::pair<std::string_view, bool> flags[] = {
      {"int64", int64},         {"float64", float64},
      {"float16", float16},     {"storage8", storage8},
      {"storage16", storage16}, {"float_controls", floatControls},
      {"matrix_f16", matrixF16}};
  return std::ranges::count(flags, std::pair(requirement, true)) > 0;
}

Status Adapter::createDevice(VkDevice &device) const {
  Features features;
  queryFeatures(features);
  const float priority = 1;
  VkDeviceQueueCreateInfo queue{.sType =
                                    VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                .queueFamilyIndex = queueFamily,
                                .queueCount = 1,
                                .pQueuePriorities = &priority};
  VkDeviceCreateInfo info{.sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
                          .pNext = &features.core,
                          .queueCreateInfoCount = 1,
                          .pQueueCreateInfos = &queue,
                          .enabledExtensionCount =
                              static_cast<uint32_t>(features.extensions.size()),
                          .ppEnabledExtensionNames =
                              features.extensions.data()};
  return check(vkCreateDevice(physical, &info, nullptr, &device),
               "open the device");
}

} // namespace frit::runtime::vulkan
