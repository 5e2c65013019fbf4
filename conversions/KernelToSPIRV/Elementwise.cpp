// Writes the `arith` and `math` ops that the math passes leave in SPIR-V's
// scalar instructions, and fills the gaps in what Vulkan promises of those.

#include "conversions/KernelToSPIRV/Elementwise.h"

#include "conversions/KernelToSPIRV/Shader.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

#include <limits>

#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace frit::shader {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

using MaybeScalar = std::optional<Scalar>;
using Cases = llvm::TypeSwitch<Operation *, MaybeScalar>;

static bool isNarrow(Type type) {
  return type.isIntOrFloat() && !type.isInteger(1) &&
         type.getIntOrFloatBitWidth() < 32;
}

static bool isNarrowFloat(Type type) {
  return type.isFloat() && isNarrow(type);
}

Type getHeldType(Type type) {
  return isNarrow(type) ? IntegerType::get(type.getContext(), 32) : type;
}

/// Lavapipe treats a float that it knows to be zero as algebra would: 0 * x is
/// 0, and 0 - x is -x. So whatever might be such a zero goes through here.
static Scalar hide(Scalar x) {
  Scalars words = toWords(x);
  words.back() = words.back() | x.shader->opaqueZero;
  return fromWords(words, x.getType());
}

Scalar convertConstant(Shader &shader, Attribute value) {
  auto typed = cast<TypedAttr>(value);
  auto real = dyn_cast<FloatAttr>(value);
  APInt bits = real ? real.getValue().bitcastToAPInt()
                    : cast<IntegerAttr>(value).getValue();
  Scalar held = isNarrow(typed.getType()) ? shader.word(bits.getZExtValue())
                                          : shader.constant(typed);
  return real && real.getValue().isZero() ? hide(held) : held;
}

Scalar truncateTo(Scalar bits, Type type) {
  if (type.isInteger(1))
    return (bits & 1) != 0;
  Scalar held = convert(bits, getHeldType(type));
  return isNarrow(type) ? held & ((1u << type.getIntOrFloatBitWidth()) - 1)
                        : held;
}

/// The value of an integer of `type`, in 32 bits or more.
static Scalar extend(Scalar x, Type type, bool isSigned) {
  if (x.isBool())
    return select(x, isSigned ? -1 : 1, x.shader->word(0));
  if (!isSigned || !isNarrow(type))
    return x;
  unsigned spare = 32 - type.getIntOrFloatBitWidth();
  return signedShiftRight(x << spare, spare);
}

//===----------------------------------------------------------------------===//
// Casts
//===----------------------------------------------------------------------===//

static Scalar castInteger(Scalar x, Type from, Type to, bool isSigned) {
  x = extend(x, from, isSigned);
  if (to.isFloat())
    return hide(convert(x, to, isSigned));
  if (to.getIntOrFloatBitWidth() > x.getWidth())
    return convert(x, to, isSigned);
  return truncateTo(x, to);
}

static Scalar castToInteger(Scalar x, Type to, bool isSigned) {
  Type wide = to.isInteger(64) ? to : x.shader->builder.getI32Type();
  return truncateTo(convert(x, wide, isSigned), to);
}

static MaybeScalar castFloat(Scalar x, Type from, Type to) {
  if (!isNarrow(from) && !isNarrow(to))
    return convert(x, to);
  const Target &target = x.shader->target;
  if (from.isBF16() && to.isF32())
    return bitcast(x << 16, to);
  if (from.isF16() && to.isF32() && target.float16)
    return unpackHalf(x);
  if (from.isF32() && to.isF16() && target.float16)
    return packHalf(x);
  return std::nullopt;
}

