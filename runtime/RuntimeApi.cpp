// The functions of frit_runtime.h.
//
// Checks pointers, and keeps C++ from showing through: no exception passes.

#include "runtime/ChooseTarget.h"
#include "runtime/Devices.h"
#include "runtime/Instance.h"
#include "runtime/Weights.h"

#include <algorithm>

using namespace frit::runtime;

struct FritModule {
  std::shared_ptr<const Module> module;
};

struct FritInstance : Instance {
  using Instance::Instance;
};

struct FritWeights : Weights {
  using Weights::Weights;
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
  return guard([&] {
    std::span<FritDevice> devices;
    Status status = listDevices(backend, devices);
    *count = devices.size();
    return status;
  });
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
  return guard([&] {
    return device->device->allocate(std::max<size_t>(bytes, 1), *memory);
  });
}

void fritMemoryFree(FritDevice *device, void *memory) {
  if (device && memory)
    device->device->free(memory);
}

FritStatus fritMemoryWrite(FritDevice *device, void *memory, size_t offset,
                           const void *source, size_t bytes, void *stream) {
  FRIT_REQUIRE(device);
  if (bytes == 0)
    return FRIT_OK;
  FRIT_REQUIRE(memory);
  FRIT_REQUIRE(source);
  return guard([&] {
    return device->device->write({memory, offset}, source, bytes, stream);
  });
}

FritStatus fritMemoryRead(FritDevice *device, void *memory, size_t offset,
                          void *destination, size_t bytes, void *stream) {
  FRIT_REQUIRE(device);
  if (bytes == 0)
    return FRIT_OK;
  FRIT_REQUIRE(memory);
  FRIT_REQUIRE(destination);
  return guard([&] {
    return device->device->read({memory, offset}, destination, bytes, stream);
  });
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
    auto created = std::make_unique<FritInstance>(
        module->module, Heap(*device->device, options->allocator));
    FRIT_TRY(created->load(options->threadPool));
    *instance = created.release();
    return {};
  });
}

void fritInstanceRelease(FritInstance *instance) { delete instance; }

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
  return guard([&] { return instance->run(*call); });
}

FritStatus fritSynchronize(FritInstance *instance, void *stream) {
  FRIT_REQUIRE(instance);
  return guard([&] { return instance->synchronize(stream); });
}

FritStatus fritTime(FritInstance *instance, const FritCall *call,
                    uint32_t repeats, double *seconds, double *kernelSeconds) {
  FRIT_REQUIRE(instance);
  FRIT_REQUIRE(call);
  FRIT_REQUIRE(seconds);
  return guard(
      [&] { return instance->time(*call, repeats, *seconds, kernelSeconds); });
}

FritStatus fritWeightsLoad(const char *path, FritDevice *device,
                           FritWeights **weights) {
  FRIT_REQUIRE(weights);
  *weights = nullptr;
  FRIT_REQUIRE(path);
  return guard([&]() -> Status {
    if (!device)
      FRIT_TRY(findDevice(FRIT_BACKEND_CPU, 0, device));
    auto loaded = std::make_unique<FritWeights>(path, *device->device);
    FRIT_TRY(loaded->load());
    *weights = loaded.release();
    return {};
  });
}

void fritWeightsRelease(FritWeights *weights) { delete weights; }

FritStatus fritWeightsGet(FritWeights *weights, const char *name,
                          const DLTensor **tensor) {
  FRIT_REQUIRE(tensor);
  *tensor = nullptr;
  FRIT_REQUIRE(weights);
  FRIT_REQUIRE(name);
  return guard([&] { return weights->get(name, *tensor); });
}
