// A shader and its pipelines.
//
// A shader takes its k-th buffer at binding k. A binding must start at a
// multiple of the device's alignment, so specialization constant k says how
// many bytes to skip from there; a kernel has one pipeline for each set of
// skips that it meets. The push constants are the scalars, of one or two words
// each, and then the number of the dispatch's first block. A shader that has
// a uniform buffer, at the binding after those, finds its scalars there
// instead.

#ifndef FRIT_RUNTIME_VULKAN_KERNEL_H
#define FRIT_RUNTIME_VULKAN_KERNEL_H

#include "runtime/Device.h"
#include "runtime/vulkan/Context.h"

#include <map>

namespace frit::runtime::vulkan {

/// Every method needs the context's lock.
class Kernel {
public:
  Kernel(Context &context, const KernelCode &code)
      : code(code), context(context) {}

  /// Checks the kernel against the device's limits, and compiles it for buffers
  /// that need no skip. `moduleSubgroupSize` is what its module requires.
  Status load(uint32_t moduleSubgroupSize);

  Status getPipeline(const std::vector<uint32_t> &skips, VkPipeline &pipeline);

  VkDescriptorType getDescriptorType(uint32_t binding) const;

  /// Records the push constants of a dispatch.
  void push(VkCommandBuffer commands, std::span<const Argument> arguments,
            uint32_t firstBlock) const;

  const KernelCode &code;
  uint32_t numBuffers = 0;
  /// Whether the scalars take 8 bytes each of a uniform buffer.
  bool hasUniforms = false;
  /// Whether its last binding is a `LoopWatch`.
  bool isWatched = false;
  Owned<VkDescriptorSetLayout, vkDestroyDescriptorSetLayout> setLayout;
  Owned<VkPipelineLayout, vkDestroyPipelineLayout> layout;

private:
  Status readInterface(uint32_t moduleSubgroupSize);
  Status checkLimits() const;
  Status createLayouts();
  uint32_t getPushBytes() const { return pushOffsets.back() + 4; }

  Context &context;
  /// 1 if the kernel makes no use of subgroups.
  uint32_t subgroupSize = 1;
  /// Of each scalar, and of the first block's number.
  std::vector<uint32_t> pushOffsets;
  Owned<VkShaderModule, vkDestroyShaderModule> shader;
  std::map<std::vector<uint32_t>, Owned<VkPipeline, vkDestroyPipeline>>
      pipelines;
};

} // namespace frit::runtime::vulkan

#endif // FRIT_RUNTIME_VULKAN_KERNEL_H
