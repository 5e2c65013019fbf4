// Extents and offsets with operators, and the shapes that they make.

#ifndef FRIT_DIALECTS_BUILDER_SIZE_H
#define FRIT_DIALECTS_BUILDER_SIZE_H

#include "dialects/builder/Expansion.h"

namespace frit::builder {

/// An extent or an offset, constant or known at run time. Arithmetic on
/// constants emits nothing.
class Size {
public:
  Size(int64_t constant) : constant(constant) {}
  Size(Expansion &e, mlir::OpFoldResult size);

  /// The constant, or `kDynamic`.
  int64_t getStatic() const { return constant; }
  bool isStatic() const { return !value; }
  /// Whether the two are known to be equal.
  bool operator==(const Size &other) const {
    return constant == other.constant && value == other.value;
  }
  mlir::OpFoldResult get(Expansion &e) const;
  /// The size as an `index`.
  mlir::Value getValue(Expansion &e) const;
  /// The size as a scalar of an integer or float type.
  Tensor toScalar(Expansion &e, DType type) const;

  friend Size operator+(Size a, Size b);
  friend Size operator-(Size a, Size b);
  friend Size operator*(Size a, Size b);
  /// Neither operand is negative. A constant divisor of 0 gives 0.
  friend Size operator/(Size a, Size b);
  friend Size operator%(Size a, Size b);
  /// These round up and down, whatever the signs. The divisor is not the
  /// constant 0.
  friend Size ceilDiv(Size a, Size b);
  friend Size floorDiv(Size a, Size b);
  friend Size min(Size a, Size b);
  friend Size max(Size a, Size b);

private:
  template <typename OpTy>
  static Size compute(Size a, Size b, int64_t (*fold)(int64_t, int64_t));

  int64_t constant;
  Expansion *expansion = nullptr;
  mlir::Value value;
};

using Sizes = llvm::SmallVector<Size, 5>;

Sizes getSizes(Expansion &e, llvm::ArrayRef<mlir::OpFoldResult> sizes);
llvm::SmallVector<mlir::OpFoldResult> getMixed(Expansion &e,
                                               llvm::ArrayRef<Size> sizes);
llvm::SmallVector<int64_t> getStaticSizes(llvm::ArrayRef<Size> sizes);

Sizes withAxis(Sizes shape, int64_t axis, Size size);
Sizes withoutAxis(Sizes shape, int64_t axis);
Sizes withExtent(Sizes shape, int64_t axis, Size size);
Size product(llvm::ArrayRef<Size> sizes);

/// Of two sizes that must be equal, the one that says more.
inline Size merge(Size a, Size b) { return b.isStatic() ? b : a; }

/// The shape that both broadcast to, or none if two constants clash. Axes align
/// at the right, and only the constant 1 repeats.
std::optional<Sizes> broadcast(llvm::ArrayRef<Size> a, llvm::ArrayRef<Size> b);

} // namespace frit::builder

#endif // FRIT_DIALECTS_BUILDER_SIZE_H
