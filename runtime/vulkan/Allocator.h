// Device memory.
//
// Tensors lie in the device's own memory. Where that is also the host's it is
// mapped; elsewhere copies pass through a staging buffer. Every method needs
// the context's lock.

#ifndef FRIT_RUNTIME_VULKAN_ALLOCATOR_H
#define FRIT_RUNTIME_VULKAN_ALLOCATOR_H

#include "runtime/Device.h"
#include "runtime/vulkan/Context.h"

#include <unordered_map>

namespace frit::runtime::vulkan {

struct Allocation {
  Owned<VkDeviceMemory, vkFreeMemory> memory;
  Owned<VkBuffer, vkDestroyBuffer> buffer;
  /// As asked for. The buffer is padded to a multiple of kAllocationAlignment.
  uint64_t bytes = 0;
  std::byte *mapped = nullptr;
};

class Allocator {
public:
  explicit Allocator(Context &context) : context(context), transfer(context) {}

  /// No handle is ever given twice, so a freed one is never taken for a live.
  Status allocate(uint64_t bytes, void *&handle);
  void free(void *handle);
  bool isLive(void *handle) const { return allocations.contains(handle); }

  /// Finds the allocation that holds `bytes` bytes from `place`.
  Status find(Buffer place, uint64_t bytes, const Allocation *&found) const;
  /// A buffer to bind where a tensor is empty.
  Status getPlaceholder(const Allocation *&found);

  /// A buffer that the host writes in place, and that the caller owns.
  Status createMapped(uint64_t bytes, std::unique_ptr<Allocation> &result) {
    return create(bytes, Use::Staging, result);
  }

  Status write(Buffer to, const void *from, uint64_t bytes);
  Status read(Buffer from, void *to, uint64_t bytes);

private:
  enum class Use { Tensor, Staging };

  Status create(uint64_t bytes, Use use, std::unique_ptr<Allocation> &result);
  Status prepareStaging(uint64_t bytes);
  Status copy(VkBuffer from, VkBuffer to, VkBufferCopy region);

  Context &context;
  Commands transfer;
  std::unordered_map<void *, std::unique_ptr<Allocation>> allocations;
  std::unique_ptr<Allocation> staging, placeholder;
};

} // namespace frit::runtime::vulkan

#endif // FRIT_RUNTIME_VULKAN_ALLOCATOR_H
