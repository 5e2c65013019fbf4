// The simulator as a back end of the runtime. Its memory is the host's.

#include "tools/simulator/Simulator.h"

#include "runtime/Devices.h"
#include "tools/simulator/Machine.h"
#include "tools/simulator/Tma.h"

#include "llvm/ADT/StringExtras.h"

using namespace llvm;
using frit::runtime::Buffer;
using frit::runtime::KernelCode;
using frit::runtime::Launch;
using frit::runtime::Status;

namespace frit::simulator {

/// What an H100 allows.
constexpr uint64_t kMostThreads = 1024, kMostSharedBytes = 227 << 10;
constexpr uint64_t kMostClusterBlocks = 8;

static uint8_t *getData(Buffer buffer) {
  return static_cast<uint8_t *>(buffer.handle) + buffer.offset;
}

/// The kernel's parameters. If the last is a table, with a 64-bit slot for each
/// argument that is left, those slots take its place.
static std::vector<Kernel::Parameter> getPlaces(const Kernel &kernel,
                                                const Launch &launch) {
  std::vector<Kernel::Parameter> places = kernel.parameters;
  if (places.empty() || places.size() >= launch.arguments.size())
    return places;
  auto [offset, bytes] = places.back();
  if (bytes != sizeof(Word) * (launch.arguments.size() - places.size() + 1))
    return places;
  places.pop_back();
  for (uint64_t slot = 0; slot < bytes; slot += sizeof(Word))
    places.push_back({offset + slot, sizeof(Word)});
  return places;
}

/// Gives each argument its place among the parameters.
static Error bind(Grid &grid, const Launch &launch) {
  using runtime::Access;
  grid.parameters.resize(grid.kernel.parameterBytes);
  for (auto [index, argument, parameter] :
       enumerate(launch.arguments, getPlaces(grid.kernel, launch))) {
    if (argument.access == Access::Map) {
      const runtime::TensorMap &map = launch.maps[grid.maps.size()];
      if (Error error = checkTensorMap(map))
        return error;
      grid.maps[(kParameterWindow << kWindowShift) + parameter.offset] = map;
      continue;
    }
    Word value = argument.bits;
    if (argument.access != Access::Scalar) {
      // A buffer starts in the middle of its window, as aligned as it really
      // is.
      value = ((kFirstBuffer + grid.regions.size()) << kWindowShift) +
              (Word(1) << (kWindowShift - 1)) +
              argument.buffer.getAddress() % runtime::kAllocationAlignment;
      grid.regions.push_back({value, getData(argument.buffer), argument.bytes,
                              argument.access != Access::Read, index});
    }
    std::memcpy(&grid.parameters[parameter.offset], &value,
                std::min<uint64_t>(parameter.bytes, sizeof(value)));
  }
  return Error::success();
}

/// Only what is written can race. Any thread may write the status word.
static void watchWrittenRegions(Grid &grid, std::optional<size_t> status) {
  for (Region &region : grid.regions)
    region.isWatched = any_of(grid.regions, [&](const Region &other) {
      return other.isWritable && other.argument != status &&
             other.data < region.data + region.bytes &&
             region.data < other.data + other.bytes;
    });
}

/// Fails where the driver would refuse the launch.
static Error checkLaunch(const Grid &grid, const Launch &launch) {
  const Kernel &kernel = grid.kernel;
  auto refuse = [](const char *format, auto... values) {
    return createStringError(formatv(format, values...));
  };
  if (launch.arguments.size() != getPlaces(kernel, launch).size())
    return refuse("it has {0} parameters, and is given {1} arguments",
                  kernel.parameters.size(), launch.arguments.size());
  if (grid.threads != kernel.threads.value_or(grid.threads) ||
      grid.threads == 0 || grid.threads > kMostThreads)
    return refuse("it cannot have {0} threads in a block", grid.threads);
  if (grid.sharedBytes > kMostSharedBytes)
    return refuse("it needs {0} bytes of shared memory, and a block has {1}",
                  grid.sharedBytes, kMostSharedBytes);
  if (kernel.clusterBlocks == 0 || kernel.clusterBlocks > kMostClusterBlocks ||
      grid.blocks % kernel.clusterBlocks != 0)
    return refuse("it cannot have {0} blocks in clusters of {1}", grid.blocks,
                  kernel.clusterBlocks);
  return Error::success();
}

namespace {

class Executable final : public runtime::Executable {
public:
  Executable(const runtime::Code &code, StringMap<Kernel> kernels)
      : code(code), kernels(std::move(kernels)) {}

  Status run(std::span<const Launch> launches,
             const runtime::Submission &) override {
    for (const Launch &launch : launches)
      if (Error error = runLaunch(launch))
        return runtime::error(FRIT_DEVICE_ERROR, "kernel '",
                              code.kernels[launch.kernel].name, "', ",
                              toString(std::move(error)));
    return {};
  }

  Status time(std::span<const Launch>, const runtime::Submission &, uint32_t,
              double &) override {
    return runtime::error(FRIT_UNAVAILABLE, "the simulator tells no times");
  }

private:
  Error runLaunch(const Launch &launch) const {
    const KernelCode &about = code.kernels[launch.kernel];
    auto kernel = kernels.find(about.name);
    if (kernel == kernels.end())
      return createStringError("which the PTX does not have");
    Grid grid{kernel->second, uint64_t(launch.blocks), about.threads,
              about.scratchBytes, about.early};
    if (Error error = checkLaunch(grid, launch))
      return error;
    if (Error error = bind(grid, launch))
      return error;
    watchWrittenRegions(grid, about.status);
    return runGrid(grid);
  }

  const runtime::Code &code;
  StringMap<Kernel> kernels;
};

class Device final : public runtime::Device {
public:
  Device()
      : runtime::Device(
            {FRIT_BACKEND_CUDA, {kDLCUDA, 0}, "the simulator", "cuda:sm_90a"}) {
  }

  Status allocate(uint64_t bytes, void *&handle) override {
    constexpr uint64_t kAlignment = runtime::kAllocationAlignment;
    handle = bytes >> (kWindowShift - 1) == 0
                 ? std::aligned_alloc(kAlignment, alignTo(bytes, kAlignment))
                 : nullptr;
    if (!handle)
      return runtime::error(FRIT_OUT_OF_MEMORY, "cannot allocate ", bytes,
                            " bytes in the simulator");
    std::memset(handle, uint8_t(Warp::kUndefined), bytes);
    return {};
  }

  void free(void *handle) override { std::free(handle); }

  Status write(Buffer to, const void *from, uint64_t bytes, void *) override {
    std::memcpy(getData(to), from, bytes);
    return {};
  }

  Status read(Buffer from, void *to, uint64_t bytes, void *) override {
    std::memcpy(to, getData(from), bytes);
    return {};
  }

  Status load(const runtime::Code &code,
              std::unique_ptr<runtime::Executable> &executable) override {
    Expected<StringMap<Kernel>> kernels =
        parsePtx(toStringRef(ArrayRef(code.binary.data(), code.binary.size())));
    if (!kernels)
      return runtime::error(FRIT_UNAVAILABLE, toString(kernels.takeError()));
    executable = std::make_unique<Executable>(code, std::move(*kernels));
    return {};
  }
};

} // namespace

FritDevice *getDevice() {
  static auto *device = new FritDevice(std::make_unique<Device>());
  return device;
}

} // namespace frit::simulator
