// Elementwise formulas.
//
// Builds formulas from operators, and emits each as one `pw.map`.

#include "dialects/builder/Tensor.h"

#include "dialects/pw/PwOps.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using arith::FastMathFlags;

namespace frit::builder {

/// Holds a value, or else a function of other nodes.
struct Tensor::Node {
  Expansion *expansion = nullptr;
  Sizes shape;
  Value value;
  SmallVector<Tensor, 2> operands;
  ScalarFn fn;

  bool holdsTensor() const { return value && isa<TensorType>(value.getType()); }
};

static Value convertFloat(Expansion &e, Value x, Type type) {
  if (x.getType() == type)
    return x;
  if (x.getType().getIntOrFloatBitWidth() < type.getIntOrFloatBitWidth())
    return arith::ExtFOp::create(e.builder, e.loc, type, x);
  return arith::TruncFOp::create(e.builder, e.loc, type, x);
}

/// Emits one formula.
class Tensor::MapEmitter {
public:
  explicit MapEmitter(const Tensor &root) : root(root), e(root.getExpansion()) {
    collectInputs(root);
  }

  /// With an `elementType`, converts the formula's result to it.
  Value emit(Type elementType = {}) {
    SmallVector<Value> values;
    SmallVector<int64_t> shape = getStaticSizes(root.getShape());
    for (const Tensor &input : inputs) {
      // The map itself checks that its inputs' run-time extents agree.
      bool fits = getStaticSizes(input.getShape()) == shape;
      values.push_back((fits ? input : input.expand(root.getShape())).get());
    }
    auto body = [&](OpBuilder &builder, Location, ValueRange elements) {
      Expansion inside{builder, e.loc, e.wide, e.approximate};
      for (auto [input, element] : llvm::zip_equal(inputs, elements))
        scalars[input.node.get()] = widen(inside, element);
      Value result = evaluate(inside, *root.node);
      return SmallVector<Value>{
          elementType ? convertFloat(inside, result, elementType) : result};
    };
    return pw::MapOp::create(e.builder, e.loc, shape, values, body)
        .getResult(0);
  }

private:
  static Value widen(Expansion &e, Value x) {
    return isa<FloatType>(x.getType()) ? convertFloat(e, x, e.wide) : x;
  }

  void collectInputs(const Tensor &tensor) {
    if (!scalars.try_emplace(tensor.node.get()).second)
      return;
    if (tensor.node->holdsTensor())
      inputs.push_back(tensor);
    for (const Tensor &operand : tensor.node->operands)
      collectInputs(operand);
  }

  Value evaluate(Expansion &inside, Node &node) {
    if (Value known = scalars.lookup(&node))
      return known;
    SmallVector<Value> operands;
    for (const Tensor &operand : node.operands)
      operands.push_back(evaluate(inside, *operand.node));
    Value result =
        node.value ? widen(inside, node.value) : node.fn(inside, operands);
    return scalars[&node] = result;
  }

