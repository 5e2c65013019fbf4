// A module's kernels on a device.

#ifndef FRIT_RUNTIME_VULKAN_VULKANEXECUTABLE_H
#define FRIT_RUNTIME_VULKAN_VULKANEXECUTABLE_H

#include "runtime/vulkan/Recording.h"

#include <list>

namespace frit::runtime::vulkan {

class VulkanExecutable final : public Executable {
public:
  VulkanExecutable(Context &context, Allocator &allocator)
      : program{context, allocator} {}
  ~VulkanExecutable() override;

  Status load(const Code &code);

  Status run(std::span<const Launch> launches, const Submission &how) override;
  Status time(std::span<const Launch> launches, const Submission &how,
              uint32_t repeats, double &seconds) override;

private:
  Program program;
  /// The latest calls, the most recent first.
  std::list<Recording> recordings;
};

} // namespace frit::runtime::vulkan

#endif // FRIT_RUNTIME_VULKAN_VULKANEXECUTABLE_H
