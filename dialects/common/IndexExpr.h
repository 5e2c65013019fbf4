// The index algebra: integer expressions over ranges and run-time sizes.
//
// An expression is a sum of terms. A term is a constant times a product of
// atoms, and an atom is one of
//
//   a symbol    a number that is fixed for a whole call, such as a size;
//   a range     a variable that takes each value from 0 to its extent - 1;
//   a / b       rounded down, for b > 0;
//   a % b       the remainder of that, from 0 to b - 1;
//   min(a, b).
//
// Expressions are kept in a normal form and interned, so equal ones compare
// equal as pointers. Each carries the interval of its values, and that is what
// makes movement free. Reading a 6 x 4 tensor at (i, j) through a reshape to
// 3 x 8 and back goes
//
//   position  4i + j                      with j < 4
//   row       (4i + j) / 8 = i / 2        since j is less than the factor 4
//   column    (4i + j) % 8 = 4(i % 2) + j
//   address   8(i / 2) + 4(i % 2) + j = 4i + j

#ifndef FRIT_DIALECTS_COMMON_INDEXEXPR_H
#define FRIT_DIALECTS_COMMON_INDEXEXPR_H

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/DenseMap.h"
#include "llvm/ADT/Hashing.h"
#include "llvm/ADT/STLFunctionalExtras.h"
#include "llvm/ADT/SmallVector.h"

#include <cstdint>
#include <limits>
#include <memory>
#include <optional>
#include <string>

namespace frit {

class IndexAlgebra;
struct Atom;
struct IndexExprStorage;

/// The values that an expression may take, ends included. The limits of
/// `int64_t` stand for "unbounded".
struct Interval {
  static constexpr int64_t kInfinity = std::numeric_limits<int64_t>::max();
  int64_t low = -kInfinity;
  int64_t high = kInfinity;
};

/// A constant times a product of atoms, which are sorted by age.
struct Term {
  int64_t coefficient;
  llvm::SmallVector<const Atom *, 2> factors;
};

/// A handle to an expression, which lives as long as its algebra.
class IndexExpr {
public:
  IndexExpr() = default;
  explicit IndexExpr(const IndexExprStorage *storage) : storage(storage) {}

  explicit operator bool() const { return storage != nullptr; }
  bool operator==(const IndexExpr &) const = default;
  bool operator==(int64_t value) const { return getConstant() == value; }

  IndexAlgebra &getAlgebra() const;
  llvm::ArrayRef<Term> getTerms() const;
  Interval getInterval() const;
  std::optional<int64_t> getConstant() const;
  /// The atom that is the whole expression, or null.
  const Atom *getAtom() const;
  /// The ranges that occur in the expression, sorted by age.
  llvm::ArrayRef<const Atom *> getRanges() const;
  /// How many atoms the expression has when it is written out.
  int64_t getSize() const;
  /// How many of those are quotients or remainders that vary with a range.
  int64_t countDivisions() const;
  /// Orders the expressions of one algebra the same way on every run.
  unsigned getAge() const;

  bool dependsOn(IndexExpr range) const;
  /// The factor of `range`, if it occurs in no quotient or remainder.
  std::optional<IndexExpr> getStride(IndexExpr range) const;

  /// These say what is proved: false means "not known to be".
  bool isNonNegative() const;
  bool isNegative() const;
  bool isMultipleOf(IndexExpr divisor) const;
  bool isMultipleOf(int64_t divisor) const;

  /// Replaces each symbol and range for which `lookUp` returns an expression.
  IndexExpr substitute(llvm::function_ref<IndexExpr(IndexExpr)> lookUp) const;
  IndexExpr substitute(IndexExpr variable, IndexExpr replacement) const;

  /// Visits each atom once, operands first.
  void walk(llvm::function_ref<void(const Atom *)> visit) const;

  /// `getName` names symbols and ranges; without it they are numbered.
  std::string
  str(llvm::function_ref<std::string(IndexExpr)> getName = nullptr) const;

  const IndexExprStorage *getStorage() const { return storage; }

private:
  const IndexExprStorage *storage = nullptr;
};

/// One expression per axis: a position in a tensor, or the tensor's extents.
using Index = llvm::SmallVector<IndexExpr, 4>;
using Shape = llvm::SmallVector<IndexExpr, 4>;

struct Atom {
  enum Kind : uint8_t { Symbol, Range, Quotient, Remainder, Minimum };

  Kind kind;
  unsigned age;
  Interval interval;
  /// The operands. A range keeps its extent in `rhs`.
  IndexExpr lhs, rhs;
  /// The expression that is this atom alone.
  IndexExpr expr;

