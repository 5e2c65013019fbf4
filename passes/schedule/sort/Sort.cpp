// The schedule for `kernel.sort`.
//
// Each element becomes an unsigned key with the same order, and the sort moves
// only keys and positions. An integer is then decoded from its key. A float is
// computed again at its position, so that a -0 or a NaN keeps its bits.

#include "passes/schedule/sort/Sort.h"

#include "dialects/common/Scalars.h"
#include "passes/schedule/emit/Accesses.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace frit {

/// The unsigned key of `keyType` for a float. A negative number takes the
/// negative of its magnitude's bits, which makes -0 equal to +0.
static Value encodeFloat(Emitter &e, Value x, Type keyType) {
  auto type = cast<FloatType>(getElementTypeOrSelf(x));
  Type integer = e.builder.getIntegerType(type.getWidth());
  Value bits = convertUnsigned(e, bitcast(e, x, integer), keyType);
  auto number = [&](const APInt &value) {
    return getInteger(e, int64_t(value.getZExtValue()), keyType);
  };
  Value sign = number(APInt::getSignMask(type.getWidth()));
  Value greatest =
      number((hasInfinity(type) ? APFloat::getInf : APFloat::getLargest)(
                 type.getFloatSemantics(), /*Negative=*/false)
                 .bitcastToAPInt());
  Value magnitude = e.apply<arith::AndIOp>(
      bits, number(APInt::getSignedMaxValue(type.getWidth())));
  Value key =
      select(e, isBelow(e, bits, sign), e.apply<arith::AddIOp>(sign, magnitude),
             e.apply<arith::SubIOp>(sign, magnitude));
  return select(e, isBelow(e, greatest, magnitude),
                number(APInt::getAllOnes(type.getWidth())), key);
}

/// Flips the bits that give a key its sign and its direction, or flips them
/// back.
static Value flip(Emitter &e, Value key, const Order &order) {
  Type type = order.key->type;
  APInt flips(type.getIntOrFloatBitWidth(), 0);
  if (type.isInteger() && !order.isUnsigned && !type.isInteger(1))
    flips.setSignBit();
  if (order.isDescending)
    flips.flipAllBits();
  return e.apply<arith::XOrIOp>(
      key,
      getInteger(e, int64_t(flips.getZExtValue()), getElementTypeOrSelf(key)));
}

static Value encode(Emitter &e, Value x, const Order &order, Type keyType) {
  return flip(e,
              order.key->type.isInteger() ? convertUnsigned(e, x, keyType)
                                          : encodeFloat(e, x, keyType),
              order);
}

void scheduleSort(LaunchSequence &sequence) {
  const Formula &formula = sequence.formula;
  const Order &order = *formula.order;
  IndexExpr length = getExtent(formula.time);
  ItemFormat format =
      ItemFormat::ofBits(formula.getContext(), sequence.target,
                         order.key->type.getIntOrFloatBitWidth(), length);
  auto getKey = [&](const Launch &launch, IndexExpr row, IndexExpr position) {
    Point point = Point().with(formula.rows, row).with(formula.time, position);
    return encode(launch.e, launch.evaluator.evaluate(order.key, point), order,
                  format.keyType);
  };
  auto store = [&](const Launch &launch, IndexExpr row,
                   ArrayRef<RankedItem> items) {
    Emitter &e = launch.e;
    // An item that does not exist takes the position 0, so that all loads can
    // start before the first store.
    SmallVector<Point> points;
    for (const auto &[rank, item, exists] : items) {
      Item safe = item;
      safe.back() = e.selectWhere(exists, item.back(),
                                  e.builder.getZeroAttr(format.word));
      points.push_back(Point()
                           .with(formula.rows, row)
                           .with(formula.time, format.getPosition(e, safe))
                           .with(order.rank, rank));
      if (Type type = order.key->type;
          type.isInteger() && order.key->dependsOn(formula.time))
        launch.evaluator.define(
            order.key, points.back(),
            e.convert(flip(e, format.getKey(e, item), order), type));
      for (const Node *value : getValues(formula.stores))
        launch.evaluator.evaluate(value, points.back());
    }
    for (auto [point, ranked] : llvm::zip_equal(points, items))
      launch.evaluator.store(formula.stores, point, ranked.exists);
  };
  bool liesAcrossRows =
      !formula.rows.empty() && isAlong(order.key, formula.rows, formula.time);
  sortRows(sequence, {sequence.algebra.countPoints(formula.rows), length,
                      getExtent(order.rank), format, getKey, store,
                      /*takesVectors=*/true, liesAcrossRows});
}

} // namespace frit