static MaybeScalar convertCast(Operation *op, Scalar x, Type from, Type to) {
  constexpr auto nearest = arith::RoundingMode::to_nearest_even;
  auto truncation = dyn_cast<arith::TruncFOp>(op);
  if (truncation && truncation.getRoundingmode().value_or(nearest) != nearest)
    return std::nullopt;
  if (isa<arith::ExtFOp, arith::TruncFOp>(op))
    return castFloat(x, from, to);
  if (isa<arith::BitcastOp>(op))
    return bitcast(x, getHeldType(to));
  if (isNarrowFloat(from) || isNarrowFloat(to) || to.isIndex())
    return std::nullopt;
  return Cases(op)
      .Case<arith::ExtSIOp, arith::IndexCastOp, arith::SIToFPOp>(
          [&](auto) { return castInteger(x, from, to, /*isSigned=*/true); })
      .Case<arith::ExtUIOp, arith::IndexCastUIOp, arith::TruncIOp,
            arith::UIToFPOp>(
          [&](auto) { return castInteger(x, from, to, /*isSigned=*/false); })
      .Case<arith::FPToSIOp, arith::FPToUIOp>(
          [&](auto) { return castToInteger(x, to, isa<arith::FPToSIOp>(op)); })
      .Default(std::nullopt);
}

//===----------------------------------------------------------------------===//
// Integers
//===----------------------------------------------------------------------===//

static Scalar compare(arith::CmpIPredicate predicate, Scalar a, Scalar b) {
  using enum arith::CmpIPredicate;
  switch (predicate) {
  case eq:
    return a == b;
  case ne:
    return a != b;
  case ult:
    return a < b;
  case ule:
    return a <= b;
  case ugt:
    return a > b;
  case uge:
    return a >= b;
  case slt:
    return signedLess(a, b);
  case sle:
    return !signedLess(b, a);
  case sgt:
    return signedLess(b, a);
  case sge:
    return !signedLess(a, b);
  }
  llvm_unreachable("every predicate is handled");
}

static bool hasSignedOperands(Operation *op) {
  using enum arith::CmpIPredicate;
  if (auto comparison = dyn_cast<arith::CmpIOp>(op))
    return llvm::is_contained({slt, sle, sgt, sge}, comparison.getPredicate());
  return isa<arith::DivSIOp, arith::RemSIOp, arith::ShRSIOp, arith::MinSIOp,
             arith::MaxSIOp, arith::MulSIExtendedOp>(op);
}

/// NVIDIA's driver may merge a quotient's `mul.hi` into a 64-bit subtraction,
/// and then borrows even to take away zero. This keeps the two apart.
static Scalar fence(Scalar quotient, Operation *op) {
  if (quotient.getWidth() < 64 &&
      llvm::none_of(op->getUsers(),
                    llvm::IsaPred<arith::ExtSIOp, arith::ExtUIOp>))
    return quotient;
  Scalars words = toWords(quotient);
  for (Scalar &word : words)
    word = word ^ quotient.shader->opaqueZero;
  return fromWords(words, quotient.getType());
}

/// The result, before it is cut to its type's width.
static MaybeScalar computeInteger(Operation *op, Scalar a, Scalar b) {
  using namespace arith;
  return Cases(op)
      .Case([&](AddIOp) { return a + b; })
      .Case([&](SubIOp) { return a - b; })
      .Case([&](MulIOp) { return a * b; })
      .Case([&](DivUIOp) { return fence(a / b, op); })
      .Case([&](RemUIOp) { return a - fence(a / b, op) * b; })
      .Case([&](DivSIOp) { return fence(signedDivide(a, b), op); })
      // Vulkan leaves the remainder of negative operands undefined.
      .Case([&](RemSIOp) { return a - fence(signedDivide(a, b), op) * b; })
      .Case([&](ShLIOp) { return a << b; })
      .Case([&](ShRUIOp) { return a >> b; })
      .Case([&](ShRSIOp) { return signedShiftRight(a, b); })
      .Case([&](MinUIOp) { return select(a < b, a, b); })
      .Case([&](MaxUIOp) { return select(a < b, b, a); })
      .Case([&](MinSIOp) { return select(signedLess(a, b), a, b); })
      .Case([&](MaxSIOp) { return select(signedLess(a, b), b, a); })
      .Default(std::nullopt);
}

