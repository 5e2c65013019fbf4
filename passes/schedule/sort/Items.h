// What the sorts compare and move.
//
// An item is an unsigned key followed by its position in the row, in one word
// where both fit. No two items of a row are equal, so any correct sort of the
// items is a stable sort of the keys.

#ifndef FRIT_PASSES_SCHEDULE_SORT_ITEMS_H
#define FRIT_PASSES_SCHEDULE_SORT_ITEMS_H

#include "passes/schedule/emit/Arithmetic.h"

namespace frit {

/// The words of an item, most significant first. They may be vectors.
using Item = Values;

/// Items in a buffer, from `start` on. Each word has a plane of its own.
struct ItemArray {
  mlir::Value buffer;
  IndexExpr start;
  /// The distance from an item's first word to its second.
  IndexExpr plane;

  ItemArray operator+(IndexExpr offset) const {
    return {buffer, start + offset, plane};
  }
};

class ItemFormat {
public:
  /// For keys of `keyBits` bits, in rows of `length` < 2^31.
  static ItemFormat ofBits(mlir::MLIRContext *context, const Target &target,
                           int64_t keyBits, IndexExpr length);
  /// For keys from 0 to `greatestKey`, whose product with `length` is at most
  /// `kMostPairs`.
  static ItemFormat ofRange(mlir::MLIRContext *context, const Target &target,
                            IndexExpr greatestKey, IndexExpr length);
  static constexpr int64_t kMostPairs = int64_t(1) << 61;

  mlir::IntegerType word;
  /// The type of a key by itself, and a bound on the bits that it uses.
  mlir::IntegerType keyType;
  int64_t keyBits = 0;
  int64_t words = 1;

  int64_t getBytes() const { return words * word.getWidth() / 8; }

  Item pack(Emitter &e, mlir::Value key, IndexExpr position) const;
  mlir::Value getKey(Emitter &e, const Item &item) const;
  /// Of a scalar item that is not padding.
  IndexExpr getPosition(Emitter &e, const Item &item) const;
  /// No item is greater than this, so it pads a row.
  Item getGreatest(Emitter &e, int64_t width = 1) const;
  /// `item` where the conditions hold, and elsewhere the greatest.
  Item pad(Emitter &e, const Item &item, const Conditions &conditions) const;

  ItemArray allocate(Emitter &e, int64_t count) const;
  /// Gives zeros where the conditions fail.
  Item read(Emitter &e, const ItemArray &array, IndexExpr index,
            const Conditions &conditions = {}) const;
  void write(Emitter &e, const Item &item, const ItemArray &array,
             IndexExpr index, const Conditions &conditions = {}) const;

private:
  mlir::Value getShift(Emitter &e) const;

  IndexExpr length;
  /// The low bits of a lone word that hold the position. If there is no value,
  /// they are as many as `length` needs at run time.
  std::optional<int64_t> positionBits;
};

mlir::Value isLess(Emitter &e, const Item &a, const Item &b);
/// The lesser and the greater.
std::pair<Item, Item> putInOrder(Emitter &e, const Item &a, const Item &b);
/// Sorts items that are in registers, by Batcher's odd-even merge network.
void sortByNetwork(Emitter &e, llvm::MutableArrayRef<Item> items);

} // namespace frit

#endif // FRIT_PASSES_SCHEDULE_SORT_ITEMS_H
