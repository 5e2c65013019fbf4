// Replaces a sum over the keys of an attention by one over its features.
//
// A softmax's gradient has a term for each row, which needs a pass over the
// scores before any other product can start. But O = P · V is at hand:
//
//   Σₖ dP[q, k] · P[q, k] = Σₖ Σₙ dO[q, n] · V[k, n] · P[q, k]
//                         = Σₙ dO[q, n] · O[q, n]
//
// Then the online rule applies, and no score is stored. `--vjp` writes the
// short form itself; this pass serves gradients that were derived elsewhere.

#include "passes/restructure/Passes.h"

#include "dialects/builder/Factor.h"
#include "dialects/common/Tf32.h"
#include "dialects/common/Verify.h"
#include "dialects/pw/PwOps.h"
#include "passes/fusion/Plan.h"
#include "passes/matching/Softmax.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace frit::builder;
using frit::axis::ContractOp;
using frit::matching::Element;

namespace frit {

#define GEN_PASS_DEF_SHORTENSUMSPASS
#include "passes/restructure/Passes.h.inc"

static bool dependsOn(const Element &x, IndexExpr range) {
  return llvm::any_of(x.resolve().index,
                      [&](IndexExpr at) { return at.dependsOn(range); });
}

/// The width of the narrowest type that `x` is rounded to on its way.
static unsigned countBits(Element x) {
  unsigned bits = UINT_MAX;
  for (; x; x = x.step())
    bits =
        std::min(bits, getElementTypeOrSelf(x.value).getIntOrFloatBitWidth());
  return bits;
}

/// The index of a tensor whose axes have `labels`, from that of each label.
static Index pick(const Labels &labels, ArrayRef<IndexExpr> index) {
  return llvm::map_to_vector<4>(labels, [&](int64_t l) { return index[l]; });
}

namespace {
/// The factors of contractions, by what computes them or their dividends.
using Products = DenseMap<Value, SmallVector<OpOperand *, 2>>;

class ShortSum {
public:
  ShortSum(axis::ReduceOp sum, SizeAnalysis &sizes)
      : sum(sum), sizes(sizes), axis(sum.getAxes()[0]) {}

  bool match(const Products &products);
  void rewrite();

private:
  bool matchTerms();
  bool matchOutput(OpOperand &use);
  Index locateWeights(Value tensor, bool isQuotient);
  Element findTensor(Element x);

