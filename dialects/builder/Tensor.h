// The vocabulary that tensor programs are built with.
//
// Tensors with operators and broadcasting, so that code reads like its
// formula:
//
//   Tensor e = exp(x - maximum(x, axis));
//   return e * (1 / sum(e, axis));
//
// Arithmetic emits nothing; it builds a formula. When something needs the
// formula's elements (a reduction, a view, a result), all of it becomes one
// `pw.map`, and later formulas read that. A part of a formula that is broadcast
// gets a map of its own, so `1 / sum` above is computed once a row. Floats are
// widened as a formula reads them, and narrowed only by `as`.

#ifndef FRIT_DIALECTS_BUILDER_TENSOR_H
#define FRIT_DIALECTS_BUILDER_TENSOR_H

#include "mlir/IR/Builders.h"

#include <functional>
#include <memory>

namespace frit::builder {

class Tensor;

/// Where one op's expansion goes, and how it treats floats.
struct Expansion {
  mlir::OpBuilder &builder;
  mlir::Location loc;
  /// The float type that formulas compute in.
  mlir::FloatType wide;
  /// Whether the results are coarse enough for a target's cheaper forms.
  bool approximate;

  /// A tensor or a scalar of the IR, or the absent tensor for null.
  Tensor operator()(mlir::Value value);
  Tensor constant(double value);
};

/// An extent or an offset, constant or known at run time.
class Size {
public:
  Size(int64_t constant) : constant(constant) {}
  Size(Expansion &expansion, mlir::Value value)
      : constant(mlir::ShapedType::kDynamic), expansion(&expansion),
        value(value) {}

  /// The constant, or `kDynamic`.
  int64_t getStatic() const { return constant; }
  bool isStatic() const { return !value; }
  /// Whether the two are known to be equal.
  bool operator==(const Size &) const = default;
  mlir::OpFoldResult get(Expansion &expansion) const;
  /// The size as a scalar of an integer or float type.
  Tensor toScalar(Expansion &expansion, mlir::Type type) const;

  friend Size operator+(Size a, Size b);
  friend Size operator-(Size a, Size b);
  friend Size operator*(Size a, Size b);
  friend Size operator/(Size a, Size b);

private:
  template <typename OpTy>
  static Size emit(Size a, Size b);

  int64_t constant;
  Expansion *expansion = nullptr;
  mlir::Value value;
};

using Sizes = llvm::SmallVector<Size, 5>;

llvm::SmallVector<int64_t> getStaticSizes(llvm::ArrayRef<Size> sizes);

/// Of two sizes that must be equal, the one that says more.
inline Size merge(Size a, Size b) { return b.isStatic() ? b : a; }

/// A value of the IR, or a formula over such values. An optional operand that
/// was not given is *absent*, which `&` skips, as do `+` and `*` on their
/// right.
class Tensor {
public:
  using ScalarFn = std::function<mlir::Value(Expansion &, mlir::ValueRange)>;

  Tensor() = default;
  /// A number, for use in a formula with some other tensor.
  Tensor(double literal);
  Tensor(Expansion &expansion, mlir::Value value, Sizes shape);
  /// The formula that applies `fn` to the elements of `operands`, broadcast.
  static Tensor apply(llvm::ArrayRef<Tensor> operands, ScalarFn fn);

  explicit operator bool() const { return node != nullptr; }
  Expansion &getExpansion() const;
  const Sizes &getShape() const;
  int64_t getRank() const { return static_cast<int64_t>(getShape().size()); }
  int64_t getLastAxis() const { return getRank() - 1; }
  Size size(int64_t axis) const { return getShape()[axis]; }

  /// The tensor as a value of the IR. Emits its formula the first time.
  mlir::Value get() const;
  /// Emits the formula now, so that those built on it do not repeat it.
  Tensor keep() const { return {getExpansion(), get(), getShape()}; }
  /// Rounds or widens to a float type.
  Tensor as(mlir::Type elementType) const;
  /// The tensor as a value of exactly this type, which its shape agrees with.
  mlir::Value get(mlir::RankedTensorType type) const;

