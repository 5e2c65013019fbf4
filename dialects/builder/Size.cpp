// Arithmetic on sizes, and on shapes.

#include "dialects/builder/Tensor.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"

using namespace mlir;

namespace frit::builder {

Size::Size(Expansion &e, OpFoldResult size)
    : constant(ShapedType::kDynamic), expansion(&e),
      value(dyn_cast<Value>(size)) {
  if (!value)
    constant = *getConstantIntValue(size);
}

OpFoldResult Size::get(Expansion &e) const {
  return value ? OpFoldResult(value) : e.getIndexAttr(constant);
}

Value Size::getValue(Expansion &e) const {
  return value ? value : arith::ConstantIndexOp::create(e, constant);
}

Tensor Size::toScalar(Expansion &e, DType type) const {
  if (isStatic() && type.isFloat())
    return e.constant(static_cast<double>(constant), type);
  return e(isStatic()
               ? Scalar::constant(e, e.getIntegerAttr(type.type, constant))
               : Scalar(e, value).to(type),
           type.isUnsigned);
}

template <typename OpTy>
Size Size::compute(Size a, Size b, int64_t (*fold)(int64_t, int64_t)) {
  if (a.isStatic() && b.isStatic())
    return fold(a.constant, b.constant);
  Expansion &e = a.isStatic() ? *b.expansion : *a.expansion;
  Value lhs = a.getValue(e), rhs = b.getValue(e);
  return {e, getAsOpFoldResult(e.createOrFold<OpTy>(lhs, rhs))};
}

/// Constants wrap around, as `index` does. Verifiers refuse what comes of that.
template <typename Operator>
static int64_t wrapping(int64_t a, int64_t b) {
  return int64_t(Operator()(uint64_t(a), uint64_t(b)));
}

Size operator+(Size a, Size b) {
  return Size::compute<arith::AddIOp>(a, b, wrapping<std::plus<>>);
}

Size operator-(Size a, Size b) {
  return Size::compute<arith::SubIOp>(a, b, wrapping<std::minus<>>);
}

Size operator*(Size a, Size b) {
  return Size::compute<arith::MulIOp>(a, b, wrapping<std::multiplies<>>);
}

Size operator/(Size a, Size b) {
  return b == 0 ? b
                : Size::compute<arith::DivUIOp>(a, b, wrapping<std::divides<>>);
}

Size operator%(Size a, Size b) {
  return b == 0 ? b
                : Size::compute<arith::RemUIOp>(a, b, wrapping<std::modulus<>>);
}

Size ceilDiv(Size a, Size b) {
  return Size::compute<arith::CeilDivSIOp>(a, b, llvm::divideCeilSigned);
}

Size floorDiv(Size a, Size b) {
  return Size::compute<arith::FloorDivSIOp>(a, b, llvm::divideFloorSigned);
}

Size min(Size a, Size b) {
  return Size::compute<arith::MinSIOp>(
      a, b, [](int64_t x, int64_t y) { return std::min(x, y); });
}

Size max(Size a, Size b) {
  return Size::compute<arith::MaxSIOp>(
      a, b, [](int64_t x, int64_t y) { return std::max(x, y); });
}

//===----------------------------------------------------------------------===//
// Shapes
//===----------------------------------------------------------------------===//

Sizes getSizes(Expansion &e, ArrayRef<OpFoldResult> sizes) {
  return llvm::map_to_vector<5>(sizes,
                                [&](OpFoldResult n) { return Size(e, n); });
}

SmallVector<OpFoldResult> getMixed(Expansion &e, ArrayRef<Size> sizes) {
  return llvm::map_to_vector(sizes, [&](Size size) { return size.get(e); });
}

SmallVector<int64_t> getStaticSizes(ArrayRef<Size> sizes) {
  return llvm::map_to_vector(sizes, std::mem_fn(&Size::getStatic));
}

Sizes withAxis(Sizes shape, int64_t axis, Size size) {
  shape.insert(shape.begin() + axis, size);
  return shape;
}

Sizes withoutAxis(Sizes shape, int64_t axis) {
  shape.erase(shape.begin() + axis);
  return shape;
}

Sizes withExtent(Sizes shape, int64_t axis, Size size) {
  shape[axis] = size;
  return shape;
}

Size product(ArrayRef<Size> sizes) {
  return llvm::accumulate(sizes, Size(1), std::multiplies<>());
}

std::optional<Sizes> broadcast(ArrayRef<Size> a, ArrayRef<Size> b) {
  if (a.size() < b.size())
    std::swap(a, b);
  Sizes shape(a);
  for (auto [size, other] : llvm::zip(llvm::reverse(shape), llvm::reverse(b))) {
    if (other == 1)
      continue;
    if (size != 1 && size.isStatic() && other.isStatic() && size != other)
      return std::nullopt;
    size = size == 1 ? other : merge(size, other);
  }
  return shape;
}

} // namespace frit::builder
