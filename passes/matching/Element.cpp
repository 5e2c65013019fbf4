// Follows an element to the op that computes it.

#include "passes/matching/Element.h"

#include "dialects/axis/AxisOps.h"
#include "dialects/pw/PwOps.h"
#include "passes/analysis/IgnoringData.h"
#include "passes/analysis/SizeAnalysis.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace frit::matching {

IndexExpr countPositions(IndexExpr coordinate) {
  return coordinate.getAtom() ? getExtent(coordinate) : coordinate + 1;
}

Element Element::of(Value tensor, SizeAnalysis &sizes) {
  Element element = {tensor, {}, &sizes};
  for (IndexExpr extent : sizes.getShape(tensor)) {
    if (extent == 0)
      return {};
    element.index.push_back(sizes.getAlgebra().makeRange(extent));
  }
  return element;
}

Element Element::step() const {
  if (!value)
    return {};
  if (auto argument = dyn_cast<BlockArgument>(value)) {
    auto map = dyn_cast<pw::MapOp>(argument.getOwner()->getParentOp());
    return map ? Element{map.getInputs()[argument.getArgNumber()], index, sizes}
               : Element();
  }
  Operation *op = value.getDefiningOp();
  if (auto map = dyn_cast<pw::MapOp>(op))
    return {map.getYieldedValues()[cast<OpResult>(value).getResultNumber()],
            index, sizes};
  if (isa<arith::ExtFOp, arith::TruncFOp>(op))
    return {op->getOperand(0), index, sizes};

  // The indices of a long chain of reshapes grow, and match nothing.
  constexpr int64_t kLongestIndex = 32;
  auto view = dyn_cast<ViewOpInterface>(op);
  if (!view || llvm::any_of(index, [](IndexExpr coordinate) {
        return coordinate.getSize() > kLongestIndex;
      }))
    return {};
  IgnoringData context(*sizes);
  SmallVector<ViewRead> reads = view.mapIndex(index, context);
  if (context.hasIgnored || reads.size() != 1)
    return {};
  return {reads.front().source, reads.front().index, sizes};
}

Element Element::resolve() const {
  Element last = *this;
  while (Element next = last.step())
    last = std::move(next);
  return last;
}

Element Element::getOperand(unsigned number) const {
  Element at = resolve();
  at.value = at.value.getDefiningOp()->getOperand(number);
  return at;
}

Element Element::reduced(Combiner combiner, IndexExpr position) const {
  auto reduce = get<axis::ReduceOp>();
  if (!reduce || reduce.getCombiner() != combiner ||
      reduce.getAxes().size() != 1)
    return {};
  Element at = resolve();
  int64_t axis = reduce.getAxes().front();
  at.value = reduce.getInputs()[cast<OpResult>(at.value).getResultNumber()];
  if (sizes->getShape(at.value)[axis] != countPositions(position) ||
      llvm::any_of(at.index, [&](IndexExpr coordinate) {
        return position.getAtom() && coordinate.dependsOn(position);
      }))
    return {};
  at.index.insert(at.index.begin() + axis, position);
  return at;
}

static std::optional<APFloat> getFloat(const Element &element) {
  APFloat number(0.0);
  if (element &&
      matchPattern(element.resolve().value, m_ConstantFloat(&number)))
    return number;
  return std::nullopt;
}

std::optional<double> Element::getConstant() const {
  std::optional<APFloat> number = getFloat(*this);
  return number ? std::optional(number->convertToDouble()) : std::nullopt;
}

bool Element::is(double number) const {
  std::optional<APFloat> found = getFloat(*this);
  return found && found->isExactlyValue(number);
}

bool Element::is(const Element &other, int depth) const {
  if (!value || !other)
    return false;
  Element a = resolve(), b = other.resolve();
  bool isTensor = isa<TensorType>(a.value.getType());
  if (a.value == b.value &&
      (a.index == b.index ||
       (!isTensor && !isa<pw::MapOp>(a.value.getParentBlock()->getParentOp()))))
    return true;

  // A formula that is written twice is short.
  constexpr int kDeepest = 6;
  Operation *x = a.value.getDefiningOp(), *y = b.value.getDefiningOp();
  if (isTensor || depth == kDeepest || !x || !y || x->getNumResults() != 1 ||
      x->getName() != y->getName() || !isPure(x) || x->getNumRegions() != 0 ||
      x->getAttrDictionary() != y->getAttrDictionary() ||
      x->getNumOperands() != y->getNumOperands() ||
      llvm::any_of(x->getOperandTypes(), llvm::IsaPred<TensorType>) ||
      a.value.getType() != b.value.getType())
    return false;
  return llvm::all_of(llvm::seq(x->getNumOperands()), [&](unsigned number) {
    return a.getOperand(number).is(b.getOperand(number), depth + 1);
  });
}

} // namespace frit::matching
