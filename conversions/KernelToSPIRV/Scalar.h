// SPIR-V's instructions on scalars, as operators and functions.
//
// These mean just what Vulkan says they do, gaps included: Elementwise.h
// builds the meanings of `arith` and `math` from them. No float
// instruction may be contracted or reassociated by the driver.

#ifndef FRIT_CONVERSIONS_KERNELTOSPIRV_SCALAR_H
#define FRIT_CONVERSIONS_KERNELTOSPIRV_SCALAR_H

#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/Value.h"

#include <concepts>
#include <optional>
#include <variant>

namespace frit::shader {

class Shader;

/// A value in a shader: a boolean, or an integer or float of 32 or 64 bits.
/// Fragments, which are opaque, pass as scalars too.
struct Scalar {
  Shader *shader = nullptr;
  mlir::Value value;

  mlir::Type getType() const { return value.getType(); }
  bool isBool() const { return getType().isInteger(1); }
  bool isFloat() const { return getType().isFloat(); }
  unsigned getWidth() const { return getType().getIntOrFloatBitWidth(); }
  /// The value of a constant float.
  std::optional<llvm::APFloat> getFloatConstant() const;
};

using Scalars = llvm::SmallVector<Scalar, 4>;

/// A scalar, or a literal that takes the type of the scalar beside it.
class Operand {
public:
  Operand(Scalar scalar) : content(scalar) {}
  Operand(double literal) : content(literal) {}
  Operand(std::integral auto literal)
      : content(static_cast<int64_t>(literal)) {}

  Scalar beside(Scalar peer) const;

private:
  std::variant<Scalar, int64_t, double> content;
};

// Integers are unsigned here. `&`, `|` and `^` also take booleans.
Scalar operator+(Scalar a, Operand b);
Scalar operator-(Scalar a, Operand b);
Scalar operator*(Scalar a, Operand b);
Scalar operator/(Scalar a, Operand b);
Scalar operator&(Scalar a, Operand b);
Scalar operator|(Scalar a, Operand b);
Scalar operator^(Scalar a, Operand b);
Scalar operator<<(Scalar a, Operand b);
Scalar operator>>(Scalar a, Operand b);
Scalar operator-(Scalar a);
Scalar operator~(Scalar a);
Scalar operator!(Scalar a);

// As in C++, only `!=` holds of a NaN.
Scalar operator==(Scalar a, Operand b);
Scalar operator!=(Scalar a, Operand b);
Scalar operator<(Scalar a, Operand b);
Scalar operator<=(Scalar a, Operand b);
Scalar operator>(Scalar a, Operand b);
Scalar operator>=(Scalar a, Operand b);

Scalar signedLess(Scalar a, Operand b);
Scalar signedDivide(Scalar a, Operand b);
Scalar signedShiftRight(Scalar a, Operand b);
/// The upper half of the full product.
Scalar multiplyHigh(Scalar a, Scalar b, bool isSigned);

Scalar select(Scalar condition, Operand ifTrue, Scalar ifFalse);

Scalar isNan(Scalar x);
Scalar abs(Scalar x);
Scalar floor(Scalar x);
Scalar ceil(Scalar x);
Scalar roundEven(Scalar x);
Scalar sqrt(Scalar x);
Scalar inverseSqrt(Scalar x);
Scalar exp2(Scalar x);
Scalar log2(Scalar x);
Scalar fma(Scalar a, Scalar b, Scalar c);

/// Converts between any two types of number.
Scalar convert(Scalar x, mlir::Type type, bool isSigned = false);
Scalar bitcast(Scalar x, mlir::Type type);

/// The words of a value that has a whole number of them, lowest first, and
/// back. The value may be a vector of words.
Scalars toWords(Scalar x);
Scalar fromWords(llvm::ArrayRef<Scalar> words, mlir::Type type);

/// The device's own conversions between f32 and a word that holds the bits of a
/// 16-bit float: from f16, and to it.
Scalar unpackHalf(Scalar word);
Scalar packHalf(Scalar x);

} // namespace frit::shader

#endif // FRIT_CONVERSIONS_KERNELTOSPIRV_SCALAR_H
