// Recent extensions of Vulkan.
//
// The parts that Frit uses of extensions that are newer than some
// distributions' Vulkan headers.

#ifndef FRIT_RUNTIME_VULKAN_EXTENSIONS_H
#define FRIT_RUNTIME_VULKAN_EXTENSIONS_H

#include <volk.h>

namespace frit::runtime::vulkan::matrix {

constexpr const char *kExtension = "VK_KHR_cooperative_matrix";

/// VkPhysicalDeviceCooperativeMatrixFeaturesKHR
struct Features {
  VkStructureType sType = VkStructureType(1000506000);
  void *pNext = nullptr;
  VkBool32 cooperativeMatrix = VK_FALSE;
  VkBool32 robustBufferAccess = VK_FALSE;
};

/// VkCooperativeMatrixPropertiesKHR: one product that the device can do.
struct Shape {
  enum Component : uint32_t { Float16 = 0, Float32 = 1 };
  enum Scope : uint32_t { Subgroup = 3 };

  VkStructureType sType = VkStructureType(1000506001);
  void *pNext = nullptr;
  uint32_t rows = 0, columns = 0, depth = 0;
  Component lhs{}, rhs{}, sum{}, result{};
  VkBool32 saturates = VK_FALSE;
  Scope scope{};
};

constexpr const char *kListShapes =
    "vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR";
using ListShapes = VkResult(VKAPI_PTR *)(VkPhysicalDevice, uint32_t *, Shape *);

} // namespace frit::runtime::vulkan::matrix

#endif // FRIT_RUNTIME_VULKAN_EXTENSIONS_H
