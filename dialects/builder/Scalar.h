// Scalars with operators, and the elementwise functions that they share with
// tensors. Each picks its op of `arith` by the type and sign of its operands.

#ifndef FRIT_DIALECTS_BUILDER_SCALAR_H
#define FRIT_DIALECTS_BUILDER_SCALAR_H

#include "dialects/builder/Expansion.h"

namespace frit::builder {

/// An elementwise function whose op depends on the type of its operands.
struct Function {
  llvm::StringRef name;
  size_t arity;
  const char *onFloats, *onSigned, *onUnsigned, *onBooleans;

  /// Null if `name` is not that of such a function.
  static const Function *find(llvm::StringRef name);
  /// The op's name or a comparison's predicate; null if `type` has neither.
  const char *getOp(DType type) const;

  /// Whether `name` is a comparison: "lt", or a predicate such as "ult".
  static bool isComparison(llvm::StringRef name);
};

/// The operators of `Scalar` and `Tensor`. The operands have one type, which a
/// literal takes from the others. A comparison with NaN is false, but for
/// `notEqual`. As in C++, `/` and `%` on integers round towards zero.
template <typename T>
class Operators {
  // clang-format off
  using X = const T &;
  friend T operator+(X a, X b)  { return T::call("add", {a, b}); }
  friend T operator-(X a, X b)  { return T::call("sub", {a, b}); }
  friend T operator*(X a, X b)  { return T::call("mul", {a, b}); }
  friend T operator/(X a, X b)  { return T::call("div", {a, b}); }
  friend T operator%(X a, X b)  { return T::call("rem", {a, b}); }
  friend T operator&(X a, X b)  { return T::call("and", {a, b}); }
  friend T operator|(X a, X b)  { return T::call("or", {a, b}); }
  friend T operator^(X a, X b)  { return T::call("xor", {a, b}); }
  friend T operator<<(X a, X b) { return T::call("shl", {a, b}); }
  friend T operator>>(X a, X b) { return T::call("shr", {a, b}); }
  friend T operator<(X a, X b)  { return T::call("lt", {a, b}); }
  friend T operator<=(X a, X b) { return T::call("le", {a, b}); }
  friend T operator>(X a, X b)  { return T::call("gt", {a, b}); }
  friend T operator>=(X a, X b) { return T::call("ge", {a, b}); }
  friend T equal(X a, X b)      { return T::call("eq", {a, b}); }
  friend T notEqual(X a, X b)   { return T::call("ne", {a, b}); }
  friend T max(X a, X b)        { return T::call("maximum", {a, b}); }
  friend T min(X a, X b)        { return T::call("minimum", {a, b}); }
  friend T operator-(X x)       { return T::call("neg", x); }
  friend T operator~(X x)       { return T::call("not", x); }
  friend T abs(X x)             { return T::call("abs", x); }
  friend T atan(X x)            { return T::call("math.atan", x); }
  friend T cos(X x)             { return T::call("math.cos", x); }
  friend T erf(X x)             { return T::call("math.erf", x); }
  friend T exp(X x)             { return T::call("math.exp", x); }
  friend T floor(X x)           { return T::call("math.floor", x); }
  friend T log(X x)             { return T::call("math.log", x); }
  friend T roundEven(X x)       { return T::call("math.roundeven", x); }
  friend T rsqrt(X x)           { return T::call("math.rsqrt", x); }
  friend T sin(X x)             { return T::call("math.sin", x); }
  friend T sqrt(X x)            { return T::call("math.sqrt", x); }
  friend T tan(X x)             { return T::call("math.tan", x); }
  friend T tanh(X x)            { return T::call("math.tanh", x); }
  friend T select(X c, X a, X b)      { return T::call("where", {c, a, b}); }
  /// a · b + c, rounded once.
  friend T multiplyAdd(X a, X b, X c) { return T::call("math.fma", {a, b, c}); }
  // clang-format on
};

/// A float, an integer or an index of the IR, or a literal. Its operators emit
/// their op at once, in the body of a map or outside one.
class Scalar : Operators<Scalar> {
public:
  Scalar(double literal) : literal(literal) {}
  Scalar(Expansion &e, mlir::Value value, bool isUnsigned = false)
      : expansion(&e), value(value), isUnsigned(isUnsigned) {}
  static Scalar constant(Expansion &e, mlir::TypedAttr number);

  /// Applies a `Function`, an op such as "math.cosh", or a predicate such as
  /// "ult". By default the result has the type of the operands, or is the i1 of
  /// a comparison.
  static Scalar call(llvm::StringRef name, llvm::ArrayRef<Scalar> operands,
                     DType result = {});

  operator mlir::Value() const { return value; }
  /// Null for a literal.
  DType getDType() const;
  /// A constant of this scalar's type.
  Scalar like(double number) const;
  /// Converts as C does: to an i1, by whether the value is not zero.
  Scalar to(DType type) const;
  /// Converts a 16-bit float to f32.
  Scalar wide() const;

private:
  friend class Expansion;
  friend class Tensor;

  /// The same scalar, whose ops go to `e`. A literal has no expansion till
  /// then.
  Scalar in(Expansion &e) const;

  Expansion *expansion = nullptr;
  mlir::Value value;
  bool isUnsigned = false;
  double literal = 0;
};

using Elements = llvm::ArrayRef<Scalar>;

/// Emits one `pw.map` of `tensors`, which have one shape. Prefer a formula of
/// `Tensor`s, unless the body copies ops or uses scalars from above.
mlir::Value map(Expansion &e, llvm::ArrayRef<mlir::Value> tensors,
                llvm::function_ref<Scalar(Elements)> body);

} // namespace frit::builder

#endif // FRIT_DIALECTS_BUILDER_SCALAR_H
