// The storage behind the index algebra. Private to its implementation.

#ifndef FRIT_DIALECTS_COMMON_INDEXTABLES_H
#define FRIT_DIALECTS_COMMON_INDEXTABLES_H

#include "dialects/common/IndexExpr.h"

#include <deque>
#include <tuple>
#include <unordered_map>

namespace frit {

struct IndexExprStorage {
  IndexAlgebra *algebra = nullptr;
  unsigned age = 0;
  /// Sorted by their factors; the constant is last.
  llvm::SmallVector<Term, 2> terms;
  llvm::SmallVector<const Atom *, 4> ranges;
  Interval interval;
  int64_t size = 0;
  int64_t divisions = 0;
};

struct IndexAlgebra::Tables {
  using Operation = std::tuple<unsigned, IndexExpr, IndexExpr>;

  /// The sum of `terms`, with like terms collected and nothing else done.
  IndexExpr collect(llvm::ArrayRef<Term> terms);
  IndexExpr makeAtom(Atom::Kind kind, Interval interval, IndexExpr lhs,
                     IndexExpr rhs);
  /// The one atom of this kind with these operands.
  IndexExpr getAtom(Atom::Kind kind, Interval interval, IndexExpr lhs,
                    IndexExpr rhs);
  int64_t multiply(int64_t a, int64_t b);

  IndexAlgebra *algebra = nullptr;
  std::deque<Atom> atoms;
  std::deque<IndexExprStorage> expressions;
  std::unordered_multimap<size_t, const IndexExprStorage *> byHash;
  /// A short cut to the commonest expressions.
  llvm::DenseMap<int64_t, IndexExpr> constants;
  llvm::DenseMap<Operation, IndexExpr> compoundAtoms;
  llvm::DenseMap<std::pair<IndexExpr, IndexExpr>, IndexExpr> products;
  /// What `a / b` and `a % b` have simplified to.
  llvm::DenseMap<Operation, IndexExpr> divisions;
  /// The likely value of each symbol that has one.
  llvm::DenseMap<const Atom *, int64_t> hints;
  /// Whether `recombine` is at work, and so must not be entered again.
  bool recombining = false;
  bool overflowed = false;
};

/// Undoes the splitting of a number into quotient and remainder.
IndexExpr recombine(IndexExpr sum);

} // namespace frit

#endif // FRIT_DIALECTS_COMMON_INDEXTABLES_H
