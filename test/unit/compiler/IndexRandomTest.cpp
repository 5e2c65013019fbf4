// Checks the index algebra against brute force.
//
// Each random expression is built twice: in the algebra, and as a table of its
// values at many points, by plain integer arithmetic. Whatever the algebra
// says of the one must hold of the other.

#include "dialects/common/IndexExpr.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/Sequence.h"
#include "llvm/Support/MathExtras.h"

#include <gtest/gtest.h>

#include <random>

using namespace frit;

namespace {

/// A value for each symbol and range.
using Point = llvm::SmallDenseMap<IndexExpr, int64_t, 16>;

/// Nothing, where a divisor is not positive.
using Number = std::optional<int64_t>;

Number apply(Atom::Kind kind, int64_t a, int64_t b) {
  if (kind == Atom::Minimum)
    return std::min(a, b);
  if (b < 1)
    return std::nullopt;
  return kind == Atom::Quotient ? llvm::divideFloorSigned(a, b)
                                : llvm::mod(a, b);
}

/// As compiled code does, this gives some value for any divisor.
int64_t evaluate(IndexExpr expr, const Point &point) {
  int64_t sum = 0;
  for (const Term &term : expr.getTerms()) {
    int64_t product = term.coefficient;
    for (const Atom *atom : term.factors)
      product *= atom->isVariable()
                     ? point.at(atom->expr)
                     : apply(atom->kind, evaluate(atom->lhs, point),
                             evaluate(atom->rhs, point))
                           .value_or(0);
    sum += product;
  }
  return sum;
}

/// An expression, and what it should be at each point.
struct Sample {
  IndexExpr expr;
  std::vector<Number> values;
  std::string recipe;
};

class Generator {
public:
  explicit Generator(unsigned seed) : random(seed) {
    IndexExpr n = algebra.makeSymbol(), m = algebra.makeSymbol();
    sizes = {n, m, algebra.makeSymbol({1, 5})};
    offset = algebra.makeSymbol({});
    for (int64_t extent : {2, 3, 4, 6, 8, 24})
      ranges.push_back(algebra.makeRange(algebra.getConstant(extent)));
    for (IndexExpr extent : {n, m, sizes[2], n * m, 2 * n + 1, min(n, 1),
                             min(m, 3), ceilDiv(n, 2), ranges[3] + 1})
      ranges.push_back(algebra.makeRange(extent));
    while (points.size() < kPoints)
      points.push_back(makePoint());
  }

  Sample make(int depth) {
    if (depth == 0)
      return makeLeaf();
    Sample a = make(depth - 1);
    switch (pick(0, 9)) {
    case 0:
      return combine(a, '+', make(pick(0, depth - 1)));
    case 1:
      return combine(a, '-', make(pick(0, depth - 1)));
    case 2:
      return combine(a, '*', makeLeaf());
    case 3:
      return combine(a, pick(0, 1) ? '<' : '>', make(pick(0, depth - 1)));
    case 4:
    case 5:
      return combine(a, pick(0, 2) ? '/' : '^', makeDivisor());
    case 6:
      return combine(a, '%', makeDivisor());
    case 7:
      return appendDigit(a);
    default:
      return reshape(a);
    }
  }

  /// Calls `check` at each point where `sample` is defined, until one fails.
  void forEachPoint(const Sample &sample,
                    llvm::function_ref<void(const Point &, int64_t)> check) {
    SCOPED_TRACE(sample.recipe + " = " + sample.expr.str());
    for (auto [point, value] : llvm::zip_equal(points, sample.values))
      if (value && !testing::Test::HasFailure())
        check(point, *value);
  }

  IndexExpr pickRange() { return choose(ranges); }
  IndexExpr pickSize() { return choose(sizes); }
  int pick(int low, int high) { return low + int(random() % (high - low + 1)); }

  IndexAlgebra algebra;

private:
  static constexpr size_t kPoints = 96;

  IndexExpr choose(llvm::ArrayRef<IndexExpr> some) {
    return some[pick(0, int(some.size()) - 1)];
  }

  /// The ends of a range are the likeliest places for a wrong bound.
  Point makePoint() {
    Point point;
    point[offset] = pick(-9, 9);
    for (IndexExpr size : sizes)
      point[size] = pick(1, size == sizes[2] ? 5 : 9);
    for (IndexExpr range : ranges) {
      int last = int(evaluate(getExtent(range), point)) - 1;
      point[range] = pick(0, 1) ? pick(0, last) : pick(0, 1) * last;
    }
    return point;
  }

