// The functions of frit_runtime.h.
//
// Checks pointers, and keeps C++ from showing through: no exception passes.

#include "runtime/ChooseTarget.h"
#include "runtime/Devices.h"
#include "runtime/Instance.h"
#include "runtime/Weights.h"
#include "runtime/cpu/ThreadPool.h"

#include <algorithm>

using namespace frit::runtime;

struct FritModule {
  std::shared_ptr<const Module> module;
};

struct FritInstance : Instance {
  using Instance::Instance;
};

struct FritWeights : Weights {
  FritWeights(const char *path, FritDevice &home)
      : Weights(path, *home.device), home(home) {}

  FritDevice &home;
};

struct FritFence {
  FritDevice &device;
  /// Null on a device without streams.
  std::unique_ptr<Fence> fence;
};

static thread_local std::string lastError;

FritStatus frit::runtime::publish(Status status) {
  if (!status.ok())
    lastError = std::move(status.message);
  return status.code;
}

template <typename Body>
static FritStatus guard(Body body) noexcept {
  try {
    return publish(body());
  } catch (const std::exception &) {
    // Only allocation throws. This message is short enough to need none.
    return publish({FRIT_OUT_OF_MEMORY, "out of memory"});
  }
}

/// Guards a `body` that uses `device`.
template <typename Body>
static FritStatus guard(FritDevice &device, Body body) noexcept {
  return guard([&]() -> Status {
    FRIT_TRY(device.claim());
    return body();
  });
}

FritStatus frit::runtime::refuseNull(const char *function, const char *name) {
  return guard([&] {
    return error(FRIT_INVALID_ARGUMENT, function, ": '", name, "' is NULL");
  });
}

uint32_t fritApiVersion() { return FRIT_API_VERSION; }

const char *fritVersion() { return FRIT_VERSION; }

const char *fritLastError() { return lastError.c_str(); }

const char *fritBackendName(FritBackend backend) {
  constexpr const char *kNames[FRIT_NUM_BACKENDS] = {"cpu", "cuda", "vulkan"};
  return unsigned(backend) < FRIT_NUM_BACKENDS ? kNames[backend] : nullptr;
}

FritStatus fritDeviceCount(FritBackend backend, size_t *count) {
  FRIT_REQUIRE(count);
  return guard([&] { return countDevices(backend, *count); });
}

FritStatus fritDeviceGet(FritBackend backend, size_t index,
                         FritDevice **device) {
  FRIT_REQUIRE(device);
  *device = nullptr;
  return guard([&] { return findDevice(backend, index, *device); });
}

const FritDeviceInfo *fritDeviceInfo(const FritDevice *device) {
  return device ? &device->info : nullptr;
}

FritStatus fritMemoryAllocate(FritDevice *device, size_t bytes, void **memory) {
  FRIT_REQUIRE(device);
  FRIT_REQUIRE(memory);
  *memory = nullptr;
  return guard(*device, [&] {
    return device->device->allocate(std::max<size_t>(bytes, 1), *memory);
  });
}

void fritMemoryFree(FritDevice *device, void *memory) {
  if (device && memory && !device->isInherited())
    device->device->free(memory);
}

FritStatus fritMemoryWrite(FritDevice *device, void *memory, size_t offset,
                           const void *source, size_t bytes, void *stream) {
  FRIT_REQUIRE(device);
  if (bytes == 0)
    return FRIT_OK;
  FRIT_REQUIRE(memory);
  FRIT_REQUIRE(source);
  return guard(*device, [&] {
    auto copy = [&] {
      return device->device->write({memory, offset}, source, bytes, stream);
    };
    return device->await(stream, std::ref(copy));
  });
}

FritStatus fritMemoryRead(FritDevice *device, void *memory, size_t offset,
                          void *destination, size_t bytes, void *stream) {
  FRIT_REQUIRE(device);
  if (bytes == 0)
    return FRIT_OK;
  FRIT_REQUIRE(memory);
  FRIT_REQUIRE(destination);
  return guard(*device, [&] {
    auto copy = [&] {
      return device->device->read({memory, offset}, destination, bytes, stream);
    };
    return device->await(stream, std::ref(copy));
  });
}

FritStatus fritStreamFollow(FritDevice *device, void *stream, void *earlier) {
  FRIT_REQUIRE(device);
  return guard(*device, [&] { return device->follow(stream, earlier); });
}

FritStatus fritStreamIsCaptured(FritDevice *device, void *stream,
                                int *captured) {
  FRIT_REQUIRE(captured);
  *captured = 0;
  FRIT_REQUIRE(device);
  return guard(*device, [&]() -> Status {
    Queue queue;
    if (device->streams)
      FRIT_TRY(device->streams->identify(stream, queue));
    *captured = queue.capture != 0;
    return {};
  });
}

FritStatus fritFenceCreate(FritDevice *device, void *stream,
                           FritFence **fence) {
  FRIT_REQUIRE(fence);
  *fence = nullptr;
  FRIT_REQUIRE(device);
  return guard(*device, [&]() -> Status {
    std::unique_ptr<Fence> made;
    if (device->streams)
      FRIT_TRY(device->streams->createFence(stream, made));
    *fence = new FritFence{*device, std::move(made)};
    return {};
  });
}

int fritFenceIsPassed(const FritFence *fence) {
  return !fence || !fence->fence ||
         (!fence->device.isInherited() && fence->fence->isPassed());
}

void fritFenceRelease(FritFence *fence) {
  if (fence && !fence->device.isInherited())
    delete fence;
}

static Status loadModule(const void *bytes, size_t size, FritDevice *device,
                         FritModule **module) {
  std::shared_ptr<const Module> loaded;
  FRIT_TRY(loadBestTarget({static_cast<const uint8_t *>(bytes), size}, device,
                          loaded));
  *module = new FritModule{std::move(loaded)};
  return {};
}

