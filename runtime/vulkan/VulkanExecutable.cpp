// A module's kernels on a device.
//
// A call with the same tensors, sizes and scalars as a recent one submits that
// call's command buffer again.

#include "runtime/vulkan/VulkanExecutable.h"

#include <algorithm>
#include <charconv>

namespace frit::runtime::vulkan {

constexpr size_t kMaxRecordings = 16;

/// The positive number that follows `key` in `text`, or else `otherwise`.
static uint32_t readNumber(std::string_view text, std::string_view key,
                           uint32_t otherwise) {
  uint32_t number = 0;
  if (size_t at = text.rfind(key); at != text.npos)
    std::from_chars(text.data() + at + key.size(), text.data() + text.size(),
                    number);
  return number > 0 ? number : otherwise;
}

static Status checkRequirements(const Code &code, const Adapter &adapter) {
  std::string missing;
  for (std::string_view requirement : code.requirements)
    if (!adapter.meets(requirement))
      missing.append(missing.empty() ? "" : ", ").append(requirement);
  if (missing.empty())
    return {};
  return error(FRIT_UNAVAILABLE, "the module needs ", missing, ", which '",
               adapter.properties.deviceName, "' lacks; compile for ",
               adapter.getTarget());
}

VulkanExecutable::~VulkanExecutable() {
  std::unique_lock lock = program.context.enter();
  recordings.clear();
  program.kernels.clear();
}

Status VulkanExecutable::load(const Code &code) {
  Context &context = program.context;
  FRIT_TRY(checkRequirements(code, context.adapter));
  uint32_t subgroupSize = 1;
  for (std::string_view requirement : code.requirements)
    subgroupSize = readNumber(requirement, "subgroup_size=", subgroupSize);
  uint32_t maxGroups = readNumber(code.target, "max_groups=", UINT32_MAX);
  for (size_t axis = 0; axis < 3; ++axis)
    program.maxGroups[axis] = std::min(
        maxGroups,
        context.adapter.properties.limits.maxComputeWorkGroupCount[axis]);

  std::unique_lock lock = context.enter();
  FRIT_TRY(context.makeReady());
  program.kernels.reserve(code.kernels.size());
  for (const KernelCode &kernel : code.kernels)
    FRIT_TRY(program.kernels.emplace_back(context, kernel).load(subgroupSize));
  return {};
}

Status VulkanExecutable::run(std::span<const Launch> launches,
                             const Submission &how) {
  std::unique_lock lock = program.context.enter();
  FRIT_TRY(program.context.makeReady());
  auto found = std::ranges::find_if(
      recordings, [&](const Recording &it) { return it.canReplay(launches); });
  if (found == recordings.end()) {
    if (recordings.size() < kMaxRecordings)
      recordings.emplace_back(program);
    found = std::prev(recordings.end());
    FRIT_TRY(found->record(launches));
  }
  // Other threads may enter while it runs, and must not record over it.
  std::list<Recording> running;
  running.splice(running.end(), recordings, found);
  Status status = found->run(how.interruption);
  recordings.splice(recordings.begin(), running);
  return status;
}

Status VulkanExecutable::time(std::span<const Launch> launches,
                              const Submission &, uint32_t repeats,
                              double &seconds) {
  Context &context = program.context;
  const Adapter &adapter = context.adapter;
  if (adapter.timestampBits == 0)
    return error(FRIT_UNAVAILABLE, "'", adapter.properties.deviceName,
                 "' has no timestamps");
  std::unique_lock lock = context.enter();
  FRIT_TRY(context.makeReady());

  Owned<VkQueryPool, vkDestroyQueryPool> timestamps;
  VkQueryPoolCreateInfo info{.sType = VK_STRUCTURE_TYPE_QUERY_POOL_CREATE_INFO,
                             .queryType = VK_QUERY_TYPE_TIMESTAMP,
                             .queryCount = 2};
  FRIT_TRY(timestamps.create(context.device, vkCreateQueryPool, info,
                             "create timestamps"));
  Recording recording(program);
  FRIT_TRY(recording.record(launches, repeats, timestamps));
  FRIT_TRY(recording.run());

  uint64_t ticks[2];
  FRIT_TRY(check(
      vkGetQueryPoolResults(context.device, timestamps, 0, 2, sizeof(ticks),
                            ticks, sizeof(ticks[0]),
                            VK_QUERY_RESULT_64_BIT | VK_QUERY_RESULT_WAIT_BIT),
      "read timestamps"));
  uint64_t elapsed =
      (ticks[1] - ticks[0]) & (UINT64_MAX >> (64 - adapter.timestampBits));
  seconds = 1e-9 * adapter.properties.limits.timestampPeriod * elapsed;
  return {};
}

} // namespace frit::runtime::vulkan
