// One result for every input.
//
// `arith` leaves some inputs undefined, and a CPU traps on some of those. Idle
// lanes hold such inputs even when a program's data does not.

#include "dialects/kernel/Arm.h"
#include "passes/math/Passes.h"
#include "passes/math/Val.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

namespace frit {
#define GEN_PASS_DEF_DEFINEARITHPASS
#include "passes/math/Passes.h.inc"
} // namespace frit

using namespace mlir;
using namespace frit;
using namespace frit::numerics;

/// Whether all lanes of `x` hold one constant, which `matcher` matches.
template <typename Matcher>
static bool isUniform(Val x, Matcher matcher) {
  auto broadcast = x.get().getDefiningOp<vector::BroadcastOp>();
  return matchPattern(broadcast ? broadcast.getSource() : x.get(), matcher);
}

/// The quotient or remainder that `op` asks for, by a divisor that cannot trap.
static Val divideSafely(Operation *op, Val x, Val y) {
  // Rounding away from zero, where the exact quotient has the given sign.
  auto roundSigned = [&](bool negative) {
    Val quotient = x.apply<arith::DivSIOp>(y), rest = x - quotient * y;
    Val signs = rest ^ y;
    return select((rest != 0) & (negative ? signs < 0 : signs >= 0),
                  quotient + (negative ? -1 : 1), quotient);
  };
  return llvm::TypeSwitch<Operation *, Val>(op)
      .Case<arith::DivSIOp, arith::DivUIOp, arith::RemSIOp, arith::RemUIOp>(
          [&](auto plain) { return x.apply<decltype(plain)>(y); })
      .Case([&](arith::FloorDivSIOp) { return roundSigned(true); })
      .Case([&](arith::CeilDivSIOp) { return roundSigned(false); })
      .Case([&](arith::CeilDivUIOp) {
        Val quotient = x.apply<arith::DivUIOp>(y);
        return select(quotient * y != x, quotient + 1, quotient);
      });
}

/// x / 0 is 0, x % 0 is x, and x / -1 wraps.
static Val defineDivision(Operation *op, Val x, Val y) {
  bool remainder = isa<arith::RemSIOp, arith::RemUIOp>(op);
  bool isSigned = !isa<arith::DivUIOp, arith::RemUIOp, arith::CeilDivUIOp>(op);
  if (x.getWidth() == 1)
    return x & (remainder ? ~y : y);
  if (APInt divisor; isUniform(y, m_ConstantInt(&divisor)) &&
                     !divisor.isZero() && !(isSigned && divisor.isAllOnes()))
    return divideSafely(op, x, y);

  Val zero = y == 0;
  if (!isSigned)
    return select(zero, remainder ? x : x.like(0),
                  divideSafely(op, x, select(zero, 1, y)));
  Val unsafe = zero | (y == -1);
  Val result = divideSafely(op, x, select(unsafe, 1, y));
  return remainder ? select(zero, x, result) : select(unsafe, x * y, result);
}

/// A shift by the width or more leaves 0, or the sign.
template <typename Op>
static Val defineShift(Val x, Val amount) {
  unsigned last = x.getWidth() - 1;
  if (APInt bits; isUniform(amount, m_ConstantInt(&bits)) && bits.ule(last))
    return {};
  if (std::is_same_v<Op, arith::ShRSIOp>)
    return x.apply<Op>(amount.apply<arith::MinUIOp>(last));
  // Without the mask, LLVM leaves the test to PTX's shift, which sees only the
  // low word of the amount.
  bool isWide = x.getTarget().kind == Target::Cuda && x.getWidth() == 64;
  return select(isBelowUnsigned(last, amount), 0,
                x.apply<Op>(isWide ? amount & last : amount));
}

/// A cast to an integer saturates, and takes NaN to 0.
template <typename Op>
static Val saturate(Op op, Val x) {
  constexpr bool kSigned = std::is_same_v<Op, arith::FPToSIOp>;
  Val result = x.cast<Op>(getElementTypeOrSelf(op.getType()));
  int bits = static_cast<int>(result.getWidth()) - kSigned;
  double limit = std::ldexp(1.0, bits);
  uint64_t largest = llvm::maskTrailingOnes<uint64_t>(bits);
  result = select(x >= limit, largest, result);
  if (!kSigned)
    return select(x > 0, result, 0);
  return select(isNaN(x), 0, select(x <= -limit, ~largest, result));
}

