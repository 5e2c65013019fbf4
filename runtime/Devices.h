// The devices of this process.
//
// A back end is asked for its devices when it is first needed, so a missing or
// broken driver troubles only those who use it.

#ifndef FRIT_RUNTIME_DEVICES_H
#define FRIT_RUNTIME_DEVICES_H

#include "runtime/Faults.h"
#include "runtime/WorkspacePool.h"

#include <atomic>

/// A back end's device, and what the instances on it share.
struct FritDevice {
  using Status = frit::runtime::Status;

  explicit FritDevice(std::unique_ptr<frit::runtime::Device> owned);

  /// Must succeed before each use of `device`. It fails if it is inherited.
  Status claim();
  /// Whether this is a GPU that was in use when this process was forked. Its
  /// driver's threads are not in the child, so any use of it might hang.
  bool isInherited() const;

  /// Calls `wait`, which waits for `stream`, and reports the faults there.
  Status await(void *stream, const std::function<Status()> &wait);
  /// These are fritSynchronize and fritStreamFollow.
  Status synchronize(void *stream);
  Status follow(void *stream, void *earlier);

  const std::unique_ptr<frit::runtime::Device> device;
  /// Null if every call waits for its work. So is `faults`.
  frit::runtime::Streams *const streams;
  const std::unique_ptr<frit::runtime::FaultLog> faults;
  const std::shared_ptr<frit::runtime::WorkspacePool> workspaces;
  FritDeviceInfo info;

private:
  /// The generation of the process that first used it, or 0.
  std::atomic<unsigned> claimant = 0;
};

namespace frit::runtime {

/// Fails, with the reason, if the back end has no device.
Status countDevices(FritBackend backend, size_t &count);

Status findDevice(FritBackend backend, size_t index, FritDevice *&device);

} // namespace frit::runtime

#endif // FRIT_RUNTIME_DEVICES_H
