// The derivatives of reductions, scatters and contractions.

#include "passes/autodiff/Rules.h"

#include "dialects/axis/AxisOps.h"
#include "dialects/common/Verify.h"
#include "dialects/pw/PwOps.h"
#include "dialects/view/ViewOps.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/TypeUtilities.h"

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
static Values mapMembers(Writer &b, const Combination &c,
                         ArrayRef<Value> totals,
                         function_ref<Scalar(Scalar, Elements)> body) {
  Values mapped;
  for (auto [position, member] : llvm::enumerate(c.members)) {
    Values inputs = {member};
    for (Value total : totals)
      inputs.push_back(c.spread(total, position));
    mapped.push_back(map(b, inputs, [&](Elements x) {
      return body(x[0].to(getWideType(c.result)), x.drop_front());
    }));
  }
  return mapped;
}

/// The elements that equal an extreme share its derivative.
static Values weighExtremes(Writer &b, const Combination &c) {
  auto isExtreme = [](Scalar x, Elements y) {
    return select((x == y[0].wide()) | isNan(x), x.like(1), 0);
  };
  Value count = c.combine(Combiner::Sum, mapMembers(b, c, c.result, isExtreme));
  return mapMembers(b, c, {c.result, count}, [&](Scalar x, Elements y) {
    return isExtreme(x, y) / y[1];
  });
}

/// A factor's weight is the product of the others. Zeros cannot be divided out,
/// so they are counted. Their sum, though 0, carries their second derivative.
static Values weighFactors(Writer &b, const Combination &c) {
  auto nonzero = [](Scalar x, Elements) { return select(x == 0, 1, x); };
  auto one = [](Scalar x, Elements) { return select(x == 0, x.like(1), 0); };
  auto zero = [](Scalar x, Elements) { return select(x == 0, x, 0); };
  Values totals = {c.combine(Combiner::Product, mapMembers(b, c, {}, nonzero)),
                   c.combine(Combiner::Sum, mapMembers(b, c, {}, one)),
                   c.combine(Combiner::Sum, mapMembers(b, c, {}, zero))};
  return mapMembers(b, c, totals, [&](Scalar x, Elements all) {
    Scalar product = all[0] / nonzero(x, {}), zeros = all[1] - one(x, {});
    return select(zeros == 0, product,
                  select(zeros == 1, product * (all[2] - zero(x, {})), 0));
  });
}

static void differentiate(Derivatives &d, const Combination &c) {
  Writer &b = d.builder;
  Type wide = getWideType(c.result);
  Values weights = c.combiner == Combiner::Sum       ? Values(c.members.size())
                   : c.combiner == Combiner::Product ? weighFactors(b, c)
                                                     : weighExtremes(b, c);
  auto weigh = [&](Value weight, Value t) {
    if (!weight)
      return t;
    return map(b, {weight, t},
               [&](Elements x) { return x[0] * x[1].to(wide); });
  };
  if (d.mode == Derivatives::Forward) {
    Values terms;
    for (auto [member, weight] : llvm::zip_equal(c.members, weights))
      terms.push_back(convert(b, weigh(weight, d.getOrZero(member)), wide));
    d.add(c.result, c.combine(Combiner::Sum, terms));
  } else if (Value g = d.get(c.result)) {
    for (auto [position, member] : llvm::enumerate(c.members))
      d.add(member, weigh(weights[position], c.spread(g, position)));
  }
}

static LogicalResult differentiateReduce(Derivatives &d, ReduceOp op) {
  Writer &b = d.builder;
  for (auto [input, result] :
       llvm::zip_equal(op.getInputs(), op.getResults())) {
    if (!d.isActive(result) || !isFloat(result))
      continue;
    auto combine = [&](Combiner combiner, ArrayRef<Value> x) -> Value {
      return ReduceOp::create(b, combiner, x, op.getAxes()).getResult(0);
    };
    auto spread = [&](Value tensor, size_t) {
      return broadcast(b, tensor, input, op.getAxes());
    };
    differentiate(d, {op.getCombiner(), {input}, result, combine, spread});
  }
  return success();
}

/// Gives each element its row-major position.
static Value numberElements(Writer &b, Value tensor) {
  Sizes sizes = getSizes(b, tensor);
  Scalar count(b, b.getIndexAttr(1));
  for (OpFoldResult size : sizes)
    count = count * Scalar(b, size);
  std::optional<int64_t> known = getConstantIntValue(count.get());
  Type type = b.getIntegerType(known && llvm::isInt<32>(*known) ? 32 : 64);
  return reshape(b, pw::IotaOp::create(b, Sizes{count}, 0, type), sizes);
}

static LogicalResult differentiateScatter(Derivatives &d, ScatterOp op) {
  Writer &b = d.builder;
  Value dest = op.getDest(), updates = op.getUpdates(), result = op.getResult();
  auto scatter = [&](std::optional<Combiner> by, ArrayRef<Value> x) -> Value {
    return ScatterOp::create(b, x[0], op.getIndices(), op.getAxes(), x[1], by);
  };
  auto gather = [&](Value tensor) -> Value {
    return view::GatherOp::create(b, tensor, op.getIndices(), op.getAxes());
  };
  if (std::optional<Combiner> combiner = op.getCombiner()) {
    auto spread = [&](Value tensor, size_t member) {
      return member == 0 ? tensor : gather(tensor);
    };
    differentiate(d, {*combiner, {dest, updates}, result, scatter, spread});
  } else if (d.mode == Derivatives::Forward) {
    applyToTangents(d, op);
  } else {
    // Of the updates to one element, only the last is in the result.
    Value g = d.get(result), numbers = numberElements(b, updates);
    Value blank = full(b, getSizes(b, dest), getElementTypeOrSelf(numbers), 0);
    Value last = gather(scatter(std::nullopt, {blank, numbers}));
    d.add(dest, scatter(std::nullopt, {g, zerosLike(b, updates)}));
    d.add(updates, map(b, {numbers, last, gather(g)}, [](Elements x) {
            return select(x[0] == x[1], x[2], 0);
          }));
  }
  return success();
}