/// x86 converts a vector quickly only to signed words, and saturates with many
/// instructions. So it does more only for a vector with a lane that needs it.
template <typename Op>
static Val defineCast(Op op, Val x) {
  constexpr bool kSigned = std::is_same_v<Op, arith::FPToSIOp>;
  Type type = getElementTypeOrSelf(op.getType());
  const Target &target = x.getTarget();
  if (target.isGpu() || isArm(target) || !isa<VectorType>(op.getType()) ||
      !isa<Float32Type, Float64Type>(x.getElementType()))
    return saturate(op, x);
  int width = static_cast<int>(type.getIntOrFloatBitWidth());
  double limit = std::ldexp(1.0, std::min(width - kSigned, 31));
  Val fits = kSigned ? abs(x) < limit : (x > -1) & (x < limit);
  Val usual = x.cast<arith::FPToSIOp>(x.getEmitter().getI32Type());
  if (width != 32)
    usual = width < 32 ? usual.cast<arith::TruncIOp>(type)
                       : usual.cast<arith::ExtSIOp>(type);
  return rarely(~fits, [&] { return Vals{saturate(op, x)}; }, {usual})[0];
}

/// The larger or the smaller of two floats, or a NaN if either is one. Zeros
/// are ordered by sign, unless `anyZero` will do.
static Val extremum(bool larger, Val a, Val b, bool anyZero) {
  // PTX and NEON have instructions that propagate NaN and order zeros.
  if (a.getTarget().kind == Target::Cuda || isArm(a.getTarget()))
    return larger ? a.apply<arith::MaximumFOp>(b)
                  : a.apply<arith::MinimumFOp>(b);
  // This is x86's instruction: `q`, unless `p` is beyond it.
  auto pick = [&](Val p, Val q) {
    return select(larger ? p > q : p < q, p, q);
  };
  for (auto [bound, x] : {std::pair(a, b), std::pair(b, a)}) {
    APFloat constant(0.0);
    if (!isUniform(bound, m_ConstantFloat(&constant)) || constant.isNaN())
      continue;
    // Of two zeros, the bound is the answer if it is the extreme one.
    if (constant.isZero() && constant.isNegative() != larger && !anyZero)
      return select(larger ? x <= bound : x >= bound, bound, x);
    return pick(bound, x);
  }
  Val result = select(isNaN(a), a, pick(a, b));
  if (anyZero)
    return result;
  Val tie = larger ? toBits(a) & toBits(b) : toBits(a) | toBits(b);
  return select(a == b, fromBits(tie), result);
}

static Val define(Operation *op, ArrayRef<Val> operands) {
  Val x = operands.front(), y = operands.back();
  bool anyZero = hasFlags(op, arith::FastMathFlags::nsz);
  auto ofNumbers = [&](bool larger) {
    return select(isNaN(x), y,
                  select(isNaN(y), x, extremum(larger, x, y, anyZero)));
  };
  return llvm::TypeSwitch<Operation *, Val>(op)
      .Case<arith::DivSIOp, arith::DivUIOp, arith::RemSIOp, arith::RemUIOp,
            arith::FloorDivSIOp, arith::CeilDivSIOp, arith::CeilDivUIOp>(
          [&](Operation *) { return defineDivision(op, x, y); })
      .Case<arith::ShLIOp, arith::ShRUIOp, arith::ShRSIOp>(
          [&](auto shift) { return defineShift<decltype(shift)>(x, y); })
      .Case<arith::FPToSIOp, arith::FPToUIOp>(
          [&](auto cast) { return defineCast(cast, x); })
      .Case([&](arith::MaximumFOp) { return extremum(true, x, y, anyZero); })
      .Case([&](arith::MinimumFOp) { return extremum(false, x, y, anyZero); })
      .Case([&](arith::MaxNumFOp) { return ofNumbers(true); })
      .Case([&](arith::MinNumFOp) { return ofNumbers(false); })
      .Case([&](math::ClampFOp) {
        return extremum(true, extremum(false, x, y, anyZero), operands[1],
                        anyZero);
      })
      .Default(Val());
}

namespace {
struct DefineArithPass : frit::impl::DefineArithPassBase<DefineArithPass> {
  void runOnOperation() override {
    if (failed(rewriteEntries(getOperation(), define)))
      signalPassFailure();
  }
};
} // namespace
