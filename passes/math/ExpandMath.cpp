// Choose each math op's definition.
//
// The definitions are in Functions.h.

#include "passes/math/Functions.h"
#include "passes/math/Passes.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "llvm/ADT/TypeSwitch.h"

#include <numbers>

namespace frit {
#define GEN_PASS_DEF_EXPANDMATHPASS
#include "passes/math/Passes.h.inc"
} // namespace frit

using namespace mlir;
using namespace frit;
using namespace frit::numerics;
using Flags = arith::FastMathFlags;
using Choice = llvm::TypeSwitch<Operation *, Val>;

static Val expandAccurately(Operation *op, ArrayRef<Val> operands) {
  Val x = operands.front(), y = operands.back();
  return Choice(op)
      .Case([&](math::ExpOp) { return exp(x); })
      .Case([&](math::Exp2Op) { return exp2(x); })
      .Case([&](math::ExpM1Op) { return expm1(x); })
      .Case([&](math::SinhOp) { return sinh(x); })
      .Case([&](math::CoshOp) { return cosh(x); })
      .Case([&](math::TanhOp) { return tanh(x); })
      .Case([&](math::ErfOp) { return erf(x); })
      .Case([&](math::ErfcOp) { return erfc(x); })
      .Case([&](math::LogOp) { return log(x); })
      .Case([&](math::Log2Op) { return log2(x); })
      .Case([&](math::Log10Op) { return log10(x); })
      .Case([&](math::Log1pOp) { return log1p(x); })
      .Case([&](math::AsinhOp) { return asinh(x); })
      .Case([&](math::AcoshOp) { return acosh(x); })
      .Case([&](math::AtanhOp) { return atanh(x); })
      .Case([&](math::CbrtOp) { return cbrt(x); })
      .Case([&](math::RsqrtOp) { return 1 / sqrt(x); })
      .Case([&](math::PowFOp) { return pow(x, y); })
      .Case([&](math::FPowIOp) { return powInteger(x, y); })
      .Case([&](math::SinOp) { return sin(x); })
      .Case([&](math::CosOp) { return cos(x); })
      .Case([&](math::TanOp) { return tan(x); })
      .Case([&](math::AsinOp) { return asin(x); })
      .Case([&](math::AcosOp) { return acos(x); })
      .Case([&](math::AtanOp) { return atan(x); })
      .Case([&](math::Atan2Op) { return atan2(x, y); })
      .Case([&](math::FloorOp) { return floor(x); })
      .Case([&](math::CeilOp) { return ceil(x); })
      .Case([&](math::TruncOp) { return trunc(x); })
      .Case([&](math::RoundOp) { return round(x); })
      .Case([&](math::RoundEvenOp) { return roundEven(x); })
      .Case([&](arith::RemFOp) { return fmod(x, y); })
      .Case([&](math::CopySignOp) { return copySign(x, y); })
      .Case([&](math::IsNaNOp) { return isNaN(x); })
      .Case([&](math::IsInfOp) { return abs(x) == kInfinity; })
      .Case([&](math::IsFiniteOp) { return abs(x) < kInfinity; })
      .Case([&](math::IsNormalOp) {
        Val a = abs(x);
        return (a >= x.getFormat().getSmallestNormal()) & (a < kInfinity);
      })
      .Default(Val());
}

/// The forms that rest on 2^x, which every GPU has.
static Val expandCheaply(Operation *op, Val x) {
  return Choice(op)
      .Case([&](math::ExpOp) { return cheap::exp(x); })
      .Case([&](math::Exp2Op) { return cheap::exp2(x); })
      .Case([&](math::TanhOp) { return cheap::tanh(x); })
      .Case([&](math::ErfOp) { return cheap::erf(x); })
      .Default(Val());
}

/// The ops that CUDA has an approximate instruction for.
static Val approximateOnCuda(Operation *op, ArrayRef<Val> operands) {
  Val x = operands.front(), y = operands.back();
  auto log2 = [&] { return approximately(x.apply<math::Log2Op>()); };
  return Choice(op)
      .Case([&](arith::DivFOp) { return approximately(x / y); })
      .Case([&](math::SqrtOp) { return approximately(sqrt(x)); })
      .Case([&](math::RsqrtOp) {
        return approximately(x.apply<math::RsqrtOp>());
      })
      .Case([&](math::Log2Op) { return log2(); })
      .Case([&](math::LogOp) { return log2() * std::numbers::ln2; })
      .Default(Val());
}

/// The cheaper form that the flags of an f32 op allow on a GPU, if any.
static Val approximate(Operation *op, ArrayRef<Val> operands) {
  Val x = operands.front();
  if (isa<arith::DivFOp>(op) && hasFlags(op, Flags::arcp))
    return cheap::divide(x, operands[1]);
  if (!hasFlags(op, Flags::afn))
    return {};
  // Vulkan's form has no limit on the divisor.
  if (isa<arith::DivFOp>(op) && x.getTarget().kind == Target::Vulkan)
    return cheap::divide(x, operands[1]);
  Val result = expandCheaply(op, x);
  if (!result.get() && x.getTarget().kind == Target::Cuda)
    return approximateOnCuda(op, operands);
  return result;
}

static Val expandFloatOp(Operation *op, ArrayRef<Val> operands) {
  Val x = operands.front();
  const Target &target = x.getTarget();
  if (x.getWidth() == 32 && target.isGpu())
    if (Val result = approximate(op, operands); result.get())
      return result;
  if (isa<math::FmaOp>(op) && !target.isGpu() && !x.getEmitter().hasFma())
    return hasFlags(op, Flags::reassoc)
               ? x * operands[1] + operands[2]
               : emulateFma(x, operands[1], operands[2]);
  return expandAccurately(op, operands);
}

static Val expandIntegerOp(Operation *op, ArrayRef<Val> operands) {
  Val x = operands.front();
  if (isa<math::IPowIOp>(op))
    return integerPower(x, operands[1]);
  // LLVM has the rest. Vulkan counts the bits of an i32 only.
  if (x.getTarget().kind != Target::Vulkan)
    return {};
  return Choice(op)
      .Case([&](math::AbsIOp) { return select(x < 0, -x, x); })
      .Case([&](math::CtPopOp) { return countOnes(x); })
      .Case([&](math::CountLeadingZerosOp) { return countLeadingZeros(x); })
      .Case([&](math::CountTrailingZerosOp) { return countTrailingZeros(x); })
      .Default(Val());
}

static Val expand(Operation *op, ArrayRef<Val> operands) {
  Val x = operands.front(), result;
  if (!x.isFloat())
    result = expandIntegerOp(op, operands);
  else if (isa<Float32Type, Float64Type>(x.getElementType()))
    result = expandFloatOp(op, operands);
  setFlags(op, Flags::none);
  return result;
}

namespace {
struct ExpandMathPass : frit::impl::ExpandMathPassBase<ExpandMathPass> {
  void runOnOperation() override {
    if (failed(rewriteEntries(getOperation(), expand)))
      signalPassFailure();
  }
};
} // namespace
