// What each view means, in the index algebra: `inferShapes` gives its extents
// and requires whatever keeps `mapIndex` inside the operands.

#include "dialects/common/SizeChecks.h"
#include "dialects/view/ViewOps.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;
using namespace frit;
using namespace frit::view;

static void requireNonNegative(SizeContext &sizes, IndexExpr value,
                               const Twine &name) {
  sizes.requireAtMost(sizes.getAlgebra().getConstant(0), value,
                      "0 and " + name);
}

/// Reads `source` at `index`, but `offset` earlier on `axis`.
static ViewRead readShifted(Value source, ArrayRef<IndexExpr> index,
                            int64_t axis, IndexExpr offset) {
  ViewRead read{source, Index(index)};
  read.index[axis] = index[axis] - offset;
  return read;
}

//===----------------------------------------------------------------------===//
// ReshapeOp
//===----------------------------------------------------------------------===//

SmallVector<Shape> ReshapeOp::inferShapes(SizeContext &sizes) {
  Shape shape = requireSizes(sizes, getMixedSizes());
  IndexAlgebra &algebra = sizes.getAlgebra();
  sizes.requireEqual(algebra.getProduct(sizes.getShape(getSource())),
                     algebra.getProduct(shape),
                     "the element counts of the source and the result");
  return {shape};
}

/// The index in `from` at the row-major position that `index` has in `to`.
///
/// Where both shapes can be cut into parts of equal counts, the parts do not
/// mix. The algebra could see that only if it knew `index` to be in range, and
/// under a pad it does not.
static Index reshapeIndex(IndexAlgebra &algebra, ArrayRef<IndexExpr> index,
                          ArrayRef<IndexExpr> to, ArrayRef<IndexExpr> from) {
  auto holdAsMany = [&](ArrayRef<IndexExpr> a, ArrayRef<IndexExpr> b) {
    return algebra.getProduct(a) == algebra.getProduct(b);
  };
  for (size_t i = 0; i <= to.size(); ++i) {
    for (size_t j = 0; j <= from.size(); ++j) {
      bool isAtEnd = i + j == 0 || i + j == to.size() + from.size();
      if (isAtEnd || (!holdAsMany(to.take_front(i), from.take_front(j)) &&
                      !holdAsMany(to.drop_front(i), from.drop_front(j))))
        continue;
      Index result = reshapeIndex(algebra, index.take_front(i),
                                  to.take_front(i), from.take_front(j));
      result.append(reshapeIndex(algebra, index.drop_front(i), to.drop_front(i),
                                 from.drop_front(j)));
      return result;
    }
  }
  return algebra.unflatten(algebra.flatten(index, to), from);
}

SmallVector<ViewRead> ReshapeOp::mapIndex(ArrayRef<IndexExpr> index,
                                          IndexContext &context) {
  return {{getSource(), reshapeIndex(context.getAlgebra(), index,
                                     context.getShape(getResult()),
                                     context.getShape(getSource()))}};
}

//===----------------------------------------------------------------------===//
// ExpandOp, PermuteOp and FlipOp
//===----------------------------------------------------------------------===//

SmallVector<Shape> ExpandOp::inferShapes(SizeContext &sizes) {
  Shape shape = requireSizes(sizes, getMixedSizes());
  Shape source = sizes.getShape(getSource());
  size_t numNew = shape.size() - source.size();
  for (auto [axis, extent] : llvm::enumerate(getSource().getType().getShape()))
    if (extent != 1)
      shape[numNew + axis] = requireSameExtent(
          sizes, source[axis], shape[numNew + axis],
          "extent " + Twine(axis) + " of the source and its new size");
  return {shape};
}

SmallVector<ViewRead> ExpandOp::mapIndex(ArrayRef<IndexExpr> index,
                                         IndexContext &context) {
  ArrayRef<int64_t> shape = getSource().getType().getShape();
  Index source(index.take_back(shape.size()));
  for (auto [i, extent] : llvm::zip_equal(source, shape))
    if (extent == 1)
      i = context.getAlgebra().getConstant(0);
  return {{getSource(), source}};
}

SmallVector<Shape> PermuteOp::inferShapes(SizeContext &sizes) {
  return {
      Shape(applyPermutation(sizes.getShape(getSource()), getPermutation()))};
}

SmallVector<ViewRead> PermuteOp::mapIndex(ArrayRef<IndexExpr> index,
                                          IndexContext & /*context*/) {
  Index source(index.size());
  for (auto [axis, o] : llvm::zip_equal(getPermutation(), index))
    source[axis] = o;
  return {{getSource(), source}};
}

