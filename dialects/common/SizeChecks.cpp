// Requirements on run-time sizes that several primitives share.

#include "dialects/common/SizeChecks.h"

#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace frit;

IndexExpr frit::requireSameExtent(SizeContext &sizes, IndexExpr a, IndexExpr b,
                                  const Twine &what) {
  sizes.requireEqual(a, b, what);
  return b.getConstant() ? b : a;
}

Shape frit::requireSameShape(SizeContext &sizes,
                             MutableArrayRef<OpOperand> operands,
                             ArrayRef<int64_t> except) {
  OpOperand &first = operands.front();
  Shape firstShape = sizes.getShape(first.get()), common = firstShape;
  for (OpOperand &operand : operands.drop_front()) {
    Shape shape = sizes.getShape(operand.get());
    for (auto [axis, extent] : llvm::enumerate(shape)) {
      if (llvm::is_contained(except, static_cast<int64_t>(axis)))
        continue;
      sizes.requireEqual(firstShape[axis], extent,
                         llvm::formatv("extent {0} of operands {1} and {2}",
                                       axis, first.getOperandNumber(),
                                       operand.getOperandNumber()));
      if (extent.getConstant())
        common[axis] = extent;
    }
  }
  return common;
}

Shape frit::requireSizes(SizeContext &sizes,
                         ArrayRef<OpFoldResult> mixedSizes) {
  Shape shape;
  for (auto [axis, size] : llvm::enumerate(mixedSizes)) {
    shape.push_back(sizes.getSize(size));
    sizes.requireAtMost(sizes.getAlgebra().getConstant(0), shape.back(),
                        "0 and size " + Twine(axis));
  }
  return shape;
}

void frit::requireIndexable(SizeContext &sizes, ArrayRef<IndexExpr> indexed,
                            ArrayRef<IndexExpr> moved, ArrayRef<int64_t> axes) {
  IndexExpr oneUnlessEmpty = sizes.getAlgebra().getConstant(1);
  for (IndexExpr extent : moved)
    oneUnlessEmpty = min(oneUnlessEmpty, extent);

  for (auto [axis, extent] : llvm::enumerate(indexed)) {
    if (llvm::is_contained(axes, static_cast<int64_t>(axis)))
      sizes.requireAtMost(oneUnlessEmpty, extent,
                          "1 and the extent of indexed axis " + Twine(axis));
    else
      sizes.requireEqual(extent, moved[axis],
                         "extent " + Twine(axis) +
                             " of operand 0 and of the indices");
  }
}
