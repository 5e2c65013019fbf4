// Implements what the primitives' verifiers and builders share.

#include "dialects/common/Verify.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

SmallVector<int64_t> frit::getCommonShape(ValueRange tensors) {
  SmallVector<int64_t> common(getStaticShape(tensors.front()));
  for (Value tensor : tensors.drop_front())
    for (auto [known, extent] : llvm::zip_equal(common, getStaticShape(tensor)))
      if (ShapedType::isDynamic(known))
        known = extent;
  return common;
}

SmallVector<int64_t> frit::getOtherAxes(int64_t rank, ArrayRef<int64_t> axes) {
  return llvm::filter_to_vector(llvm::seq(rank), [&](int64_t axis) {
    return !llvm::is_contained(axes, axis);
  });
}

LogicalResult frit::verifyAtLeast(Operation *op, StringRef name, int64_t value,
                                  int64_t low) {
  if (value < low)
    return op->emitOpError() << "expected " << name << " to be at least " << low
                             << ", found " << value;
  if (value > kMaxStaticSize)
    return op->emitOpError()
           << "expected " << name << " to be at most 2^48, found " << value;
  return success();
}

LogicalResult frit::verifyAxes(Operation *op, StringRef name,
                               ArrayRef<int64_t> axes, int64_t rank) {
  for (auto [position, axis] : llvm::enumerate(axes)) {
    if (axis < 0 || axis >= rank)
      return op->emitOpError() << "expected " << name << " in [0, " << rank
                               << "), found " << axis;
    if (llvm::is_contained(axes.take_front(position), axis))
      return op->emitOpError() << "expected " << name
                               << " to be distinct, found " << axis << " twice";
  }
  return success();
}

LogicalResult frit::verifyMixedList(Operation *op, StringRef name,
                                    ArrayRef<int64_t> entries,
                                    ValueRange values, int64_t low) {
  size_t numDynamic = llvm::count_if(entries, ShapedType::isDynamic);
  if (values.size() != numDynamic)
    return op->emitOpError() << "expected " << numDynamic << " run-time "
                             << name << ", found " << values.size();
  for (int64_t entry : entries)
    if (ShapedType::isStatic(entry) &&
        failed(verifyAtLeast(op, name, entry, low)))
      return failure();
  return success();
}

LogicalResult frit::verifySizes(Operation *op, ArrayRef<int64_t> entries,
                                ValueRange values) {
  if (failed(verifyMixedList(op, "sizes", entries, values, 0)))
    return failure();
  uint64_t count = 1;
  for (int64_t entry : entries)
    if (entry > 0)
      count = llvm::SaturatingMultiply<uint64_t>(count, entry);
  if (count > kMaxStaticSize)
    return op->emitOpError("expected sizes whose product is at most 2^48");
  return success();
}

LogicalResult frit::verifySameShape(Operation *op, StringRef name,
                                    ValueRange tensors,
                                    ArrayRef<int64_t> except) {
  int64_t rank = getTensorType(tensors.front()).getRank();
  for (Value tensor : tensors)
    if (getTensorType(tensor).getRank() != rank)
      return op->emitOpError()
             << "expected " << name << " to have one rank, found "
             << tensors.front().getType() << " and " << tensor.getType();

  for (int64_t axis : getOtherAxes(rank, except)) {
    RankedTensorType known;
    for (Value tensor : tensors) {
      RankedTensorType type = getTensorType(tensor);
      if (type.isDynamicDim(axis))
        continue;
      if (known && known.getDimSize(axis) != type.getDimSize(axis))
        return op->emitOpError()
               << "expected " << name << " to agree on axis " << axis
               << ", found " << known << " and " << type;
      known = type;
    }
  }
  return success();
}

LogicalResult frit::verifySameElementType(Operation *op, StringRef name,
                                          ValueRange tensors) {
  Type expected = getElementTypeOrSelf(tensors.front());
  for (Value tensor : tensors)
    if (Type found = getElementTypeOrSelf(tensor); found != expected)
      return op->emitOpError()
             << "expected " << name << " to have one element type, found "
             << expected << " and " << found;
  return success();
}

LogicalResult frit::verifyCompatibleType(Operation *op, const Twine &name,
                                         Type found,
                                         RankedTensorType expected) {
  if (getElementTypeOrSelf(found) == expected.getElementType() &&
      succeeded(verifyCompatibleShape(found, expected)))
    return success();
  return op->emitOpError() << "expected " << name << " to have type "
                           << expected << ", found " << found;
}

LogicalResult frit::verifyIndexing(Operation *op, Value indexed,
                                   ValueRange indices, ArrayRef<int64_t> axes,
                                   Value moved) {
  if (indices.empty())
    return op->emitOpError("expected at least one index tensor, found none");
  if (axes.size() != indices.size())
    return op->emitOpError()
           << "expected one axis for each of " << indices.size()
           << " index tensors, found " << axes.size();

  RankedTensorType type = getTensorType(indexed);
  SmallVector<Value> tensors(indices);
  tensors.push_back(moved);
  StringRef name = "the indices and the elements they move";
  if (failed(verifyAxes(op, "axes", axes, type.getRank())) ||
      failed(verifySameShape(op, name, tensors)))
    return failure();

  SmallVector<int64_t> shape = getCommonShape(tensors);
  tensors.insert(tensors.begin(), indexed);
  name = "the indexed tensor and the elements moved";
  if (failed(verifySameShape(op, name, tensors, axes)) ||
      failed(verifySameElementType(op, name, {indexed, moved})))
    return failure();

  bool movesElements = llvm::all_of(shape, [](int64_t n) { return n > 0; });
  for (int64_t axis : axes)
    if (movesElements && type.getDimSize(axis) == 0)
      return op->emitOpError() << "expected indexed axis " << axis
                               << " not to be empty, found " << type;
  return success();
}
