// Whether two strided tensors share a byte.
//
// The column halves of a matrix span nearly the same memory, yet share none.

#ifndef FRIT_RUNTIME_OVERLAP_H
#define FRIT_RUNTIME_OVERLAP_H

#include "runtime/frit_runtime.h"

namespace frit::runtime {

/// Whether `a` and `b` are proven to share no byte. They must have passed
/// locate(), and `b` starts `distance` bytes after `a`, which may be negative.
/// The proof is given up after a few thousand steps.
bool areDisjoint(const DLTensor &a, const DLTensor &b, int64_t distance);

} // namespace frit::runtime

#endif // FRIT_RUNTIME_OVERLAP_H