  const Tensor &root;
  Expansion &e;
  SmallVector<Tensor> inputs;
  DenseMap<Node *, Value> scalars;
};

//===----------------------------------------------------------------------===//
// Tensor
//===----------------------------------------------------------------------===//

Tensor::Tensor(double literal) : node(std::make_shared<Node>()) {
  node->fn = [literal](Expansion &e, ValueRange) -> Value {
    return arith::ConstantOp::create(e.builder, e.loc,
                                     FloatAttr::get(e.wide, literal));
  };
}

Tensor::Tensor(Expansion &expansion, Value value, Sizes shape)
    : node(std::make_shared<Node>()) {
  node->expansion = &expansion;
  node->shape = std::move(shape);
  node->value = value;
}

static Sizes broadcast(ArrayRef<Size> a, ArrayRef<Size> b) {
  if (a.size() < b.size())
    std::swap(a, b);
  Sizes shape(a);
  for (auto [size, other] : llvm::zip(llvm::reverse(shape), llvm::reverse(b)))
    if (other != 1)
      size = size == 1 ? other : merge(size, other);
  return shape;
}

/// Whether broadcasting `from` to `to` may repeat elements.
static bool repeats(ArrayRef<Size> from, ArrayRef<Size> to) {
  return from.size() < to.size() ||
         llvm::any_of(llvm::zip_equal(from, to), [](auto pair) {
           return std::get<0>(pair) == 1 && std::get<1>(pair) != 1;
         });
}

Tensor Tensor::apply(ArrayRef<Tensor> operands, ScalarFn fn) {
  Tensor result;
  Node &node = *(result.node = std::make_shared<Node>());
  node.operands.assign(operands);
  node.fn = std::move(fn);
  for (const Tensor &operand : operands) {
    node.shape = broadcast(node.shape, operand.getShape());
    if (!node.expansion)
      node.expansion = operand.node->expansion;
  }
  for (const Tensor &operand : operands)
    if (operand.getRank() > 0 && repeats(operand.getShape(), node.shape))
      operand.get();
  return result;
}

Expansion &Tensor::getExpansion() const { return *node->expansion; }

const Sizes &Tensor::getShape() const { return node->shape; }

Value Tensor::get() const {
  if (!node->holdsTensor()) {
    node->value = MapEmitter(*this).emit();
    node->operands.clear();
  }
  return node->value;
}

Tensor Tensor::as(Type elementType) const {
  Type current = node->holdsTensor() ? getElementTypeOrSelf(node->value)
                                     : getExpansion().wide;
  if (current == elementType)
    return *this;
  return {getExpansion(), MapEmitter(*this).emit(elementType), getShape()};
}

//===----------------------------------------------------------------------===//
// Operators
//===----------------------------------------------------------------------===//

/// Applies a float op, with `cheaper` as its flags if the expansion allows.
template <typename OpTy>
static Tensor floatOp(ArrayRef<Tensor> operands,
                      FastMathFlags cheaper = FastMathFlags::none) {
  return Tensor::apply(operands, [=](Expansion &e, ValueRange x) -> Value {
    auto op = OpTy::create(e.builder, e.loc, x.front().getType(), x);
    if (e.approximate)
      op.setFastmath(cheaper);
    return op;
  });
}

template <typename FloatOp, typename IntegerOp>
static Tensor arithmetic(const Tensor &a, const Tensor &b) {
  return Tensor::apply({a, b}, [](Expansion &e, ValueRange x) -> Value {
    if (isa<FloatType>(x[0].getType()))
      return FloatOp::create(e.builder, e.loc, x[0], x[1]);
    return IntegerOp::create(e.builder, e.loc, x[0], x[1]);
  });
}

static Tensor compare(const Tensor &a, const Tensor &b,
                      arith::CmpFPredicate onFloats,
                      arith::CmpIPredicate onIntegers) {
  return Tensor::apply({a, b}, [=](Expansion &e, ValueRange x) -> Value {
    if (isa<FloatType>(x[0].getType()))
      return arith::CmpFOp::create(e.builder, e.loc, onFloats, x[0], x[1]);
    return arith::CmpIOp::create(e.builder, e.loc, onIntegers, x[0], x[1]);
  });
}

Tensor operator+(const Tensor &a, const Tensor &b) {
  return b ? arithmetic<arith::AddFOp, arith::AddIOp>(a, b) : a;
}

Tensor operator-(const Tensor &a, const Tensor &b) {
  return arithmetic<arith::SubFOp, arith::SubIOp>(a, b);
}

Tensor operator*(const Tensor &a, const Tensor &b) {
  return b ? arithmetic<arith::MulFOp, arith::MulIOp>(a, b) : a;
}

Tensor operator/(const Tensor &a, const Tensor &b) {
  return floatOp<arith::DivFOp>({a, b}, FastMathFlags::arcp);
}

Tensor operator-(const Tensor &x) { return floatOp<arith::NegFOp>(x); }

Tensor operator&(const Tensor &a, const Tensor &b) {
  if (!a || !b)
    return a ? a : b;
  return Tensor::apply({a, b}, [](Expansion &e, ValueRange x) -> Value {
    return arith::AndIOp::create(e.builder, e.loc, x[0], x[1]);
  });
}

Tensor operator<=(const Tensor &a, const Tensor &b) {
  return compare(a, b, arith::CmpFPredicate::OLE, arith::CmpIPredicate::sle);
}

Tensor equal(const Tensor &a, const Tensor &b) {
  return compare(a, b, arith::CmpFPredicate::OEQ, arith::CmpIPredicate::eq);
}

Tensor select(const Tensor &condition, const Tensor &a, const Tensor &b) {
  return Tensor::apply(
      {condition, a, b}, [](Expansion &e, ValueRange x) -> Value {
        return arith::SelectOp::create(e.builder, e.loc, x[0], x[1], x[2]);
      });
}

Tensor multiplyAdd(const Tensor &a, const Tensor &b, const Tensor &c) {
  return floatOp<math::FmaOp>({a, b, c});
}

Tensor max(const Tensor &a, const Tensor &b) {
  return floatOp<arith::MaximumFOp>({a, b});
}

Tensor abs(const Tensor &x) { return floatOp<math::AbsFOp>(x); }
Tensor roundEven(const Tensor &x) { return floatOp<math::RoundEvenOp>(x); }

template <typename OpTy>
static Tensor transcendental(const Tensor &x) {
  return floatOp<OpTy>(x, FastMathFlags::afn);
}

Tensor atan(const Tensor &x) { return transcendental<math::AtanOp>(x); }
Tensor cos(const Tensor &x) { return transcendental<math::CosOp>(x); }
Tensor erf(const Tensor &x) { return transcendental<math::ErfOp>(x); }
Tensor exp(const Tensor &x) { return transcendental<math::ExpOp>(x); }
Tensor log(const Tensor &x) { return transcendental<math::LogOp>(x); }
Tensor rsqrt(const Tensor &x) { return transcendental<math::RsqrtOp>(x); }
Tensor sin(const Tensor &x) { return transcendental<math::SinOp>(x); }
Tensor sqrt(const Tensor &x) { return transcendental<math::SqrtOp>(x); }
Tensor tan(const Tensor &x) { return transcendental<math::TanOp>(x); }
Tensor tanh(const Tensor &x) { return transcendental<math::TanhOp>(x); }

} // namespace frit::builder
