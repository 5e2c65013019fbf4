// Folds views that move nothing, and pairs of views that are one. An op is
// bypassed only if it has nothing left to check at launch.

#include "dialects/common/Verify.h"
#include "dialects/view/ViewOps.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"

using namespace mlir;
using namespace frit;
using namespace frit::view;

/// Whether `size` is sure to be the extent of `tensor` on `axis`.
static bool isExtentOf(OpFoldResult size, Value tensor, int64_t axis) {
  int64_t extent = getStaticShape(tensor)[axis];
  if (ShapedType::isStatic(extent) && isConstantIntValue(size, extent))
    return true;
  auto value = dyn_cast<Value>(size);
  auto dim = value ? value.getDefiningOp<tensor::DimOp>() : nullptr;
  return dim && dim.getSource() == tensor && dim.getConstantIndex() == axis;
}

/// Folds `view` to `same`, which holds its elements, if it has its type too.
static OpFoldResult foldTo(Operation *view, Value same) {
  return view->getResult(0).getType() == same.getType() ? same : nullptr;
}

/// Folds a reshape or an expand.
template <typename OpTy>
static OpFoldResult foldSized(OpTy op) {
  if (op.getSource().getType() == op.getType() &&
      llvm::all_of(llvm::enumerate(op.getMixedSizes()), [&](auto size) {
        return isExtentOf(size.value(), op.getSource(), size.index());
      }))
    return op.getSource();

  auto inner = op.getSource().template getDefiningOp<OpTy>();
  if (!inner || !inner.getSizes().empty() ||
      !inner.getType().hasStaticShape() ||
      !inner.getSource().getType().hasStaticShape())
    return nullptr;
  op.getSourceMutable().assign(inner.getSource());
  return op.getResult();
}

OpFoldResult ReshapeOp::fold(FoldAdaptor /*adaptor*/) {
  return foldSized(*this);
}

OpFoldResult ExpandOp::fold(FoldAdaptor /*adaptor*/) {
  return foldSized(*this);
}

OpFoldResult PermuteOp::fold(FoldAdaptor /*adaptor*/) {
  if (isIdentityPermutation(getPermutation()))
    return foldTo(*this, getSource());

  auto inner = getSource().getDefiningOp<PermuteOp>();
  if (!inner || !llvm::equal(inner.getType().getShape(),
                             applyPermutation(getStaticShape(inner.getSource()),
                                              inner.getPermutation())))
    return nullptr;
  setPermutation(applyPermutation(inner.getPermutation(), getPermutation()));
  getSourceMutable().assign(inner.getSource());
  return getResult();
}

OpFoldResult FlipOp::fold(FoldAdaptor /*adaptor*/) {
  if (llvm::all_of(getAxes(), [&](int64_t axis) {
        return getType().getDimSize(axis) == 1;
      }))
    return getSource();

  auto inner = getSource().getDefiningOp<FlipOp>();
  if (!inner)
    return nullptr;
  setAxes(
      llvm::filter_to_vector(llvm::seq(getType().getRank()), [&](int64_t axis) {
        return llvm::is_contained(getAxes(), axis) !=
               llvm::is_contained(inner.getAxes(), axis);
      }));
  getSourceMutable().assign(inner.getSource());
  return getResult();
}

OpFoldResult NarrowOp::fold(FoldAdaptor /*adaptor*/) {
  if (isZeroInteger(getMixedStart()) && getStep() == 1 &&
      isExtentOf(getMixedSize(), getSource(), getAxis()))
    return foldTo(*this, getSource());
  return nullptr;
}

OpFoldResult PadOp::fold(FoldAdaptor /*adaptor*/) {
  if (llvm::all_of(getMixedLow(), isZeroInteger) &&
      llvm::all_of(getMixedHigh(), isZeroInteger))
    return foldTo(*this, getSource());
  return nullptr;
}

OpFoldResult ConcatOp::fold(FoldAdaptor /*adaptor*/) {
  if (getInputs().size() == 1)
    return foldTo(*this, getInputs().front());
  return nullptr;
}

OpFoldResult UpdateOp::fold(FoldAdaptor /*adaptor*/) {
  if (isZeroInteger(getMixedStart()) && getType().hasStaticShape() &&
      getDest().getType() == getType())
    return foldTo(*this, getSlice());
  return nullptr;
}
