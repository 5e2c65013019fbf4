// Sizes, views and axis ops.
//
// The part of the vocabulary that emits its op at once. Each tensor carries its
// sizes, so only an expansion's operands are ever asked for theirs.

#include "dialects/builder/Tensor.h"

#include "dialects/axis/AxisOps.h"
#include "dialects/pw/PwOps.h"
#include "dialects/view/ViewOps.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;

namespace frit::builder {

Tensor Expansion::operator()(Value value) {
  if (!value)
    return {};
  Sizes shape;
  if (auto type = dyn_cast<RankedTensorType>(value.getType()))
    for (int64_t axis : llvm::seq(type.getRank()))
      shape.push_back(
          type.isDynamicDim(axis)
              ? Size(*this, tensor::DimOp::create(builder, loc, value, axis))
              : Size(type.getDimSize(axis)));
  return {*this, value, shape};
}

Tensor Expansion::constant(double value) {
  return (*this)(
      arith::ConstantOp::create(builder, loc, FloatAttr::get(wide, value)));
}

//===----------------------------------------------------------------------===//
// Sizes
//===----------------------------------------------------------------------===//

OpFoldResult Size::get(Expansion &e) const {
  if (value)
    return value;
  return e.builder.getIndexAttr(constant);
}

Tensor Size::toScalar(Expansion &e, Type type) const {
  bool isFloat = isa<FloatType>(type);
  if (isStatic() && isFloat)
    return e.constant(static_cast<double>(constant));
  if (isStatic())
    return e(arith::ConstantIntOp::create(e.builder, e.loc, type, constant));
  Value integer = arith::IndexCastOp::create(
      e.builder, e.loc, isFloat ? e.builder.getI64Type() : type, value);
  return e(isFloat ? arith::SIToFPOp::create(e.builder, e.loc, type, integer)
                   : integer);
}

template <typename OpTy>
Size Size::emit(Size a, Size b) {
  Expansion &e = a.isStatic() ? *b.expansion : *a.expansion;
  auto get = [&](Size size) -> Value {
    if (size.isStatic())
      return arith::ConstantIndexOp::create(e.builder, e.loc, size.constant);
    return size.value;
  };
  Value lhs = get(a), rhs = get(b);
  return {e, OpTy::create(e.builder, e.loc, lhs, rhs)};
}

Size operator+(Size a, Size b) {
  if (a.isStatic() && b.isStatic())
    return a.constant + b.constant;
  return Size::emit<arith::AddIOp>(a, b);
}

Size operator-(Size a, Size b) {
  if (a.isStatic() && b.isStatic())
    return a.constant - b.constant;
  return b == 0 ? a : Size::emit<arith::SubIOp>(a, b);
}

Size operator*(Size a, Size b) {
  if (a.isStatic() && b.isStatic())
    return a.constant * b.constant;
  if (a == 0 || b == 1)
    return a;
  return b == 0 || a == 1 ? b : Size::emit<arith::MulIOp>(a, b);
}

Size operator/(Size a, Size b) {
  if (b == 0)
    return 0;
  if (a.isStatic() && b.isStatic())
    return a.constant / b.constant;
  return b == 1 ? a : Size::emit<arith::DivUIOp>(a, b);
}

SmallVector<int64_t> getStaticSizes(ArrayRef<Size> sizes) {
  return llvm::map_to_vector(sizes, std::mem_fn(&Size::getStatic));
}

static SmallVector<OpFoldResult> getMixed(Expansion &e, ArrayRef<Size> sizes) {
  return llvm::map_to_vector(sizes, [&](Size size) { return size.get(e); });
}

static Sizes withAxis(Sizes shape, int64_t axis, Size size) {
  shape.insert(shape.begin() + axis, size);
  return shape;
}

static Sizes withoutAxis(Sizes shape, int64_t axis) {
  shape.erase(shape.begin() + axis);
  return shape;
}

/// Wraps a new op's result, whose type may know more than `shape` does.
static Tensor wrap(Expansion &e, Value result, Sizes shape) {
  auto type = cast<RankedTensorType>(result.getType());
  for (auto [size, extent] : llvm::zip_equal(shape, type.getShape()))
    if (ShapedType::isStatic(extent))
      size = extent;
  return {e, result, shape};
}

template <typename OpTy, typename... Args>
static Tensor create(Expansion &e, ArrayRef<Size> shape, Args &&...args) {
  auto op = OpTy::create(e.builder, e.loc, std::forward<Args>(args)...);
  return wrap(e, op->getResult(0), Sizes(shape));
}

static SmallVector<Value> getValues(ArrayRef<Tensor> tensors) {
  return llvm::map_to_vector(tensors, [](const Tensor &x) { return x.get(); });
}

//===----------------------------------------------------------------------===//
// Views
//===----------------------------------------------------------------------===//

Value Tensor::get(RankedTensorType type) const {
  Expansion &e = getExpansion();
  Value value = as(type.getElementType()).get();
  if (value.getType() == type)
    return value;
  auto retyped =
      view::ExpandOp::create(e.builder, e.loc, value, getMixed(e, getShape()));
  retyped.getResult().setType(type);
  return retyped;
}

Tensor Tensor::expand(ArrayRef<Size> shape) const {
  if (llvm::equal(shape, getShape()))
    return *this;
  Expansion &e = getExpansion();
  return create<view::ExpandOp>(e, shape, get(), getMixed(e, shape));
}

Tensor Tensor::reshape(ArrayRef<Size> shape) const {
  Expansion &e = getExpansion();
  return create<view::ReshapeOp>(e, shape, get(), getMixed(e, shape));
}

Tensor Tensor::permute(ArrayRef<int64_t> permutation) const {
  Sizes shape;
  for (int64_t axis : permutation)
    shape.push_back(size(axis));
  return create<view::PermuteOp>(getExpansion(), shape, get(), permutation);
}

Tensor Tensor::narrow(int64_t axis, Size start, Size size) const {
  Expansion &e = getExpansion();
  Sizes shape = getShape();
  shape[axis] = size;
  return create<view::NarrowOp>(e, shape, get(), axis, start.get(e),
                                size.get(e));
}

Tensor Tensor::unsqueeze(int64_t axis) const {
  return reshape(withAxis(getShape(), axis, 1));
}

Tensor Tensor::requireMultiple(int64_t axis, Size factor) const {
  // A static extent is checked by the verifier, or else by the element count of
  // the reshape that follows.
  if (size(axis).isStatic())
    return *this;
  Sizes shape = getShape();
  shape[axis] = size(axis) / factor * factor;
  return expand(shape);
}

Tensor Tensor::split(int64_t axis, Size outer) const {
  Sizes shape = getShape();
  shape[axis] = size(axis) / outer;
  return requireMultiple(axis, outer).reshape(withAxis(shape, axis, outer));
}

Tensor Tensor::flatten(int64_t axis) const {
  Sizes shape = withoutAxis(getShape(), axis);
  shape[axis] = size(axis) * size(axis + 1);
  return reshape(shape);
}

SmallVector<Tensor, 3> Tensor::chunk(int64_t axis, int64_t count) const {
  Tensor whole = requireMultiple(axis, count);
  Size width = size(axis) / count;
  SmallVector<Tensor, 3> parts;
  for (int64_t part : llvm::seq(count))
    parts.push_back(whole.narrow(axis, width * part, width));
  return parts;
}

Tensor iota(Expansion &e, ArrayRef<Size> shape, int64_t axis,
            Type elementType) {
  return create<pw::IotaOp>(e, shape, getMixed(e, shape), axis, elementType);
}

Tensor concat(ArrayRef<Tensor> parts, int64_t axis) {
  Sizes shape = parts.front().getShape();
  for (const Tensor &part : parts.drop_front())
    shape[axis] = shape[axis] + part.size(axis);
  return create<view::ConcatOp>(parts.front().getExpansion(), shape,
                                getValues(parts), axis);
}

Tensor stack(ArrayRef<Tensor> parts, int64_t axis) {
  Sizes shape = withAxis(parts.front().getShape(), axis, std::ssize(parts));
  return create<view::StackOp>(parts.front().getExpansion(), shape,
                               getValues(parts), axis);
}

//===----------------------------------------------------------------------===//
// Axis ops
//===----------------------------------------------------------------------===//

static Tensor reduce(Combiner combiner, const Tensor &x, int64_t axis) {
  Expansion &e = x.getExpansion();
  return create<axis::ReduceOp>(e, withoutAxis(x.getShape(), axis), combiner,
                                getValues(x), ArrayRef(axis), e.wide);
}

Tensor maximum(const Tensor &x, int64_t axis) {
  return reduce(Combiner::Max, x, axis).unsqueeze(axis);
}

Tensor sumOut(const Tensor &x, int64_t axis) {
  return reduce(Combiner::Sum, x, axis);
}

Tensor sum(const Tensor &x, int64_t axis) {
  return sumOut(x, axis).unsqueeze(axis);
}

Tensor mean(const Tensor &x, int64_t axis) {
  Expansion &e = x.getExpansion();
  Tensor count = x.size(axis).toScalar(e, e.wide);
  return sum(x, axis) / count;
}

Tensor contract(const Tensor &a, const Tensor &b, int64_t axis,
                int64_t batchRank) {
  Expansion &e = a.getExpansion();
  int64_t last = a.getLastAxis();
  Sizes shape = withoutAxis(a.getShape(), last);
  llvm::append_range(
      shape, llvm::drop_begin(withoutAxis(b.getShape(), axis), batchRank));
  auto batch = llvm::to_vector(llvm::seq(batchRank));
  SmallVector<Value> operands = getValues({a, b});
  return create<axis::ContractOp>(e, shape, operands[0], operands[1], batch,
                                  batch, ArrayRef(last), ArrayRef(axis),
                                  e.wide);
}

Step scan(ArrayRef<Tensor> inputs, int64_t axis, const Tensor &initial,
          function_ref<Step(ArrayRef<Tensor>, Tensor)> step) {
  Expansion &e = initial.getExpansion();
  Value init = initial.as(e.wide).get();
  Sizes stacked;
  auto body = [&](OpBuilder &builder, Location, ValueRange values,
                  ValueRange states) {
    OpBuilder::InsertionGuard guard(e.builder);
    e.builder.restoreInsertionPoint(builder.saveInsertionPoint());
    SmallVector<Tensor> slices;
    for (auto [input, value] : llvm::zip_equal(inputs, values))
      slices.emplace_back(e, value, withoutAxis(input.getShape(), axis));
    auto [output, next] = step(slices, {e, states.front(), initial.getShape()});
    stacked = withAxis(output.getShape(), axis, inputs[0].size(axis));
    return SmallVector<Value>{output.get(),
                              next.get(cast<RankedTensorType>(init.getType()))};
  };
  auto op = axis::ScanOp::create(e.builder, e.loc, getValues(inputs), init,
                                 axis, /*reverse=*/false, body);
  return {wrap(e, op.getResult(0), stacked),
          wrap(e, op.getResult(1), initial.getShape())};
}

Tensor inverseRoot(Expansion &e, Size size) {
  if (size.isStatic())
    return 1 / std::sqrt(static_cast<double>(size.getStatic()));
  return rsqrt(size.toScalar(e, e.wide));
}

} // namespace frit::builder
