// The likely values of run-time sizes, for choices of speed alone.

#include "dialects/common/SizeHints.h"

#include "dialects/common/IndexTables.h"

#include "llvm/Support/MathExtras.h"

namespace frit {

void setHint(IndexExpr symbol, int64_t value) {
  symbol.getAlgebra().getTables().hints[symbol.getAtom()] = value;
}

using AtomValues = llvm::SmallDenseMap<const Atom *, int64_t, 8>;

static std::optional<int64_t> addUp(IndexExpr expr, const AtomValues &values) {
  int64_t sum = 0;
  for (const Term &term : expr.getTerms()) {
    int64_t product = term.coefficient;
    for (const Atom *atom : term.factors)
      if (!values.contains(atom) ||
          llvm::MulOverflow(product, values.at(atom), product))
        return std::nullopt;
    if (llvm::AddOverflow(sum, product, sum))
      return std::nullopt;
  }
  return sum;
}

static std::optional<int64_t> evaluate(const Atom *atom,
                                       const AtomValues &values) {
  std::optional<int64_t> a = addUp(atom->lhs, values);
  std::optional<int64_t> b = addUp(atom->rhs, values);
  if (!a || !b)
    return std::nullopt;
  if (atom->kind == Atom::Minimum)
    return std::min(*a, *b);
  int64_t divisor = std::max<int64_t>(*b, 1);
  return atom->kind == Atom::Quotient ? llvm::divideFloorSigned(*a, divisor)
                                      : llvm::mod(*a, divisor);
}

std::optional<int64_t> getLikelyValue(IndexExpr expr) {
  const auto &hints = expr.getAlgebra().getTables().hints;
  if (hints.empty() || !expr.getRanges().empty())
    return expr.getConstant();
  AtomValues values;
  expr.walk([&](const Atom *atom) {
    if (auto hint = hints.find(atom); hint != hints.end())
      values[atom] = hint->second;
    else if (!atom->isVariable())
      if (std::optional<int64_t> value = evaluate(atom, values))
        values[atom] = *value;
  });
  return addUp(expr, values);
}

} // namespace frit
