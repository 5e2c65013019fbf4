// Checks that the index algebra simplifies what movement and schedules make.

#include "dialects/common/IndexExpr.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/Sequence.h"
#include "llvm/ADT/SmallVectorExtras.h"

#include <gtest/gtest.h>

#include <random>

namespace frit {

// NOLINTNEXTLINE(readability-identifier-naming): the name GoogleTest looks up.
static void PrintTo(IndexExpr expr, std::ostream *os) { *os << expr.str(); }

namespace {

class IndexRules : public testing::Test {
protected:
  IndexExpr constant(int64_t value) { return algebra.getConstant(value); }
  IndexExpr below(IndexExpr extent) { return algebra.makeRange(extent); }
  IndexExpr below(int64_t extent) { return below(constant(extent)); }
  Index below(const Shape &shape) {
    return llvm::map_to_vector<4>(shape, [&](IndexExpr e) { return below(e); });
  }

  /// Multiplies random runs of `factors`, taken in a random order.
  Shape regroup(Shape factors) {
    for (size_t k = factors.size(); k > 1; --k)
      std::swap(factors[k - 1], factors[random() % k]);
    Shape shape = {constant(1)};
    for (IndexExpr factor : factors) {
      if (random() % 2)
        shape.push_back(factor);
      else
        shape.back() = shape.back() * factor;
    }
    return shape;
  }

  /// A chain of reshapes must leave the row-major position as it was.
  void expectReshapesToCancel(const Shape &factors) {
    for ([[maybe_unused]] int round : llvm::seq(200)) {
      Shape first = regroup(factors);
      IndexExpr position = algebra.flatten(below(first), first);
      Shape shape = regroup(factors);
      ASSERT_EQ(algebra.flatten(algebra.unflatten(position, shape), shape),
                position)
          << "through " << testing::PrintToString(shape);
    }
  }