  axis::ReduceOp sum;
  SizeAnalysis &sizes;
  int64_t axis;
  IndexExpr key, feature;
  /// The index of the terms, with the feature in the place of the key.
  Index ranges;
  Element dP, weight, dO, v, o;
  /// The factors that all keys of a row share.
  SmallVector<Element, 2> scales;
};
} // namespace

/// The nearest tensor that has `x`, and whose axes each run along one range.
Element ShortSum::findTensor(Element x) {
  auto isPlain = [&](IndexExpr at, IndexExpr extent) {
    return extent == 1 ||
           (at != 0 && llvm::is_contained(ranges, at) &&
            llvm::count(x.index, at) == 1 && getExtent(at) == extent);
  };
  while (x && !(isa<TensorType>(x.value.getType()) &&
                llvm::all_of_zip(x.index, sizes.getShape(x.value), isPlain)))
    x = x.step();
  return x;
}

bool ShortSum::matchTerms() {
  constexpr size_t kMostFactors = 8;
  Element term = Element::of(sum.getInputs()[0], sizes);
  if (!term || term.index[axis] == 0)
    return false;
  key = term.index[axis];
  SmallVector<Element> factors = {term}, keyed;
  for (size_t i = 0; i < factors.size(); ++i) {
    Element x = factors[i];
    if (!dependsOn(x, key))
      scales.push_back(x);
    else if (x.get<arith::MulFOp>() && factors.size() < kMostFactors)
      factors.append(
          {x.operand<arith::MulFOp>(0), x.operand<arith::MulFOp>(1)});
    else
      keyed.push_back(x);
  }
  if (keyed.size() != 2)
    return false;
  bool isSecond = !keyed[0].get<ContractOp>();
  dP = keyed[isSecond];
  weight = keyed[!isSecond];
  auto product = dP.get<ContractOp>();
  if (!product || product.getLhsContracted().size() != 1)
    return false;

  IndexExpr depth =
      sizes.getShape(product.getLhs())[product.getLhsContracted()[0]];
  if (depth.getInterval().high <= 1)
    return false;
  ranges = term.index;
  feature = ranges[axis] = sizes.getAlgebra().makeRange(depth);
  Index index = dP.resolve().index;
  index.push_back(feature);
  auto [lhs, rhs] = labelOperands(product);
  dO = {product.getLhs(), pick(lhs, index), &sizes};
  v = {product.getRhs(), pick(rhs, index), &sizes};
  if (dependsOn(dO, key))
    std::swap(dO, v);
  dO = findTensor(dO);
  return bool(dO);
}

/// The index at which `tensor` has the weight, or that divided by something.
Index ShortSum::locateWeights(Value tensor, bool isQuotient) {
  Element any = Element::of(tensor, sizes);
  Element source = (isQuotient ? matchQuotient(any).first : any).resolve();
  Element known = weight.resolve();
  if (source.value != known.value)
    return {};
  for (IndexExpr &at : any.index) {
    size_t position = llvm::find(source.index, at) - source.index.begin();
    if (at != 0 && position >= known.index.size())
      return {};
    at = at == 0 ? at : known.index[position];
  }
  return any.index;
}

/// Whether `use` is the P of a product that gives O.
bool ShortSum::matchOutput(OpOperand &use) {
  auto pv = cast<ContractOp>(use.getOwner());
  Element p = {use.get(), locateWeights(use.get(), false), &sizes}, total;
  if (p.index.empty()) {
    p.index = locateWeights(use.get(), true);
    if (p.index.empty())
      return false;
    auto [dividend, divisor] = matchQuotient(p);
    // Such a divisor is a positive number wherever O is a number.
    if (!dividend.is(weight) || !weight.get<math::ExpOp>() ||
        !divisor.reduced(Combiner::Sum, key).is(weight) ||
        !(total = findTensor(divisor)))
      return false;
  } else if (!p.is(weight)) {
    return false;
  }

  std::array<Labels, 2> labels = labelOperands(pv);
  unsigned own = use.getOperandNumber();
  Value values = pv->getOperand(1 - own);
  Index index(getTensorType(pv).getRank() + 1);
  for (auto [label, extent] :
       llvm::zip_equal(labels[1 - own], sizes.getShape(values)))
    index[label] = extent == 1 ? extent - 1 : feature;
  for (auto [label, at] : llvm::zip_equal(labels[own], p.index))
    index[label] = at;
  size_t summed =
      llvm::find(labels[own], index.size() - 1) - labels[own].begin();
  if (index.back() != key ||
      sizes.getShape(p.value)[summed] != getExtent(key) ||
      !v.is({values, pick(labels[1 - own], index), &sizes}))
    return false;
  index.pop_back();
  o = findTensor({pv, index, &sizes});
  // O must be no coarser than dP.
  if (!o || std::min(countBits(o), countBits(p)) < countBits(dP) ||
      (allowsTf32(pv) && !allowsTf32(dP.get<ContractOp>())))
    return false;
  if (total)
    scales.push_back(total);
  return true;
}

bool ShortSum::match(const Products &products) {
  if (!matchTerms())
    return false;
  for (Element &scale : scales)
    if (!(scale = findTensor(scale)))
      return false;
  return llvm::any_of(
      products.lookup(weight.resolve().value), [&](OpOperand *use) {
        return use->getOwner()->isBeforeInBlock(sum) && matchOutput(*use);
      });
}

void ShortSum::rewrite() {
  Expansion e(sum.getLoc(), sum);
  Type wide = getAccumulatorType(getElementTypeOrSelf(sum.getResult(0)));
  auto read = [&](const Element &x) {
    Tensor tensor = e(x.value);
    Sizes shape;
    Labels labels;
    for (auto [at, size] : llvm::zip_equal(x.index, tensor.getShape())) {
      if (at == 0)
        continue;
      shape.push_back(size);
      labels.push_back(llvm::find(ranges, at) - ranges.begin());
    }
    return Factor{tensor.reshape(shape), labels};
  };
  Factor gradient = read(dO);
  Sizes shape = withExtent(e(sum.getInputs()[0]).getShape(), axis,
                           gradient.tensor.size(gradient.find(axis)));
  auto all = llvm::to_vector(llvm::seq(std::ssize(shape)));
  Tensor total = sumOut(gradient.spread(all, shape).to(wide) *
                            read(o).spread(all, shape).to(wide),
                        axis);
  llvm::erase(all, axis);
  for (const Element &scale : scales)
    total = total * read(scale).spread(all, withoutAxis(shape, axis)).to(wide);
  Value old = sum.getResult(0);
  old.replaceAllUsesWith(
      total.to(getElementTypeOrSelf(old)).get(old.getType()));
}

static bool sumsProducts(axis::ReduceOp op) {
  auto map = op.getInputs()[0].getDefiningOp<pw::MapOp>();
  return op.getCombiner() == Combiner::Sum && op.getAxes().size() == 1 &&
         op.getNumResults() == 1 && map && !llvm::all_equal(map.getInputs()) &&
         !map.getBody()->getOps<arith::MulFOp>().empty();
}

static Products listProducts(func::FuncOp function, SizeAnalysis &sizes) {
  Products products;
  for (auto pv : function.getOps<ContractOp>()) {
    if (pv.getLhsContracted().size() != 1)
      continue;
    for (OpOperand &use : pv->getOpOperands()) {
      Element factor = Element::of(use.get(), sizes);
      for (const Element &source : {factor, matchQuotient(factor).first})
        if (source)
          products[source.resolve().value].push_back(&use);
    }
  }
  return products;
}

namespace {
struct ShortenSumsPass : impl::ShortenSumsPassBase<ShortenSumsPass> {
  using Base::Base;

  void runOnOperation() override {
    func::FuncOp function = getOperation();
    auto sums =
        llvm::filter_to_vector(function.getOps<axis::ReduceOp>(), sumsProducts);
    if (!function.getBody().hasOneBlock() || sums.empty() ||
        function.getOps<ContractOp>().empty())
      return markAllAnalysesPreserved();
    std::unique_ptr<SizeAnalysis> sizes = SizeAnalysis::run(function);
    if (!sizes)
      return signalPassFailure();
    Products products = listProducts(function, *sizes);
    std::vector<ShortSum> found;
    for (axis::ReduceOp sum : sums) {
      if (ShortSum shorter(sum, *sizes); shorter.match(products)) {
        found.push_back(std::move(shorter));
        if (remarks)
          emitRemark(sum.getLoc(),
                     "took this sum from the result of an earlier product");
      }
    }
    for (ShortSum &shorter : llvm::reverse(found))
      shorter.rewrite();
    if (!found.empty() && failed(eraseDeadOpsButTheirChecks(function)))
      signalPassFailure();
  }
};
} // namespace

} // namespace frit
