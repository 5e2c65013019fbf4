// Guesses the value of a size, with hints or without.

#include "passes/analysis/SizeAnalysis.h"

#include "dialects/common/SizeHints.h"

namespace frit {

double estimate(IndexExpr expr) {
  if (std::optional<int64_t> likely = getLikelyValue(expr))
    return double(*likely);
  // A size without a hint is taken to be this.
  constexpr double kTypicalSize = 512;
  llvm::SmallDenseMap<const Atom *, double, 8> atoms;
  auto evaluate = [&](IndexExpr part) {
    double sum = 0;
    for (const Term &term : part.getTerms()) {
      auto product = double(term.coefficient);
      for (const Atom *atom : term.factors)
        product *= atoms.at(atom);
      sum += product;
    }
    return sum;
  };
  expr.walk([&](const Atom *atom) {
    if (std::optional<int64_t> likely = getLikelyValue(atom->expr))
      atoms[atom] = double(*likely);
    else if (atom->kind == Atom::Quotient)
      atoms[atom] = evaluate(atom->lhs) / std::max(evaluate(atom->rhs), 1.0);
    else if (atom->kind == Atom::Minimum)
      atoms[atom] = std::min(evaluate(atom->lhs), evaluate(atom->rhs));
    else
      atoms[atom] = std::min(kTypicalSize, double(atom->interval.high));
  });
  // What is left of a size, such as n - 600, is a size too.
  double value = evaluate(expr);
  return value <= 0 && expr.getInterval().high > 0 && expr.getInterval().low < 0
             ? kTypicalSize
             : value;
}

} // namespace frit
