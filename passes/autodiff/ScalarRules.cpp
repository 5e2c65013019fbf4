// The derivatives of scalar ops.
//
// A scalar op's derivative in one argument multiplies by a number, so it is its
// own transpose, and one formula serves both modes.

#include "passes/autodiff/Rules.h"

#include "dialects/pw/PwOps.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/Matchers.h"

#include <numbers>

using namespace mlir;

namespace frit::autodiff {

/// `t` times the derivative of y = op(x).
static std::optional<Scalar> applyUnary(Operation *op, Scalar x, Scalar y,
                                        Scalar t) {
  using namespace math;
  using std::numbers::inv_sqrtpi, std::numbers::ln10, std::numbers::ln2;
  if (isa<arith::ExtFOp, arith::TruncFOp>(op))
    return t;
  if (isa<arith::NegFOp>(op))
    return -t;
  if (isa<AbsFOp>(op))
    return select(equal(x, 0), 0, select(x < 0, -t, t));
  if (isa<ExpOp>(op))
    return t * y;
  if (isa<Exp2Op>(op))
    return t * y * ln2;
  if (isa<ExpM1Op>(op))
    return t * exp(x);
  if (isa<LogOp>(op))
    return t / x;
  if (isa<Log2Op, Log10Op>(op))
    return t / (x * (isa<Log2Op>(op) ? ln2 : ln10));
  if (isa<Log1pOp>(op))
    return t / (1 + x);
  if (isa<SqrtOp>(op))
    return t / (2 * y);
  if (isa<RsqrtOp>(op))
    return t * -0.5 * y * y * y;
  if (isa<CbrtOp>(op))
    return t / (3 * y * y);
  if (isa<SinOp>(op))
    return t * cos(x);
  if (isa<CosOp>(op))
    return -t * sin(x);
  if (isa<TanOp>(op))
    return t * (1 + y * y);
  if (isa<AsinOp, AcosOp>(op))
    return (isa<AsinOp>(op) ? t : -t) * rsqrt((1 - x) * (1 + x));
  if (isa<AtanOp>(op))
    return t / (1 + x * x);
  if (isa<SinhOp>(op))
    return t * Scalar::call("math.cosh", x);
  if (isa<CoshOp>(op))
    return t * Scalar::call("math.sinh", x);
  if (isa<TanhOp>(op))
    return t * ((1 - y) * (1 + y));
  if (isa<AsinhOp>(op))
    return t * rsqrt(x * x + 1);
  if (isa<AcoshOp>(op))
    return t * rsqrt((x - 1) * (x + 1));
  if (isa<AtanhOp>(op))
    return t / ((1 - x) * (1 + x));
  if (isa<ErfOp, ErfcOp>(op))
    return t * exp(-(x * x)) * ((isa<ErfOp>(op) ? 2 : -2) * inv_sqrtpi);
  return std::nullopt;
}

/// The two operands share the derivative at a tie. A constant takes all of it,
/// so that relu has none at 0.
static Scalar applyExtreme(Operation *op, Elements x, unsigned wrt, Scalar t) {
  Scalar own = x[wrt], other = x[1 - wrt];
  if (isa<arith::MaxNumFOp, arith::MinNumFOp>(op))
    t = select(notEqual(own, own), 0, t);
  if (isa<arith::MinimumFOp, arith::MinNumFOp>(op))
    std::swap(own, other);
  if (matchPattern(op->getOperand(1 - wrt), m_Constant()))
    return select(own <= other, 0, t);
  return select(own < other, 0, select(equal(own, other), t * 0.5, t));
}

/// `t` times the derivative of y = op(x...) in x[wrt].
static std::optional<Scalar> applyPartial(Operation *op, Elements x, Scalar y,
                                          unsigned wrt, Scalar t) {
  using namespace math;
  if (x.size() == 1)
    return applyUnary(op, x[0], y, t);
  if (isa<pw::CheckOp>(op))
    return t;
  if (isa<arith::AddFOp, arith::SubFOp>(op))
    return wrt == 1 && isa<arith::SubFOp>(op) ? -t : t;
  if (isa<arith::MulFOp, FmaOp>(op))
    return wrt == 2 ? t : t * x[1 - wrt];
  if (isa<arith::DivFOp>(op))
    return wrt == 0 ? t / x[1] : -t * (y / x[1]);
  if (isa<arith::RemFOp>(op))
    return wrt == 0 ? t : t * roundEven((y - x[0]) / x[1]);
  if (isa<arith::SelectOp>(op))
    return wrt == 1 ? select(x[0], t, 0) : select(x[0], 0, t);
  if (isa<arith::MaximumFOp, arith::MinimumFOp, arith::MaxNumFOp,
          arith::MinNumFOp>(op))
    return applyExtreme(op, x, wrt, t);
  if (isa<ClampFOp>(op)) {
    // The first operand that equals the result gave it.
    for (unsigned earlier : llvm::seq(wrt))
      t = select(equal(x[earlier], y), 0, t);
    return select(equal(x[wrt], y), t, 0);
  }
  if (isa<CopySignOp>(op))
    return wrt == 0 ? select(equal(y, 0), 0, select(equal(x[0], y), t, -t))
                    : t.like(0);
  if (isa<Atan2Op>(op))
    return t * (wrt == 0 ? x[1] : -x[0]) / (x[0] * x[0] + x[1] * x[1]);
  if (isa<PowFOp>(op) && wrt == 1)
    return t * y * log(select(equal(y, 0), 1, x[0]));
  // The base 0 has a derivative, of 0, at the exponent 0.
  if (isa<PowFOp>(op))
    return t * x[1] *
           Scalar::call("pow", {select(equal(x[1], 0),
                                       select(equal(x[0], 0), 1, x[0]), x[0]),
                                x[1] - 1});
  return std::nullopt;
}

/// For a / (c + exp(u)), the u. By the chain rule its derivative would be 0 · ∞
/// where exp(u) overflows, so that is taken in one step.
static Value getLogisticArgument(Operation *op) {
  if (!isa<arith::DivFOp>(op) || !isa<pw::MapOp>(op->getParentOp()))
    return nullptr;
  auto sum = op->getOperand(1).getDefiningOp<arith::AddFOp>();
  for (unsigned side : {0, 1}) {
    auto exp =
        sum ? sum->getOperand(side).getDefiningOp<math::ExpOp>() : nullptr;
    if (exp && exp->getBlock() == op->getBlock() &&
        matchPattern(sum->getOperand(1 - side), m_OneFloat()))
      return exp.getOperand();
  }
  return nullptr;
}

/// Lets the ops after `last` take cheaper forms, if `op` may.
static void copyFastMath(Expansion &e, Operation *op, Operation *last) {
  auto original = dyn_cast<arith::ArithFastMathInterface>(op);
  arith::FastMathFlagsAttr flags =
      original ? original.getFastMathFlagsAttr() : nullptr;
  if (!flags || flags.getValue() == arith::FastMathFlags::none)
    return;
  for (Operation &each : llvm::make_range(std::next(last->getIterator()),
                                          e.getInsertionPoint())) {
    if (auto division = dyn_cast<arith::DivFOp>(each))
      division.setFastmath(arith::FastMathFlags::arcp);
    else if (isa<math::ExpOp, math::SinOp, math::CosOp>(each))
      each.setAttr(original.getFastMathAttrName(), flags);
  }
}

/// `t` times the derivative of `result` in operand `wrt`, in f32 or wider.
static std::optional<Scalar> differentiateIn(Expansion &e, OpResult result,
                                             unsigned wrt, Scalar t) {
  Operation *op = result.getOwner();
  SmallVector<Scalar> x;
  for (Value operand : op->getOperands())
    x.push_back(Scalar(e, operand).wide());
  Scalar y = Scalar(e, result).wide();
  if (auto both = dyn_cast<math::SincosOp>(op))
    return result == both.getSin() ? t * Scalar(e, both.getCos()).wide()
                                   : -t * Scalar(e, both.getSin()).wide();
  if (isa<math::FPowIOp>(op)) {
    Scalar less = select(equal(x[1], 0), 0, x[1] - 1);
    return t * x[1].to(y.getDType()) * Scalar::call("math.fpowi", {x[0], less});
  }
  if (wrt == 1 && getLogisticArgument(op))
    return t * y * (1 / x[1] - 1);
  return applyPartial(op, x, y, wrt, t);
}

LogicalResult differentiateElement(Derivatives &d, Operation *op) {
  if (isa<math::FloorOp, math::CeilOp, math::RoundOp, math::RoundEvenOp,
          math::TruncOp, arith::SIToFPOp, arith::UIToFPOp>(op))
    return success();
  if (isa<arith::BitcastOp>(op))
    return emitNoDerivative(op);
  Expansion &e = d.builder;
  Values arguments(op->getOperands());
  if (Value u = getLogisticArgument(op))
    arguments[1] = u;
  for (OpResult result : op->getResults()) {
    for (auto [wrt, argument] : llvm::enumerate(arguments)) {
      Value from = result, to = argument;
      if (d.mode == Derivatives::Forward)
        std::swap(from, to);
      if (!d.get(from) || !d.isActive(to) || !isFloat(to))
        continue;
      Scalar t = Scalar(e, d.get(from)).wide();
      Operation *mark = Value(t.like(0)).getDefiningOp();
      std::optional<Scalar> term = differentiateIn(e, result, wrt, t);
      if (!term)
        return emitNoDerivative(op);
      copyFastMath(e, op, mark);
      d.add(to, *term);
    }
  }
  return success();
}

} // namespace frit::autodiff