static Scalars convertInteger(Operation *op, ArrayRef<Scalar> operands,
                              Type type) {
  Scalar a = operands.front(), b = operands.back();
  if (isa<arith::AndIOp>(op))
    return {a & b};
  if (isa<arith::OrIOp>(op))
    return {a | b};
  if (isa<arith::XOrIOp>(op))
    return {a ^ b};

  bool isSigned = hasSignedOperands(op);
  a = extend(a, type, isSigned);
  b = extend(b, type, isSigned);
  unsigned width = type.getIntOrFloatBitWidth();
  if (auto comparison = dyn_cast<arith::CmpIOp>(op))
    return {compare(comparison.getPredicate(), a, b)};
  if (isa<arith::MulSIExtendedOp, arith::MulUIExtendedOp>(op)) {
    Scalar low = a * b;
    Scalar high = width < 32 ? low >> width : multiplyHigh(a, b, isSigned);
    return {truncateTo(low, type), truncateTo(high, type)};
  }
  if (isa<arith::AddUIExtendedOp>(op)) {
    Scalar sum = truncateTo(a + b, type);
    return {sum, extend(sum, type, /*isSigned=*/false) < a};
  }
  if (MaybeScalar result = computeInteger(op, a, b))
    return {truncateTo(*result, type)};
  return {};
}

//===----------------------------------------------------------------------===//
// Floats
//===----------------------------------------------------------------------===//

static Scalar compare(arith::CmpFPredicate predicate, Scalar a, Scalar b) {
  using enum arith::CmpFPredicate;
  switch (predicate) {
  case AlwaysFalse:
    return a.shader->constant(a.shader->builder.getBoolAttr(false));
  case OEQ:
    return a == b;
  case UNE:
    return a != b;
  case OGT:
    return a > b;
  case OGE:
    return a >= b;
  case OLT:
    return a < b;
  case OLE:
    return a <= b;
  case ONE:
    return (a < b) | (a > b);
  case UNO:
    return a.value == b.value ? isNan(a) : isNan(a) | isNan(b);
  case AlwaysTrue:
    return !compare(AlwaysFalse, a, b);
  case UEQ:
    return !compare(ONE, a, b);
  case UGT:
    return !(a <= b);
  case UGE:
    return !(a < b);
  case ULT:
    return !(a >= b);
  case ULE:
    return !(a > b);
  case ORD:
    return !compare(UNO, a, b);
  }
  llvm_unreachable("every predicate is handled");
}

static bool hasFlag(Operation *op, arith::FastMathFlags flag) {
  auto flagged = dyn_cast<arith::ArithFastMathInterface>(op);
  arith::FastMathFlagsAttr flags =
      flagged ? flagged.getFastMathFlagsAttr() : nullptr;
  return flags && bitEnumContainsAll(flags.getValue(), flag);
}

/// Drivers multiply by a reciprocal, so Vulkan bounds the error only while that
/// is a normal number.
static Scalar divide(Scalar a, Scalar b) {
  double limit = b.getWidth() == 32 ? 0x1p126 : 0x1p1022;
  std::optional<APFloat> known = b.getFloatConstant();
  if (known && std::abs(known->convertToDouble()) <= limit)
    return a / b;
  Scalar scale = select(abs(b) > limit, 0.25, Operand(1).beside(b));
  Scalar dividend = a * scale;
  return dividend / (b * scale);
}

/// Whether a driver is likely to know `value` when it compiles the kernel.
static bool isMadeOfConstants(Value value) {
  constexpr size_t kMaxValues = 64;
  llvm::SmallSetVector<Value, 8> values;
  values.insert(value);
  for (size_t next = 0; next < values.size(); ++next) {
    Operation *op = values[next].getDefiningOp();
    if (!op || op->getNumRegions() != 0 || values.size() > kMaxValues ||
        op->getName().getDialectNamespace() == "kernel")
      return false;
    values.insert_range(op->getOperands());
  }
  return true;
}

