// Device memory.

#include "runtime/vulkan/Allocator.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <cstring>

namespace frit::runtime::vulkan {

/// Longer copies go in parts.
constexpr uint64_t kMaxStagingBytes = 16 << 20;

constexpr VkMemoryPropertyFlags kLocal = VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT;
constexpr VkMemoryPropertyFlags kCached = VK_MEMORY_PROPERTY_HOST_CACHED_BIT;
constexpr VkMemoryPropertyFlags kMapped =
    VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;

namespace {
struct MemoryChoice {
  uint32_t type;
  bool map;
};
} // namespace

/// Vulkan promises a type for the last of each list, and orders types so that
/// the first that fits is the best.
static std::optional<MemoryChoice>
chooseMemory(const Adapter &adapter, uint32_t allowedTypes, bool forStaging) {
  VkPhysicalDeviceType kind = adapter.properties.deviceType;
  std::vector<VkMemoryPropertyFlags> wishes = {kLocal};
  if (forStaging)
    wishes = {kMapped | kCached, kMapped};
  else if (kind == VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU ||
           kind == VK_PHYSICAL_DEVICE_TYPE_CPU)
    wishes = {kLocal | kMapped | kCached, kLocal};

  for (VkMemoryPropertyFlags wish : wishes)
    for (uint32_t type = 0; type < adapter.memory.memoryTypeCount; ++type)
      if ((allowedTypes >> type & 1) &&
          (adapter.memory.memoryTypes[type].propertyFlags & wish) == wish)
        return MemoryChoice{type, (wish & kMapped) != 0};
  return std::nullopt;
}

Status Allocator::create(uint64_t bytes, Use use,
                         std::unique_ptr<Allocation> &result) {
  const Adapter &adapter = context.adapter;
  auto tooLarge = [&](uint64_t limit) {
    return error(FRIT_OUT_OF_MEMORY, "cannot allocate ", bytes, " bytes: '",
                 adapter.properties.deviceName, "' allocates at most ", limit);
  };
  uint64_t limit = adapter.maxAllocationBytes & -kAllocationAlignment;
  if (bytes > limit)
    return tooLarge(limit);

  auto allocation = std::make_unique<Allocation>();
  allocation->bytes = bytes;
  VkBufferCreateInfo buffer{.sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
                            .size = (bytes + kAllocationAlignment - 1) &
                                    -kAllocationAlignment,
                            .usage = VK_BUFFER_USAGE_STORAGE_BUFFER_BIT |
                                     VK_BUFFER_USAGE_UNIFORM_BUFFER_BIT |
                                     VK_BUFFER_USAGE_TRANSFER_SRC_BIT |
                                     VK_BUFFER_USAGE_TRANSFER_DST_BIT};
  FRIT_TRY(allocation->buffer.create(context.device, vkCreateBuffer, buffer,
                                     "create a buffer"));

  VkMemoryRequirements needs;
  vkGetBufferMemoryRequirements(context.device, allocation->buffer, &needs);
  auto choice =
      chooseMemory(adapter, needs.memoryTypeBits, use == Use::Staging);
  if (!choice)
    return error(FRIT_DEVICE_ERROR, "'", adapter.properties.deviceName,
                 "' has no type of memory for a storage buffer");
  uint32_t heap = adapter.memory.memoryTypes[choice->type].heapIndex;
  if (needs.size > adapter.memory.memoryHeaps[heap].size)
    return tooLarge(adapter.memory.memoryHeaps[heap].size);

  VkMemoryAllocateInfo memory{.sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO,
                              .allocationSize = needs.size,
                              .memoryTypeIndex = choice->type};
  FRIT_TRY(allocation->memory.create(context.device, vkAllocateMemory, memory,
                                     "allocate memory"));
  FRIT_TRY(check(vkBindBufferMemory(context.device, allocation->buffer,
                                    allocation->memory, 0),
                 "bind memory"));
  void *mapped = nullptr;
  if (choice->map)
    FRIT_TRY(check(vkMapMemory(context.device, allocation->memory, 0,
                               VK_WHOLE_SIZE, 0, &mapped),
                   "map memory"));
  allocation->mapped = static_cast<std::byte *>(mapped);
  result = std::move(allocation);
  return {};
}

Status Allocator::allocate(uint64_t bytes, void *&handle) {
  // Staging and the placeholder count too.
  uint32_t limit =
      context.adapter.properties.limits.maxMemoryAllocationCount - 2;
  if (allocations.size() >= limit)
    return error(FRIT_OUT_OF_MEMORY, "cannot allocate ", bytes, " bytes: '",
                 context.adapter.properties.deviceName, "' holds at most ",
                 limit, " allocations");
  std::unique_ptr<Allocation> allocation;
  FRIT_TRY(create(bytes, Use::Tensor, allocation));
  static std::atomic<uintptr_t> last;
  handle = reinterpret_cast<void *>(last += kAllocationAlignment);
  allocations.emplace(handle, std::move(allocation));
  return {};
}

void Allocator::free(void *handle) { allocations.erase(handle); }

Status Allocator::find(Buffer place, uint64_t bytes,
                       const Allocation *&found) const {
  auto entry = allocations.find(place.handle);
  if (entry == allocations.end())
    return error(FRIT_INVALID_ARGUMENT, "the handle ", place.handle,
                 " is not live memory of '",
                 context.adapter.properties.deviceName, "'");
  found = entry->second.get();
  if (place.offset > found->bytes || bytes > found->bytes - place.offset)
    return error(FRIT_INVALID_ARGUMENT, bytes, " bytes at offset ",
                 place.offset, " do not fit an allocation of ", found->bytes);
  return {};
}

Status Allocator::getPlaceholder(const Allocation *&found) {
  if (!placeholder)
    FRIT_TRY(create(kAllocationAlignment, Use::Tensor, placeholder));
  found = placeholder.get();
  return {};
}

Status Allocator::prepareStaging(uint64_t bytes) {
  bytes = std::bit_ceil(std::min(bytes, kMaxStagingBytes));
  if (staging && staging->bytes >= bytes)
    return {};
  staging.reset();
  return create(bytes, Use::Staging, staging);
}

Status Allocator::copy(VkBuffer from, VkBuffer to, VkBufferCopy region) {
  FRIT_TRY(transfer.begin());
  vkCmdCopyBuffer(transfer, from, to, 1, &region);
  FRIT_TRY(transfer.end());
  return context.submit(transfer);
}

Status Allocator::write(Buffer to, const void *from, uint64_t bytes) {
  const Allocation *target;
  FRIT_TRY(find(to, bytes, target));
  if (target->mapped) {
    std::memcpy(target->mapped + to.offset, from, bytes);
    return {};
  }
  FRIT_TRY(prepareStaging(bytes));
  for (uint64_t done = 0; done < bytes; done += staging->bytes) {
    uint64_t part = std::min(bytes - done, staging->bytes);
    std::memcpy(staging->mapped, static_cast<const std::byte *>(from) + done,
                part);
    FRIT_TRY(
        copy(staging->buffer, target->buffer, {0, to.offset + done, part}));
  }
  return {};
}

Status Allocator::read(Buffer from, void *to, uint64_t bytes) {
  const Allocation *source;
  FRIT_TRY(find(from, bytes, source));
  if (source->mapped) {
    std::memcpy(to, source->mapped + from.offset, bytes);
    return {};
  }
  FRIT_TRY(prepareStaging(bytes));
  for (uint64_t done = 0; done < bytes; done += staging->bytes) {
    uint64_t part = std::min(bytes - done, staging->bytes);
    FRIT_TRY(
        copy(source->buffer, staging->buffer, {from.offset + done, 0, part}));
    std::memcpy(static_cast<std::byte *>(to) + done, staging->mapped, part);
  }
  return {};
}

} // namespace frit::runtime::vulkan
