// Device memory with an owner.
//
// Frees what it holds.

#ifndef FRIT_RUNTIME_MEMORY_H
#define FRIT_RUNTIME_MEMORY_H

#include "runtime/Device.h"

#include <optional>

namespace frit::runtime {

/// Where a device's memory comes from: from itself, or from the caller.
struct Heap {
  Heap(Device &device, FritAllocator custom = {})
      : device(&device), custom(custom) {}

  Status allocate(uint64_t bytes, void *&handle) const {
    if (!custom.allocate)
      return device->allocate(bytes, handle);
    handle = custom.allocate(custom.context, bytes);
    if (!handle)
      return error(FRIT_OUT_OF_MEMORY, "the caller's allocator has no ", bytes,
                   " bytes");
    if (device->description.backend == FRIT_BACKEND_VULKAN ||
        reinterpret_cast<uintptr_t>(handle) % kAllocationAlignment == 0)
      return {};
    free(handle);
    return error(FRIT_INVALID_ARGUMENT, "the caller's allocator: expected ",
                 "memory aligned to ", kAllocationAlignment, " bytes, found ",
                 handle);
  }

  void free(void *handle) const {
    custom.allocate ? custom.free(custom.context, handle)
                    : device->free(handle);
  }

  Device *device;
  FritAllocator custom;
};

class Memory {
public:
  /// Replaces the contents with `bytes` undefined ones.
  Status allocate(const Heap &heap, uint64_t bytes) {
    handle.reset();
    size = 0;
    void *allocated = nullptr;
    if (bytes > 0)
      FRIT_TRY(heap.allocate(bytes, allocated));
    handle = {allocated, Free{heap}};
    size = bytes;
    return {};
  }

  /// Replaces the contents with a copy of host memory.
  Status upload(const Heap &heap, const void *from, uint64_t bytes) {
    FRIT_TRY(allocate(heap, bytes));
    Status status =
        bytes > 0 ? heap.device->initialize(at(0), from, bytes) : Status();
    if (!status.ok())
      *this = Memory();
    return status;
  }

  Buffer at(uint64_t offset) const { return {handle.get(), offset}; }
  uint64_t getSize() const { return size; }

private:
  struct Free {
    std::optional<Heap> heap;
    void operator()(void *memory) const { heap->free(memory); }
  };

  std::unique_ptr<void, Free> handle;
  uint64_t size = 0;
};

} // namespace frit::runtime

#endif // FRIT_RUNTIME_MEMORY_H
