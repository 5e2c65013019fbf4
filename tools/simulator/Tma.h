// What the CUDA driver asks of a tensor map.

#ifndef FRIT_TOOLS_SIMULATOR_TMA_H
#define FRIT_TOOLS_SIMULATOR_TMA_H

#include "runtime/Device.h"

#include "llvm/Support/Error.h"

namespace frit::simulator {

/// Fails where `cuTensorMapEncodeTiled` would.
llvm::Error checkTensorMap(const runtime::TensorMap &map);

} // namespace frit::simulator

#endif // FRIT_TOOLS_SIMULATOR_TMA_H
