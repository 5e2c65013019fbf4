// A tensor in host memory, as files and devices store it.

#ifndef FRIT_TOOLS_SUPPORT_ARRAY_H
#define FRIT_TOOLS_SUPPORT_ARRAY_H

#include "runtime/frit_runtime.h"
#include "tools/interpreter/Tensor.h"

#include "llvm/Support/Error.h"

namespace frit::tools {

using interpreter::ElementType;
using interpreter::Scalar;
using interpreter::Shape;

/// Little-endian elements in row-major order. An i1 is a byte, 0 or 1.
struct Array {
  Array() = default;
  /// Zeros. `shape` must be one that `countElements` accepts.
  Array(ElementType type, llvm::ArrayRef<int64_t> shape);
  Array(ElementType type, const interpreter::Tensor &tensor);

  /// The array that a file describes, if `data` is as long as it must be.
  static llvm::Expected<Array> fromBytes(ElementType type,
                                         llvm::ArrayRef<int64_t> shape,
                                         llvm::StringRef data);

  int64_t size() const { return int64_t(bytes.size() / type.getBytes()); }
  Scalar get(int64_t position) const;
  void set(int64_t position, Scalar value);
  interpreter::Tensor toTensor() const;

  /// Copies the elements to or from `memory`, where they lie `strides` apart.
  void copyTo(char *memory, llvm::ArrayRef<int64_t> strides) const;
  void copyFrom(const char *memory, llvm::ArrayRef<int64_t> strides);

  ElementType type;
  Shape shape;
  std::string bytes;
};

ElementType getElementType(DLDataType type);

/// Text such as "tensor<?x8xf32>".
std::string formatType(ElementType type, llvm::ArrayRef<int64_t> shape);

Shape getRowMajorStrides(llvm::ArrayRef<int64_t> shape);

/// The distance, in elements, from the first element to just past the last. It
/// saturates at a size that no memory has.
int64_t getSpan(llvm::ArrayRef<int64_t> shape, llvm::ArrayRef<int64_t> strides);

} // namespace frit::tools

#endif // FRIT_TOOLS_SUPPORT_ARRAY_H
