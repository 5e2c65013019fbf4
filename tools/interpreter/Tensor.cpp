// Arithmetic on shapes.

#include "tools/interpreter/Tensor.h"

#include "llvm/Support/FormatVariadic.h"

namespace frit::interpreter {

std::optional<int64_t> countElements(llvm::ArrayRef<int64_t> shape) {
  constexpr int64_t kMostElements = int64_t(1) << 44;
  int64_t count = 1;
  for (int64_t extent : shape) {
    if (extent < 0 || extent > kMostElements / count)
      return std::nullopt;
    count *= std::max<int64_t>(extent, 1);
  }
  return llvm::is_contained(shape, 0) ? 0 : count;
}

Index getIndexAt(llvm::ArrayRef<int64_t> shape, int64_t position) {
  Index index(shape.size());
  for (size_t axis = shape.size(); axis-- > 0; position /= shape[axis])
    index[axis] = position % shape[axis];
  return index;
}

std::string formatList(llvm::ArrayRef<int64_t> values) {
  return llvm::formatv("[{0}]", llvm::iterator_range(values));
}

} // namespace frit::interpreter
