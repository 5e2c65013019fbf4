// Casts of narrow floats, in pairs.
//
// The instruction that rounds one f32 to bf16 shares the slow unit of the
// transcendentals, and the one that rounds two does not. LLVM would take a pair
// apart wherever its halves are widened again. For 8-bit floats there are only
// instructions on pairs.

#include "conversions/KernelToNVVM/Patterns.h"
#include "dialects/common/Scalars.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace frit;
using namespace frit::nvvm;

Type nvvm::getHeldType(Type type) {
  if (!isFp8(getElementTypeOrSelf(type)))
    return type;
  Type byte = IntegerType::get(type.getContext(), 8);
  auto vector = dyn_cast<VectorType>(type);
  return vector ? vector.clone(byte) : byte;
}

namespace {
/// Builds a cast of a scalar or a vector from one of pairs.
struct PairCast {
  Value extract(Value lanes, int lane) const {
    if (!isa<VectorType>(lanes.getType()))
      return lanes;
    return LLVM::ExtractElementOp::create(builder, loc, lanes,
                                          createI32(builder, loc, lane));
  }
  Value insert(Value lanes, Value element, int lane) const {
    if (!isa<VectorType>(lanes.getType()))
      return element;
    return LLVM::InsertElementOp::create(builder, loc, lanes, element,
                                         createI32(builder, loc, lane));
  }
  Value call(const Twine &name, Type result, ValueRange operands) const {
    return LLVM::CallIntrinsicOp::create(
               builder, loc, result, builder.getStringAttr("llvm.nvvm." + name),
               operands)
        .getResult(0);
  }

  /// `convert` makes a vector of two from two neighbours. A lane that is left
  /// over is both.
  Value apply(Value input, Type type,
              function_ref<Value(Value, Value)> convert) const {
    auto vector = dyn_cast<VectorType>(type);
    int last = vector ? int(vector.getNumElements()) - 1 : 0;
    Value result = LLVM::PoisonOp::create(builder, loc, type);
    for (int first = 0; first <= last; first += 2) {
      Value second = extract(input, std::min(first + 1, last));
      Value pair = convert(extract(input, first), second);
      for (int lane = first; lane <= std::min(first + 1, last); ++lane)
        result = insert(result, extract(pair, lane - first), lane);
    }
    return result;
  }

  OpBuilder &builder;
  Location loc;
};
} // namespace

static StringRef namePair(Type fp8) {
  return hasInfinity(fp8) ? "e5m2x2" : "e4m3x2";
}

/// The instruction gives the largest number for an overflow. The pattern after
/// that is the infinity of e5m2, and the NaN of e4m3.
static Value roundToFp8(const PairCast &cast, FloatType type, Value low,
                        Value high) {
  OpBuilder &b = cast.builder;
  Location loc = cast.loc;
  Value bits =
      cast.call("ff.to." + namePair(type) + ".rn", b.getI16Type(), {high, low});
  // The least f32 that overflows: a tie goes up only from an odd number.
  float limit = hasInfinity(type) ? 61440.0F : std::nextafter(464.0F, 480.0F);
  for (auto [x, step] : {std::pair(low, 1), std::pair(high, 1 << 8)}) {
    Value overflows = LLVM::FCmpOp::create(
        b, loc, LLVM::FCmpPredicate::oge, LLVM::FAbsOp::create(b, loc, x),
        LLVM::ConstantOp::create(b, loc, b.getF32FloatAttr(limit)));
    Value next = LLVM::AddOp::create(
        b, loc, bits, LLVM::ConstantOp::create(b, loc, b.getI16Type(), step));
    bits = LLVM::SelectOp::create(b, loc, overflows, next, bits);
  }
  return LLVM::BitcastOp::create(b, loc, VectorType::get(2, b.getI8Type()),
                                 bits);
}

