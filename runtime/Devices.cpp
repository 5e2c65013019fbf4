// The devices of this process.
//
// Nothing here is ever destroyed: drivers may be gone by the time that static
// destructors run, and other threads may still be calling.

#include "runtime/Devices.h"

#include <mutex>

using namespace frit;
using namespace frit::runtime;

namespace {

struct Backend {
  Status (*find)(DeviceList &);
  std::once_flag found = {};
  Status status = {};
  DeviceList owned = {};
  std::vector<FritDevice> devices = {};
};

} // namespace

static void populate(Backend &backend, const char *name) {
  Status status = backend.find(backend.owned);
  if (!status.ok() || backend.owned.empty()) {
    backend.status = error(
        FRIT_UNAVAILABLE, "no ", name,
        " device: ", status.ok() ? "the driver lists none" : status.message);
    return;
  }
  for (const std::unique_ptr<Device> &device : backend.owned) {
    const Device::Description &about = device->description;
    backend.devices.push_back({device.get(),
                               {about.backend, about.dlDevice,
                                about.name.c_str(), about.target.c_str()}});
  }
}

Status runtime::listDevices(FritBackend which, std::span<FritDevice> &devices) {
  static auto *backends = new Backend[FRIT_NUM_BACKENDS]{
      {findCpuDevices}, {findCudaDevices}, {findVulkanDevices}};
  const char *name = fritBackendName(which);
  if (!name)
    return error(FRIT_INVALID_ARGUMENT, "there is no back end ", int(which));
  Backend &backend = backends[which];
  std::call_once(backend.found, populate, backend, name);
  devices = backend.devices;
  return backend.status;
}

Status runtime::findDevice(FritBackend backend, size_t index,
                           FritDevice *&device) {
  std::span<FritDevice> devices;
  FRIT_TRY(listDevices(backend, devices));
  if (index >= devices.size())
    return error(FRIT_UNAVAILABLE, "no ", fritBackendName(backend), " device ",
                 index, ": the last is number ", devices.size() - 1);
  device = &devices[index];
  return {};
}