  Sample tabulate(IndexExpr leaf) {
    Sample sample = {leaf, {}, leaf.str()};
    for (const Point &point : points)
      sample.values.emplace_back(evaluate(leaf, point));
    return sample;
  }

  Sample makeLeaf() {
    int kind = pick(0, 9);
    return tabulate(kind < 5   ? pickRange()
                    : kind < 7 ? algebra.getConstant(pick(-8, 12))
                    : kind < 9 ? pickSize()
                               : offset);
  }

  Sample makeDivisor() {
    IndexExpr constant = algebra.getConstant(pick(1, 4) * pick(1, 4));
    IndexExpr size = pickSize();
    return tabulate(choose({constant, constant, constant, constant, size, size,
                            size * pick(2, 4), size * pickSize(),
                            size + pick(-2, 2), offset}));
  }

  /// The position of (a, range) in row-major order.
  Sample appendDigit(const Sample &a) {
    IndexExpr range = pickRange();
    return combine(combine(a, '*', tabulate(getExtent(range))), '+',
                   tabulate(range));
  }

  /// Takes `a` apart into digits and joins them, often with the same weights.
  Sample reshape(const Sample &a) {
    Sample d = makeDivisor(), high = combine(a, '/', d);
    if (pick(0, 1))
      high = combine(high, '%', makeDivisor());
    return combine(combine(high, '*', pick(0, 3) ? d : makeDivisor()), '+',
                   combine(a, '%', d));
  }

  /// `op` is as in C; or `<` for min, `>` for max, and `^` for ceilDiv.
  static Sample combine(const Sample &a, char op, const Sample &b) {
    Sample result = {applyInAlgebra(a.expr, op, b.expr),
                     {},
                     "(" + a.recipe + " " + op + " [" + b.recipe + "])"};
    for (auto [x, y] : llvm::zip_equal(a.values, b.values))
      result.values.push_back(x && y ? applyToNumbers(*x, op, *y) : Number());
    return result;
  }

  static IndexExpr applyInAlgebra(IndexExpr a, char op, IndexExpr b) {
    return op == '+'   ? a + b
           : op == '-' ? a - b
           : op == '*' ? a * b
           : op == '/' ? a / b
           : op == '%' ? a % b
           : op == '<' ? min(a, b)
           : op == '>' ? max(a, b)
                       : ceilDiv(a, b);
  }

  static Number applyToNumbers(int64_t a, char op, int64_t b) {
    return op == '+'   ? a + b
           : op == '-' ? a - b
           : op == '*' ? a * b
           : op == '/' ? apply(Atom::Quotient, a, b)
           : op == '%' ? apply(Atom::Remainder, a, b)
           : op == '<' ? std::min(a, b)
           : op == '>' ? std::max(a, b)
           : b < 1     ? Number()
                       : llvm::divideCeilSigned(a, b);
  }

  std::mt19937 random;
  llvm::SmallVector<IndexExpr> sizes, ranges;
  IndexExpr offset;
  std::vector<Point> points;
};

/// Runs `check` on many random expressions. `--gtest_shuffle` gives new ones.
void forEachSample(
    llvm::function_ref<void(Generator &, const Sample &)> check) {
  constexpr int kSeeds = 40, kSamplesPerSeed = 100;
  int first = GTEST_FLAG_GET(shuffle)
                  ? testing::UnitTest::GetInstance()->random_seed() * kSeeds
                  : 0;
  for (int seed : llvm::seq(first, first + kSeeds)) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    Generator generator(seed);
    for (int k : llvm::seq(kSamplesPerSeed)) {
      check(generator, generator.make(1 + k % 4));
      ASSERT_FALSE(generator.algebra.hasOverflowed());
      if (testing::Test::HasFailure())
        return;
    }
  }
}

TEST(RandomIndexExpr, HasTheValueOfItsRecipe) {
  forEachSample([](Generator &g, const Sample &sample) {
    g.forEachPoint(sample, [&](const Point &point, int64_t value) {
      EXPECT_EQ(evaluate(sample.expr, point), value);
    });
  });
}

TEST(RandomIndexExpr, StaysInItsInterval) {
  forEachSample([](Generator &g, const Sample &sample) {
    g.forEachPoint(sample, [&](const Point &, int64_t value) {
      EXPECT_LE(sample.expr.getInterval().low, value);
      EXPECT_GE(sample.expr.getInterval().high, value);
    });
  });
}

