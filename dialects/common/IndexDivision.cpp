// Quotients and remainders of the index algebra.
//
// For a divisor d > 0, and rounding down:
//
//   (q d + r) / d = q + r / d      (q d + r) % d = r % d
//   r / d = 0                      r % d = r                    if 0 <= r < d
//   (g a + r) / (g b) = a / b      (g a + r) % (g b) = g (a % b) + r
//                                                               if 0 <= r < g
//   (x / a) / b = x / (a b)        (x % (a b)) % a = x % a
//   (x % (a b)) / a = (x / a) % b
//
// and, in sums, the way back:
//
//   d (x / d) + x % d = x          a ((x / a) % b) + x % a = x % (a b)

#include "dialects/common/IndexTables.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/MathExtras.h"
#include "llvm/Support/SaveAndRestore.h"

#include <numeric>

using namespace llvm;

namespace frit {

static constexpr int64_t kInfinity = Interval::kInfinity;

namespace {
/// A dividend, written as `quotient` times the divisor plus `rest`.
struct Division {
  IndexExpr quotient, rest;
};
} // namespace

/// `term` over `divisor`, if nothing remains.
static std::optional<Term> divideExactly(Term term, const Term &divisor) {
  if (divisor.coefficient == -1 || term.coefficient % divisor.coefficient != 0)
    return std::nullopt;
  term.coefficient /= divisor.coefficient;
  for (const Atom *atom : divisor.factors) {
    auto *found = find(term.factors, atom);
    if (found == term.factors.end())
      return std::nullopt;
    term.factors.erase(found);
  }
  return term;
}

/// Takes the evident multiples of `divisor` out of `dividend`.
static Division takeMultiples(IndexExpr dividend, IndexExpr divisor) {
  IndexAlgebra &algebra = dividend.getAlgebra();
  const Term &leading =
      *max_element(divisor.getTerms(), [](const Term &a, const Term &b) {
        return std::pair(a.factors.size(), a.coefficient) <
               std::pair(b.factors.size(), b.coefficient);
      });
  SmallVector<Term> multiples;
  for (const Term &term : dividend.getTerms())
    if (std::optional<Term> multiple = divideExactly(term, leading))
      multiples.push_back(*multiple);
  IndexExpr quotient = algebra.getSum(multiples);
  IndexExpr rest = dividend - quotient * divisor;
  if (rest.getSize() > dividend.getSize())
    return {algebra.getConstant(0), dividend};

  // Shift the rest to start in the divisor's first period, so that equal
  // quotients look alike and few dividends are negative.
  int64_t periods = 0;
  if (std::optional<int64_t> constant = divisor.getConstant()) {
    int64_t start = rest.getInterval().low;
    if (start == -kInfinity) {
      const Term &last = rest.getTerms().back();
      start = last.factors.empty() ? last.coefficient : 0;
    }
    periods = divideFloorSigned(start, *constant);
  } else if (rest.isNegative() &&
             (rest == -1 || (rest + divisor).isNonNegative())) {
    periods = -1;
  }
  return {quotient + periods, rest - periods * divisor};
}

static bool isInFirstPeriod(IndexExpr x, IndexExpr divisor) {
  return x == 0 || x == divisor - 1 ||
         (x.isNonNegative() && (x - divisor).isNegative());
}

/// A factor g of `divisor` such that `dividend` is g a + r with 0 <= r < g.
static IndexExpr findCommonFactor(IndexExpr dividend, IndexExpr divisor) {
  if (divisor.getTerms().size() != 1)
    return {};
  const Term &whole = divisor.getTerms().front();
  SmallVector<Term> candidates;
  for (const Term &term : dividend.getTerms()) {
    if (term.factors.empty())
      continue;
    Term common = {std::gcd(term.coefficient, whole.coefficient), {}};
    auto unused = whole.factors;
    for (const Atom *atom : term.factors) {
      if (auto *found = find(unused, atom);
          found != unused.end() && atom->interval.low >= 0) {
        common.factors.push_back(atom);
        unused.erase(found);
      }
    }
    candidates.push_back(common);
  }
  sort(candidates, [](const Term &a, const Term &b) {
    return std::pair(a.factors.size(), a.coefficient) >
           std::pair(b.factors.size(), b.coefficient);
  });
  for (const Term &candidate : candidates) {
    IndexExpr factor = dividend.getAlgebra().getSum(candidate);
    if (factor != 1 && factor != divisor &&
        isInFirstPeriod(takeMultiples(dividend, factor).rest, factor))
      return factor;
  }
  return {};
}

static IndexExpr makeQuotient(IndexExpr x, IndexExpr d) {
  Interval values = x.getInterval(), divisors = d.getInterval();
  int64_t least = std::max<int64_t>(divisors.low, 1);
  auto divide = [&](int64_t end, bool outwards) {
    if (end == kInfinity || end == -kInfinity)
      return end;
    return divideFloorSigned(end, outwards ? least : divisors.high);
  };
  Interval interval = {divide(values.low, values.low < 0),
                       divide(values.high, values.high >= 0)};
  if (x.isNonNegative())
    interval.low = std::max<int64_t>(interval.low, 0);
  return x.getAlgebra().getTables().getAtom(Atom::Quotient, interval, x, d);
}

static IndexExpr makeRemainder(IndexExpr x, IndexExpr d) {
  int64_t high = d.getInterval().high;
  if (high != kInfinity)
    high -= 1;
  if (x.isNonNegative())
    high = std::min(high, x.getInterval().high);
  return x.getAlgebra().getTables().getAtom(Atom::Remainder, {0, high}, x, d);
}

static IndexExpr simplifyQuotient(IndexExpr dividend, IndexExpr d) {
  auto [whole, x] = takeMultiples(dividend, d);
  if (isInFirstPeriod(x, d))
    return whole;
  if (IndexExpr g = findCommonFactor(x, d))
    return whole + takeMultiples(x, g).quotient / takeMultiples(d, g).quotient;
  if (const Atom *atom = x.getAtom()) {
    if (atom->kind == Atom::Quotient)
      return whole + atom->lhs / (atom->rhs * d);
    if (atom->kind == Atom::Remainder && atom->rhs.isMultipleOf(d))
      return whole + atom->lhs / d % (atom->rhs / d);
  }
  return whole + makeQuotient(x, d);
}

static IndexExpr simplifyRemainder(IndexExpr dividend, IndexExpr d) {
  IndexExpr x = takeMultiples(dividend, d).rest;
  if (isInFirstPeriod(x, d))
    return x;
  if (IndexExpr g = findCommonFactor(x, d)) {
    auto [a, rest] = takeMultiples(x, g);
    return g * (a % takeMultiples(d, g).quotient) + rest;
  }
  const Atom *atom = x.getAtom();
  if (atom && atom->kind == Atom::Remainder && atom->rhs.isMultipleOf(d))
    return atom->lhs % d;
  return makeRemainder(x, d);
}

static IndexExpr divide(Atom::Kind kind, IndexExpr a, IndexExpr b) {
  IndexAlgebra &algebra = a.getAlgebra();
  if (b == 1)
    return kind == Atom::Quotient ? a : algebra.getConstant(0);
  if (a == 0 || b.getInterval().high <= 0 || algebra.hasOverflowed())
    return algebra.getConstant(0);
  auto &known = algebra.getTables().divisions;
  if (IndexExpr result = known.lookup({kind, a, b}))
    return result;
  IndexExpr result =
      kind == Atom::Quotient ? simplifyQuotient(a, b) : simplifyRemainder(a, b);
  return known[{kind, a, b}] = result;
}

IndexExpr operator/(IndexExpr a, IndexExpr b) {
  return divide(Atom::Quotient, a, b);
}

IndexExpr operator%(IndexExpr a, IndexExpr b) {
  return divide(Atom::Remainder, a, b);
}

IndexExpr ceilDiv(IndexExpr a, IndexExpr b) { return (a + b - 1) / b; }

//===----------------------------------------------------------------------===//
// The way back
//===----------------------------------------------------------------------===//

namespace {
/// A term of a sum that is `weight` times a remainder.
struct Digit {
  IndexExpr weight;
  const Atom *remainder;
};
} // namespace

static SmallVector<Digit> findDigits(IndexExpr sum) {
  SmallVector<Digit> digits;
  for (const Term &term : sum.getTerms())
    for (const Atom *atom : term.factors)
      if (atom->kind == Atom::Remainder && !atom->lhs.getRanges().empty())
        digits.push_back(
            {sum.getAlgebra().getSum(*divideExactly(term, {1, {atom}})), atom});
  return digits;
}

/// `sum` with one digit joined to a higher one, or null.
static IndexExpr joinDigits(IndexExpr sum) {
  auto isSimpler = [&](IndexExpr candidate) {
    return candidate.countDivisions() < sum.countDivisions();
  };
  SmallVector<Digit> digits = findDigits(sum);
  for (auto [weight, low] : digits) {
    IndexExpr x = low->lhs, a = low->rhs;
    IndexExpr others = sum - weight * low->expr, above = x / a;
    if (IndexExpr joined = others + weight * (x - a * above); isSimpler(joined))
      return joined;
    for (auto [highWeight, high] : digits) {
      if (high == low || highWeight != weight * a)
        continue;
      IndexExpr whole = a * (high->lhs - above) + x;
      IndexExpr joined =
          others - highWeight * high->expr + weight * (whole % (a * high->rhs));
      if (isSimpler(joined))
        return joined;
    }
  }
  return {};
}

IndexExpr recombine(IndexExpr sum) {
  bool &recombining = sum.getAlgebra().getTables().recombining;
  if (recombining || sum.countDivisions() < 2)
    return sum;
  SaveAndRestore guard(recombining, true);
  while (IndexExpr joined = joinDigits(sum))
    sum = joined;
  return sum;
}

} // namespace frit
