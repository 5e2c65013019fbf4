// The launches of a call, as commands.
//
// A call is one command buffer. A barrier stands only before a launch that
// touches what an unfinished one writes, or writes what it reads.

#ifndef FRIT_RUNTIME_VULKAN_RECORDING_H
#define FRIT_RUNTIME_VULKAN_RECORDING_H

#include "runtime/vulkan/Allocator.h"
#include "runtime/vulkan/Kernel.h"
#include "runtime/vulkan/LoopWatch.h"

#include <array>

namespace frit::runtime::vulkan {

/// What the recordings of one module share.
struct Program {
  Context &context;
  Allocator &allocator;
  std::vector<Kernel> kernels = {};
  /// The most blocks along each axis of a dispatch.
  std::array<uint32_t, 3> maxGroups = {};
};

/// Every method, and destruction, needs the context's lock.
class Recording {
public:
  explicit Recording(Program &program)
      : program(program), commands(program.context) {}

  /// Records `repeats` runs of the launches. With `timestamps`, its first two
  /// queries are written before and after them.
  Status record(std::span<const Launch> launches, uint32_t repeats = 1,
                VkQueryPool timestamps = VK_NULL_HANDLE);

  /// Whether these are the recorded launches, and their memory is still there.
  bool canReplay(std::span<const Launch> launches) const;

  /// Fails if the driver has cut a kernel's loops short.
  Status run(Interruption *interruption = nullptr);

private:
  struct Step {
    uint32_t kernel;
    int64_t blocks;
    std::vector<Argument> arguments;

    std::vector<VkDescriptorBufferInfo> buffers = {};
    std::vector<bool> written = {};
    VkPipeline pipeline = VK_NULL_HANDLE;
    VkDescriptorSet set = VK_NULL_HANDLE;
    bool waits = false;
    LoopWatch *watch = nullptr;

    bool conflictsWith(const Step &other) const;
  };

  Status resolve(Step &step);
  Status writeUniforms();
  Status addWatches();
  Status createDescriptors();
  void placeBarriers();
  void dispatch(const Step &step);

  Program &program;
  std::vector<Step> steps;
  bool complete = false;
  /// The scalars of those steps that cannot push theirs.
  std::unique_ptr<Allocation> uniforms;
  std::unique_ptr<Allocation> watches;
  Owned<VkDescriptorPool, vkDestroyDescriptorPool> descriptors;
  Commands commands;
};

} // namespace frit::runtime::vulkan

#endif // FRIT_RUNTIME_VULKAN_RECORDING_H
