// Turns several passes over the keys into one.

#include "passes/analysis/Online.h"

#include "passes/analysis/SizeAnalysis.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"

#include <cmath>

using namespace mlir;

namespace frit {

static constexpr double kInfinity = std::numeric_limits<double>::infinity();

static bool isNarrow(Type type) { return type.isF16() || type.isBF16(); }

SmallVector<const Node *> OnlineReduction::getTerms() const {
  SmallVector<const Node *> terms;
  for (const Node *sum : sums)
    terms.push_back(sum->operands[0]);
  for (const Product &output : outputs)
    terms.push_back(output.own);
  return terms;
}

Type OnlineReduction::getNarrowType() const {
  Type type = outputs.front().shared->type;
  for (const Product &product : llvm::concat<const Product>(scores, outputs))
    if (product.shared->type != type)
      return {};
  return isNarrow(type) ? type : Type();
}

bool OnlineReduction::isWeighted(const Node *reduction) const {
  return llvm::is_contained(Formula::collect(reduction), weight);
}

const Node *OnlineReduction::guard(Formula &formula, const Node *value) {
  return formula.select(formula.equals(value, -kInfinity),
                        formula.getFloat(0, value->type), value);
}

bool hasNestedReductions(const Formula &formula) {
  if (formula.time)
    return false;
  return llvm::any_of(formula.getReductions(), [&](const Node *node) {
    return llvm::any_of(node->ranges, [&](IndexExpr range) {
      return formula.getLevel(range) == Formula::Level::InRow;
    });
  });
}

namespace {
class Matcher {
public:
  explicit Matcher(Formula &formula)
      : formula(formula), f32(Float32Type::get(formula.getContext())) {}

  LogicalResult match();

  OnlineReduction online;
  std::string refusal;

private:
  /// Takes the sum of terms without their shared factors to the whole.
  using Finish = std::function<const Node *(const Node *)>;

  LogicalResult refuse(StringRef reason) {
    refusal = reason;
    return failure();
  }
  bool isKeyed(const Node *node) const {
    return node->dependsOnAny(online.keys);
  }
  /// Whether `node` is known only after a pass over the keys.
  bool isLate(const Node *node) const;

  const Node *getWide(const Node *node);
  const Node *widen(const Node *node);
  LogicalResult addScore(const Node *node);
  const Node *addRowMax(const Node *node);
  const Node *addSum(const Node *term);
  const Node *addOutput(const Node *node);
  const Node *takeWeight(const Node *node, Finish &finish);
  const Node *takeFactors(const Node *term, Finish &finish);
  void findQuery();

