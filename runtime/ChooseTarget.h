// Pick one of a file's targets.
//
// Whether a device can run some code is for its back end to say, so each
// candidate is simply tried.

#ifndef FRIT_RUNTIME_CHOOSETARGET_H
#define FRIT_RUNTIME_CHOOSETARGET_H

#include "runtime/Module.h"

namespace frit::runtime {

/// Chooses as fritModuleLoadFor does, or with no `device` as fritModuleLoad.
Status loadBestTarget(std::span<const uint8_t> file, FritDevice *device,
                      std::shared_ptr<const Module> &module);

} // namespace frit::runtime

#endif // FRIT_RUNTIME_CHOOSETARGET_H
