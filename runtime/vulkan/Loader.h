// The Vulkan loader and instance.
//
// The loader is opened at run time, so that Frit works where there is none.
// With FRIT_VULKAN_VALIDATE=1, the Khronos layer checks every call and every
// barrier, and what it reports is an error.

#ifndef FRIT_RUNTIME_VULKAN_LOADER_H
#define FRIT_RUNTIME_VULKAN_LOADER_H

#include "runtime/Status.h"

#include <volk.h>

#include <utility>
#include <vector>

namespace frit::runtime::vulkan {

/// Opens the loader and creates the process's instance. It is called once.
/// `version` is the highest API version that may be used.
Status createInstance(VkInstance &instance, uint32_t &version);

bool isValidating();

/// Fails if `result` is an error, or the validation layer has spoken since the
/// last check. `action` completes "cannot ...".
Status check(VkResult result, const char *action);

/// Collects what a function that ends in `(count, items)` lists.
template <typename Item, typename Function, typename... Arguments>
std::vector<Item> enumerate(const Item &blank, Function function,
                            Arguments... arguments) {
  uint32_t count = 0;
  function(arguments..., &count, nullptr);
  std::vector<Item> items(count, blank);
  if (count > 0)
    function(arguments..., &count, items.data());
  items.resize(count);
  return items;
}

/// An object of a device's, which is destroyed with its owner.
template <typename Handle, auto &destroy>
class Owned {
public:
  Owned() = default;
  Owned(Owned &&other) noexcept
      : device(other.device), handle(std::exchange(other.handle, {})) {}
  ~Owned() { reset(); }

  /// Calls `function(owner, &info, allocator, &handle)`.
  template <typename Create, typename Info>
  Status create(VkDevice owner, Create function, const Info &info,
                const char *action) {
    reset();
    Handle created = VK_NULL_HANDLE;
    VkResult result = function(owner, &info, nullptr, &created);
    if (result == VK_SUCCESS) {
      device = owner;
      handle = created;
    }
    return check(result, action);
  }

  operator Handle() const { return handle; }
  const Handle *address() const { return &handle; }

private:
  void reset() {
    if (handle)
      destroy(device, std::exchange(handle, {}), nullptr);
  }

  VkDevice device = VK_NULL_HANDLE;
  Handle handle = VK_NULL_HANDLE;
};

} // namespace frit::runtime::vulkan

#endif // FRIT_RUNTIME_VULKAN_LOADER_H
