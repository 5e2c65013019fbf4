// Sums and products of the index algebra, and what can be proved of them.

#include "dialects/common/IndexTables.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/SmallPtrSet.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/MathExtras.h"

using namespace llvm;

namespace frit {

//===----------------------------------------------------------------------===//
// Intervals
//===----------------------------------------------------------------------===//

static constexpr int64_t kInfinity = Interval::kInfinity;

static int64_t saturate(__int128 value) {
  return static_cast<int64_t>(
      std::clamp<__int128>(value, -kInfinity, kInfinity));
}

static Interval operator+(Interval a, Interval b) {
  auto add = [](int64_t x, int64_t y, int64_t unbounded) {
    return x == unbounded || y == unbounded ? unbounded
                                            : saturate(__int128(x) + y);
  };
  return {add(a.low, b.low, -kInfinity), add(a.high, b.high, kInfinity)};
}

static Interval operator*(Interval a, Interval b) {
  auto [low, high] = std::minmax({saturate(__int128(a.low) * b.low),
                                  saturate(__int128(a.low) * b.high),
                                  saturate(__int128(a.high) * b.low),
                                  saturate(__int128(a.high) * b.high)});
  return {low, high};
}

//===----------------------------------------------------------------------===//
// Interning
//===----------------------------------------------------------------------===//

static bool isOlder(const Atom *a, const Atom *b) { return a->age < b->age; }

static bool precedes(const Term &a, const Term &b) {
  if (a.factors.empty() || b.factors.empty())
    return !a.factors.empty();
  return std::ranges::lexicographical_compare(a.factors, b.factors, isOlder);
}

static bool operator==(const Term &a, const Term &b) {
  return a.coefficient == b.coefficient && a.factors == b.factors;
}

/// Adds what follows from one occurrence of `atom` to `storage`.
static void account(const Atom *atom, IndexExprStorage &storage) {
  constexpr int64_t kHuge = int64_t(1) << 40;
  storage.size += 1;
  if (atom->kind == Atom::Range)
    storage.ranges.push_back(atom);
  if (atom->isVariable())
    return;
  for (IndexExpr operand : {atom->lhs, atom->rhs}) {
    append_range(storage.ranges, operand.getRanges());
    storage.size = std::min(storage.size + operand.getSize(), kHuge);
    storage.divisions =
        std::min(storage.divisions + operand.countDivisions(), kHuge);
  }
  if (atom->kind != Atom::Minimum && !atom->lhs.getRanges().empty())
    storage.divisions += 1;
}

IndexExpr IndexAlgebra::Tables::collect(ArrayRef<Term> unsorted) {
  SmallVector<Term, 8> sorted(unsorted);
  for (Term &term : sorted)
    sort(term.factors, isOlder);
  if (!is_sorted(sorted, precedes))
    sort(sorted, precedes);

  SmallVector<Term, 2> terms;
  terms.reserve(sorted.size());
  for (Term &term : sorted) {
    if (terms.empty() || terms.back().factors != term.factors)
      terms.push_back(std::move(term));
    else if (AddOverflow(terms.back().coefficient, term.coefficient,
                         terms.back().coefficient))
      overflowed = true;
  }
  erase_if(terms, [](const Term &term) { return term.coefficient == 0; });

  hash_code hash = 0;
  for (const Term &term : terms)
    hash =
        hash_combine(hash, term.coefficient, hash_combine_range(term.factors));
  for (auto [key, known] : make_range(byHash.equal_range(hash)))
    if (known->terms == terms)
      return IndexExpr(known);

  IndexExprStorage &storage = expressions.emplace_back();
  storage.algebra = algebra;
  storage.age = expressions.size();
  storage.terms = std::move(terms);
  storage.interval = {0, 0};
  for (const Term &term : storage.terms) {
    overflowed |= term.coefficient < -kInfinity;
    Interval product = {term.coefficient, term.coefficient};
    for (const Atom *atom : term.factors) {
      product = product * atom->interval;
      account(atom, storage);
    }
    storage.interval = storage.interval + product;
  }
  sort(storage.ranges, isOlder);
  storage.ranges.erase(unique(storage.ranges), storage.ranges.end());
  byHash.emplace(hash, &storage);
  return IndexExpr(&storage);
}

IndexExpr IndexAlgebra::Tables::makeAtom(Atom::Kind kind, Interval interval,
                                         IndexExpr lhs, IndexExpr rhs) {
  auto age = static_cast<unsigned>(atoms.size());
  Atom &atom = atoms.emplace_back(Atom{kind, age, interval, lhs, rhs, {}});
  return atom.expr = collect(Term{1, {&atom}});
}

IndexExpr IndexAlgebra::Tables::getAtom(Atom::Kind kind, Interval interval,
                                        IndexExpr lhs, IndexExpr rhs) {
  IndexExpr &atom = compoundAtoms[{kind, lhs, rhs}];
  return atom ? atom : atom = makeAtom(kind, interval, lhs, rhs);
}

int64_t IndexAlgebra::Tables::multiply(int64_t a, int64_t b) {
  int64_t product = 0;
  overflowed |= MulOverflow(a, b, product) != 0;
  return product;
}

//===----------------------------------------------------------------------===//
// IndexAlgebra
//===----------------------------------------------------------------------===//

IndexAlgebra::IndexAlgebra() : tables(std::make_unique<Tables>()) {
  tables->algebra = this;
}

IndexAlgebra::~IndexAlgebra() = default;

bool IndexAlgebra::hasOverflowed() const { return tables->overflowed; }

IndexExpr IndexAlgebra::getConstant(int64_t value) {
  // The map keeps the extremes for itself.
  if (!isInt<62>(value))
    return tables->collect(Term{value, {}});
  IndexExpr &known = tables->constants[value];
  return known ? known : known = tables->collect(Term{value, {}});
}

IndexExpr IndexAlgebra::makeSymbol(Interval interval) {
  return tables->makeAtom(Atom::Symbol, interval, {}, {});
}

IndexExpr IndexAlgebra::makeRange(IndexExpr extent) {
  // An extent that is 0 or 1 at run time still needs its loop.
  bool needsNoLoop = extent == 1 || extent.getInterval().high < 1;
  return needsNoLoop ? getConstant(0) : makeDistinctRange(extent);
}

IndexExpr IndexAlgebra::makeDistinctRange(IndexExpr extent) {
  int64_t high = std::max<int64_t>(extent.getInterval().high, 1);
  return tables->makeAtom(Atom::Range, {0, high == kInfinity ? high : high - 1},
                          {}, extent);
}

IndexExpr IndexAlgebra::getRangeAfter(IndexExpr previous, IndexExpr extent) {
  IndexExpr &range = tables->compoundAtoms[{Atom::Range, previous, extent}];
  return range ? range : range = makeRange(extent);
}

IndexExpr IndexAlgebra::getSum(ArrayRef<Term> terms) {
  return recombine(tables->collect(terms));
}

IndexExpr IndexAlgebra::getProduct(ArrayRef<IndexExpr> factors) {
  if (is_contained(factors, 0))
    return getConstant(0);
  IndexExpr product = getConstant(1);
  for (IndexExpr factor : factors)
    product = product * factor;
  return product;
}

IndexExpr IndexAlgebra::flatten(ArrayRef<IndexExpr> index,
                                ArrayRef<IndexExpr> shape) {
  IndexExpr position = getConstant(0);
  for (auto [coordinate, extent] : zip_equal(index, shape))
    position = position * extent + coordinate;
  return position;
}

Shape getExtents(ArrayRef<IndexExpr> ranges) {
  return Shape(map_range(ranges, getExtent));
}

IndexExpr IndexAlgebra::countPoints(ArrayRef<IndexExpr> ranges) {
  return getProduct(getExtents(ranges));
}

IndexExpr IndexAlgebra::flatten(ArrayRef<IndexExpr> ranges) {
  return flatten(ranges, getExtents(ranges));
}

Index IndexAlgebra::unflatten(IndexExpr position, ArrayRef<IndexExpr> shape) {
  Index index(shape.size(), getConstant(0));
  // The outermost axis that is longer than 1 takes what the others leave.
  size_t first =
      find_if(shape, [](IndexExpr n) { return n != 1; }) - shape.begin();
  for (size_t axis = shape.size(); axis-- > first;) {
    index[axis] = axis == first ? position : position % shape[axis];
    if (axis != first)
      position = position / shape[axis];
  }
  return index;
}

//===----------------------------------------------------------------------===//
// Arithmetic
//===----------------------------------------------------------------------===//

IndexExpr operator+(IndexExpr a, IndexExpr b) {
  if (a == 0 || b == 0)
    return a == 0 ? b : a;
  SmallVector<Term, 8> terms;
  terms.reserve(a.getTerms().size() + b.getTerms().size());
  std::ranges::merge(a.getTerms(), b.getTerms(), std::back_inserter(terms),
                     precedes);
  return a.getAlgebra().getSum(terms);
}

IndexExpr operator*(IndexExpr a, IndexExpr b) {
  if (a == 1 || b == 1)
    return a == 1 ? b : a;
  IndexAlgebra::Tables &tables = a.getAlgebra().getTables();
  IndexExpr &known = tables.products[{a, b}];
  if (known)
    return known;
  SmallVector<Term, 8> terms;
  for (const Term &x : a.getTerms()) {
    for (const Term &y : b.getTerms()) {
      terms.push_back(
          {tables.multiply(x.coefficient, y.coefficient), x.factors});
      append_range(terms.back().factors, y.factors);
    }
  }
  return known = tables.collect(terms);
}

IndexExpr operator-(IndexExpr a) { return a * -1; }

IndexExpr operator-(IndexExpr a, IndexExpr b) { return a + -b; }

IndexExpr min(IndexExpr a, IndexExpr b) {
  if ((b - a).isNonNegative())
    return a;
  if ((a - b).isNonNegative())
    return b;
  if (b.getAge() < a.getAge())
    std::swap(a, b);
  Interval x = a.getInterval(), y = b.getInterval();
  return a.getAlgebra().getTables().getAtom(
      Atom::Minimum, {std::min(x.low, y.low), std::min(x.high, y.high)}, a, b);
}

IndexExpr max(IndexExpr a, IndexExpr b) { return -min(-a, -b); }

//===----------------------------------------------------------------------===//
// Queries
//===----------------------------------------------------------------------===//

IndexAlgebra &IndexExpr::getAlgebra() const { return *storage->algebra; }
ArrayRef<Term> IndexExpr::getTerms() const { return storage->terms; }
Interval IndexExpr::getInterval() const { return storage->interval; }
ArrayRef<const Atom *> IndexExpr::getRanges() const { return storage->ranges; }
int64_t IndexExpr::getSize() const { return storage->size; }
int64_t IndexExpr::countDivisions() const { return storage->divisions; }
unsigned IndexExpr::getAge() const { return storage->age; }

std::optional<int64_t> IndexExpr::getConstant() const {
  if (storage->size != 0)
    return std::nullopt;
  return getTerms().empty() ? 0 : getTerms().front().coefficient;
}

const Atom *IndexExpr::getAtom() const {
  ArrayRef<Term> terms = getTerms();
  bool alone = terms.size() == 1 && terms[0].coefficient == 1 &&
               terms[0].factors.size() == 1;
  return alone ? terms[0].factors[0] : nullptr;
}

bool IndexExpr::dependsOn(IndexExpr range) const {
  return is_contained(getRanges(), range.getAtom());
}

std::optional<IndexExpr> IndexExpr::getStride(IndexExpr range) const {
  SmallVector<Term> stride;
  for (Term term : getTerms()) {
    auto *found = find(term.factors, range.getAtom());
    bool linear = found != term.factors.end();
    if (linear)
      term.factors.erase(found);
    for (const Atom *atom : term.factors)
      if (atom->expr.dependsOn(range))
        return std::nullopt;
    if (linear)
      stride.push_back(std::move(term));
  }
  return getAlgebra().getSum(stride);
}

/// Writing bounds out costs as much as the expression is long. A longer one is
/// judged by its interval.
constexpr int64_t kMaxBoundedSize = 256;

static IndexExpr getBound(IndexExpr expr, bool upper);

/// A bound on `atom` in terms of symbols alone, or null.
static IndexExpr getBound(const Atom *atom, bool upper) {
  IndexAlgebra &algebra = atom->expr.getAlgebra();
  if (atom->expr.getRanges().empty())
    return atom->expr;
  if (atom->kind == Atom::Range || atom->kind == Atom::Remainder) {
    if (!upper)
      return algebra.getConstant(0);
    return atom->rhs.getSize() > kMaxBoundedSize ? IndexExpr() : atom->rhs - 1;
  }
  IndexExpr lhs = getBound(atom->lhs, upper), rhs = getBound(atom->rhs, upper);
  if (!lhs || !rhs)
    return {};
  if (atom->kind == Atom::Minimum)
    return min(lhs, rhs);
  return rhs == atom->rhs ? lhs / rhs : IndexExpr();
}

static IndexExpr getBound(IndexExpr expr, bool upper) {
  IndexAlgebra &algebra = expr.getAlgebra();
  SmallVector<Term, 8> terms;
  for (const Term &term : expr.getTerms()) {
    if (all_of(term.factors, [](const Atom *atom) {
          return atom->expr.getRanges().empty();
        })) {
      terms.push_back(term);
      continue;
    }
    IndexExpr product = algebra.getConstant(term.coefficient);
    for (const Atom *atom : term.factors) {
      // A product grows with each factor only if none is negative.
      if (term.factors.size() > 1 && atom->interval.low < 0)
        return {};
      IndexExpr bound = getBound(atom, upper == (term.coefficient > 0));
      if (!bound)
        return {};
      product = product * bound;
    }
    append_range(terms, product.getTerms());
  }
  return algebra.getSum(terms);
}

bool IndexExpr::isNonNegative() const {
  Interval interval = getInterval();
  if (interval.low != -kInfinity || getRanges().empty() ||
      getSize() > kMaxBoundedSize)
    return interval.low >= 0;
  IndexExpr bound = getBound(*this, /*upper=*/false);
  return bound && bound.getInterval().low >= 0;
}

bool IndexExpr::isNegative() const {
  return getSize() > kMaxBoundedSize ? getInterval().high < 0
                                     : (-1 - *this).isNonNegative();
}

bool IndexExpr::isMultipleOf(IndexExpr divisor) const {
  return divisor.getInterval().high > 0 && *this % divisor == 0;
}

bool IndexExpr::isMultipleOf(int64_t divisor) const {
  return all_of(getTerms(), [&](const Term &term) {
    return term.coefficient % divisor == 0;
  });
}

//===----------------------------------------------------------------------===//
// Substitution
//===----------------------------------------------------------------------===//

namespace {
struct Substitution {
  function_ref<IndexExpr(IndexExpr)> lookUp;
  SmallDenseMap<const Atom *, IndexExpr, 8> done{0};