SmallVector<Shape> FlipOp::inferShapes(SizeContext &sizes) {
  return {sizes.getShape(getSource())};
}

SmallVector<ViewRead> FlipOp::mapIndex(ArrayRef<IndexExpr> index,
                                       IndexContext &context) {
  Shape shape = context.getShape(getSource());
  Index source(index);
  for (int64_t axis : getAxes())
    source[axis] = shape[axis] - 1 - index[axis];
  return {{getSource(), source}};
}

//===----------------------------------------------------------------------===//
// NarrowOp and UpdateOp
//===----------------------------------------------------------------------===//

/// How far `size` indices reach when they are `step` apart.
static IndexExpr getSpan(IndexExpr size, int64_t step) {
  return step == 1 ? size : max((size - 1) * step + 1, 0);
}

/// Requires `span` elements from the start of `op` to lie within `extent`.
template <typename OpTy>
static void requireSliceFits(OpTy op, SizeContext &sizes, IndexExpr span,
                             IndexExpr extent) {
  IndexExpr end = span;
  if (!op.hasDataStart()) {
    IndexExpr start = sizes.getSize(op.getMixedStart());
    requireNonNegative(sizes, start, "the start");
    end = start + span;
  }
  sizes.requireAtMost(end, extent,
                      "the end of the slice and the extent of axis " +
                          Twine(op.getAxis()));
}

/// The start of `op`; one that is data is clamped so that the slice fits.
template <typename OpTy>
static IndexExpr readStart(OpTy op, IndexContext &context, IndexExpr span,
                           IndexExpr extent) {
  if (op.hasDataStart())
    return context.readIndex(op.getStart(), {}, extent - span + 1);
  return context.getSize(op.getMixedStart());
}

SmallVector<Shape> NarrowOp::inferShapes(SizeContext &sizes) {
  Shape shape = sizes.getShape(getSource());
  IndexExpr size = sizes.getSize(getMixedSize());
  requireNonNegative(sizes, size, "the size");
  requireSliceFits(*this, sizes, getSpan(size, getStep()), shape[getAxis()]);
  shape[getAxis()] = size;
  return {shape};
}

SmallVector<ViewRead> NarrowOp::mapIndex(ArrayRef<IndexExpr> index,
                                         IndexContext &context) {
  int64_t axis = getAxis();
  IndexExpr span = getSpan(context.getShape(getResult())[axis], getStep());
  IndexExpr start =
      readStart(*this, context, span, context.getShape(getSource())[axis]);
  Index source(index);
  source[axis] = start + index[axis] * getStep();
  return {{getSource(), source}};
}

SmallVector<Shape> UpdateOp::inferShapes(SizeContext &sizes) {
  int64_t axis = getAxis();
  Shape shape =
      requireSameShape(sizes, (*this)->getOpOperands().take_front(2), axis);
  requireSliceFits(*this, sizes, sizes.getShape(getSlice())[axis], shape[axis]);
  return {shape};
}

SmallVector<ViewRead> UpdateOp::mapIndex(ArrayRef<IndexExpr> index,
                                         IndexContext &context) {
  int64_t axis = getAxis();
  IndexExpr size = context.getShape(getSlice())[axis];
  IndexExpr start =
      readStart(*this, context, size, context.getShape(getDest())[axis]);
  ViewRead slice = readShifted(getSlice(), index, axis, start);
  slice.conditions = {slice.index[axis], size - 1 - slice.index[axis]};
  if (hasDataStart())
    slice.ifInRange = start;
  return {slice, {getDest(), Index(index)}};
}

//===----------------------------------------------------------------------===//
// PadOp
//===----------------------------------------------------------------------===//

SmallVector<Shape> PadOp::inferShapes(SizeContext &sizes) {
  Shape shape = sizes.getShape(getSource());
  for (auto [axis, low, high] :
       llvm::enumerate(getMixedLow(), getMixedHigh())) {
    shape[axis] = sizes.getSize(low) + shape[axis] + sizes.getSize(high);
    requireNonNegative(sizes, shape[axis], "padded extent " + Twine(axis));
  }
  return {shape};
}

