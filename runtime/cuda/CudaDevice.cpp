// The CUDA back end.
//
// Frit works in a device's primary context, as the CUDA runtime does, so it
// shares memory and streams with PyTorch and its like.

#include "runtime/cuda/CudaExecutable.h"

#include <atomic>

using namespace frit::runtime;
using namespace frit::runtime::cuda;

namespace {

class CudaDevice final : public Device {
public:
  CudaDevice(Description description, int device)
      : Device(std::move(description)), device(device) {}

  Status allocate(uint64_t bytes, void *&handle) override {
    return inContext([&]() -> Status {
      RelaxedCaptureScope relaxed;
      Address address = 0;
      Result result = driver.memAlloc(&address, bytes);
      if (result == kErrorOutOfMemory)
        return error(FRIT_OUT_OF_MEMORY, "cannot allocate ", bytes,
                     " bytes on ", description.name);
      // NOLINTNEXTLINE(performance-no-int-to-ptr): DLPack holds it so.
      handle = reinterpret_cast<void *>(address);
      return check(result, "allocate memory");
    });
  }

  void free(void *handle) override {
    ContextScope scope(context);
    RelaxedCaptureScope relaxed;
    driver.memFree(reinterpret_cast<Address>(handle));
  }

  Status write(Buffer to, const void *from, uint64_t bytes,
               void *stream) override {
    return inContext([&] {
      FRIT_TRY(check(driver.memcpyToDevice(to.getAddress(), from, bytes,
                                           static_cast<Stream>(stream)),
                     "copy to the device"));
      return synchronize(stream);
    });
  }

  Status read(Buffer from, void *to, uint64_t bytes, void *stream) override {
    return inContext([&] {
      FRIT_TRY(check(driver.memcpyToHost(to, from.getAddress(), bytes,
                                         static_cast<Stream>(stream)),
                     "copy from the device"));
      return synchronize(stream);
    });
  }

  /// On a stream of its own: the default one may not be used during a capture.
  Status initialize(Buffer to, const void *from, uint64_t bytes) override {
    return inContext([&] {
      RelaxedCaptureScope relaxed;
      Stream stream;
      FRIT_TRY(check(driver.streamCreate(&stream, kStreamNonBlocking),
                     "create a stream"));
      Status status = write(to, from, bytes, stream);
      driver.streamDestroy(stream);
      return status;
    });
  }

  Status load(const Code &code,
              std::unique_ptr<Executable> &executable) override {
    return inContext([&]() -> Status {
      auto loaded = std::make_unique<CudaExecutable>(context);
      FRIT_TRY(loaded->load(code, description));
      executable = std::move(loaded);
      return {};
    });
  }

  Status synchronize(void *stream) override {
    return inContext([&] {
      return check(driver.streamSynchronize(static_cast<Stream>(stream)),
                   "finish the work on a stream");
    });
  }

  Status identify(void *handle, Queue &queue) override {
    return inContext([&]() -> Status {
      auto stream = static_cast<Stream>(handle);
      int state = kCaptureStatusNone;
      uint64_t capture = 0;
      FRIT_TRY(check(driver.streamGetCaptureInfo(stream, &state, &capture,
                                                 nullptr, nullptr, nullptr),
                     "use the stream"));
      if (state != kCaptureStatusNone) {
        queue = {reinterpret_cast<uintptr_t>(stream), capture + 1};
        return {};
      }
      // Unlike a handle, an id is never reused, nor shared between threads.
      unsigned long long id = 0;
      FRIT_TRY(check(driver.streamGetId(stream, &id), "use the stream"));
      queue = {id, 0};
      return {};
    });
  }

private:
  /// A context costs time and device memory, so listing devices makes none.
  template <typename Body>
  Status inContext(Body body) {
    if (!context) {
      Context primary;
      FRIT_TRY(
          check(driver.primaryCtxRetain(&primary, device), "create a context"));
      context = primary;
    }
    ContextScope scope(context);
    return body();
  }

  int device;
  std::atomic<Context> context = nullptr;
};

} // namespace

/// The target spec for a device.
static Status describeTarget(int device, std::string &target) {
  auto get = [&](int attribute, int &value) {
    return check(driver.deviceGetAttribute(&value, attribute, device),
                 "describe a device");
  };
  int major, minor, processors, sharedBytes;
  FRIT_TRY(get(kAttributeComputeCapabilityMajor, major));
  FRIT_TRY(get(kAttributeComputeCapabilityMinor, minor));
  FRIT_TRY(get(kAttributeMultiprocessorCount, processors));
  FRIT_TRY(get(kAttributeMaxSharedMemoryOptIn, sharedBytes));

  // PTX runs on later chips too, so take the latest version that is known.
  int version = major * 10 + minor, chosen = version;
  for (int known : {80, 86, 87, 89, 90, 100, 103, 110, 120, 121})
    if (known <= version)
      chosen = known;
  target = concat("cuda:sm_", chosen, version == 90 ? "a" : "",
                  ",scratch_bytes=", sharedBytes, ",processors=", processors);
  return {};
}

Status frit::runtime::findCudaDevices(DeviceList &devices) {
  FRIT_TRY(loadDriver());
  int count = 0;
  FRIT_TRY(check(driver.deviceGetCount(&count), "count its devices"));
  for (int ordinal = 0; ordinal < count; ++ordinal) {
    int device;
    char name[256] = {};
    std::string target;
    FRIT_TRY(check(driver.deviceGet(&device, ordinal), "find a device"));
    FRIT_TRY(check(driver.deviceGetName(name, sizeof(name) - 1, device),
                   "describe a device"));
    FRIT_TRY(describeTarget(device, target));
    devices.push_back(
        std::make_unique<CudaDevice>(Device::Description{FRIT_BACKEND_CUDA,
                                                         {kDLCUDA, ordinal},
                                                         name,
                                                         target,
                                                         /*asynchronous=*/true},
                                     device));
  }
  return {};
}
