// A shader and its pipelines.

#include "runtime/vulkan/Kernel.h"

#include "runtime/vulkan/LoopWatch.h"
#include "runtime/vulkan/Spirv.h"

#include <algorithm>
#include <cstring>

namespace frit::runtime::vulkan {

using namespace spirv;

static std::span<const uint32_t> getWords(const KernelCode &code) {
  return {reinterpret_cast<const uint32_t *>(code.binary.data()),
          code.binary.size() / 4};
}

/// The push constants are a shader's only struct of several members, and every
/// struct's first member is at offset 0. So any member's offset is theirs.
Status Kernel::readInterface(uint32_t moduleSubgroupSize) {
  Status damaged = error(FRIT_INVALID_MODULE, "kernel '", code.name,
                         "' is not a SPIR-V shader of Frit's");
  size_t numScalars = std::ranges::count(code.arguments, Access::Scalar);
  numBuffers = code.arguments.size() - numScalars;
  pushOffsets.assign(numScalars + 1, 0);

  std::span<const uint32_t> words = getWords(code);
  if (words.size() <= kHeaderWords || words[0] != kMagic)
    return damaged;
  for (words = words.subspan(kHeaderWords); !words.empty();) {
    uint32_t length = getLength(words[0]), opcode = getOpcode(words[0]);
    if (length == 0 || length > words.size())
      return damaged;
    if (opcode == OpCapability && length == 2 &&
        words[1] == kCapabilityGroupNonUniform)
      subgroupSize = moduleSubgroupSize;
    if (opcode == OpVariable && length >= 4 && words[3] == kStorageClassUniform)
      hasUniforms = true;
    if (opcode == OpMemberDecorate && length == 5 &&
        words[3] == kDecorationOffset) {
      if (words[2] > numScalars)
        return damaged;
      pushOffsets[words[2]] = words[4];
    }
    words = words.subspan(length);
  }
  if (hasUniforms)
    pushOffsets = {0};
  for (size_t scalar = 0; scalar + 1 < pushOffsets.size(); ++scalar) {
    uint32_t bytes = pushOffsets[scalar + 1] - pushOffsets[scalar];
    if (pushOffsets[0] != 0 || (bytes != 4 && bytes != 8))
      return damaged;
  }
  return {};
}

Status Kernel::checkLimits() const {
  const Adapter &adapter = context.adapter;
  const VkPhysicalDeviceLimits &limits = adapter.properties.limits;
  struct Limit {
    const char *key;
    uint64_t needed, allowed;
  };
  for (Limit limit :
       {Limit{"max_threads", code.threads, adapter.getMaxThreads(subgroupSize)},
        Limit{"max_buffers", numBuffers, adapter.getMaxBuffers() - isWatched},
        Limit{"scratch_bytes", code.scratchBytes,
              limits.maxComputeSharedMemorySize},
        Limit{"push_constant_bytes", getPushBytes(),
              limits.maxPushConstantsSize}})
    if (limit.needed > limit.allowed)
      return error(FRIT_UNAVAILABLE, "kernel '", code.name, "' needs ",
                   limit.key, "=", limit.needed, ", but '",
                   adapter.properties.deviceName, "' has ", limit.allowed,
                   "; compile for ", adapter.getTarget());
  return {};
}

VkDescriptorType Kernel::getDescriptorType(uint32_t binding) const {
  return hasUniforms && binding == numBuffers
             ? VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER
             : VK_DESCRIPTOR_TYPE_STORAGE_BUFFER;
}

Status Kernel::createLayouts() {
  uint32_t count = numBuffers + hasUniforms + isWatched;
  std::vector<VkDescriptorSetLayoutBinding> bindings;
  for (uint32_t binding = 0; binding < count; ++binding)
    bindings.push_back({.binding = binding,
                        .descriptorType = getDescriptorType(binding),
                        .descriptorCount = 1,
                        .stageFlags = VK_SHADER_STAGE_COMPUTE_BIT});
  VkDescriptorSetLayoutCreateInfo set{
      .sType = VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO,
      .bindingCount = count,
      .pBindings = bindings.data()};
  FRIT_TRY(setLayout.create(context.device, vkCreateDescriptorSetLayout, set,
                            "lay out a kernel's buffers"));

  VkPushConstantRange scalars{VK_SHADER_STAGE_COMPUTE_BIT, 0, getPushBytes()};
  VkPipelineLayoutCreateInfo info{
      .sType = VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO,
      .setLayoutCount = 1,
      .pSetLayouts = setLayout.address(),
      .pushConstantRangeCount = 1,
      .pPushConstantRanges = &scalars};
  return layout.create(context.device, vkCreatePipelineLayout, info,
                       "lay out a kernel's arguments");
}

Status Kernel::load(uint32_t moduleSubgroupSize) {
  FRIT_TRY(readInterface(moduleSubgroupSize));
  std::vector<uint32_t> watched;
  if (context.adapter.maxLoopSteps > 0)
    watched = watchLoops(getWords(code), numBuffers + hasUniforms);
  isWatched = !watched.empty();
  std::span<const uint32_t> words = isWatched ? watched : getWords(code);
  FRIT_TRY(checkLimits());
  FRIT_TRY(createLayouts());
  VkShaderModuleCreateInfo info{.sType =
                                    VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO,
                                .codeSize = words.size_bytes(),
                                .pCode = words.data()};
  FRIT_TRY(shader.create(context.device, vkCreateShaderModule, info,
                         concat("load kernel '", code.name, "'").c_str()));
  VkPipeline pipeline;
  return getPipeline(std::vector<uint32_t>(numBuffers), pipeline);
}

Status Kernel::getPipeline(const std::vector<uint32_t> &skips,
                           VkPipeline &pipeline) {
  auto &cached = pipelines[skips];
  pipeline = cached;
  if (pipeline)
    return {};

  std::vector<VkSpecializationMapEntry> entries;
  for (uint32_t binding = 0; binding < numBuffers; ++binding)
    entries.push_back({binding, 4 * binding, 4});
  VkSpecializationInfo constants{numBuffers, entries.data(), 4 * skips.size(),
                                 skips.data()};
  VkPipelineShaderStageRequiredSubgroupSizeCreateInfo size{
      .sType =
          VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_REQUIRED_SUBGROUP_SIZE_CREATE_INFO,
      .requiredSubgroupSize = subgroupSize};
  VkComputePipelineCreateInfo info{
      .sType = VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
      .stage = {.sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                .stage = VK_SHADER_STAGE_COMPUTE_BIT,
                .module = shader,
                .pName = code.name,
                .pSpecializationInfo = &constants},
      .layout = layout};
  if (subgroupSize > 1) {
    info.stage.flags =
        VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT;
    info.stage.pNext = context.adapter.choosesSubgroupSize ? &size : nullptr;
  }
  auto compile = [&](VkDevice device, auto... rest) {
    return vkCreateComputePipelines(device, context.pipelineCache, 1, rest...);
  };
  FRIT_TRY(cached.create(context.device, compile, info,
                         concat("compile kernel '", code.name, "'").c_str()));
  pipeline = cached;
  return {};
}

void Kernel::push(VkCommandBuffer commands, std::span<const Argument> arguments,
                  uint32_t firstBlock) const {
  std::vector<std::byte> bytes(getPushBytes());
  const uint32_t *offset = pushOffsets.data();
  for (const Argument &argument : arguments) {
    if (argument.access != Access::Scalar || hasUniforms)
      continue;
    std::memcpy(&bytes[offset[0]], &argument.bits, offset[1] - offset[0]);
    ++offset;
  }
  std::memcpy(&bytes[*offset], &firstBlock, sizeof(firstBlock));
  vkCmdPushConstants(commands, layout, VK_SHADER_STAGE_COMPUTE_BIT, 0,
                     bytes.size(), bytes.data());
}

} // namespace frit::runtime::vulkan
