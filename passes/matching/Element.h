// Matches formulas in primitives by dataflow and index maps.
//
// An element is a value at an index. To ask what computes it is to look through
// the borders of maps, casts between floats, and views, which only change the
// index. So a pattern does not care how a formula was cut into maps, or which
// views spell a broadcast. A question to the null element gives the null
// element, which lets patterns chain:
//
//   Element s = p.operand<arith::DivFOp>(0).operand<math::ExpOp>();

#ifndef FRIT_PASSES_MATCHING_ELEMENT_H
#define FRIT_PASSES_MATCHING_ELEMENT_H

#include "dialects/common/Combiner.h"
#include "dialects/common/Interfaces.h"

namespace frit {
class SizeAnalysis;
} // namespace frit

namespace frit::matching {

struct Element {
  /// A tensor, or a scalar in or outside a map.
  mlir::Value value;
  Index index;
  SizeAnalysis *sizes = nullptr;

  /// Any element of `tensor`: its index is of new ranges.
  static Element of(mlir::Value tensor, SizeAnalysis &sizes);

  explicit operator bool() const { return value != nullptr; }

  /// The element that this one copies or casts, or null.
  Element step() const;
  /// Steps as far as possible.
  Element resolve() const;

  /// The op that computes the element, if it is an `OpTy`.
  template <typename OpTy>
  OpTy get() const {
    return value ? resolve().value.getDefiningOp<OpTy>() : nullptr;
  }

  /// An operand of the scalar `OpTy` that computes the element.
  template <typename OpTy>
  Element operand(unsigned number = 0) const {
    return get<OpTy>() ? getOperand(number) : Element();
  }

  /// The other operand of the commutative `OpTy` of which one `fits`.
  template <typename OpTy>
  Element besides(llvm::function_ref<bool(const Element &)> fits) const {
    for (unsigned side : {0, 1})
      if (Element one = operand<OpTy>(side); one && fits(one))
        return getOperand(1 - side);
    return {};
  }

  /// The input at `position` of the reduction of one axis that computes the
  /// element. `position` must range over all of that axis.
  Element reduced(Combiner combiner, IndexExpr position) const;

  std::optional<double> getConstant() const;
  /// Whether the element is `number`, as rounded to its type.
  bool is(double number) const;
  /// Whether the two are computed in the same way from the same elements.
  bool is(const Element &other, int depth = 0) const;

private:
  Element getOperand(unsigned number) const;
};

/// The extent of a coordinate of `Element::of`.
IndexExpr countPositions(IndexExpr coordinate);

} // namespace frit::matching

#endif // FRIT_PASSES_MATCHING_ELEMENT_H
