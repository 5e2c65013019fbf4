// Tells whether the driver has cut a shader's loops short.
//
// Lavapipe gives all loops of a thread one budget of steps. Once that is spent,
// each loop ends after one step, without a word. So a watched shader ends with
// one more loop, of a length that it reads from a buffer, and reports there if
// that loop ends early. This is added to the binary, and so serves a module
// that was compiled for any device.

#ifndef FRIT_RUNTIME_VULKAN_LOOPWATCH_H
#define FRIT_RUNTIME_VULKAN_LOOPWATCH_H

#include <cstdint>
#include <span>
#include <vector>

namespace frit::runtime::vulkan {

/// The buffer of a watched shader, as the host fills it.
struct LoopWatch {
  uint32_t steps = 2;
  uint32_t wasCutShort = 0;
};

/// `shader`, whose instructions are all within it, with the watch as a storage
/// buffer at `binding`. Empty if the shader has no loop.
std::vector<uint32_t> watchLoops(std::span<const uint32_t> shader,
                                 uint32_t binding);

} // namespace frit::runtime::vulkan

#endif // FRIT_RUNTIME_VULKAN_LOOPWATCH_H