  /// Broadcasts. Run-time extents stay, so this also checks them at launch.
  Tensor expand(llvm::ArrayRef<Size> shape) const;
  Tensor reshape(llvm::ArrayRef<Size> shape) const;
  Tensor permute(llvm::ArrayRef<int64_t> permutation) const;
  Tensor narrow(int64_t axis, Size start, Size size) const;
  /// Inserts an axis of extent 1.
  Tensor unsqueeze(int64_t axis) const;
  /// Makes two axes of one, the first of extent `outer`, which must divide it.
  Tensor split(int64_t axis, Size outer) const;
  /// Makes one axis of `axis` and the next.
  Tensor flatten(int64_t axis) const;
  /// Cuts `axis` into `count` equal parts.
  llvm::SmallVector<Tensor, 3> chunk(int64_t axis, int64_t count) const;

private:
  struct Node;
  class MapEmitter;

  /// Checks at launch that `axis` is a multiple of `factor`.
  Tensor requireMultiple(int64_t axis, Size factor) const;

  std::shared_ptr<Node> node;
};

//===----------------------------------------------------------------------===//
// Formulas
//===----------------------------------------------------------------------===//

Tensor operator+(const Tensor &a, const Tensor &b);
Tensor operator-(const Tensor &a, const Tensor &b);
Tensor operator*(const Tensor &a, const Tensor &b);
Tensor operator/(const Tensor &a, const Tensor &b);
Tensor operator-(const Tensor &x);
Tensor operator&(const Tensor &a, const Tensor &b);
/// Comparisons of floats are ordered, and those of integers signed.
Tensor operator<=(const Tensor &a, const Tensor &b);
Tensor equal(const Tensor &a, const Tensor &b);
Tensor select(const Tensor &condition, const Tensor &a, const Tensor &b);
/// a · b + c, rounded once.
Tensor multiplyAdd(const Tensor &a, const Tensor &b, const Tensor &c);
Tensor max(const Tensor &a, const Tensor &b);

Tensor abs(const Tensor &x);
Tensor atan(const Tensor &x);
Tensor cos(const Tensor &x);
Tensor erf(const Tensor &x);
Tensor exp(const Tensor &x);
Tensor log(const Tensor &x);
Tensor roundEven(const Tensor &x);
Tensor rsqrt(const Tensor &x);
Tensor sin(const Tensor &x);
Tensor sqrt(const Tensor &x);
Tensor tan(const Tensor &x);
Tensor tanh(const Tensor &x);

//===----------------------------------------------------------------------===//
// Other primitives
//===----------------------------------------------------------------------===//

Tensor iota(Expansion &e, llvm::ArrayRef<Size> shape, int64_t axis,
            mlir::Type elementType);
Tensor concat(llvm::ArrayRef<Tensor> parts, int64_t axis);
Tensor stack(llvm::ArrayRef<Tensor> parts, int64_t axis);

/// These reduce in the wide type, and leave `axis` with the extent 1.
Tensor maximum(const Tensor &x, int64_t axis);
Tensor sum(const Tensor &x, int64_t axis);
Tensor mean(const Tensor &x, int64_t axis);
/// The sum over an axis, which is dropped.
Tensor sumOut(const Tensor &x, int64_t axis);

/// Contracts the last axis of `a` with `axis` of `b`, into the wide type. The
/// first `batchRank` axes of both are batch axes.
Tensor contract(const Tensor &a, const Tensor &b, int64_t axis = 0,
                int64_t batchRank = 0);

struct Step {
  Tensor output;
  Tensor state;
};

/// Runs `step` on the slices of `inputs` along `axis`, carrying a wide state.
/// Returns the stacked outputs and the final state.
Step scan(llvm::ArrayRef<Tensor> inputs, int64_t axis, const Tensor &initial,
          llvm::function_ref<Step(llvm::ArrayRef<Tensor>, Tensor)> step);

/// 1 / √size.
Tensor inverseRoot(Expansion &e, Size size);

} // namespace frit::builder

#endif // FRIT_DIALECTS_BUILDER_TENSOR_H