TEST(RandomIndexExpr, HasTheSignThatIsProved) {
  int bySymbols = 0;
  forEachSample([&](Generator &g, const Sample &sample) {
    // Bounds checks look like this: a limit in sizes, less a position.
    IndexExpr size = g.pickSize(), zero = g.algebra.getConstant(0);
    for (IndexExpr limit : {zero, size - 1, size * g.pickSize() - 1, 8 * size,
                            getExtent(g.pickRange()) + g.pick(-1, 1)}) {
      IndexExpr room = limit - sample.expr;
      bool nonNegative = room.isNonNegative(), negative = room.isNegative();
      bySymbols += nonNegative && room.getInterval().low < 0;
      if (nonNegative || negative)
        g.forEachPoint(sample, [&](const Point &point, int64_t value) {
          EXPECT_EQ(evaluate(limit, point) >= value, nonNegative)
              << "limit " << limit.str();
        });
    }
  });
  EXPECT_GT(bySymbols, 100) << "too few proofs went beyond intervals";
}

TEST(RandomIndexExpr, IsAMultipleWhereThatIsProved) {
  int proofs = 0;
  forEachSample([&](Generator &g, const Sample &sample) {
    int64_t constant = g.pick(2, 4);
    IndexExpr size = g.pickSize();
    bool ofConstant = sample.expr.isMultipleOf(constant);
    bool ofSize = sample.expr.isMultipleOf(size);
    proofs += ofConstant + ofSize;
    g.forEachPoint(sample, [&](const Point &point, int64_t value) {
      EXPECT_TRUE(!ofConstant || value % constant == 0) << constant;
      EXPECT_TRUE(!ofSize || value % point.at(size) == 0) << size.str();
    });
  });
  EXPECT_GT(proofs, 100);
}

TEST(RandomIndexExpr, MovesByItsStride) {
  int strides = 0;
  forEachSample([&](Generator &g, const Sample &sample) {
    for (const Atom *atom : sample.expr.getRanges()) {
      IndexExpr range = atom->expr;
      std::optional<IndexExpr> stride = sample.expr.getStride(range);
      if (!stride)
        continue;
      ++strides;
      EXPECT_FALSE(stride->dependsOn(range));
      g.forEachPoint(sample, [&](const Point &point, int64_t value) {
        Point start = point;
        start[range] = 0;
        EXPECT_EQ(value - evaluate(sample.expr, start),
                  evaluate(*stride, point) * point.at(range));
      });
    }
  });
  EXPECT_GT(strides, 500);
}

TEST(RandomIndexExpr, KeepsItsValueWhenARangeIsReplaced) {
  forEachSample([](Generator &g, const Sample &sample) {
    if (sample.expr.getRanges().empty())
      return;
    IndexExpr range = sample.expr.getRanges().back()->expr;
    Sample replacement = g.make(2);
    IndexExpr result = sample.expr.substitute(range, replacement.expr);
    // The point's other values must be ones at which the sample is defined.
    Sample both = sample;
    both.recipe += " with " + range.str() + " = " + replacement.recipe;
    for (auto [value, other] : llvm::zip(both.values, replacement.values))
      value = value ? other : value;
    g.forEachPoint(both, [&](const Point &point, int64_t value) {
      Point moved = point;
      moved[range] = value;
      // A range whose extent is another range's may stand in a divisor.
      bool defined = true;
      sample.expr.walk([&](const Atom *atom) {
        if (atom->kind == Atom::Quotient || atom->kind == Atom::Remainder)
          defined &= evaluate(atom->rhs, moved) > 0;
      });
      if (defined)
        EXPECT_EQ(evaluate(result, point), evaluate(sample.expr, moved));
    });
  });
}

TEST(RandomIndexExpr, BecomesItsValueWhenAllIsReplaced) {
  forEachSample([](Generator &g, const Sample &sample) {
    int budget = 4;
    g.forEachPoint(sample, [&](const Point &point, int64_t value) {
      if (budget-- <= 0)
        return;
      IndexExpr folded = sample.expr.substitute([&](IndexExpr variable) {
        return g.algebra.getConstant(point.at(variable));
      });
      EXPECT_EQ(folded.getConstant(), value);
    });
  });
}

} // namespace