  IndexAlgebra algebra;
  IndexExpr n = algebra.makeSymbol(), m = algebra.makeSymbol();
  IndexExpr x = below(1000);
  std::mt19937 random{0};
};

TEST_F(IndexRules, EqualSumsAreOneExpression) {
  EXPECT_EQ((x + n) * (x - n), x * x - n * n);
  EXPECT_EQ(n * m + 1 - m * n, constant(1));
  EXPECT_EQ(min(n, m), min(m, n));
}

TEST_F(IndexRules, OnePeriodHasAConstantQuotient) {
  IndexExpr i = below(8);
  EXPECT_EQ((i + 16) / 8, constant(2));
  EXPECT_EQ((i + 16) % 8, i);
  EXPECT_EQ((i - 8) / 8, constant(-1));
  IndexExpr j = below(n);
  EXPECT_EQ(j / n, constant(0));
  EXPECT_EQ((j + n) % n, j);
  EXPECT_EQ((n - 1 - j) / n, constant(0));
}

TEST_F(IndexRules, MultiplesLeaveAQuotientAndVanishFromARemainder) {
  IndexExpr i = below(50);
  EXPECT_EQ((12 * i + x) / 4, 3 * i + x / 4);
  EXPECT_EQ((12 * i + x) % 4, x % 4);
  EXPECT_EQ((n * m * i + x) / n, m * i + x / n);
  EXPECT_EQ((n * m * i + x) % n, x % n);
}

TEST_F(IndexRules, ACommonFactorCancelsIfTheRestIsSmaller) {
  IndexExpr j = below(4), k = below(n);
  EXPECT_EQ((4 * x + j) / 8, x / 2);
  EXPECT_EQ((4 * x + j) % 8, 4 * (x % 2) + j);
  EXPECT_EQ((n * x + k) / (n * m), x / m);
  EXPECT_NE((4 * x + below(5)) / 8, x / 2);
}

TEST_F(IndexRules, NestedDivisionsMerge) {
  EXPECT_EQ(x / 3 / 5, x / 15);
  EXPECT_EQ(x / n / m, x / (n * m));
  EXPECT_EQ(x % 15 / 3, x / 3 % 5);
  EXPECT_EQ(x % 15 % 3, x % 3);
}

TEST_F(IndexRules, DigitsJoinAgain) {
  EXPECT_EQ(7 * (x / 7) + x % 7, x);
  EXPECT_EQ(n * (x / n) + x % n, x);
  EXPECT_EQ(3 * (x / 3 % 5) + x % 3, x % 15);
  EXPECT_EQ(m * (7 * (x / 7)) + m * (x % 7), m * x);
}

TEST_F(IndexRules, StaticReshapesCancel) {
  expectReshapesToCancel(
      {constant(2), constant(2), constant(3), constant(4), constant(5)});
}

TEST_F(IndexRules, RunTimeReshapesCancel) {
  expectReshapesToCancel({n, m, constant(2), constant(3), constant(4)});
}

TEST_F(IndexRules, AReshapeAndItsInverseGiveTheIndexBack) {
  for ([[maybe_unused]] int round : llvm::seq(200)) {
    Shape shape = regroup({n, m, constant(2), constant(3), constant(4)});
    Index index = below(shape);
    ASSERT_EQ(algebra.unflatten(algebra.flatten(index, shape), shape), index);
  }
}

TEST_F(IndexRules, BoundsChecksThatCannotFailAreProved) {
  IndexExpr i = below(n), j = below(m);
  EXPECT_TRUE((n - 1 - i).isNonNegative());
  EXPECT_TRUE((n * m - 1 - (i * m + j)).isNonNegative());
  EXPECT_TRUE((n - 1 - below(n * m) / m).isNonNegative());
  EXPECT_TRUE((i - n).isNegative());
  EXPECT_FALSE((n - 2 - i).isNonNegative());
  EXPECT_FALSE((n - 1 - j).isNonNegative());
}

TEST_F(IndexRules, AMinimumThatIsDecidedIsDropped) {
  EXPECT_EQ(min(n, n + 1), n);
  EXPECT_EQ(max(n, 0), n);
  EXPECT_EQ(min(x, 999), x);
  EXPECT_NE(min(x, 998), x);
}

TEST_F(IndexRules, ARangeOfOneValueIsZero) { EXPECT_EQ(below(1), constant(0)); }

TEST_F(IndexRules, ARangeThatMayBeEmptyKeepsItsExtent) {
  for (IndexExpr extent : {min(n, 1), n % 2}) {
    IndexExpr range = below(extent);
    ASSERT_NE(range.getAtom(), nullptr);
    EXPECT_EQ(algebra.countPoints({range}), extent);
  }
}

TEST_F(IndexRules, ARangeInADivisionHasNoStride) {
  IndexExpr i = below(10);
  EXPECT_EQ((x / 3 + i * n).getStride(i), n);
  EXPECT_EQ((x / 3).getStride(i), constant(0));
  EXPECT_FALSE((x / 3 + i * n).getStride(x));
  EXPECT_FALSE((i * i).getStride(i));
}

TEST_F(IndexRules, OverflowIsNoticed) {
  IndexExpr large = n * (int64_t(1) << 62);
  EXPECT_FALSE(algebra.hasOverflowed());
  large = large + large;
  EXPECT_TRUE(algebra.hasOverflowed());
}

TEST_F(IndexRules, TheTextOfSharedOperandsStaysShort) {
  IndexExpr expr = algebra.makeSymbol({});
  for ([[maybe_unused]] int level : llvm::seq(60))
    expr = max(expr, 0) / 2 - max(-expr, 0) / 3;
  EXPECT_LT(expr.str().size(), 10000u);
}

TEST_F(IndexRules, TextNamesItsVariables) {
  auto getName = [&](IndexExpr variable) -> std::string {
    return variable == n ? "n" : "x";
  };
  EXPECT_EQ((2 * n * x - 3 * ((x + n) / 4) + 1).str(getName),
            "2*n*x - 3*((n + x) / 4) + 1");
}

TEST_F(IndexRules, ARangeIsSharedOnlyAfterTheSameRange) {
  IndexExpr start = constant(0), n = algebra.makeSymbol();
  IndexExpr first = algebra.getRangeAfter(start, n);
  IndexExpr second = algebra.getRangeAfter(first, n);
  EXPECT_EQ(algebra.getRangeAfter(start, n), first);
  EXPECT_EQ(algebra.getRangeAfter(first, n), second);
  EXPECT_LT(first.getAge(), second.getAge());
  EXPECT_NE(algebra.getRangeAfter(below(n), n), second);
}

} // namespace
} // namespace frit
