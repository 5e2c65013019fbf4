// Finds the operands of patterns, and arranges them.

#include "passes/raise/Match.h"

#include "dialects/axis/AxisOps.h"
#include "dialects/common/Scalars.h"
#include "dialects/pw/PwOps.h"
#include "passes/analysis/SizeAnalysis.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace frit::raising {

using matching::countPositions;

bool holdsFp8(Value value) { return isFp8(getElementTypeOrSelf(value)); }

bool variesWith(const Element &element, IndexExpr label) {
  return label != 0 && llvm::is_contained(element.index, label);
}

/// Whether the element is of a tensor, each axis of which has a label or the
/// extent 1.
static bool isPlain(const Element &element, ArrayRef<IndexExpr> labels) {
  if (!isa<TensorType>(element.value.getType()))
    return false;
  for (auto [coordinate, extent] :
       llvm::zip_equal(element.index, element.sizes->getShape(element.value)))
    if (coordinate == 0 ? extent != 1
                        : !llvm::is_contained(labels, coordinate) ||
                              llvm::count(element.index, coordinate) > 1 ||
                              extent != countPositions(coordinate))
      return false;
  return true;
}

static Element find(Element element, ArrayRef<IndexExpr> labels, bool whole,
                    bool mayWiden) {
  Element found;
  for (; element; element = element.step()) {
    if (element.value.getDefiningOp<arith::TruncFOp>() ||
        (!mayWiden && element.value.getDefiningOp<arith::ExtFOp>()))
      break;
    if (isPlain(element, labels) && !holdsFp8(element.value) &&
        (!whole || llvm::all_of(labels, [&](IndexExpr label) {
          return label == 0 || variesWith(element, label);
        })))
      found = element;
  }
  return found;
}

Element findOperand(Element element, ArrayRef<IndexExpr> labels) {
  return find(std::move(element), labels, /*whole=*/false, /*mayWiden=*/true);
}

Element findWhole(Element element, ArrayRef<IndexExpr> labels) {
  return find(std::move(element), labels, /*whole=*/true, /*mayWiden=*/true);
}

Element findFactor(Element element, ArrayRef<IndexExpr> labels) {
  return find(std::move(element), labels, /*whole=*/true, /*mayWiden=*/false);
}

IndexExpr evaluate(const Element &integer, int depth) {
  constexpr int kDeepest = 4;
  // Narrower integers would wrap at ordinary lengths.
  Type type = integer ? getElementTypeOrSelf(integer.value) : nullptr;
  if (depth == kDeepest || !type || !(type.isInteger(32) || type.isInteger(64)))
    return {};
  Element at = integer.resolve();
  if (auto iota = at.get<pw::IotaOp>())
    return at.index[iota.getAxis()];
  if (std::optional<int64_t> constant = getConstantIntValue(at.value))
    return at.sizes->getAlgebra().getConstant(*constant);
  if (auto cast = at.get<arith::IndexCastOp>())
    return at.sizes->lookUpSize(cast.getIn());
  bool adds = at.get<arith::AddIOp>();
  auto operand = [&](unsigned side) {
    return evaluate(adds ? at.operand<arith::AddIOp>(side)
                         : at.operand<arith::SubIOp>(side),
                    depth + 1);
  };
  IndexExpr a = operand(0), b = operand(1);
  return !a || !b ? IndexExpr() : adds ? a + b : a - b;
}

bool isCount(const Element &element, IndexExpr count) {
  if (std::optional<int64_t> known = count.getConstant())
    if (element.is(double(*known)))
      return true;
  return evaluate(element.operand<arith::SIToFPOp>()) == count;
}

std::optional<Scale> matchScale(const Element &element) {
  if (!element)
    return std::nullopt;
  Value value = element.resolve().value;
  if (std::optional<double> number = element.getConstant()) {
    if (!std::isfinite(*number))
      return std::nullopt;
    return Scale{Builder(value.getContext()).getF64FloatAttr(*number), nullptr};
  }
  if (isa<FloatType>(value.getType()) && !holdsFp8(value) &&
      !isa<pw::MapOp>(value.getParentBlock()->getParentOp()))
    return Scale{nullptr, value};
  return std::nullopt;
}

Product matchProduct(const Element &element, IndexExpr summed) {
  auto op = element.get<axis::ContractOp>();
  if (!op || op.getLhsContracted().size() != 1)
    return {};
  Element at = element.resolve();
  IndexExpr extent = at.sizes->getShape(op.getLhs())[op.getLhsContracted()[0]];
  if (extent == 0 || (summed && countPositions(summed) != extent))
    return {};
  if (!summed)
    summed = at.sizes->getAlgebra().makeRange(extent);

  Element lhs = {op.getLhs(), Index(support::getRank(op.getLhs()), summed),
                 at.sizes};
  Element rhs = {op.getRhs(), Index(support::getRank(op.getRhs()), summed),
                 at.sizes};
  const IndexExpr *next = at.index.begin();
  for (auto [i, j] : llvm::zip_equal(op.getLhsBatch(), op.getRhsBatch()))
    lhs.index[i] = rhs.index[j] = *next++;
  for (int64_t i : op.getLhsFree())
    lhs.index[i] = *next++;
  for (int64_t j : op.getRhsFree())
    rhs.index[j] = *next++;
  return {lhs, rhs, summed};
}

Sizes Arranger::getSizes(ArrayRef<IndexExpr> labels) {
  return llvm::map_to_vector(
      labels, [&](IndexExpr label) { return sizes.lookup_or(label, 1); });
}

Value Arranger::operator()(const Element &operand, ArrayRef<IndexExpr> labels) {
  if (!operand)
    return nullptr;
  // Axes of extent 1 stay where they are.
  auto order = llvm::to_vector(llvm::seq<int64_t>(operand.index.size()));
  int64_t *place = order.begin();
  for (IndexExpr label : labels) {
    if (!variesWith(operand, label))
      continue;
    while (operand.index[place - order.begin()] == 0)
      ++place;
    *place++ = llvm::find(operand.index, label) - operand.index.begin();
  }
  Tensor tensor = e(operand.value).permute(order);
  for (auto [axis, from] : llvm::enumerate(order))
    if (operand.index[from] != 0)
      sizes.insert_or_assign(operand.index[from], tensor.size(axis));
  Sizes wanted = getSizes(labels);
  for (auto [size, label] : llvm::zip_equal(wanted, labels))
    if (!variesWith(operand, label))
      size = 1;
  return tensor.reshape(wanted);
}

Value Arranger::broadcast(const Element &operand, ArrayRef<IndexExpr> labels) {
  return (*this)(operand, labels.drop_until([&](IndexExpr label) {
    return variesWith(operand, label);
  }));
}

} // namespace frit::raising
