// The derivatives of reductions, scatters, sorts and contractions.

#include "passes/autodiff/Rules.h"

#include "dialects/axis/AxisOps.h"
#include "dialects/axis/Dropping.h"
#include "dialects/builder/Factor.h"
#include "dialects/common/Scalars.h"
#include "dialects/common/Verify.h"

using namespace mlir;
using namespace frit::axis;

namespace frit::autodiff {

//===----------------------------------------------------------------------===//
// Reductions and scatters
//===----------------------------------------------------------------------===//

namespace {
/// Each element of `result` combines some elements of the `members`.
struct Combination {
  Combiner combiner;
  Values members;
  Value result;
  /// Combines tensors with the members' shapes in the same way.
  std::function<Value(Combiner, ArrayRef<Value>)> combine;
  /// Gives each element of a member the element of `tensor` that it goes to.
  std::function<Value(Value tensor, size_t member)> spread;
};
} // namespace

/// Maps each member, widened, with its elements of `totals`.
static Values mapMembers(Expansion &e, const Combination &c,
                         ArrayRef<Value> totals,
                         function_ref<Scalar(Scalar, Elements)> body) {
  Values mapped;
  for (auto [position, member] : llvm::enumerate(c.members)) {
    Values inputs = {member};
    for (Value total : totals)
      inputs.push_back(c.spread(total, position));
    mapped.push_back(map(e, inputs, [&](Elements x) {
      return body(x[0].to(getWideType(c.result)), x.drop_front());
    }));
  }
  return mapped;
}

/// The elements that equal an extreme share its derivative.
static Values weighExtremes(Expansion &e, const Combination &c) {
  auto isExtreme = [](Scalar x, Elements y) {
    return select(equal(x, y[0].wide()) | notEqual(x, x), x.like(1), 0);
  };
  Value count = c.combine(Combiner::Sum, mapMembers(e, c, c.result, isExtreme));
  return mapMembers(e, c, {c.result, count}, [&](Scalar x, Elements y) {
    return isExtreme(x, y) / y[1];
  });
}

/// A factor's weight is the product of the others. Zeros cannot be divided out,
/// so they are counted. Their sum, though 0, carries their second derivative.
static Values weighFactors(Expansion &e, const Combination &c) {
  auto nonzero = [](Scalar x, Elements) { return select(equal(x, 0), 1, x); };
  auto one = [](Scalar x, Elements) {
    return select(equal(x, 0), x.like(1), 0);
  };
  auto zero = [](Scalar x, Elements) { return select(equal(x, 0), x, 0); };
  Values totals = {c.combine(Combiner::Product, mapMembers(e, c, {}, nonzero)),
                   c.combine(Combiner::Sum, mapMembers(e, c, {}, one)),
                   c.combine(Combiner::Sum, mapMembers(e, c, {}, zero))};
  return mapMembers(e, c, totals, [&](Scalar x, Elements all) {
    Scalar product = all[0] / nonzero(x, {}), zeros = all[1] - one(x, {});
    return select(equal(zeros, 0), product,
                  select(equal(zeros, 1), product * (all[2] - zero(x, {})), 0));
  });
}

static void differentiate(Derivatives &d, const Combination &c) {
  Expansion &e = d.builder;
  Type wide = getWideType(c.result);
  Values weights = c.combiner == Combiner::Sum       ? Values(c.members.size())
                   : c.combiner == Combiner::Product ? weighFactors(e, c)
                                                     : weighExtremes(e, c);
  auto weigh = [&](Value weight, Value t) {
    if (!weight)
      return t;
    return map(e, {weight, t},
               [&](Elements x) { return x[0] * x[1].to(wide); });
  };
  if (d.mode == Derivatives::Forward) {
    Values terms;
    for (auto [member, weight] : llvm::zip_equal(c.members, weights))
      terms.push_back(convertOnce(e, weigh(weight, d.getOrZero(member)), wide));
    d.add(c.result, c.combine(Combiner::Sum, terms));
  } else if (Value g = d.get(c.result)) {
    for (auto [position, member] : llvm::enumerate(c.members))
      d.add(member, weigh(weights[position], c.spread(g, position)));
  }
}

static LogicalResult differentiateReduce(Derivatives &d, ReduceOp op) {
  Expansion &e = d.builder;
  for (auto [input, result] :
       llvm::zip_equal(op.getInputs(), op.getResults())) {
    if (!d.isActive(result) || !isFloat(result))
      continue;
    auto combine = [&](Combiner combiner, ArrayRef<Value> x) -> Value {
      return reduce(combiner, e(x[0]), op.getAxes());
    };
    auto spread = [&](Value tensor, size_t) {
      return e(tensor).unsqueeze(op.getAxes()).expand(e(input).getShape());
    };
    differentiate(d, {op.getCombiner(), {input}, result, combine, spread});
  }
  return success();
}

/// Gives each element its row-major position.
static Tensor numberElements(const Tensor &x) {
  Expansion &e = x.getExpansion();
  Size count = product(x.getShape());
  bool isSmall = count.isStatic() && llvm::isInt<32>(count.getStatic());
  return iota(e, count, 0, e.getIntegerType(isSmall ? 32 : 64))
      .reshape(x.getShape());
}

static LogicalResult differentiateScatter(Derivatives &d, ScatterOp op) {
  Expansion &e = d.builder;
  Value dest = op.getDest(), updates = op.getUpdates(), result = op.getResult();
  auto scatter = [&](std::optional<Combiner> by, ArrayRef<Value> x) {
    Tensor y = e(x[0]).scatter(op.getAxes(), op.getIndices(), e(x[1]), by);
    if (Attribute drops = op->getAttr(kDropAttr))
      y.get().getDefiningOp()->setAttr(kDropAttr, drops);
    return y;
  };
  auto gather = [&](Value tensor) {
    return e(tensor).gather(op.getAxes(), op.getIndices());
  };
  if (std::optional<Combiner> combiner = op.getCombiner()) {
    auto spread = [&](Value tensor, size_t member) {
      return member == 0 ? tensor : gather(tensor).get();
    };
    differentiate(d, {*combiner, {dest, updates}, result, scatter, spread});
  } else if (d.mode == Derivatives::Forward) {
    applyToTangents(d, op);
  } else {
    // Of the updates to one element, only the last is in the result.
    Value g = d.get(result);
    Tensor numbers = numberElements(e(updates));
    Tensor blank = fullLike(e(dest), 0, numbers.getDType());
    Tensor last = gather(scatter(std::nullopt, {blank, numbers}));
    d.add(dest, scatter(std::nullopt, {g, fullLike(e(updates), 0)}));
    Tensor passed = select(equal(numbers, last), gather(g), 0);
    // These selects excuse the reads at the indices that were dropped.
    if (op->hasAttr(kDropAttr))
      for (auto [axis, index] : llvm::zip(op.getAxes(), op.getIndices())) {
        Tensor i = e(index).to(e.getI64Type());
        Tensor end = e(dest).size(axis).toScalar(e, i.getDType());
        passed = select(i < 0, 0, select(i < end, passed, 0));
      }
    d.add(updates, passed);
  }
  return success();
}

//===----------------------------------------------------------------------===//
// Sorts
//===----------------------------------------------------------------------===//

/// The values are a gather at the positions, of which no two are equal.
static LogicalResult differentiateSort(Derivatives &d, SortOp op) {
  Expansion &e = d.builder;
  Value input = op.getInput(), values = op.getValues();
  Value positions = op.getPositions();
  if (d.mode == Derivatives::Forward) {
    if (Value tangent = d.get(input))
      d.add(values, e(tangent).gather(op.getAxis(), positions));
  } else if (Value g = d.get(values)) {
    d.add(input, fullLike(e(input), 0).scatter(op.getAxis(), positions, e(g)));
  }
  return success();
}

//===----------------------------------------------------------------------===//
// Contractions
//===----------------------------------------------------------------------===//

/// The cotangent of `operand`, given the result's and the other operand.
static Tensor pullBack(const Factor &operand, Factor g, Factor other) {
  const Labels &wanted = operand.labels;
  const Sizes &shape = operand.tensor.getShape();
  // An outer product sums nothing. As a map, it joins any kernel that reads it.
  if (llvm::all_of(other.labels, [&](int64_t k) { return operand.has(k); }))
    return g.spread(wanted, shape) * other.spread(wanted, shape);
  // The factor that has the last axis goes last, which may spare a transpose.
  if (!wanted.empty() && !other.has(wanted.back()))
    std::swap(g, other);
  return contract(g, other, wanted).spread(wanted, shape);
}

static LogicalResult differentiateContract(Derivatives &d, ContractOp op) {
  Expansion &e = d.builder;
  Value result = op.getResult();
  if (d.mode == Derivatives::Forward) {
    for (OpOperand &operand : op->getOpOperands()) {
      if (Value tangent = d.get(operand.get())) {
        Operation *term = e.clone(*op);
        term->setOperand(operand.getOperandNumber(), tangent);
        d.add(result, term->getResult(0));
      }
    }
    return success();
  }

  auto [lhsLabels, rhsLabels] = labelOperands(op);
  Factor lhs = {e(op.getLhs()), lhsLabels}, rhs = {e(op.getRhs()), rhsLabels};
  // The cotangent is rounded to the factors' type, which matrix units take. An
  // 8-bit float has too little range for that, so such factors are widened.
  Type type = getElementTypeOrSelf(op.getLhs());
  if (isFp8(type))
    type = getElementTypeOrSelf(result);
  Factor g = {e(convertOnce(e, d.get(result), type)),
              getOtherAxes(getRank(result), {})};
  d.add(rhs.tensor, pullBack(rhs, g, {lhs.tensor.as(type), lhsLabels}));
  d.add(lhs.tensor, pullBack(lhs, g, {rhs.tensor.as(type), rhsLabels}));
  return success();
}

void registerAxisRules(DialectRegistry &registry) {
  registry.addExtension(+[](MLIRContext *context, AxisDialect *) {
    attach<ReduceOp, differentiateReduce>(*context);
    attach<ScatterOp, differentiateScatter>(*context);
    attach<SortOp, differentiateSort>(*context);
    attach<ContractOp, differentiateContract>(*context);
  });
}

} // namespace frit::autodiff