SmallVector<ViewRead> PadOp::mapIndex(ArrayRef<IndexExpr> index,
                                      IndexContext &context) {
  auto mayPad = [&](OpFoldResult amount) {
    return !(-context.getSize(amount)).isNonNegative();
  };
  Shape shape = context.getShape(getSource());
  ViewRead inside{getSource(), {}};
  for (auto [o, n, low, high] :
       llvm::zip_equal(index, shape, getMixedLow(), getMixedHigh())) {
    IndexExpr i = inside.index.emplace_back(o - context.getSize(low));
    if (mayPad(low))
      inside.conditions.push_back(i);
    if (mayPad(high))
      inside.conditions.push_back(n - 1 - i);
  }
  return {inside, {getFill(), {}}};
}

//===----------------------------------------------------------------------===//
// ConcatOp and StackOp
//===----------------------------------------------------------------------===//

SmallVector<Shape> ConcatOp::inferShapes(SizeContext &sizes) {
  int64_t axis = getAxis();
  Shape shape = requireSameShape(sizes, (*this)->getOpOperands(), axis);
  // The algebra would keep each partial sum, if they were added one by one.
  SmallVector<Term> terms;
  for (Value input : getInputs())
    llvm::append_range(terms, sizes.getShape(input)[axis].getTerms());
  shape[axis] = sizes.getAlgebra().getSum(terms);
  return {shape};
}

SmallVector<ViewRead> ConcatOp::mapIndex(ArrayRef<IndexExpr> index,
                                         IndexContext &context) {
  int64_t axis = getAxis();
  IndexExpr offset = context.getAlgebra().getConstant(0);
  SmallVector<ViewRead> reads;
  for (auto [k, input] : llvm::enumerate(getInputs())) {
    ViewRead &read =
        reads.emplace_back(readShifted(input, index, axis, offset));
    offset = offset + context.abbreviate(context.getShape(input)[axis]);
    if (k > 0)
      read.conditions.push_back(read.index[axis]);
    if (k + 1 < getNumOperands())
      read.conditions.push_back(offset - 1 - index[axis]);
  }
  return reads;
}

SmallVector<Shape> StackOp::inferShapes(SizeContext &sizes) {
  Shape shape = requireSameShape(sizes, (*this)->getOpOperands());
  shape.insert(shape.begin() + getAxis(),
               sizes.getAlgebra().getConstant(getNumOperands()));
  return {shape};
}

SmallVector<ViewRead> StackOp::mapIndex(ArrayRef<IndexExpr> index,
                                        IndexContext & /*context*/) {
  IndexExpr choice = index[getAxis()];
  Index source(index);
  source.erase(source.begin() + getAxis());
  SmallVector<ViewRead> reads;
  for (int64_t k = 0, last = getNumOperands() - 1; k <= last; ++k) {
    reads.push_back({getInputs()[k], source});
    if (k > 0)
      reads.back().conditions.push_back(choice - k);
    if (k < last)
      reads.back().conditions.push_back(k - choice);
  }
  return reads;
}

//===----------------------------------------------------------------------===//
// WindowOp and GatherOp
//===----------------------------------------------------------------------===//

SmallVector<Shape> WindowOp::inferShapes(SizeContext &sizes) {
  int64_t axis = getAxis();
  Shape shape = sizes.getShape(getSource());
  IndexExpr size = sizes.getAlgebra().getConstant(getSize());
  IndexExpr span = getSpan(size, getDilation());
  sizes.requireAtMost(span, shape[axis],
                      "the span of a window and the extent of axis " +
                          Twine(axis));
  shape[axis] = (shape[axis] - span) / getStride() + 1;
  shape.push_back(size);
  return {shape};
}

SmallVector<ViewRead> WindowOp::mapIndex(ArrayRef<IndexExpr> index,
                                         IndexContext & /*context*/) {
  Index source(index.drop_back());
  source[getAxis()] =
      index[getAxis()] * getStride() + index.back() * getDilation();
  return {{getSource(), source}};
}

SmallVector<Shape> GatherOp::inferShapes(SizeContext &sizes) {
  Shape shape = requireSameShape(sizes, (*this)->getOpOperands().drop_front());
  requireIndexable(sizes, sizes.getShape(getSource()), shape, getAxes());
  return {shape};
}

SmallVector<ViewRead> GatherOp::mapIndex(ArrayRef<IndexExpr> index,
                                         IndexContext &context) {
  Shape shape = context.getShape(getSource());
  Index source(index);
  for (auto [axis, indices] : llvm::zip_equal(getAxes(), getIndices()))
    source[axis] = context.readIndex(indices, index, shape[axis]);
  return {{getSource(), source}};
}
