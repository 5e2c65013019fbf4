// Hold a caller's tensors to a signature.
//
// A tensor without elements is never read, so only its type and device count.

#include "runtime/Tensors.h"

#include "runtime/Types.h"

#include <algorithm>

using namespace frit;
using namespace frit::runtime;

std::string runtime::describe(std::span<const int64_t> sizes) {
  std::string text;
  for (int64_t size : sizes)
    text += concat(text.empty() ? "" : ", ",
                   size == FRIT_DYNAMIC ? "?" : std::to_string(size));
  return "[" + text + "]";
}

static std::span<const int64_t> getShape(const DLTensor &tensor) {
  return {tensor.shape, size_t(tensor.ndim)};
}

Status runtime::checkType(const DLTensor *tensor,
                          const format::ParameterT &parameter) {
  if (!tensor)
    return error(FRIT_INVALID_ARGUMENT, "expected a tensor, found NULL");
  if (DLDataType dtype = getDLType(parameter.type); !(tensor->dtype == dtype))
    return error(FRIT_INVALID_ARGUMENT, "expected elements of type ",
                 describe(dtype), ", found ", describe(tensor->dtype));
  if (tensor->ndim < 0 || (tensor->ndim > 0 && !tensor->shape))
    return error(FRIT_INVALID_ARGUMENT, "the DLTensor has no valid shape");

  std::span<const int64_t> shape = getShape(*tensor);
  auto fits = [](int64_t found, int64_t expected) {
    return found >= 0 && (found == expected || expected == FRIT_DYNAMIC);
  };
  if (!std::ranges::equal(shape, parameter.shape, fits))
    return error(FRIT_INVALID_ARGUMENT, "expected shape ",
                 describe(parameter.shape), ", found ", describe(shape));
  // So that no row-major stride overflows.
  int64_t product = 1;
  for (int64_t extent : shape)
    if (__builtin_mul_overflow(product, std::max<int64_t>(extent, 1), &product))
      return error(FRIT_INVALID_ARGUMENT, "shape ", describe(shape),
                   " is too large");
  return {};
}

static int64_t getRowMajorStride(const DLTensor &tensor, int axis) {
  int64_t stride = 1;
  for (int64_t extent : getShape(tensor).subspan(axis + 1))
    stride *= extent;
  return stride;
}

static int64_t getSignedStride(const DLTensor &tensor, int axis) {
  return tensor.strides ? tensor.strides[axis]
                        : getRowMajorStride(tensor, axis);
}

int64_t runtime::getStride(const DLTensor &tensor, int axis) {
  return std::max<int64_t>(getSignedStride(tensor, axis), 0);
}

[[gnu::cold]] static Status refuseStrides(const DLTensor &tensor,
                                          std::span<const int64_t> expected) {
  std::vector<int64_t> found, rowMajor;
  for (int axis = 0; axis < tensor.ndim; ++axis) {
    found.push_back(getSignedStride(tensor, axis));
    rowMajor.push_back(getRowMajorStride(tensor, axis));
  }
  if (expected.empty())
    return error(FRIT_INVALID_ARGUMENT, "expected row-major strides ",
                 describe(rowMajor), ", found ", describe(found),
                 "; pass a contiguous tensor, or declare a frit.layout");
  return error(FRIT_INVALID_ARGUMENT, "expected strides ", describe(expected),
               std::ranges::min(found) < 0 ? ", none negative" : "", ", found ",
               describe(found));
}

/// Checks the strides, and measures from the first element to past the last.
static Status measure(const DLTensor &tensor, std::span<const int64_t> expected,
                      uint64_t &bytes) {
  int64_t elements = 1;
  bool overflow = false;
  for (int axis = 0; axis < tensor.ndim; ++axis) {
    if (tensor.shape[axis] == 1)
      continue;
    int64_t stride = getSignedStride(tensor, axis);
    int64_t wanted =
        expected.empty() ? getRowMajorStride(tensor, axis) : expected[axis];
    if (stride < 0 || (stride != wanted && wanted != FRIT_DYNAMIC))
      return refuseStrides(tensor, expected);
    int64_t reach;
    overflow |= __builtin_mul_overflow(tensor.shape[axis] - 1, stride, &reach);
    overflow |= __builtin_add_overflow(elements, reach, &elements);
  }
  int64_t total;
  if (overflow ||
      __builtin_mul_overflow(elements, tensor.dtype.bits / 8, &total))
    return error(FRIT_INVALID_ARGUMENT,
                 "the tensor spans more than 2^63 bytes");
  bytes = total;
  return {};
}

static bool isOn(DLDevice found, DLDevice device) {
  if (device.device_type == kDLCPU)
    return found.device_type == kDLCPU || found.device_type == kDLCUDAHost;
  if (device.device_type == kDLCUDA && found.device_type == kDLCUDAManaged)
    return true;
  return found.device_type == device.device_type &&
         found.device_id == device.device_id;
}

/// Whether a DLTensor's `data` is an opaque handle, not an address.
static bool hasHandles(DLDevice device) {
  return device.device_type == kDLVulkan;
}

uint64_t runtime::getPosition(Buffer buffer, DLDevice device) {
  return hasHandles(device) ? buffer.offset : buffer.getAddress();
}

Status runtime::locate(const DLTensor &tensor, std::span<const int64_t> strides,
                       uint32_t alignment, DLDevice device, Argument &located) {
  if (!isOn(tensor.device, device))
    return error(FRIT_INVALID_ARGUMENT, "expected a tensor on ",
                 describe(device), ", found one on ", describe(tensor.device));
  located = {Access::Read, 0, {}, 0};
  if (std::ranges::count(getShape(tensor), 0) > 0)
    return {};

  FRIT_TRY(measure(tensor, strides, located.bytes));
  if (!tensor.data)
    return error(FRIT_INVALID_ARGUMENT, "the tensor's data is NULL");
  located.buffer = {tensor.data, tensor.byte_offset};
  uint64_t position = getPosition(located.buffer, device);
  if (position & (alignment - 1))
    return error(FRIT_INVALID_ARGUMENT, "expected data aligned to ", alignment,
                 " bytes, found it aligned to ", position & -position,
                 "; pass a copy, or declare a smaller frit.align");
  return {};
}

bool runtime::overlap(const Argument &a, const Argument &b, DLDevice device) {
  if (a.bytes == 0 || b.bytes == 0 ||
      (hasHandles(device) && a.buffer.handle != b.buffer.handle))
    return false;
  uint64_t startA = getPosition(a.buffer, device);
  uint64_t startB = getPosition(b.buffer, device);
  return startA <= startB ? startB - startA < a.bytes
                          : startA - startB < b.bytes;
}

bool runtime::coincide(const Argument &a, const Argument &b, DLDevice device) {
  return hasHandles(device) ? a.buffer == b.buffer
                            : a.buffer.getAddress() == b.buffer.getAddress();
}