  Formula &formula;
  Type f32;
  /// The operand of the maximum, and the maximum itself.
  const Node *logit = nullptr, *maximum = nullptr;
  /// Each node that depends on a reduction, without the roundings on its way.
  DenseMap<const Node *, const Node *> wide;
};
} // namespace

bool Matcher::isLate(const Node *node) const {
  return llvm::any_of(Formula::collect(node), [&](const Node *input) {
    return input->isReduction() && !isKeyed(input);
  });
}

//===----------------------------------------------------------------------===//
// Between the products, all is in f32
//===----------------------------------------------------------------------===//

const Node *Matcher::getWide(const Node *node) {
  if (const Node *known = wide.lookup(node))
    return known;
  if (!isNarrow(node->type))
    return node;
  if (std::optional<double> constant = node->getFloat())
    return formula.getFloat(*constant, f32);
  return formula.apply<arith::ExtFOp>(node->loc, f32, node);
}

/// A sum with a product as one multiply-add, where the target has that.
static Node fuseMultiplyAdd(Node sum) {
  for (unsigned k : {1, 0}) {
    const Node *product = sum.operands[k];
    if (!product->is<arith::MulFOp>())
      continue;
    MLIRContext *context = sum.type.getContext();
    sum.operands = {product->operands[0], product->operands[1],
                    sum.operands[1 - k]};
    sum.name = OperationName(math::FmaOp::getOperationName(), context);
    NamedAttribute flags = {
        "fastmath",
        arith::FastMathFlagsAttr::get(context, arith::FastMathFlags::reassoc)};
    sum.attributes = DictionaryAttr::get(context, flags);
    break;
  }
  return sum;
}

const Node *Matcher::widen(const Node *node) {
  Node copy = *node;
  for (const Node *&operand : copy.operands)
    operand = getWide(operand);
  if (isNarrow(node->type))
    copy.resultTypes = {copy.type = f32};
  if (node->is<arith::ExtFOp>() || node->is<arith::TruncFOp>())
    if (copy.operands[0]->type == copy.type)
      return copy.operands[0];
  if (node->is<arith::BitcastOp>()) {
    Type type = node->operands[0]->type;
    if (isNarrow(type))
      copy.operands = {
          formula.apply<arith::TruncFOp>(node->loc, type, copy.operands[0])};
    copy.resultTypes = {copy.type = node->type};
    return getWide(formula.add(copy));
  }
  if (isNarrow(node->type) && (node->name->getDialectNamespace() == "math" ||
                               node->is<arith::DivFOp>())) {
    NamedAttrList attributes(node->attributes);
    attributes.set("fastmath",
                   arith::FastMathFlagsAttr::get(f32.getContext(),
                                                 arith::FastMathFlags::afn));
    copy.attributes = attributes.getDictionary(f32.getContext());
  }
  if (node->is<arith::AddFOp>() && isKeyed(node))
    copy = fuseMultiplyAdd(copy);
  return formula.add(copy);
}

//===----------------------------------------------------------------------===//
// Factors that leave a sum
//===----------------------------------------------------------------------===//

/// The weight, if `node` is exp(x - shift) for a shift that all keys share.
const Node *Matcher::takeWeight(const Node *node, Finish &finish) {
  if (!node->is<math::ExpOp>() || !maximum)
    return nullptr;
  SmallVector<const Node *> shifts;
  const Node *x = node->operands[0];
  for (; x != logit && x->is<arith::SubFOp>() && !isKeyed(x->operands[1]);
       x = x->operands[0])
    shifts.push_back(x->operands[1]);
  if (x != logit)
    return nullptr;
  const Node *exponent = OnlineReduction::guard(formula, maximum);
  for (const Node *shift : llvm::reverse(shifts))
    exponent = formula.apply<arith::SubFOp>(node->loc, f32, {exponent, shift});
  const Node *factor = formula.withOperand(node, 0, exponent);
  finish = [this, factor](const Node *sum) {
    return formula.apply<arith::MulFOp>(factor->loc, f32, {sum, factor});
  };
  return online.weight;
}

/// The operand in which `node` is linear, and that leads on to a weight.
static std::optional<unsigned>
findLinearOperand(const Node *node, function_ref<bool(const Node *)> leadsOn) {
  if (node->is<arith::MulFOp>())
    return leadsOn(node->operands[1]);
  if (node->is<arith::DivFOp>() || node->is<arith::NegFOp>())
    return 0;
  if (node->is<arith::SelectOp>())
    for (unsigned zero : {1, 2})
      if (node->operands[zero]->getFloat() == 0)
        return 3 - zero;
  return std::nullopt;
}

/// What is left of `term` when its late factors have gone into `finish`; null
/// if they cannot.
const Node *Matcher::takeFactors(const Node *term, Finish &finish) {
  auto isStuck = [&](const Node *node) {
    return isLate(node) && isKeyed(node);
  };
  auto then = [&](Finish next) {
    finish = [=, first = finish](const Node *sum) {
      return next(first ? first(sum) : sum);
    };
  };
  SmallVector<std::pair<const Node *, unsigned>> path;
  const Node *left = nullptr;
  for (const Node *node = term; !left;) {
    if (!isLate(node)) {
      left = node;
    } else if (!isKeyed(node)) {
      left = formula.getFloat(1, f32);
      then([this, node](const Node *sum) {
        return formula.apply<arith::MulFOp>(node->loc, f32, {sum, node});
      });
    } else if (!(left = takeWeight(node, finish))) {
      std::optional<unsigned> linear = findLinearOperand(node, isStuck);
      if (!linear || llvm::count_if(node->operands, isStuck) >
                         isStuck(node->operands[*linear]))
        return nullptr;
      path.emplace_back(node, *linear);
      node = node->operands[*linear];
    }
  }

  for (auto [node, linear] : llvm::reverse(path)) {
    auto apply = [this, node, linear](const Node *value) {
      return formula.withOperand(node, linear, value);
    };
    if (isLate(apply(left))) {
      then(apply);
      continue;
    }
    left = apply(left);
    // If no key is chosen the sum is 0, even where a shared factor is NaN.
    if (node->is<arith::SelectOp>() && finish) {
      const Node *chosen = addSum(apply(formula.getFloat(1, f32)));
      then([this, chosen](const Node *sum) {
        return formula.select(formula.equals(chosen, 0),
                              formula.getFloat(0, f32), sum);
      });
    }
  }
  // The sum is 0 too if there are no keys at all.
  if (const Node *any =
          formula.getMask(formula.getAlgebra().countPoints(online.keys) - 1))
    then([this, any](const Node *sum) {
      return formula.select(any, sum, formula.getFloat(0, f32));
    });
  return left;
}

//===----------------------------------------------------------------------===//
// The reductions
//===----------------------------------------------------------------------===//

/// Takes a positive constant factor out of `x`, also from under a mask.
static const Node *takeScale(Formula &formula, const Node *x, double &scale) {
  SmallVector<std::pair<const Node *, unsigned>> masks;
  while (x->is<arith::SelectOp>()) {
    unsigned kept = x->operands[2]->getFloat() == -kInfinity ? 1 : 2;
    if (x->operands[3 - kept]->getFloat() != -kInfinity)
      break;
    masks.emplace_back(x, kept);
    x = x->operands[kept];
  }
  double factor = x->is<arith::MulFOp>() || x->is<arith::DivFOp>()
                      ? x->operands[1]->getFloat().value_or(0)
                      : 0;
  constexpr double kLargest = 0x1p20;
  if (factor > 1 / kLargest && factor < kLargest) {
    scale = x->is<arith::MulFOp>() ? factor : 1 / factor;
    x = x->operands[0];
  }
  for (auto [mask, kept] : llvm::reverse(masks))
    x = formula.withOperand(mask, kept, x);
  return x;
}

const Node *Matcher::addRowMax(const Node *node) {
  logit = getWide(node->operands[0]);
  if (maximum || isLate(logit))
    return nullptr;
  online.rowMax =
      formula.withOperand(node, 0, takeScale(formula, logit, online.scale));
  Ranges all = formula.rows;
  all.append(online.keys);
  online.weight = formula.add(
      {.kind = Node::State, .type = f32, .exprs = llvm::to_vector<2>(all)});
  return maximum = formula.apply<arith::MulFOp>(
             node->loc, f32,
             {online.rowMax, formula.getFloat(online.scale, f32)});
}

const Node *Matcher::addSum(const Node *term) {
  Finish finish;
  if (!(term = takeFactors(term, finish)))
    return nullptr;
  const Node *sum = formula.add({.kind = Node::Reduce,
                                 .type = f32,
                                 .operands = {term},
                                 .exprs = llvm::to_vector<2>(online.keys)});
  if (!llvm::is_contained(online.sums, sum))
    online.sums.push_back(sum);
  return finish ? finish(sum) : sum;
}

const Node *Matcher::addOutput(const Node *node) {
  unsigned own = wide.contains(node->operands[1]);
  const Node *shared = node->operands[1 - own];
  Ranges columns = llvm::filter_to_vector<4>(node->ranges, [&](IndexExpr r) {
    return !llvm::is_contained(formula.rows, r);
  });
  llvm::sort(columns,
             [](IndexExpr a, IndexExpr b) { return a.getAge() < b.getAge(); });
  if (wide.contains(shared) || columns.empty() ||
      node->operands[own]->dependsOnAny(columns) ||
      (!online.outputs.empty() && columns != online.columns))
    return nullptr;
  Finish finish;
  const Node *term = takeFactors(getWide(node->operands[own]), finish);
  if (!term)
    return nullptr;
  online.columns = columns;
  const Node *output = formula.withOperand(node, own, term);
  online.outputs.push_back({output, term, shared});
  return finish ? finish(output) : output;
}

LogicalResult Matcher::addScore(const Node *node) {
  const Node *own = node->operands[0], *shared = node->operands[1];
  if (isKeyed(own))
    std::swap(own, shared);
  if (isKeyed(own) || wide.contains(own) || wide.contains(shared))
    return refuse("one contraction would be a factor of each score");
  online.scores.push_back({node, own, shared});
  return success();
}

/// Takes the longest row range that leaves the shared factors as they are.
void Matcher::findQuery() {
  for (IndexExpr range : formula.rows) {
    auto varies = [&](const OnlineReduction::Product &product) {
      return product.shared->dependsOn(range);
    };
    if (llvm::none_of(online.scores, varies) &&
        llvm::none_of(online.outputs, varies) &&
        (!online.query ||
         estimate(getExtent(range)) >= estimate(getExtent(online.query))))
      online.query = range;
  }
  online.batch = formula.rows;
  llvm::erase(online.batch, online.query);
  IndexAlgebra &algebra = formula.getAlgebra();
  if (!online.query)
    online.query = algebra.makeDistinctRange(algebra.getConstant(1));
}

LogicalResult Matcher::match() {
  SmallVector<const Node *> reductions = formula.getReductions();
  if (formula.time || reductions.empty())
    return refuse("one reduction would run inside another");
  online.keys.assign(ArrayRef(reductions.back()->exprs));

  // What the stores are to use in place of each reduction.
  DenseMap<const Node *, const Node *> results;
  for (const Node *node : formula.getNodes()) {
    if (!node->isReduction()) {
      if (llvm::none_of(node->inputs,
                        [&](auto *n) { return wide.contains(n); }))
        continue;
      if (node->kind != Node::Scalar)
        return refuse("an index would come from a nested reduction");
      const Node *widened = widen(node);
      wide[node] = widened;
      continue;
    }
    if (!node->type.isF32())
      return refuse("nested reductions must accumulate in f32");
    const Node *result = nullptr;
    if (ArrayRef(node->exprs) != ArrayRef(online.keys)) {
      if (node->kind != Node::Contract || !isKeyed(node) || node->exprs.empty())
        return refuse("one reduction would run inside another");
      if (failed(addScore(node)))
        return failure();
      result = node;
    } else if (node->kind == Node::Contract) {
      result = addOutput(node);
    } else if (node->combiner == Combiner::Sum) {
      result = addSum(getWide(node->operands[0]));
    } else if (node->combiner == Combiner::Max) {
      result = addRowMax(node);
    }
    if (!result)
      return refuse("its reductions would need more than one pass");
    results[node] = wide[node] = result;
  }

  if (online.scores.empty() || online.outputs.empty())
    return refuse("one reduction would run inside another");
  for (const Node *node : reductions)
    if ((node->kind == Node::Reduce || isKeyed(node)) &&
        node->dependsOnAny(online.columns))
      return refuse("its scores would be computed more than once");
  for (Store store : formula.stores) {
    if (!store.ranges.empty() && store.ranges != online.columns)
      return refuse("its scores would be stored");
    store.value = formula.replace(store.value, results);
    online.stores.push_back(store);
  }
  findQuery();
  return success();
}

std::optional<OnlineReduction> matchOnline(Formula &formula,
                                           std::string &refusal) {
  Matcher matcher(formula);
  if (succeeded(matcher.match()))
    return matcher.online;
  refusal = matcher.refusal;
  return std::nullopt;
}

} // namespace frit
