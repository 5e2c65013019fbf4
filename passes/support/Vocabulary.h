// Scalars with operators, and tensors by whole ops, so that a rule reads like
// its formula. All of it emits at once, at the builder's insertion point.

#ifndef FRIT_PASSES_SUPPORT_VOCABULARY_H
#define FRIT_PASSES_SUPPORT_VOCABULARY_H

#include "dialects/common/Combiner.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

namespace frit::support {

using Writer = mlir::ImplicitLocOpBuilder;
using Values = llvm::SmallVector<mlir::Value>;
using Sizes = llvm::SmallVector<mlir::OpFoldResult>;

/// A float, an integer or an index of the IR; or a literal, which takes the
/// type of what it is combined with.
class Scalar {
public:
  Scalar(double literal) : literal(literal) {}
  Scalar(Writer &b, mlir::OpFoldResult value);

  /// Builds an op of `operands`, after any attributes. One is not a literal.
  template <typename OpTy, typename... Attributes>
  static Scalar apply(llvm::ArrayRef<Scalar> operands, Attributes... leading) {
    auto [b, values] = unify(operands);
    if constexpr (sizeof...(leading) == 0)
      return {*b,
              OpTy::create(*b, values.back().getType(), values).getResult()};
    else
      return {*b,
              OpTy::create(*b, leading..., values[0], values[1]).getResult()};
  }

  mlir::Value get() const { return value; }
  /// For an index: an attribute if it is constant.
  operator mlir::OpFoldResult() const;
  /// A constant of this scalar's type.
  Scalar like(double number) const;
  /// Converts a number to a float type.
  Scalar to(mlir::Type type) const;
  /// Converts a 16-bit float to f32.
  Scalar wide() const;

  friend Scalar operator+(Scalar x, Scalar y);
  friend Scalar operator-(Scalar x, Scalar y);
  friend Scalar operator*(Scalar x, Scalar y);
  friend Scalar operator/(Scalar x, Scalar y);
  friend Scalar operator==(Scalar x, Scalar y);
  friend Scalar select(Scalar condition, Scalar x, Scalar y);

private:
  static std::pair<Writer *, Values> unify(llvm::ArrayRef<Scalar> operands);
  template <typename FloatOp, typename IntegerOp>
  static Scalar arithmetic(Scalar x, Scalar y);

  Writer *b = nullptr;
  mlir::Value value;
  double literal = 0;
};

Scalar operator-(Scalar x);
Scalar operator<(Scalar x, Scalar y);
Scalar operator<=(Scalar x, Scalar y);
Scalar operator|(Scalar x, Scalar y);
Scalar isNan(Scalar x);

using Elements = llvm::ArrayRef<Scalar>;

/// The ops of `block` before its terminator.
llvm::SmallVector<mlir::Operation *> getOps(mlir::Block &block);
/// What `op`, or an op in it, takes from outside it.
Values getValuesRead(mlir::Operation *op);
/// Those of `ops` that `roots` depend on, in order. Adds the values that they
/// read to `roots`.
llvm::SmallVector<mlir::Operation *>
keepNeeded(llvm::ArrayRef<mlir::Operation *> ops,
           llvm::DenseSet<mlir::Value> &roots);

/// Replaces `op`, a map or a scan, with one that also yields `yielded`, as a
/// last result of type `type`. The body and its ops move over.
mlir::Operation *appendResult(mlir::Operation *op, mlir::Value yielded,
                              mlir::Type type);

bool isFloat(mlir::Value value);
/// The element type in which sums of `value` are accumulated.
mlir::Type getWideType(mlir::Value value);
int64_t getRank(mlir::Value tensor);
Scalar getSize(Writer &b, mlir::Value tensor, int64_t axis);
/// None for a scalar.
Sizes getSizes(Writer &b, mlir::Value value);

mlir::Value map(Writer &b, llvm::ArrayRef<mlir::Value> tensors,
                llvm::function_ref<Scalar(Elements)> body);
mlir::Value constant(Writer &b, mlir::Type type, double number);
mlir::Value full(Writer &b, llvm::ArrayRef<mlir::OpFoldResult> sizes,
                 mlir::Type elementType, double number);
/// A tensor, of rank 0 for a scalar.
mlir::Value zerosLike(Writer &b, mlir::Value value);
/// Rounds or widens the elements.
mlir::Value convert(Writer &b, mlir::Value tensor, mlir::Type elementType);
/// The tensor that `tensor` only rounds or widens, or null.
mlir::Value getCastSource(mlir::Value tensor);
/// `tensor` in a type that is more or less static.
mlir::Value retype(Writer &b, mlir::Value tensor, mlir::Type type);
/// `tensor`, with a check at launch that it has these sizes.
mlir::Value pin(Writer &b, mlir::Value tensor,
                llvm::ArrayRef<mlir::OpFoldResult> sizes);

mlir::Value reshape(Writer &b, mlir::Value tensor,
                    llvm::ArrayRef<mlir::OpFoldResult> sizes);
/// Makes one axis of `axis` and the next.
mlir::Value flatten(Writer &b, mlir::Value tensor, int64_t axis);
mlir::Value permute(Writer &b, mlir::Value tensor,
                    llvm::ArrayRef<int64_t> permutation);
mlir::Value moveAxis(Writer &b, mlir::Value tensor, int64_t from, int64_t to);
/// Repeats `tensor` along `axes` of `like`, which it lacks.
mlir::Value broadcast(Writer &b, mlir::Value tensor, mlir::Value like,
                      llvm::ArrayRef<int64_t> axes);
mlir::Value sum(Writer &b, mlir::Value tensor, llvm::ArrayRef<int64_t> axes);
mlir::Value sumAll(Writer &b, mlir::Value tensor);

} // namespace frit::support

#endif // FRIT_PASSES_SUPPORT_VOCABULARY_H