//===----------------------------------------------------------------------===//
// Contractions
//===----------------------------------------------------------------------===//

namespace {
/// An operand of a contraction, with a label on each axis. Axes that go
/// together have one label.
struct Factor {
  Value value;
  SmallVector<int64_t> labels;
};
} // namespace

/// An outer product sums nothing. As a map, it joins any kernel that reads it.
static Value multiplyOut(Writer &b, const Factor &x, const Factor &y,
                         ArrayRef<int64_t> wanted) {
  auto findAxis = [](const Factor &factor, int64_t label) {
    return llvm::find(factor.labels, label) - factor.labels.begin();
  };
  Sizes sizes = llvm::map_to_vector(wanted, [&](int64_t label) -> OpFoldResult {
    const Factor &owner = llvm::is_contained(x.labels, label) ? x : y;
    return getSize(b, owner.value, findAxis(owner, label));
  });
  auto spread = [&](const Factor &factor) -> Value {
    SmallVector<int64_t> order;
    Sizes own = sizes;
    for (auto [label, size] : llvm::zip_equal(wanted, own))
      if (llvm::is_contained(factor.labels, label))
        order.push_back(findAxis(factor, label));
      else
        size = b.getIndexAttr(1);
    return b.createOrFold<view::ExpandOp>(
        reshape(b, permute(b, factor.value, order), own), sizes);
  };
  Value left = spread(x);
  return map(b, {left, spread(y)}, [](Elements at) { return at[0] * at[1]; });
}

/// The contraction of `x` and `y` whose axes have the `wanted` labels.
static Value contract(Writer &b, const Factor &x, const Factor &y,
                      ArrayRef<int64_t> wanted, bool maySwap = true) {
  SmallVector<int64_t> batch[2], summed[2], labels, free;
  for (auto [axis, label] : llvm::enumerate(x.labels)) {
    const int64_t *other = llvm::find(y.labels, label);
    if (other == y.labels.end()) {
      free.push_back(label);
      continue;
    }
    bool isBatch = llvm::is_contained(wanted, label);
    (isBatch ? batch : summed)[0].push_back(axis);
    (isBatch ? batch : summed)[1].push_back(other - y.labels.begin());
    if (isBatch)
      labels.push_back(label);
  }
  if (summed[0].empty())
    return multiplyOut(b, x, y, wanted);
  // The operand that has the last axis goes last, which may spare a transpose.
  if (maySwap && !wanted.empty() && llvm::is_contained(free, wanted.back()))
    return contract(b, y, x, wanted, /*maySwap=*/false);
  labels.append(free);
  for (int64_t label : y.labels)
    if (!llvm::is_contained(x.labels, label))
      labels.push_back(label);
  Value product = ContractOp::create(b, x.value, y.value, batch[0], batch[1],
                                     summed[0], summed[1]);
  return permute(b, product, llvm::map_to_vector(wanted, [&](int64_t label) {
                   return llvm::find(labels, label) - labels.begin();
                 }));
}

static LogicalResult differentiateContract(Derivatives &d, ContractOp op) {
  Writer &b = d.builder;
  Value result = op.getResult();
  if (d.mode == Derivatives::Forward) {
    for (OpOperand &operand : op->getOpOperands()) {
      if (Value tangent = d.get(operand.get())) {
        Operation *term = b.clone(*op);
        term->setOperand(operand.getOperandNumber(), tangent);
        d.add(result, term->getResult(0));
      }
    }
    return success();
  }

  Factor lhs = {op.getLhs(), SmallVector<int64_t>(getRank(op.getLhs()))};
  Factor rhs = {op.getRhs(), SmallVector<int64_t>(getRank(op.getRhs()))};
  int64_t next = 0;
  for (auto [i, j] : llvm::zip_equal(op.getLhsBatch(), op.getRhsBatch()))
    lhs.labels[i] = rhs.labels[j] = next++;
  for (int64_t i : op.getLhsFree())
    lhs.labels[i] = next++;
  for (int64_t j : op.getRhsFree())
    rhs.labels[j] = next++;
  Factor g = {convert(b, d.get(result), getElementTypeOrSelf(lhs.value)),
              getOtherAxes(next, {})};
  for (auto [i, j] :
       llvm::zip_equal(op.getLhsContracted(), op.getRhsContracted()))
    lhs.labels[i] = rhs.labels[j] = next++;
  d.add(rhs.value, contract(b, g, lhs, rhs.labels));
  d.add(lhs.value, contract(b, g, rhs, lhs.labels));
  return success();
}

void registerAxisRules(DialectRegistry &registry) {
  registry.addExtension(+[](MLIRContext *context, AxisDialect *) {
    attach<ReduceOp, differentiateReduce>(*context);
    attach<ScatterOp, differentiateScatter>(*context);
    attach<ContractOp, differentiateContract>(*context);
  });
}

} // namespace frit::autodiff
