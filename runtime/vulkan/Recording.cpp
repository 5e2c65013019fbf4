// The launches of a call, as commands.

#include "runtime/vulkan/Recording.h"

#include <algorithm>
#include <cstring>

namespace frit::runtime::vulkan {

static bool isInMemory(const Argument &argument) {
  return argument.access != Access::Scalar && argument.bytes > 0;
}

bool Recording::canReplay(std::span<const Launch> launches) const {
  auto isLive = [&](const Argument &argument) {
    return !isInMemory(argument) ||
           program.allocator.isLive(argument.buffer.handle);
  };
  auto isSame = [&](const Launch &launch, const Step &step) {
    return launch.kernel == step.kernel && launch.blocks == step.blocks &&
           std::ranges::equal(launch.arguments, step.arguments) &&
           std::ranges::all_of(launch.arguments, isLive);
  };
  return complete && std::ranges::equal(launches, steps, isSame);
}

/// Finds the range that each buffer is bound as, and the pipeline for those.
Status Recording::resolve(Step &step) {
  const VkPhysicalDeviceProperties &device = program.context.adapter.properties;
  Kernel &kernel = program.kernels[step.kernel];
  // Shaders reach narrow elements through whole words.
  uint64_t alignment =
      std::max<uint64_t>(device.limits.minStorageBufferOffsetAlignment, 16);
  std::vector<uint32_t> skips;
  for (const Argument &argument : step.arguments) {
    if (argument.access == Access::Scalar)
      continue;
    const Allocation *allocation;
    bool empty = !isInMemory(argument);
    FRIT_TRY(empty ? program.allocator.getPlaceholder(allocation)
                   : program.allocator.find(argument.buffer, argument.bytes,
                                            allocation));
    uint64_t offset = empty ? 0 : argument.buffer.offset;
    uint64_t skip = offset % alignment;
    uint64_t range =
        empty ? allocation->bytes : (skip + argument.bytes + 3) / 4 * 4;
    if (range > device.limits.maxStorageBufferRange)
      return error(
          FRIT_UNAVAILABLE, "kernel '", kernel.code.name,
          "' needs a buffer of ", range, " bytes, but '", device.deviceName,
          "' has max_buffer_bytes=", device.limits.maxStorageBufferRange);
    skips.push_back(skip);
    step.buffers.push_back({allocation->buffer, offset - skip, range});
    step.written.push_back(argument.access != Access::Read);
  }
  return kernel.getPipeline(skips, step.pipeline);
}

/// Gives each step that needs one a part of `uniforms` as its last buffer.
Status Recording::writeUniforms() {
  // No device asks for more alignment than 256 bytes.
  constexpr size_t kUnit = 256 / sizeof(uint64_t);
  std::vector<uint64_t> slots;
  std::vector<Step *> users;
  for (Step &step : steps) {
    if (!program.kernels[step.kernel].hasUniforms)
      continue;
    size_t first = slots.size();
    for (const Argument &argument : step.arguments)
      if (argument.access == Access::Scalar)
        slots.push_back(argument.bits);
    slots.resize(std::max(slots.size() + kUnit - 1, first + kUnit) / kUnit *
                 kUnit);
    step.buffers.push_back({VK_NULL_HANDLE, first * sizeof(uint64_t),
                            (slots.size() - first) * sizeof(uint64_t)});
    users.push_back(&step);
  }
  if (users.empty())
    return {};
  size_t bytes = slots.size() * sizeof(uint64_t);
  FRIT_TRY(program.allocator.createMapped(bytes, uniforms));
  std::memcpy(uniforms->mapped, slots.data(), bytes);
  for (Step *step : users)
    step->buffers.back().buffer = uniforms->buffer;
  return {};
}

/// Gives each step that needs one a part of `watches` as its last buffer.
Status Recording::addWatches() {
  auto isWatched = [&](const Step &step) {
    return program.kernels[step.kernel].isWatched;
  };
  uint64_t count = std::ranges::count_if(steps, isWatched), offset = 0;
  if (count == 0)
    return {};
  FRIT_TRY(
      program.allocator.createMapped(count * kAllocationAlignment, watches));
  for (Step &step : steps) {
    if (!isWatched(step))
      continue;
    step.watch = new (watches->mapped + offset) LoopWatch;
    step.buffers.push_back({watches->buffer, offset, sizeof(LoopWatch)});
    offset += kAllocationAlignment;
  }
  return {};
}

Status Recording::run(Interruption *interruption) {
  for (const Step &step : steps)
    if (step.watch)
      step.watch->wasCutShort = 0;
  FRIT_TRY(program.context.submit(commands, interruption));
  const Adapter &adapter = program.context.adapter;
  Status status;
  for (const Step &step : steps)
    if (step.watch && step.watch->wasCutShort && status.ok())
      status =
          error(FRIT_UNAVAILABLE, "kernel '",
                program.kernels[step.kernel].code.name, "' takes more than ",
                adapter.maxLoopSteps, " steps of loops in one thread, where '",
                adapter.properties.deviceName,
                "' ends them; the results are not valid");
  return status;
}

Status Recording::createDescriptors() {
  VkDevice device = program.context.device;
  auto sets = static_cast<uint32_t>(steps.size() + 1);
  VkDescriptorPoolSize sizes[] = {{VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, 1},
                                  {VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER, sets}};
  for (const Step &step : steps)
    sizes[0].descriptorCount += step.buffers.size();
  VkDescriptorPoolCreateInfo pool{
      .sType = VK_STRUCTURE_TYPE_DESCRIPTOR_POOL_CREATE_INFO,
      .maxSets = sets,
      .poolSizeCount = uniforms ? 2u : 1u,
      .pPoolSizes = sizes};
  FRIT_TRY(descriptors.create(device, vkCreateDescriptorPool, pool,
                              "create a descriptor pool"));

  std::vector<VkWriteDescriptorSet> writes;
  for (Step &step : steps) {
    const Kernel &kernel = program.kernels[step.kernel];
    VkDescriptorSetAllocateInfo info{
        .sType = VK_STRUCTURE_TYPE_DESCRIPTOR_SET_ALLOCATE_INFO,
        .descriptorPool = descriptors,
        .descriptorSetCount = 1,
        .pSetLayouts = kernel.setLayout.address()};
    FRIT_TRY(check(vkAllocateDescriptorSets(device, &info, &step.set),
                   "allocate a descriptor set"));
    for (uint32_t binding = 0; binding < step.buffers.size(); ++binding)
      writes.push_back({.sType = VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET,
                        .dstSet = step.set,
                        .dstBinding = binding,
                        .descriptorCount = 1,
                        .descriptorType = kernel.getDescriptorType(binding),
                        .pBufferInfo = &step.buffers[binding]});
  }
  vkUpdateDescriptorSets(device, writes.size(), writes.data(), 0, nullptr);
  return {};
}

static bool overlap(VkDescriptorBufferInfo a, VkDescriptorBufferInfo b) {
  return a.buffer == b.buffer && a.offset < b.offset + b.range &&
         b.offset < a.offset + a.range;
}

bool Recording::Step::conflictsWith(const Step &other) const {
  for (size_t mine = 0; mine < buffers.size(); ++mine)
    for (size_t theirs = 0; theirs < other.buffers.size(); ++theirs)
      if ((written[mine] || other.written[theirs]) &&
          overlap(buffers[mine], other.buffers[theirs]))
        return true;
  return false;
}

void Recording::placeBarriers() {
  auto unfinished = steps.begin();
  for (auto step = steps.begin(); step != steps.end(); ++step) {
    step->waits = std::any_of(unfinished, step, [&](const Step &earlier) {
      return step->conflictsWith(earlier);
    });
    if (step->waits)
      unfinished = step;
  }
}

/// Covers the blocks exactly, by the largest boxes that the device takes.
void Recording::dispatch(const Step &step) {
  const Kernel &kernel = program.kernels[step.kernel];
  vkCmdBindPipeline(commands, VK_PIPELINE_BIND_POINT_COMPUTE, step.pipeline);
  vkCmdBindDescriptorSets(commands, VK_PIPELINE_BIND_POINT_COMPUTE,
                          kernel.layout, 0, 1, &step.set, 0, nullptr);
  for (uint32_t done = 0; done < step.blocks;) {
    uint32_t left = step.blocks - done;
    uint32_t x = std::min(left, program.maxGroups[0]);
    uint32_t y = std::min(left / x, program.maxGroups[1]);
    uint32_t z = std::min(left / x / y, program.maxGroups[2]);
    // The layer cannot tell that the boxes write different parts of a buffer.
    if (done > 0 && isValidating())
      commands.separateKernels();
    kernel.push(commands, step.arguments, done);
    vkCmdDispatch(commands, x, y, z);
    done += x * y * z;
  }
}

Status Recording::record(std::span<const Launch> launches, uint32_t repeats,
                         VkQueryPool timestamps) {
  complete = false;
  steps.clear();
  for (const Launch &launch : launches) {
    steps.push_back({launch.kernel,
                     launch.blocks,
                     {launch.arguments.begin(), launch.arguments.end()}});
    FRIT_TRY(resolve(steps.back()));
  }
  placeBarriers();
  FRIT_TRY(writeUniforms());
  FRIT_TRY(addWatches());
  FRIT_TRY(createDescriptors());

  auto stamp = [&](uint32_t query) {
    if (timestamps)
      vkCmdWriteTimestamp(commands, VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT,
                          timestamps, query);
  };
  FRIT_TRY(commands.begin());
  if (timestamps)
    vkCmdResetQueryPool(commands, timestamps, 0, 2);
  stamp(0);
  for (uint32_t repeat = 0; repeat < repeats; ++repeat) {
    if (repeat > 0)
      commands.separateKernels();
    for (const Step &step : steps) {
      if (step.waits)
        commands.separateKernels();
      dispatch(step);
    }
  }
  stamp(1);
  FRIT_TRY(commands.end());
  complete = true;
  return {};
}

} // namespace frit::runtime::vulkan