  IndexExpr apply(IndexExpr expr) {
    IndexAlgebra &algebra = expr.getAlgebra();
    if (const Atom *atom = expr.getAtom())
      return apply(atom);
    SmallVector<Term, 8> terms;
    for (const Term &term : expr.getTerms()) {
      IndexExpr product = algebra.getConstant(term.coefficient);
      for (const Atom *atom : term.factors)
        product = product * apply(atom);
      append_range(terms, product.getTerms());
    }
    return algebra.getSum(terms);
  }

  IndexExpr apply(const Atom *atom) {
    if (atom->isVariable()) {
      IndexExpr replacement = lookUp(atom->expr);
      return replacement ? replacement : atom->expr;
    }
    if (IndexExpr known = done.lookup(atom))
      return known;
    IndexExpr lhs = apply(atom->lhs), rhs = apply(atom->rhs);
    IndexExpr result = atom->kind == Atom::Quotient    ? lhs / rhs
                       : atom->kind == Atom::Remainder ? lhs % rhs
                                                       : min(lhs, rhs);
    return done[atom] = result;
  }
};
} // namespace

IndexExpr
IndexExpr::substitute(function_ref<IndexExpr(IndexExpr)> lookUp) const {
  return getSize() == 0 ? *this : Substitution{lookUp}.apply(*this);
}

IndexExpr IndexExpr::substitute(IndexExpr variable,
                                IndexExpr replacement) const {
  return substitute([&](IndexExpr found) {
    return found == variable ? replacement : IndexExpr();
  });
}

//===----------------------------------------------------------------------===//
// Walking and printing
//===----------------------------------------------------------------------===//

void IndexExpr::walk(function_ref<void(const Atom *)> visit) const {
  SmallPtrSet<const Atom *, 8> seen;
  auto walkExpr = [&](auto &self, IndexExpr expr) -> void {
    for (const Term &term : expr.getTerms()) {
      for (const Atom *atom : term.factors) {
        if (!seen.insert(atom).second)
          continue;
        if (!atom->isVariable()) {
          self(self, atom->lhs);
          self(self, atom->rhs);
        }
        visit(atom);
      }
    }
  };
  walkExpr(walkExpr, *this);
}

static std::string describe(const Atom *atom,
                            function_ref<std::string(IndexExpr)> getName) {
  if (atom->isVariable())
    return getName ? getName(atom->expr)
                   : (atom->kind == Atom::Symbol ? "n" : "i") +
                         std::to_string(atom->age);
  // Operands are shared, so their text could double with each level.
  constexpr int64_t kMaxSize = 256;
  if (atom->expr.getSize() > kMaxSize)
    return "(...)";
  auto operand = [&](IndexExpr expr) {
    bool simple = expr.getAtom() || expr.getConstant();
    return simple ? expr.str(getName) : "(" + expr.str(getName) + ")";
  };
  if (atom->kind == Atom::Minimum)
    return "min(" + atom->lhs.str(getName) + ", " + atom->rhs.str(getName) +
           ")";
  return "(" + operand(atom->lhs) +
         (atom->kind == Atom::Quotient ? " / " : " % ") + operand(atom->rhs) +
         ")";
}

std::string IndexExpr::str(function_ref<std::string(IndexExpr)> getName) const {
  std::string text;
  for (const Term &term : getTerms()) {
    SmallVector<std::string> factors;
    uint64_t magnitude = AbsoluteValue(term.coefficient);
    if (magnitude != 1 || term.factors.empty())
      factors.push_back(std::to_string(magnitude));
    for (const Atom *atom : term.factors)
      factors.push_back(describe(atom, getName));
    if (term.coefficient < 0)
      text += text.empty() ? "-" : " - ";
    else if (!text.empty())
      text += " + ";
    text += join(factors, "*");
  }
  return text.empty() ? "0" : text;
}

} // namespace frit
