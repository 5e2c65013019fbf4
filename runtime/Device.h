// What a back end implements.
//
// A back end moves bytes and launches kernels. All else is done above it, once:
// checking arguments, running the host program, placing constants, pooling
// workspaces and reading the status word, which is an ordinary buffer to it.
//
// Every method may be called from several threads at once.

#ifndef FRIT_RUNTIME_DEVICE_H
#define FRIT_RUNTIME_DEVICE_H

#include "runtime/Streams.h"

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace frit::runtime {

class Interruption;

/// The alignment of every allocation, and of the constants and intermediates
/// that are placed in one.
constexpr uint64_t kAllocationAlignment = 256;

/// A place in device memory.
struct Buffer {
  /// A DLTensor's `data`: an address, or a handle from Device::allocate.
  void *handle = nullptr;
  uint64_t offset = 0;

  /// Where handles are addresses.
  uint64_t getAddress() const {
    return reinterpret_cast<uintptr_t>(handle) + offset;
  }

  bool operator==(const Buffer &) const = default;
};

enum class Access : uint8_t { Scalar, Read, Write, ReadWrite, Map };

/// The elements of a buffer, as TMA sees them.
/// The innermost axis is first, and has no stride.
struct TensorMap {
  static constexpr size_t kMaxRank = 5;

  uint64_t address;
  uint32_t rank;
  uint64_t sizes[kMaxRank];
  uint64_t strideBytes[kMaxRank - 1];
  uint32_t box[kMaxRank];
  /// 1, 2, or 4 for f32, which loads round to TF32.
  uint32_t elementBytes;
  /// In im2col mode, a box is some channels of some pixels. Those lie `steps`
  /// apart on each axis, and between the corners on each spatial axis.
  bool isIm2col;
  uint32_t steps[kMaxRank];
  int32_t lower[kMaxRank - 2], upper[kMaxRank - 2];
};

/// One argument of a launch.
struct Argument {
  Access access = Access::Scalar;
  /// A scalar's bits, in the low bytes.
  uint64_t bits = 0;
  /// A buffer, and how many bytes from there the kernel may touch. An empty
  /// one may have a null handle.
  Buffer buffer;
  uint64_t bytes = 0;

  /// The eight bytes that a CPU or CUDA kernel receives.
  uint64_t getSlot() const {
    return access == Access::Scalar ? bits : buffer.getAddress();
  }

  bool operator==(const Argument &) const = default;
};

struct Launch {
  /// An index into Code::kernels. The one after the last is the guard.
  uint32_t kernel;
  /// The size of the one-dimensional grid; at least 1.
  int64_t blocks;
  std::span<const Argument> arguments;
  /// One for each argument that is a map.
  std::span<const TensorMap> maps = {};
  /// Whether it writes a donated argument of the call.
  bool overwrites = false;
};

struct KernelCode {
  const char *name;
  /// The kernel's own code (SPIR-V), aligned to 4 bytes; else empty.
  std::span<const uint8_t> binary;
  uint32_t threads;
  uint64_t scratchBytes;
  /// How each argument is used, in order. Every launch agrees with it.
  std::vector<Access> arguments;
  /// Whether it waits by itself for the launch before it.
  bool early = false;
  /// On a CPU, one call may do successive blocks of a group of this many.
  uint32_t span = 1;
  /// The argument that is the status word.
  std::optional<size_t> status = {};
};

/// The device code of a module. It outlives the Executable made from it.
struct Code {
  std::string_view target;
  /// What the device must have, in the back end's own words: "avx2".
  std::vector<std::string_view> requirements;
  /// Code that holds every kernel (a shared object, PTX); else empty.
  std::span<const uint8_t> binary;
  std::vector<KernelCode> kernels;
};

/// How the launches of one call are to run.
struct Submission {
  void *stream = nullptr;
  /// Whether the stream is being captured.
  bool captured = false;
  /// The most threads that a CPU may use; 0 for the default.
  size_t threads = 0;
  /// Null if nothing can end the call.
  Interruption *interruption = nullptr;
};

/// The kernels of a module, loaded on a device. Destroying it waits for them.
class Executable {
public:
  virtual ~Executable() = default;

  /// Runs one call: the launches take effect in order. A warm call repeats the
  /// same sequence, so a back end may record it once and replay it.
  virtual Status run(std::span<const Launch> launches,
                     const Submission &how) = 0;

  /// Runs the sequence `repeats` times, one after the other, waits, and gives
  /// the device's total time.
  virtual Status time(std::span<const Launch> launches, const Submission &how,
                      uint32_t repeats, double &seconds) = 0;

  /// On a device with streams: whether a kernel that has a status word cannot
  /// fail an assertion itself, so that the guard must follow it.
  virtual bool needsGuard(uint32_t /*kernel*/) const { return false; }

  /// Called before any run. Only a CPU has a use for threads.
  virtual void useThreads(const FritThreadPool & /*pool*/) {}
};

class Device {
public:
  struct Description {
    FritBackend backend;
    DLDevice dlDevice;
    std::string name;
    /// The target spec that compiles for this device.
    std::string target;
    /// Whether listing it has started its driver, which a fork then breaks.
    bool isStarted = false;
  };

  explicit Device(Description description)
      : description(std::move(description)) {}
  virtual ~Device() = default;

  /// `bytes` is at least 1.
  virtual Status allocate(uint64_t bytes, void *&handle) = 0;
  /// Work that still uses the memory ends first.
  virtual void free(void *handle) = 0;

  /// Copies follow earlier work on `stream`, and are complete on return.
  /// `bytes` is at least 1.
  virtual Status write(Buffer to, const void *from, uint64_t bytes,
                       void *stream) = 0;
  virtual Status read(Buffer from, void *to, uint64_t bytes, void *stream) = 0;

  /// Writes memory that no work has used yet, so it need follow none.
  virtual Status initialize(Buffer to, const void *from, uint64_t bytes) {
    return write(to, from, bytes, nullptr);
  }

  /// Fails with FRIT_UNAVAILABLE if the device lacks what `code` needs.
  virtual Status load(const Code &code,
                      std::unique_ptr<Executable> &executable) = 0;

  /// Null unless Executable::run may return before the work is done.
  virtual Streams *getStreams() { return nullptr; }

  const Description description;
};

/// Each back end lists its devices, the default first, or says why it has none.
/// Each is called at most once, and its devices are never destroyed.
using DeviceList = std::vector<std::unique_ptr<Device>>;
Status findCpuDevices(DeviceList &devices);
Status findCudaDevices(DeviceList &devices);
Status findVulkanDevices(DeviceList &devices);

} // namespace frit::runtime

#endif // FRIT_RUNTIME_DEVICE_H
