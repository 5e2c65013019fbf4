// Check what a module's tables refer to.
//
// FlatBuffers' verifier proves that the tables can be read. This proves that
// they make sense, so that the executor can follow any index unchecked.

#ifndef FRIT_RUNTIME_VALIDATE_H
#define FRIT_RUNTIME_VALIDATE_H

#include "runtime/Module.fbs.h"
#include "runtime/Status.h"

namespace frit::runtime {

Status validate(const format::ModuleT &module, uint64_t constantBytes);

} // namespace frit::runtime

#endif // FRIT_RUNTIME_VALIDATE_H
