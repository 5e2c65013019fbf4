// The devices of this process.
//
// A back end is asked for its devices when it is first needed, so a missing or
// broken driver troubles only those who use it.

#ifndef FRIT_RUNTIME_DEVICES_H
#define FRIT_RUNTIME_DEVICES_H

#include "runtime/Device.h"

struct FritDevice {
  frit::runtime::Device *device;
  FritDeviceInfo info;
};

namespace frit::runtime {

/// Fails, with the reason, if the back end has no device.
Status listDevices(FritBackend backend, std::span<FritDevice> &devices);

Status findDevice(FritBackend backend, size_t index, FritDevice *&device);

} // namespace frit::runtime

#endif // FRIT_RUNTIME_DEVICES_H