static LogicalResult lower(arith::TruncFOp op, arith::TruncFOpAdaptor adaptor,
                           Rewriter &rewriter) {
  auto vector = dyn_cast<VectorType>(op.getType());
  auto to = cast<FloatType>(getElementTypeOrSelf(op.getType()));
  bool isBf16Pairs = to.isBF16() && vector && vector.getNumElements() % 2 == 0;
  if (!getElementTypeOrSelf(op.getIn()).isF32() || !(isBf16Pairs || isFp8(to)))
    return failure();
  PairCast cast = {rewriter, op.getLoc()};
  auto round = [&](Value low, Value high) {
    return isFp8(to)
               ? roundToFp8(cast, to, low, high)
               : cast.call("ff2bf16x2.rn", VectorType::get(2, to), {high, low});
  };
  rewriter.replaceOp(
      op, cast.apply(adaptor.getIn(), getHeldType(op.getType()), round));
  return success();
}

static LogicalResult lower(arith::ExtFOp op, arith::ExtFOpAdaptor adaptor,
                           Rewriter &rewriter) {
  Type from = getElementTypeOrSelf(op.getIn());
  if (!isFp8(from) || !getElementTypeOrSelf(op.getType()).isF32())
    return failure();
  Location loc = op.getLoc();
  PairCast cast = {rewriter, loc};
  auto widen = [&](Value low, Value high) -> Value {
    Value bytes = LLVM::PoisonOp::create(
        rewriter, loc, VectorType::get(2, rewriter.getI8Type()));
    Value bits = LLVM::BitcastOp::create(
        rewriter, loc, rewriter.getI16Type(),
        cast.insert(cast.insert(bytes, low, 0), high, 1));
    return LLVM::FPExtOp::create(
        rewriter, loc, VectorType::get(2, rewriter.getF32Type()),
        cast.call(namePair(from) + ".to.f16x2.rn",
                  VectorType::get(2, rewriter.getF16Type()), bits));
  };
  rewriter.replaceOp(op, cast.apply(adaptor.getIn(), op.getType(), widen));
  return success();
}

void nvvm::populateCastPatterns(const LLVMTypeConverter &converter,
                                RewritePatternSet &patterns) {
  addLowerings<arith::TruncFOp, arith::ExtFOp>(
      converter, patterns,
      [](auto &...arguments) { return lower(arguments...); });
}

/// `wide` as a value of `type`, if that holds it exactly.
static Value findNarrow(OpBuilder &builder, Value wide, Type type) {
  if (auto cast = wide.getDefiningOp<arith::ExtFOp>())
    return cast.getIn().getType() == type ? cast.getIn() : Value();
  if (auto splat = wide.getDefiningOp<vector::BroadcastOp>();
      splat && !isa<VectorType>(splat.getSourceType())) {
    Value lane =
        findNarrow(builder, splat.getSource(), getElementTypeOrSelf(type));
    return lane
               ? vector::BroadcastOp::create(builder, wide.getLoc(), type, lane)
               : Value();
  }
  APFloat number(0.0);
  if (!matchPattern(wide, m_ConstantFloat(&number)))
    return {};
  auto element = cast<FloatType>(getElementTypeOrSelf(type));
  bool isInexact = false;
  number.convert(element.getFloatSemantics(), APFloat::rmNearestTiesToEven,
                 &isInexact);
  if (isInexact)
    return {};
  TypedAttr value = builder.getFloatAttr(element, number);
  if (auto lanes = dyn_cast<VectorType>(type))
    value = SplatElementsAttr::get(lanes, value);
  return arith::ConstantOp::create(builder, wide.getLoc(), value);
}

/// An f32 has over twice their digits, so rounding to it first changes nothing.
void nvvm::narrowArithmetic(kernel::EntryOp entry) {
  entry.walk([](arith::TruncFOp rounding) {
    Operation *op = rounding.getIn().getDefiningOp();
    Type type = rounding.getType();
    if (!isa_and_present<arith::AddFOp, arith::SubFOp, arith::MulFOp>(op) ||
        !op->hasOneUse() || rounding.getRoundingmode() ||
        getElementTypeOrSelf(type).getIntOrFloatBitWidth() != 16)
      return;
    OpBuilder builder(op);
    Value a = findNarrow(builder, op->getOperand(0), type);
    Value b = findNarrow(builder, op->getOperand(1), type);
    if (!a || !b)
      return;
    op->setOperands({a, b});
    op->getResult(0).setType(type);
    rounding.replaceAllUsesWith(op->getResult(0));
    rounding.erase();
  });
}
