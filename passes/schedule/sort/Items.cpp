// What the sorts compare and move.

#include "passes/schedule/sort/Items.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace frit {

//===----------------------------------------------------------------------===//
// Formats
//===----------------------------------------------------------------------===//

/// The bits that the values from 0 to `greatest` take.
static int64_t countBits(IndexExpr greatest) {
  return llvm::bit_width<uint64_t>(
      std::max<int64_t>(greatest.getInterval().high, 1));
}

ItemFormat ItemFormat::ofBits(MLIRContext *context, const Target &target,
                              int64_t keyBits, IndexExpr length) {
  ItemFormat format;
  format.length = length;
  format.keyBits = keyBits;
  format.keyType = IntegerType::get(context, keyBits <= 32 ? 32 : 64);
  int64_t needed = std::min<int64_t>(countBits(length - 1), 31);
  bool isNarrow = keyBits + needed <= 32 || (!target.int64 && keyBits <= 32);
  format.word = IntegerType::get(context, isNarrow ? 32 : 64);
  format.words = keyBits + needed <= format.word.getWidth() ? 1 : 2;
  // A key and a position that each have a register need no shifts.
  format.positionBits = !isNarrow && keyBits <= 32 ? 32 : needed;
  return format;
}

ItemFormat ItemFormat::ofRange(MLIRContext *context, const Target &target,
                               IndexExpr greatestKey, IndexExpr length) {
  int64_t keyBits = countBits(greatestKey);
  if (!target.int64 || (keyBits <= 31 && countBits(length - 1) <= 31))
    return ofBits(context, target, std::min<int64_t>(keyBits, 31), length);
  ItemFormat format;
  format.length = length;
  format.keyBits = keyBits;
  format.word = format.keyType = IntegerType::get(context, 64);
  return format;
}

Value ItemFormat::getShift(Emitter &e) const {
  if (positionBits)
    return getInteger(e, *positionBits, word);
  return e.apply<arith::SubIOp>(
      getInteger(e, word.getWidth(), word),
      e.create<math::CountLeadingZerosOp>(e.index(length, word)));
}

Item ItemFormat::pack(Emitter &e, Value key, IndexExpr position) const {
  Item item = {convertUnsigned(e, key, word), e.index(position, word)};
  e.broadcastTogether(item);
  if (words == 2)
    return item;
  return {e.apply<arith::OrIOp>(e.apply<arith::ShLIOp>(item[0], getShift(e)),
                                item[1])};
}

Value ItemFormat::getKey(Emitter &e, const Item &item) const {
  return e.convert(words == 2 ? item[0]
                              : e.apply<arith::ShRUIOp>(item[0], getShift(e)),
                   keyType);
}

IndexExpr ItemFormat::getPosition(Emitter &e, const Item &item) const {
  if (words == 2)
    return e.name(item[1], length);
  Value one = getInteger(e, 1, word);
  Value mask =
      e.apply<arith::SubIOp>(e.apply<arith::ShLIOp>(one, getShift(e)), one);
  return e.name(e.apply<arith::AndIOp>(item[0], mask), length);
}

Item ItemFormat::getGreatest(Emitter &e, int64_t width) const {
  return Item(words, e.broadcast(getInteger(e, -1, word), width));
}

Item ItemFormat::pad(Emitter &e, const Item &item,
                     const Conditions &conditions) const {
  Value exists = e.test(conditions);
  return exists ? select(e, exists, item, getGreatest(e)) : item;
}

ItemArray ItemFormat::allocate(Emitter &e, int64_t count) const {
  return {e.allocate(word, count * words), e.algebra.getConstant(0),
          e.algebra.getConstant(count)};
}

Item ItemFormat::read(Emitter &e, const ItemArray &array, IndexExpr index,
                      const Conditions &conditions) const {
  Item item;
  for (int64_t k : llvm::seq(words))
    item.push_back(e.read(
        {array.buffer, array.start + k * array.plane + index, conditions}));
  return item;
}

void ItemFormat::write(Emitter &e, const Item &item, const ItemArray &array,
                       IndexExpr index, const Conditions &conditions) const {
  for (int64_t k : llvm::seq(words))
    e.write(item[k],
            {array.buffer, array.start + k * array.plane + index, conditions});
}

//===----------------------------------------------------------------------===//
// Order
//===----------------------------------------------------------------------===//

Value isLess(Emitter &e, const Item &a, const Item &b) {
  Value less = isBelow(e, a[0], b[0]);
  if (a.size() == 1)
    return less;
  Value tied = isEqual(e, a[0], b[0]);
  return e.apply<arith::OrIOp>(
      less, e.apply<arith::AndIOp>(tied, isBelow(e, a[1], b[1])));
}

std::pair<Item, Item> putInOrder(Emitter &e, const Item &a, const Item &b) {
  Value swaps = isLess(e, b, a);
  return {select(e, swaps, b, a), select(e, swaps, a, b)};
}

void sortByNetwork(Emitter &e, MutableArrayRef<Item> items) {
  size_t count = items.size();
  for (size_t run = 1; run < count; run *= 2)
    for (size_t gap = run; gap >= 1; gap /= 2)
      for (size_t first = gap % run; first + gap < count; first += 2 * gap)
        for (size_t i = first; i < first + gap && i + gap < count; ++i)
          if (i / (2 * run) == (i + gap) / (2 * run))
            std::tie(items[i], items[i + gap]) =
                putInOrder(e, items[i], items[i + gap]);
}

} // namespace frit
