// The interpreter's tensors, and walks over their indices.

#ifndef FRIT_TOOLS_INTERPRETER_TENSOR_H
#define FRIT_TOOLS_INTERPRETER_TENSOR_H

#include "tools/interpreter/Element.h"

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/SmallVector.h"

#include <optional>
#include <vector>

namespace frit::interpreter {

using Shape = llvm::SmallVector<int64_t, 6>;
using Index = Shape;

/// The number of elements; nothing if an extent is negative, or if the extents
/// other than 0 multiply to more than any memory holds.
std::optional<int64_t> countElements(llvm::ArrayRef<int64_t> shape);

/// The index at row-major position `position`.
Index getIndexAt(llvm::ArrayRef<int64_t> shape, int64_t position);

/// Text such as "[3, 5]".
std::string formatList(llvm::ArrayRef<int64_t> values);

/// Calls `visit(index)` for each index of `shape`, in row-major order.
template <typename Visit>
void forEachIndex(llvm::ArrayRef<int64_t> shape, Visit visit) {
  Index index(shape.size(), 0);
  for (int64_t left = *countElements(shape); left > 0; --left) {
    visit(std::as_const(index));
    for (size_t axis = shape.size();
         axis-- > 0 && ++index[axis] == shape[axis];)
      index[axis] = 0;
  }
}

/// Elements in row-major order. A scalar has rank 0.
template <typename T>
struct Dense {
  Dense() = default;
  explicit Dense(llvm::ArrayRef<int64_t> shape)
      : shape(shape), elements(*countElements(shape)) {}

  /// The tensor that holds `element(index)` at each index.
  template <typename Element>
  static Dense generate(llvm::ArrayRef<int64_t> shape, Element element) {
    Dense result(shape);
    T *next = result.elements.data();
    forEachIndex(shape, [&](const Index &index) { *next++ = element(index); });
    return result;
  }

  int64_t getRank() const { return int64_t(shape.size()); }
  int64_t size() const { return int64_t(elements.size()); }

  T &at(llvm::ArrayRef<int64_t> index) { return elements[locate(index)]; }
  T at(llvm::ArrayRef<int64_t> index) const { return elements[locate(index)]; }

  /// Axis `k` of the result is axis `axes[k]` of this tensor.
  Dense permute(llvm::ArrayRef<int64_t> axes) const {
    Shape permuted;
    for (int64_t axis : axes)
      permuted.push_back(shape[axis]);
    Index source(axes.size());
    return generate(permuted, [&](const Index &index) {
      for (size_t k = 0; k < axes.size(); ++k)
        source[axes[k]] = index[k];
      return at(source);
    });
  }

  Shape shape;
  std::vector<T> elements;

private:
  int64_t locate(llvm::ArrayRef<int64_t> index) const {
    int64_t position = 0;
    for (size_t axis = 0; axis < index.size(); ++axis) {
      assert(0 <= index[axis] && index[axis] < shape[axis]);
      position = position * shape[axis] + index[axis];
    }
    return position;
  }
};

/// The IR knows its element type.
using Tensor = Dense<Scalar>;

inline Tensor makeScalar(Scalar value) {
  return Tensor::generate({}, [&](const Index &) { return value; });
}

} // namespace frit::interpreter

#endif // FRIT_TOOLS_INTERPRETER_TENSOR_H
