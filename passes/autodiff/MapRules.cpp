// The derivatives of scalar ops, and of the maps that hold them.
//
// A scalar op's derivative in one argument multiplies by a number, so it is its
// own transpose, and one formula serves both modes.

#include "passes/autodiff/Rules.h"

#include "dialects/axis/AxisOps.h"
#include "dialects/common/Verify.h"
#include "dialects/pw/PwOps.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"

#include <numbers>

using namespace mlir;

namespace frit::autodiff {

//===----------------------------------------------------------------------===//
// Scalar ops
//===----------------------------------------------------------------------===//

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

static LogicalResult differentiateElement(Derivatives &d, Operation *op) {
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

//===----------------------------------------------------------------------===//
// Maps
//===----------------------------------------------------------------------===//

namespace {
/// Differentiates scalar ops into a block aside, and makes a map of each
/// derivative. So each reads only the tensors that it needs, and fuses alone.
class ElementDerivatives {
public:
  ElementDerivatives(Derivatives &outer, ArrayRef<Operation *> ops)
      : inner(outer.nest()), e(outer.builder), ops(ops) {}

  /// Says that `element` is an element of `tensor`.
  void bind(Value element, Value tensor) { tensors[element] = tensor; }

  /// Starts the derivative of `element` at a tensor's elements, or a scalar.
  void seed(Value element, Value derivative) {
    if (derivative && isa<TensorType>(derivative.getType())) {
      Value tensor = derivative;
      derivative = aside.addArgument(getElementTypeOrSelf(tensor), e.getLoc());
      bind(derivative, tensor);
    }
    OpBuilder::InsertionGuard guard(e);
    e.setInsertionPointToEnd(&aside);
    inner.add(element, derivative);
  }

  LogicalResult sweep() {
    OpBuilder::InsertionGuard guard(e);
    e.setInsertionPointToEnd(&aside);
    LogicalResult swept = inner.sweep(ops);
    llvm::append_range(ops, llvm::make_pointer_range(aside));
    return swept;
  }

  /// The derivative of `element` as a tensor with the shape of `like`, or null.
  Value outline(Value element, Value like) {
    Value root = inner.get(element);
    if (!root || tensors.contains(root))
      return tensors.lookup(root);
    if (auto cast = root.getDefiningOp<arith::TruncFOp>())
      if (Value tensor = tensors.lookup(cast.getIn()))
        return convertOnce(e, tensor, root.getType());
    DenseSet<Value> read = {root};
    SmallVector<Operation *> needed = keepNeeded(ops, read);
    Values elements, inputs;
    for (auto [each, tensor] : tensors) {
      if (read.contains(each)) {
        elements.push_back(each);
        inputs.push_back(tensor);
      }
    }
    if (inputs.empty())
      inputs.push_back(fullLike(e(like), 0));
    return map(e, inputs, [&](Elements x) {
      IRMapping mapping;
      for (auto [old, now] : llvm::zip(elements, x))
        mapping.map(old, Value(now));
      for (Operation *op : needed)
        e.clone(*op, mapping);
      return Scalar(e, mapping.lookupOrDefault(root));
    });
  }

private:
  Derivatives inner;
  Expansion &e;
  SmallVector<Operation *> ops;
  Block aside;
  llvm::MapVector<Value, Value> tensors;
};
} // namespace

LogicalResult differentiateScalar(Derivatives &d, Operation *op) {
  if (d.mode == Derivatives::Forward || isa<pw::MapOp>(op->getParentOp()) ||
      llvm::none_of(op->getResults(), [&](Value result) {
        return d.get(result) && isa<TensorType>(d.get(result).getType());
      }))
    return differentiateElement(d, op);
  ElementDerivatives elements(d, op);
  for (Value result : op->getResults())
    elements.seed(result, d.get(result));
  if (failed(elements.sweep()))
    return failure();
  for (Value operand : getValuesRead(op))
    d.add(operand, elements.outline(operand, operand));
  return success();
}

/// Σ g·p along the axis of a softmax that feeds attention's second product. It
/// equals Σ dO·O along the features, which needs no pass over the scores.
static Tensor sumOverFeatures(Derivatives &d, OpOperand &weights, Type wide) {
  Expansion &e = d.builder;
  auto mix = cast<axis::ContractOp>(weights.getOwner());
  Value output = mix.getResult();
  // The rounded output is the one that is stored anyway.
  for (Operation *user : mix->getUsers())
    if (isa<pw::MapOp>(user) && d.isActive(user->getResult(0)) &&
        user->getBlock() == mix->getBlock() &&
        getCastSource(user->getResult(0)))
      output = user->getResult(0);
  Tensor products = e(d.get(mix.getResult())).to(wide) * e(output).to(wide);

  bool isLhs = weights.getOperandNumber() == 0;
  auto kept = llvm::to_vector(isLhs ? mix.getLhsBatch() : mix.getRhsBatch());
  int64_t first = std::ssize(kept), middle = first + mix.getLhsFree().size();
  auto features = llvm::to_vector(isLhs ? llvm::seq(middle, getRank(output))
                                        : llvm::seq(first, middle));
  kept.append(isLhs ? mix.getLhsFree() : mix.getRhsFree());
  SmallVector<int64_t> order = getOtherAxes(std::ssize(kept), {});
  llvm::sort(order, [&](int64_t i, int64_t j) { return kept[i] < kept[j]; });
  return sumOut(products, features).permute(order);
}

/// The scores of p = softmax(s) get p · (g − Σ g·p). Nothing goes through the
/// maximum, on which p does not depend.
static void pullBackSoftmax(Derivatives &d, const Primal::Softmax &softmax) {
  Expansion &e = d.builder;
  Tensor p = e(softmax.weights), rowTerm;
  Value g = d.get(p);
  Type wide = getWideType(p);
  if (softmax.mixed) {
    rowTerm = sumOverFeatures(d, *softmax.mixed, wide);
    // The difference cancels, so its first term is not rounded.
    if (auto product = g.getDefiningOp<axis::ContractOp>()) {
      g = e.clone(*product)->getResult(0);
      g.setType(getTensorType(g).clone(wide));
    }
  } else {
    rowTerm = sumOut(e(g).to(wide) * p.to(wide), softmax.axis);
  }
  rowTerm = rowTerm.unsqueeze(softmax.axis).expand(p.getShape());
  Tensor term = p.to(wide) * (e(g).to(wide) - rowTerm);
  d.add(softmax.scores, term.to(getElementTypeOrSelf(softmax.scores)));
}

static LogicalResult differentiateMap(Derivatives &d, pw::MapOp op) {
  bool isReverse = d.mode == Derivatives::Reverse;
  if (isReverse && d.primal.softmaxes.contains(op.getResult(0))) {
    pullBackSoftmax(d, d.primal.softmaxes.at(op.getResult(0)));
    return success();
  }

  // Each element with its tensor. A scalar from above stands for itself.
  SmallVector<std::pair<Value, Value>> inputs, results;
  ElementDerivatives elements(d, getOps(*op.getBody()));
  for (auto [element, tensor] :
       llvm::zip_equal(op.getBody()->getArguments(), op.getInputs())) {
    elements.bind(element, tensor);
    inputs.emplace_back(element, tensor);
  }
  for (Value read : getValuesRead(op))
    if (!isa<TensorType>(read.getType()))
      inputs.emplace_back(read, read);
  for (auto [element, tensor] :
       llvm::zip_equal(op.getYieldedValues(), op.getResults()))
    results.emplace_back(element, tensor);

  for (auto [element, value] : isReverse ? results : inputs)
    elements.seed(element, d.get(value));
  if (failed(elements.sweep()))
    return failure();
  for (auto [element, value] : isReverse ? inputs : results) {
    Value term = elements.outline(element, op.getResult(0));
    if (term && element == value)
      term = sumAll(d.builder(term));
    d.add(value, term);
  }
  return success();
}

void registerMapRules(DialectRegistry &registry) {
  registry.addExtension(+[](MLIRContext *context, pw::PwDialect *) {
    attach<pw::MapOp, differentiateMap>(*context);
  });
}

} // namespace frit::autodiff