  bool isVariable() const { return kind == Symbol || kind == Range; }
};

/// Owns and interns expressions.
class IndexAlgebra {
public:
  IndexAlgebra();
  ~IndexAlgebra();
  IndexAlgebra(const IndexAlgebra &) = delete;
  IndexAlgebra &operator=(const IndexAlgebra &) = delete;

  IndexExpr getConstant(int64_t value);
  /// A new symbol; by default a size, which is never negative.
  IndexExpr makeSymbol(Interval interval = {0, Interval::kInfinity});
  /// A new variable with values from 0 to `extent` - 1; or the constant 0, if
  /// there is no other value.
  IndexExpr makeRange(IndexExpr extent);
  /// The same, but a variable whatever the extent, so that what depends on it
  /// can be told from what does not.
  IndexExpr makeDistinctRange(IndexExpr extent);
  /// Like `makeRange`, but the same one whenever the arguments are the same.
  /// It is younger than `previous`.
  IndexExpr getRangeAfter(IndexExpr previous, IndexExpr extent);
  /// The normal form of a sum of terms.
  IndexExpr getSum(llvm::ArrayRef<Term> terms);
  IndexExpr getProduct(llvm::ArrayRef<IndexExpr> factors);

  /// The row-major position of `index` in a tensor of `shape`.
  IndexExpr flatten(llvm::ArrayRef<IndexExpr> index,
                    llvm::ArrayRef<IndexExpr> shape);
  /// The index at a row-major `position` in a tensor of `shape`.
  Index unflatten(IndexExpr position, llvm::ArrayRef<IndexExpr> shape);

  /// The number of points in `ranges`, and the row-major position among them.
  IndexExpr countPoints(llvm::ArrayRef<IndexExpr> ranges);
  IndexExpr flatten(llvm::ArrayRef<IndexExpr> ranges);

  /// Whether a constant has left the range of `int64_t`. Expressions made
  /// since then mean nothing, and the program must be refused.
  bool hasOverflowed() const;

  struct Tables;
  Tables &getTables() { return *tables; }

private:
  std::unique_ptr<Tables> tables;
};

/// The extent of a range, or those of several.
inline IndexExpr getExtent(IndexExpr range) { return range.getAtom()->rhs; }
Shape getExtents(llvm::ArrayRef<IndexExpr> ranges);

IndexExpr operator+(IndexExpr a, IndexExpr b);
IndexExpr operator-(IndexExpr a, IndexExpr b);
IndexExpr operator*(IndexExpr a, IndexExpr b);
IndexExpr operator-(IndexExpr a);
/// Rounds down. A divisor that is not positive gives some value, and no trap.
IndexExpr operator/(IndexExpr a, IndexExpr b);
IndexExpr operator%(IndexExpr a, IndexExpr b);
IndexExpr ceilDiv(IndexExpr a, IndexExpr b);
IndexExpr min(IndexExpr a, IndexExpr b);
IndexExpr max(IndexExpr a, IndexExpr b);

#define FRIT_WITH_CONSTANT(function)                                           \
  inline IndexExpr function(IndexExpr a, int64_t b) {                          \
    return function(a, a.getAlgebra().getConstant(b));                         \
  }                                                                            \
  inline IndexExpr function(int64_t a, IndexExpr b) {                          \
    return function(b.getAlgebra().getConstant(a), b);                         \
  }
FRIT_WITH_CONSTANT(operator+)
FRIT_WITH_CONSTANT(operator-)
FRIT_WITH_CONSTANT(operator*)
FRIT_WITH_CONSTANT(operator/)
FRIT_WITH_CONSTANT(operator%)
FRIT_WITH_CONSTANT(ceilDiv)
FRIT_WITH_CONSTANT(min)
FRIT_WITH_CONSTANT(max)
#undef FRIT_WITH_CONSTANT

// NOLINTNEXTLINE(readability-identifier-naming): the name that LLVM looks up.
inline llvm::hash_code hash_value(IndexExpr expr) {
  return llvm::hash_value(expr.getStorage());
}

} // namespace frit

template <>
struct llvm::DenseMapInfo<frit::IndexExpr> {
  using Pointer = DenseMapInfo<const void *>;
  static frit::IndexExpr from(const void *pointer) {
    return frit::IndexExpr(
        static_cast<const frit::IndexExprStorage *>(pointer));
  }
  static frit::IndexExpr getEmptyKey() { return from(Pointer::getEmptyKey()); }
  static frit::IndexExpr getTombstoneKey() {
    return from(Pointer::getTombstoneKey());
  }
  static unsigned getHashValue(frit::IndexExpr expr) {
    return Pointer::getHashValue(expr.getStorage());
  }
  static bool isEqual(frit::IndexExpr a, frit::IndexExpr b) { return a == b; }
};

#endif // FRIT_DIALECTS_COMMON_INDEXEXPR_H
