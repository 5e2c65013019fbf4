// The views of a tensor. Each result carries its sizes, so few need a
// `tensor.dim`.

#include "dialects/builder/Tensor.h"

#include "dialects/common/Verify.h"
#include "dialects/pw/PwOps.h"
#include "dialects/view/ViewOps.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace frit::builder {

/// Emits a view that has the sign of `x`.
template <typename OpTy, typename... Args>
static Tensor createView(const Tensor &x, ArrayRef<Size> shape,
                         Args &&...args) {
  Expansion &e = x.getExpansion();
  return {e, e.createOrFold<OpTy>(std::forward<Args>(args)...), Sizes(shape),
          x.getDType().isUnsigned};
}

//===----------------------------------------------------------------------===//
// Shapes
//===----------------------------------------------------------------------===//

Sizes Tensor::getExtents(Axes axes) const {
  return llvm::map_to_vector<5>(axes, [&](int64_t k) { return size(k); });
}

Value Tensor::get(Type type) const {
  Value value = as(getElementTypeOrSelf(type));
  if (value.getType() == type)
    return value;
  Expansion &e = getExpansion();
  Value retyped = view::ExpandOp::create(e, value, getMixed(e, getShape()));
  retyped.setType(type);
  return retyped;
}

Tensor Tensor::expand(ArrayRef<Size> shape) const {
  if (llvm::equal(shape, getShape()))
    return *this;
  return createView<view::ExpandOp>(*this, shape, get(),
                                    getMixed(getExpansion(), shape));
}

Tensor Tensor::broadcastTo(ArrayRef<Size> shape) const {
  return getStaticSizes(shape) == getStaticSizes(getShape()) ? *this
                                                             : expand(shape);
}

Tensor Tensor::reshape(ArrayRef<Size> shape) const {
  return createView<view::ReshapeOp>(*this, shape, get(),
                                     getMixed(getExpansion(), shape));
}

Tensor Tensor::unsqueeze(Axes axes) const {
  Sizes shape = getShape();
  for (int64_t axis : axes)
    shape = withAxis(shape, axis, 1);
  return reshape(shape);
}

Tensor Tensor::requireMultiple(int64_t axis, Size factor) const {
  // A static extent is checked by the verifier, or else by the element count of
  // the reshape that follows.
  if (size(axis).isStatic())
    return *this;
  return expand(withExtent(getShape(), axis, size(axis) / factor * factor));
}

Tensor Tensor::split(int64_t axis, Size outer) const {
  Size inner = size(axis) / outer;
  return requireMultiple(axis, outer).split(axis, outer, inner);
}

Tensor Tensor::split(int64_t axis, Size outer, Size inner) const {
  return reshape(withAxis(withExtent(getShape(), axis, inner), axis, outer));
}

Tensor Tensor::flatten(int64_t axis) const {
  return reshape(withExtent(withoutAxis(getShape(), axis), axis,
                            size(axis) * size(axis + 1)));
}

//===----------------------------------------------------------------------===//
// Orders
//===----------------------------------------------------------------------===//

Tensor Tensor::permute(Axes permutation) const {
  return createView<view::PermuteOp>(*this, getExtents(permutation), get(),
                                     permutation);
}

Tensor Tensor::moveAxis(int64_t from, int64_t to) const {
  SmallVector<int64_t> order = getOtherAxes(getRank(), from);
  order.insert(order.begin() + to, from);
  return permute(order);
}

Tensor Tensor::flip(Axes axes) const {
  return createView<view::FlipOp>(*this, getShape(), get().getType(), get(),
                                  axes);
}

//===----------------------------------------------------------------------===//
// Parts
//===----------------------------------------------------------------------===//

Tensor Tensor::narrow(int64_t axis, Size start, Size size, int64_t step) const {
  Expansion &e = getExpansion();
  return createView<view::NarrowOp>(*this, withExtent(getShape(), axis, size),
                                    get(), axis, start.get(e), size.get(e),
                                    step);
}

Tensor Tensor::update(int64_t axis, Size start, const Tensor &slice) const {
  Value dest = get();
  return createView<view::UpdateOp>(*this, getShape(), dest, slice.get(), axis,
                                    start.get(getExpansion()));
}

SmallVector<Tensor, 3> Tensor::chunk(int64_t axis, int64_t count) const {
  Tensor whole = requireMultiple(axis, count);
  Size width = size(axis) / count;
  SmallVector<Tensor, 3> parts;
  for (int64_t part : llvm::seq(count))
    parts.push_back(whole.narrow(axis, width * part, width));
  return parts;
}

Tensor Tensor::window(int64_t axis, int64_t size, int64_t stride,
                      int64_t dilation) const {
  Sizes shape = withExtent(getShape(), axis, ShapedType::kDynamic);
  return createView<view::WindowOp>(*this, withAxis(shape, getRank(), size),
                                    get(), axis, size, stride, dilation);
}

Tensor Tensor::gather(Axes axes, ValueRange indices) const {
  Sizes shape = getShape();
  for (int64_t axis : axes)
    shape[axis] = ShapedType::kDynamic;
  return createView<view::GatherOp>(*this, shape, get(), indices, axes);
}

//===----------------------------------------------------------------------===//
// Larger tensors
//===----------------------------------------------------------------------===//

Tensor Tensor::pad(ArrayRef<Size> low, ArrayRef<Size> high, Scalar fill) const {
  Expansion &e = getExpansion();
  Sizes shape = getShape();
  for (auto [size, before, after] : llvm::zip_equal(shape, low, high))
    if (before != 0 || after != 0)
      size = size + before + after;
  Value source = get(), scalar = fill.in(e).to(getDType());
  return createView<view::PadOp>(*this, shape, source, getMixed(e, low),
                                 getMixed(e, high), scalar);
}

Tensor Tensor::pad(int64_t axis, Size low, Size high, Scalar fill) const {
  Sizes none(getRank(), 0);
  return pad(withExtent(none, axis, low), withExtent(none, axis, high), fill);
}

Tensor Tensor::dilate(int64_t axis, Size step) const {
  if (step == 1)
    return *this;
  return unsqueeze(axis + 1).pad(axis + 1, 0, step - 1).flatten(axis);
}

Tensor Tensor::repeat(int64_t axis, Size count) const {
  return unsqueeze(axis + 1)
      .expand(withAxis(getShape(), axis + 1, count))
      .flatten(axis);
}

Tensor concat(ArrayRef<Tensor> parts, int64_t axis) {
  Sizes shape = parts.front().getShape();
  for (const Tensor &part : parts.drop_front())
    shape[axis] = shape[axis] + part.size(axis);
  return createView<view::ConcatOp>(parts.front(), shape,
                                    llvm::to_vector_of<Value>(parts), axis);
}

Tensor stack(ArrayRef<Tensor> parts, int64_t axis) {
  Sizes shape = withAxis(parts.front().getShape(), axis, std::ssize(parts));
  return createView<view::StackOp>(parts.front(), shape,
                                   llvm::to_vector_of<Value>(parts), axis);
}

Tensor fullLike(const Tensor &x, double number, DType type) {
  return x.getExpansion()
      .constant(number, type.type ? type : x.getDType())
      .expand(x.getShape());
}

Tensor iota(Expansion &e, ArrayRef<Size> shape, int64_t axis, DType type) {
  return {e, pw::IotaOp::create(e, getMixed(e, shape), axis, type.type),
          Sizes(shape), type.isUnsigned};
}

} // namespace frit::builder