/// Whether `value` is 1 plus a power of two, or else NaN.
static bool isAboveZero(Value value) {
  auto isPower = [](Value term) {
    auto guarded = term.getDefiningOp<arith::SelectOp>();
    auto test = guarded ? guarded.getCondition().getDefiningOp<arith::CmpFOp>()
                        : nullptr;
    if (test && test.getPredicate() == arith::CmpFPredicate::UNO &&
        llvm::all_equal({test.getLhs(), test.getRhs(), guarded.getTrueValue()}))
      term = guarded.getFalseValue();
    return term.getDefiningOp<math::Exp2Op>() != nullptr;
  };
  auto isOne = [](Value term) { return matchPattern(term, m_OneFloat()); };
  auto sum = value.getDefiningOp<arith::AddFOp>();
  return sum && llvm::any_of(sum->getOperands(), isPower) &&
         llvm::any_of(sum->getOperands(), isOne);
}

/// Within 2^-20. Asked to round to nearest even, NVIDIA's driver takes twenty
/// instructions to divide, and one for this root.
static Scalar divideRoughly(Scalar a, Scalar b, bool isPositive) {
  Scalar root = inverseSqrt(isPositive ? b : abs(b));
  if (isPositive)
    return a * root * root;
  root = select(b == 0, kInfinity, root);
  Scalar sign = toWords(b).front() & 0x80000000;
  return a * root * fromWords(toWords(root).front() | sign, b.getType());
}

/// A driver may compute x * rsqrt(x), which fails at both ends.
static Scalar squareRoot(Scalar x) {
  Scalar atEnd = (x == 0) | (x == kInfinity);
  Scalar root = select(atEnd, x, sqrt(x));
  return select(x < 0, kNan, root);
}

/// Vulkan defines the logarithm of positive numbers only.
static Scalar binaryLogarithm(Scalar x) {
  Scalar logarithm = log2(x);
  logarithm = select(x == 0, -kInfinity, logarithm);
  return select(x < 0, kNan, logarithm);
}

static MaybeScalar convertFloat(Operation *op, ArrayRef<Scalar> operands) {
  using namespace arith;
  using namespace math;
  Scalar a = operands.front(), b = operands.back();
  if (a.getWidth() == 32 && hasFlag(op, FastMathFlags::afn)) {
    if (isa<Exp2Op>(op))
      return exp2(a);
    if (isa<Log2Op>(op))
      return binaryLogarithm(a);
  }
  if (auto division = dyn_cast<DivFOp>(op);
      division && a.getWidth() == 32 && hasFlag(op, FastMathFlags::arcp) &&
      !isMadeOfConstants(division.getRhs()))
    return divideRoughly(a, b, isAboveZero(division.getRhs()));
  return Cases(op)
      .Case([&](AddFOp) { return a + b; })
      .Case([&](SubFOp) { return a - b; })
      .Case([&](MulFOp) { return a * b; })
      .Case([&](DivFOp) { return divide(a, b); })
      .Case([&](NegFOp) { return -a; })
      .Case([&](CmpFOp cmp) { return compare(cmp.getPredicate(), a, b); })
      .Case([&](FmaOp) { return fma(a, operands[1], operands[2]); })
      .Case([&](SqrtOp) { return squareRoot(a); })
      .Case([&](AbsFOp) { return abs(a); })
      .Case([&](FloorOp) { return floor(a); })
      .Case([&](CeilOp) { return ceil(a); })
      .Case([&](RoundEvenOp) { return roundEven(a); })
      .Default(std::nullopt);
}

Scalars convertLane(Operation *op, ArrayRef<Scalar> operands) {
  if (isa<arith::SelectOp>(op))
    return {select(operands[0], operands[1], operands[2])};
  Type type = getElementTypeOrSelf(op->getOperand(0));
  MaybeScalar result;
  if (isa<CastOpInterface>(op))
    result = convertCast(op, operands[0], type,
                         getElementTypeOrSelf(op->getResult(0)));
  else if (type.isInteger())
    return convertInteger(op, operands, type);
  else if (type.isF32() || type.isF64())
    result = convertFloat(op, operands);
  if (result && !result->isBool() && !isa<CastOpInterface>(op) &&
      isMadeOfConstants(op->getResult(0)))
    result = hide(*result);
  return result ? Scalars{*result} : Scalars();
}

} // namespace frit::shader
