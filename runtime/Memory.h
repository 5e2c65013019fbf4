//===- Memory.h - Device memory with an owner -------------------*- C++ -*-===//
//
// Frees what it holds.
//
//===----------------------------------------------------------------------===//

#ifndef FRIT_RUNTIME_MEMORY_H
#define FRIT_RUNTIME_MEMORY_H

#include "runtime/Device.h"

namespace frit::runtime {

class Memory {
public:
  /// Replaces the contents with `bytes` undefined ones.
  Status allocate(Device &device, uint64_t bytes) {
    handle.reset();
    size = 0;
    void *allocated = nullptr;
    if (bytes > 0)
      FRIT_TRY(device.allocate(bytes, allocated));
    handle = {allocated, Free{&device}};
    size = bytes;
    return {};
  }

  /// Replaces the contents with a copy of host memory.
  Status upload(Device &device, const void *from, uint64_t bytes) {
    FRIT_TRY(allocate(device, bytes));
    Status status =
        bytes > 0 ? device.initialize(at(0), from, bytes) : Status();
    if (!status.ok())
      *this = Memory();
    return status;
  }

  Buffer at(uint64_t offset) const { return {handle.get(), offset}; }
  uint64_t getSize() const { return size; }

private:
  struct Free {
    Device *device;
    void operator()(void *memory) const { device->free(memory); }
  };

  std::unique_ptr<void, Free> handle;
  uint64_t size = 0;
};

} // namespace frit::runtime

#endif // FRIT_RUNTIME_MEMORY_H
