// Arithmetic on the values of an entry.

#include "passes/schedule/emit/Arithmetic.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace frit {

constexpr unsigned kWordBits = 32;

Value getInteger(Emitter &e, int64_t value, Type type) {
  APInt bits = APInt(64, value).trunc(type.getIntOrFloatBitWidth());
  return e.constant(e.builder.getIntegerAttr(type, bits));
}

/// The type of `value`, with another element.
static Type withElement(Value value, Type element) {
  auto lanes = dyn_cast<VectorType>(value.getType());
  return lanes ? lanes.clone(element) : element;
}

Value convertUnsigned(Emitter &e, Value value, Type type) {
  if (getElementTypeOrSelf(value).getIntOrFloatBitWidth() >=
      type.getIntOrFloatBitWidth())
    return e.convert(value, type);
  return e.create<arith::ExtUIOp>(withElement(value, type), value);
}

Value bitcast(Emitter &e, Value value, Type element) {
  return e.builder.createOrFold<arith::BitcastOp>(
      e.loc, withElement(value, element), value);
}

int64_t countWordsOf(Type scalar) {
  return llvm::divideCeil(scalar.getIntOrFloatBitWidth(), kWordBits);
}

Values splitIntoWords(Emitter &e, Value scalar) {
  Type word = e.builder.getI32Type();
  Type integer =
      e.builder.getIntegerType(scalar.getType().getIntOrFloatBitWidth());
  Value bits = bitcast(e, scalar, integer);
  Values words = {e.convert(bits, word)};
  if (countWordsOf(integer) == 2)
    words.push_back(e.convert(
        e.create<arith::ShRUIOp>(bits, getInteger(e, kWordBits, integer)),
        word));
  return words;
}

Value joinWords(Emitter &e, ArrayRef<Value> words, Type scalar) {
  Type integer = e.builder.getIntegerType(scalar.getIntOrFloatBitWidth());
  if (words.size() == 1)
    return bitcast(e, e.convert(words[0], integer), scalar);
  Value high = e.create<arith::ShLIOp>(e.convert(words[1], integer),
                                       getInteger(e, kWordBits, integer));
  return bitcast(
      e, e.create<arith::OrIOp>(convertUnsigned(e, words[0], integer), high),
      scalar);
}

static Value compare(Emitter &e, arith::CmpIPredicate predicate, Value a,
                     Value b) {
  Values sides = {a, b};
  e.broadcastTogether(sides);
  return e.create<arith::CmpIOp>(predicate, sides[0], sides[1]);
}

Value isEqual(Emitter &e, Value a, Value b) {
  return compare(e, arith::CmpIPredicate::eq, a, b);
}

Value isBelow(Emitter &e, Value a, Value b) {
  return compare(e, arith::CmpIPredicate::ult, a, b);
}

Value select(Emitter &e, Value condition, Value a, Value b) {
  Values operands = {condition, a, b};
  e.broadcastTogether(operands);
  return e.create<arith::SelectOp>(operands[0], operands[1], operands[2]);
}

Values select(Emitter &e, Value condition, const Values &a, const Values &b) {
  Values chosen;
  for (auto [x, y] : llvm::zip_equal(a, b))
    chosen.push_back(select(e, condition, x, y));
  return chosen;
}

IndexExpr holds(Emitter &e, Value truth) {
  return e.name(e.create<arith::ExtUIOp>(e.builder.getI32Type(), truth),
                e.algebra.getConstant(2)) -
         1;
}

Value combine(Emitter &e, Combiner combiner, Value a, Value b) {
  Values both = {a, b};
  e.broadcastTogether(both);
  return combine(e.builder, e.loc, combiner, both[0], both[1]);
}

TypedAttr getExactIdentity(Combiner combiner, Type type) {
  if (combiner == Combiner::Sum && isa<FloatType>(type))
    return FloatAttr::get(type, -0.0);
  return getIdentity(combiner, type);
}

} // namespace frit
