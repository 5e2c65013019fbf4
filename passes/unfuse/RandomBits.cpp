// Random bits as one map: Threefry-2x32 of each element's position.

#include "dialects/builder/Windows.h"
#include "dialects/pw/PwOps.h"
#include "passes/unfuse/Rules.h"

using namespace mlir;
using namespace frit::builder;

namespace frit::unfuse {

/// The constants of Threefry-2x32, from Salmon and others, "Parallel random
/// numbers: as easy as 1, 2, 3". A group of four rounds takes one row.
constexpr int kRotations[2][4] = {{13, 15, 26, 6}, {17, 29, 16, 24}};
constexpr uint32_t kKeyParity = 0x1BD11BDA;
constexpr int kGroups = 5;

/// Encrypts the unsigned words `a` and `b`.
static SmallVector<Value> threefry(Scalar key0, Scalar key1, Scalar a,
                                   Scalar b) {
  Scalar keys[] = {key0, key1, key0 ^ key1 ^ kKeyParity};
  a = a + key0;
  b = b + key1;
  for (int group = 1; group <= kGroups; ++group) {
    for (int distance : kRotations[(group - 1) % 2]) {
      a = a + b;
      b = (b << distance | b >> (32 - distance)) ^ a;
    }
    a = a + keys[group % 3];
    b = b + keys[(group + 1) % 3] + group;
  }
  return {a, b};
}

Results expand(Expansion &e, fused::RandomBitsOp op) {
  Sizes shape = readList(e, op.getStaticSizes(), op.getSizes());
  Size count = product(shape);
  bool fitsWord = count.isStatic() && count.getStatic() <= (int64_t{1} << 31);
  Tensor positions =
      iota(e, count, 0, e.getIntegerType(fitsWord ? 32 : 64)).reshape(shape);
  Tensor key = e(op.getKey()).expand({2});
  auto getKeyWord = [&](int64_t k) -> Value {
    return key.narrow(0, k, 1).reshape({}).expand(shape);
  };

  SmallVector<Value> inputs = {getKeyWord(0), getKeyWord(1), positions};
  auto body = [&](OpBuilder &, Location, ValueRange values) {
    DType word(e.getI32Type(), /*isUnsigned=*/true);
    Scalar key0(e, values[0], true), key1(e, values[1], true);
    Scalar position(e, values[2], true);
    Scalar low = position.to(word);
    Scalar high = fitsWord ? low.like(0) : (position >> 32).to(word);
    return threefry(key0, key1 + double(op.getStream()), low, high);
  };
  auto words = pw::MapOp::create(e, inputs, body);
  return {{e, words.getResult(0), shape}, {e, words.getResult(1), shape}};
}

} // namespace frit::unfuse
