// Picks the SPIR-V instruction for each operator by its operands' type.

#include "conversions/KernelToSPIRV/Scalar.h"

#include "conversions/KernelToSPIRV/Shader.h"

#include "mlir/Dialect/SPIRV/IR/SPIRVOps.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::spirv;

namespace frit::shader {

static Scalar emit(StringRef name, Type type, ArrayRef<Scalar> operands) {
  Shader &shader = *operands.front().shader;
  OperationState state(shader.builder.getLoc(), name);
  state.addTypes(type);
  for (Scalar operand : operands)
    state.addOperands(operand.value);
  return {&shader, shader.builder.create(state)->getResult(0)};
}

template <typename Op>
static Scalar emit(Type type, ArrayRef<Scalar> operands) {
  return emit(Op::getOperationName(), type, operands);
}

/// Forbids the driver to merge the instruction with its neighbours.
static Scalar precise(Scalar result) {
  result.value.getDefiningOp()->setAttr("no_contraction",
                                        result.shader->builder.getUnitAttr());
  return result;
}

template <typename Op>
static Scalar unary(Scalar a) {
  return emit<Op>(a.getType(), a);
}

template <typename Op>
static Scalar binary(Scalar a, Operand b) {
  return emit<Op>(a.getType(), {a, b.beside(a)});
}

template <typename IntegerOp, typename FloatOp>
static Scalar arithmetic(Scalar a, Operand b) {
  return a.isFloat() ? precise(binary<FloatOp>(a, b)) : binary<IntegerOp>(a, b);
}

template <typename IntegerOp, typename BoolOp>
static Scalar logic(Scalar a, Operand b) {
  return a.isBool() ? binary<BoolOp>(a, b) : binary<IntegerOp>(a, b);
}

template <typename IntegerOp, typename FloatOp = IntegerOp>
static Scalar compare(Scalar a, Operand b) {
  Type type = a.shader->builder.getI1Type();
  return a.isFloat() ? emit<FloatOp>(type, {a, b.beside(a)})
                     : emit<IntegerOp>(type, {a, b.beside(a)});
}

static Scalar extract(Scalar composite, int32_t index) {
  return {composite.shader,
          CompositeExtractOp::create(composite.shader->builder, composite.value,
                                     ArrayRef<int32_t>(index))};
}

std::optional<APFloat> Scalar::getFloatConstant() const {
  APFloat constant(0.0);
  if (matchPattern(value, m_ConstantFloat(&constant)))
    return constant;
  return std::nullopt;
}

Scalar Operand::beside(Scalar peer) const {
  if (const auto *scalar = std::get_if<Scalar>(&content))
    return *scalar;
  Type type = peer.getType();
  if (const auto *real = std::get_if<double>(&content))
    return peer.shader->constant(FloatAttr::get(type, *real));
  int64_t integer = std::get<int64_t>(content);
  if (peer.isFloat())
    return Operand(static_cast<double>(integer)).beside(peer);
  return peer.shader->constant(
      IntegerAttr::get(type, APInt(64, integer).trunc(peer.getWidth())));
}

Scalar operator+(Scalar a, Operand b) {
  return arithmetic<IAddOp, FAddOp>(a, b);
}
Scalar operator-(Scalar a, Operand b) {
  return arithmetic<ISubOp, FSubOp>(a, b);
}
Scalar operator*(Scalar a, Operand b) {
  return arithmetic<IMulOp, FMulOp>(a, b);
}
Scalar operator/(Scalar a, Operand b) {
  return arithmetic<UDivOp, FDivOp>(a, b);
}

/// NVIDIA's driver tests the lowest bit of a 64-bit integer against a zero
/// whose upper word it leaves unset. So it must never see where such a bit
/// comes from.
Scalar operator&(Scalar a, Operand b) {
  if (!a.getType().isInteger(64))
    return logic<BitwiseAndOp, LogicalAndOp>(a, b);
  Scalars x = toWords(a), y = toWords(b.beside(a));
  Scalar zero = a.shader->opaqueZero;
  return fromWords({(x[0] & y[0]) ^ zero, (x[1] & y[1]) ^ zero}, a.getType());
}
Scalar operator|(Scalar a, Operand b) {
  return logic<BitwiseOrOp, LogicalOrOp>(a, b);
}
Scalar operator^(Scalar a, Operand b) {
  return logic<BitwiseXorOp, LogicalNotEqualOp>(a, b);
}
Scalar operator<<(Scalar a, Operand b) {
  return binary<ShiftLeftLogicalOp>(a, b);
}
Scalar operator>>(Scalar a, Operand b) {
  return binary<ShiftRightLogicalOp>(a, b);
}
Scalar operator~(Scalar a) { return unary<NotOp>(a); }
Scalar operator!(Scalar a) { return unary<LogicalNotOp>(a); }

Scalar operator==(Scalar a, Operand b) {
  return compare<IEqualOp, FOrdEqualOp>(a, b);
}
Scalar operator!=(Scalar a, Operand b) {
  return compare<INotEqualOp, FUnordNotEqualOp>(a, b);
}
Scalar operator<(Scalar a, Operand b) {
  return compare<ULessThanOp, FOrdLessThanOp>(a, b);
}
Scalar operator<=(Scalar a, Operand b) {
  return compare<ULessThanEqualOp, FOrdLessThanEqualOp>(a, b);
}
Scalar operator>(Scalar a, Operand b) { return b.beside(a) < a; }
Scalar operator>=(Scalar a, Operand b) { return b.beside(a) <= a; }

Scalar signedLess(Scalar a, Operand b) { return compare<SLessThanOp>(a, b); }
Scalar signedDivide(Scalar a, Operand b) { return binary<SDivOp>(a, b); }
Scalar signedShiftRight(Scalar a, Operand b) {
  return binary<ShiftRightArithmeticOp>(a, b);
}

Scalar abs(Scalar x) { return unary<GLFAbsOp>(x); }
Scalar floor(Scalar x) { return unary<GLFloorOp>(x); }
Scalar ceil(Scalar x) { return unary<GLCeilOp>(x); }
Scalar roundEven(Scalar x) { return unary<GLRoundEvenOp>(x); }
Scalar sqrt(Scalar x) { return unary<GLSqrtOp>(x); }
Scalar inverseSqrt(Scalar x) { return unary<GLInverseSqrtOp>(x); }
Scalar exp2(Scalar x) { return unary<GLExp2Op>(x); }
Scalar log2(Scalar x) { return unary<GLLog2Op>(x); }

Scalar operator-(Scalar a) {
  return a.isFloat() ? precise(unary<FNegateOp>(a)) : unary<SNegateOp>(a);
}

Scalar multiplyHigh(Scalar a, Scalar b, bool isSigned) {
  Type halves = StructType::get({a.getType(), a.getType()});
  return extract(isSigned ? emit<SMulExtendedOp>(halves, {a, b})
                          : emit<UMulExtendedOp>(halves, {a, b}),
                 1);
}

Scalar select(Scalar condition, Operand ifTrue, Scalar ifFalse) {
  return emit<SelectOp>(ifFalse.getType(),
                        {condition, ifTrue.beside(ifFalse), ifFalse});
}

Scalar isNan(Scalar x) {
  return emit<IsNanOp>(x.shader->builder.getI1Type(), x);
}

Scalar fma(Scalar a, Scalar b, Scalar c) {
  return precise(emit<GLFmaOp>(a.getType(), {a, b, c}));
}

Scalar convert(Scalar x, Type type, bool isSigned) {
  if (x.getType() == type)
    return x;
  if (x.isFloat() && type.isFloat())
    return precise(emit<FConvertOp>(type, x));
  // Lavapipe would drop the rounding of an integer that comes straight back.
  if (x.isFloat())
    return precise(isSigned ? emit<ConvertFToSOp>(type, x)
                            : emit<ConvertFToUOp>(type, x));
  if (type.isFloat())
    return isSigned ? emit<ConvertSToFOp>(type, x)
                    : emit<ConvertUToFOp>(type, x);
  // Lavapipe gets the order of a constant and such an OpSConvert wrong.
  if (isSigned && x.getType().isInteger(32) && type.isInteger(64))
    return fromWords({x, signedShiftRight(x, 31)}, type);
  return isSigned ? emit<SConvertOp>(type, x) : emit<UConvertOp>(type, x);
}

Scalar bitcast(Scalar x, Type type) {
  return x.getType() == type ? x : emit<BitcastOp>(type, x);
}

Scalars toWords(Scalar x) {
  auto vector = dyn_cast<VectorType>(x.getType());
  int64_t count = vector ? vector.getNumElements() : x.getWidth() / 32;
  Scalar whole = bitcast(x, x.shader->getWordsType(count));
  if (count == 1)
    return {whole};
  Scalars words;
  for (int32_t index = 0; index < count; ++index)
    words.push_back(extract(whole, index));
  return words;
}

Scalar fromWords(ArrayRef<Scalar> words, Type type) {
  if (words.size() == 1)
    return bitcast(words.front(), type);
  Type vector = words.front().shader->getWordsType(words.size());
  return bitcast(emit<CompositeConstructOp>(vector, words), type);
}

Scalar unpackHalf(Scalar word) {
  Builder &types = word.shader->builder;
  Scalar pair = bitcast(word, VectorType::get(2, types.getF16Type()));
  return convert(extract(pair, 0), types.getF32Type());
}

Scalar packHalf(Scalar x) {
  Builder &builder = x.shader->builder;
  // Devices convert a pair at least as fast as one.
  Scalar pair = emit<CompositeConstructOp>(VectorType::get(2, x.getType()),
                                           {x, Operand(0).beside(x)});
  Scalar halves =
      precise(emit<FConvertOp>(VectorType::get(2, builder.getF16Type()), pair));
  // NVIDIA's driver drops the rounding if it sees the result widened again.
  return bitcast(halves, builder.getI32Type()) ^ x.shader->opaqueZero;
}

} // namespace frit::shader