FritStatus fritModuleLoad(const void *bytes, size_t size, FritModule **module) {
  FRIT_REQUIRE(module);
  *module = nullptr;
  if (size > 0)
    FRIT_REQUIRE(bytes);
  return guard([&] { return loadModule(bytes, size, nullptr, module); });
}

FritStatus fritModuleLoadFor(const void *bytes, size_t size, FritDevice *device,
                             FritModule **module) {
  FRIT_REQUIRE(module);
  *module = nullptr;
  if (size > 0)
    FRIT_REQUIRE(bytes);
  return guard([&] { return loadModule(bytes, size, device, module); });
}

FritStatus fritModuleLoadFile(const char *path, FritDevice *device,
                              FritModule **module) {
  FRIT_REQUIRE(module);
  *module = nullptr;
  FRIT_REQUIRE(path);
  return guard([&] {
    MappedFile file;
    FRIT_TRY(at(path, file.open(path)));
    return at(path,
              loadModule(file.get().data(), file.get().size(), device, module));
  });
}

void fritModuleRelease(FritModule *module) { delete module; }

const FritModuleInfo *fritModuleInfo(const FritModule *module) {
  return module ? &module->module->getInfo() : nullptr;
}

FritStatus fritInstanceCreate(const FritModule *module, FritDevice *device,
                              FritInstance **instance) {
  FRIT_REQUIRE(instance);
  *instance = nullptr;
  FRIT_REQUIRE(module);
  FritInstanceOptions defaults{};
  return fritInstanceCreateWith(module, device, &defaults, instance);
}

FritStatus fritInstanceCreateWith(const FritModule *module, FritDevice *device,
                                  const FritInstanceOptions *options,
                                  FritInstance **instance) {
  FRIT_REQUIRE(instance);
  *instance = nullptr;
  FRIT_REQUIRE(module);
  FRIT_REQUIRE(options);
  if (options->allocator.allocate || options->allocator.free) {
    FRIT_REQUIRE(options->allocator.allocate);
    FRIT_REQUIRE(options->allocator.free);
  }
  return guard([&]() -> Status {
    if (!device)
      FRIT_TRY(findDevice(module->module->getInfo().backend, 0, device));
    FRIT_TRY(device->claim());
    auto created = std::make_unique<FritInstance>(module->module, *device,
                                                  options->allocator);
    FRIT_TRY(created->load(options->threadPool));
    *instance = created.release();
    return {};
  });
}

void fritInstanceRelease(FritInstance *instance) {
  if (instance && !instance->device.isInherited())
    delete instance;
}

FritStatus fritQuery(FritInstance *instance, const FritCall *call,
                     int64_t *shapes, int64_t *strides,
                     size_t *workspaceBytes) {
  FRIT_REQUIRE(instance);
  FRIT_REQUIRE(call);
  return guard(
      [&] { return instance->query(*call, shapes, strides, workspaceBytes); });
}

FritStatus fritRun(FritInstance *instance, const FritCall *call) {
  FRIT_REQUIRE(instance);
  FRIT_REQUIRE(call);
  return guard(instance->device, [&] { return instance->run(*call, {}); });
}

FritStatus fritRunWith(FritInstance *instance, const FritCall *call,
                       const FritRunOptions *options) {
  FRIT_REQUIRE(instance);
  FRIT_REQUIRE(call);
  FRIT_REQUIRE(options);
  return guard(instance->device,
               [&] { return instance->run(*call, *options); });
}

void fritUseOpenMP(FritOpenMPParallel parallel) { useOpenMP(parallel); }

FritStatus fritSynchronize(FritInstance *instance, void *stream) {
  FRIT_REQUIRE(instance);
  FritDevice &device = instance->device;
  return guard(device, [&] { return device.synchronize(stream); });
}

FritStatus fritTime(FritInstance *instance, const FritCall *call,
                    uint32_t repeats, double *seconds, double *kernelSeconds) {
  FRIT_REQUIRE(instance);
  FRIT_REQUIRE(call);
  FRIT_REQUIRE(seconds);
  FritRunOptions defaults{};
  return fritTimeWith(instance, call, &defaults, repeats, seconds,
                      kernelSeconds);
}

FritStatus fritTimeWith(FritInstance *instance, const FritCall *call,
                        const FritRunOptions *options, uint32_t repeats,
                        double *seconds, double *kernelSeconds) {
  FRIT_REQUIRE(instance);
  FRIT_REQUIRE(call);
  FRIT_REQUIRE(options);
  FRIT_REQUIRE(seconds);
  return guard(instance->device, [&] {
    return instance->time(*call, *options, repeats, *seconds, kernelSeconds);
  });
}

FritStatus fritWeightsLoad(const char *path, FritDevice *device,
                           FritWeights **weights) {
  FRIT_REQUIRE(weights);
  *weights = nullptr;
  FRIT_REQUIRE(path);
  return guard([&]() -> Status {
    if (!device)
      FRIT_TRY(findDevice(FRIT_BACKEND_CPU, 0, device));
    auto loaded = std::make_unique<FritWeights>(path, *device);
    FRIT_TRY(loaded->load());
    *weights = loaded.release();
    return {};
  });
}

void fritWeightsRelease(FritWeights *weights) {
  if (weights && !weights->home.isInherited())
    delete weights;
}

FritStatus fritWeightsGet(FritWeights *weights, const char *name,
                          const DLTensor **tensor) {
  FRIT_REQUIRE(tensor);
  *tensor = nullptr;
  FRIT_REQUIRE(weights);
  FRIT_REQUIRE(name);
  return guard(weights->home, [&] { return weights->get(name, *tensor); });
}
