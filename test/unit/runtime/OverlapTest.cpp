// Whether strided tensors share a byte.
//
// Small ones are held to a list of their bytes.

#include "runtime/Overlap.h"

#include "test/unit/runtime/Sample.h"

#include <algorithm>
#include <random>
#include <set>

using namespace frit::runtime;
using namespace frit::test;

static std::set<int64_t> listBytes(const View &view, int64_t start) {
  int64_t size = view.tensor.dtype.bits / 8;
  std::set<int64_t> bytes;
  for (int64_t byte = 0; byte < size; ++byte)
    bytes.insert(start + byte);
  for (size_t axis = 0; axis < view.shape.size(); ++axis)
    for (int64_t byte : std::set(bytes))
      for (int64_t i = 1; i < view.shape[axis]; ++i)
        bytes.insert(byte + i * view.strides[axis] * size);
  return bytes;
}

TEST(Overlap, AgreesWithAListOfTheBytes) {
  std::mt19937 random;
  auto makeView = [&] {
    std::vector<int64_t> shape(random() % 4), strides(shape.size());
    std::ranges::generate(shape, [&] { return 1 + random() % 4; });
    std::ranges::generate(strides, [&] { return random() % 14; });
    return View(nullptr, shape, {kDLInt, uint8_t(8 << random() % 3), 1},
                strides);
  };
  int interleaved = 0;
  for (int trial = 0; trial < 20000; ++trial) {
    View a = makeView(), b = makeView();
    int64_t distance = int64_t(random() % 81) - 40;
    std::set<int64_t> ofA = listBytes(a, 0), ofB = listBytes(b, distance);
    bool disjoint = std::ranges::none_of(
        ofB, [&](int64_t byte) { return ofA.contains(byte); });
    ASSERT_EQ(areDisjoint(a.tensor, b.tensor, distance), disjoint) << trial;
    interleaved += disjoint && *ofA.begin() < *ofB.rbegin() &&
                   *ofB.begin() < *ofA.rbegin();
  }
  EXPECT_GT(interleaved, 1000);
}

TEST(Overlap, ProvesLargeViewsApart) {
  constexpr int64_t kRows = 1 << 24, kRow = 3 * 4096;
  View third(nullptr, {8, kRows, 32, 128}, kF32, {kRows * kRow, kRow, 128, 1});
  EXPECT_TRUE(areDisjoint(third.tensor, third.tensor, 4 * 4096));
  EXPECT_TRUE(areDisjoint(third.tensor, third.tensor, -8 * 4096));
  EXPECT_FALSE(areDisjoint(third.tensor, third.tensor, 4 * 4095));

  View even(nullptr, {kRows}, kF32, {2}), fourths(nullptr, {kRows}, kF32, {4});
  EXPECT_TRUE(areDisjoint(even.tensor, even.tensor, 4));
  EXPECT_TRUE(areDisjoint(even.tensor, fourths.tensor, 4));
  EXPECT_FALSE(areDisjoint(even.tensor, fourths.tensor, 8));
}
