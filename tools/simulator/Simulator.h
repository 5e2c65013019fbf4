// A CUDA device that is simulated on the CPU.
//
// It executes a module's PTX thread by thread, from the PTX manual's
// definitions, and shares no code with the compiler. A call fails with
// FRIT_DEVICE_ERROR at a deadlock, an access that is out of bounds or
// misaligned, or a race.
//
//   Kernel.h      PTX, decoded
//   Statement.h   how an instruction is defined, and the tables of them
//   Machine.h     grids, clusters, blocks and warps
//   Ordering.h    how races are found

#ifndef FRIT_TOOLS_SIMULATOR_SIMULATOR_H
#define FRIT_TOOLS_SIMULATOR_SIMULATOR_H

#include "runtime/frit_runtime.h"

namespace frit::simulator {

/// The device, for the runtime's C API. Like the others it is never destroyed.
FritDevice *getDevice();

} // namespace frit::simulator

#endif // FRIT_TOOLS_SIMULATOR_SIMULATOR_H
