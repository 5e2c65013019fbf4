// Hold a caller's tensors to a signature.
//
// Kernels trust their arguments, so all that they assume is checked here. A
// message says what was expected and what was found; the caller adds where.

#ifndef FRIT_RUNTIME_TENSORS_H
#define FRIT_RUNTIME_TENSORS_H

#include "runtime/Device.h"
#include "runtime/Module.fbs.h"

namespace frit::runtime {

/// "[2, ?, 8]"
std::string describe(std::span<const int64_t> sizes);

/// Checks the element type, the rank and the static extents.
Status checkType(const DLTensor *tensor, const format::ParameterT &parameter);

/// The stride of a checked tensor, in elements. Where it cannot matter, because
/// the axis has no second element, it may be anything but negative.
int64_t getStride(const DLTensor &tensor, int axis);

/// Checks the device, the alignment, and the strides against `strides`, which
/// is as in a signature. Gives the memory from the first element to the last.
Status locate(const DLTensor &tensor, std::span<const int64_t> strides,
              uint32_t alignment, DLDevice device, Argument &located);

/// Whether two buffers on `device` share a byte, gaps between elements
/// included.
bool overlap(const Argument &a, const Argument &b, DLDevice device);
/// Whether they start at the same byte.
bool coincide(const Argument &a, const Argument &b, DLDevice device);

/// The address of `buffer` as far as alignment goes.
uint64_t getPosition(Buffer buffer, DLDevice device);

} // namespace frit::runtime

#endif // FRIT_RUNTIME_TENSORS_H
