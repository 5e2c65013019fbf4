# The Vulkan back end. It needs Vulkan's headers, and no library to link.

find_path(FRIT_VULKAN_INCLUDE vulkan/vulkan_core.h REQUIRED)
find_path(FRIT_VOLK_INCLUDE volk.c REQUIRED)

target_sources(FritRuntime PRIVATE
  Adapter.cpp
  Allocator.cpp
  Context.cpp
  Kernel.cpp
  Loader.cpp
  LoopWatch.cpp
  Recording.cpp
  VulkanDevice.cpp
  VulkanExecutable.cpp
  ${FRIT_VOLK_INCLUDE}/volk.c)
set_target_properties(FritRuntime PROPERTIES C_VISIBILITY_PRESET hidden)
target_include_directories(FritRuntime SYSTEM PRIVATE
  ${FRIT_VULKAN_INCLUDE} ${FRIT_VOLK_INCLUDE})
