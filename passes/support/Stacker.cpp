// Gives each op of a step one more axis, for the steps.

#include "passes/support/Stacker.h"

#include "dialects/common/Tf32.h"
#include "dialects/common/Verify.h"
#include "dialects/pw/PwOps.h"
#include "dialects/view/ViewOps.h"
#include "passes/support/Dataflow.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;
using namespace frit::axis;
using namespace frit::builder;

namespace frit::support {

bool Stacker::canEmit(Operation *op) {
  if (isa<pw::MapOp>(op))
    return !pw::holdsChecks(op);
  auto tensors = llvm::count_if(getValuesRead(op), isTensor);
  if (isa<view::NarrowOp>(op))
    return tensors == 1;
  return tensors == 0 || isSum(op) ||
         isa<view::ReshapeOp, view::ExpandOp, view::PermuteOp, view::ConcatOp>(
             op);
}

void Stacker::define(Value value, Value stacked) {
  defined.insert(value);
  copies.map(value, stacked);
}

Sizes Stacker::getSizes(ArrayRef<OpFoldResult> sizes) {
  Sizes copied;
  for (OpFoldResult size : sizes) {
    auto value = dyn_cast<Value>(size);
    copied.emplace_back(e, value ? getCopy(value) : size);
  }
  return copied;
}

Tensor Stacker::get(Value value) {
  Tensor copy = e(getCopy(value));
  if (varying.contains(value))
    return copy;
  return copy.expand(withAxis(copy.getShape(), 0, steps));
}

static SmallVector<int64_t> shift(ArrayRef<int64_t> axes, bool withFirst) {
  SmallVector<int64_t> shifted(withFirst, 0);
  for (int64_t axis : axes)
    shifted.push_back(axis + 1);
  return shifted;
}

Tensor Stacker::contract(ContractOp op, bool sumsSteps) {
  Value lhs = op.getLhs(), rhs = op.getRhs();
  // If only one operand varies, the steps are a free axis of it.
  bool inBoth = sumsSteps || (varying.contains(lhs) && varying.contains(rhs));
  auto hasSteps = [&](Value x) { return inBoth || varying.contains(x); };
  auto read = [&](Value x) { return hasSteps(x) ? get(x) : e(getCopy(x)); };
  auto pair = [&](Axes left, Axes right, bool withFirst) {
    return AxisPairs{
        hasSteps(lhs) ? shift(left, withFirst) : llvm::to_vector(left),
        hasSteps(rhs) ? shift(right, withFirst) : llvm::to_vector(right)};
  };
  llvm::SaveAndRestore tf32(e.tf32, allowsTf32(op));
  Tensor x = read(lhs), y = read(rhs);
  Tensor product = builder::contract(
      x, y, pair(op.getLhsBatch(), op.getRhsBatch(), inBoth && !sumsSteps),
      pair(op.getLhsContracted(), op.getRhsContracted(), sumsSteps),
      getElementTypeOrSelf(op.getResult()));
  if (inBoth)
    return product;
  size_t before = hasSteps(lhs) ? 0 : op.getLhsFree().size();
  return product.moveAxis(op.getLhsBatch().size() + before, 0);
}

Operation *Stacker::cloneWithSteps(Operation *op) {
  Values operands = llvm::map_to_vector(op->getOperands(), [&](Value v) {
    return isTensor(v) ? get(v).get() : getCopy(v);
  });
  Operation *copy = e.clone(*op, copies);
  copy->setOperands(operands);
  if (auto reduce = dyn_cast<ReduceOp>(copy))
    reduce.setAxes(shift(reduce.getAxes(), false));
  else if (auto narrow = dyn_cast<view::NarrowOp>(copy))
    narrow.setAxis(narrow.getAxis() + 1);
  else if (auto concat = dyn_cast<view::ConcatOp>(copy))
    concat.setAxis(concat.getAxis() + 1);
  for (Value result : copy->getResults())
    result.setType(
        RankedTensorType(RankedTensorType::Builder(getTensorType(result))
                             .insertDim(steps.getStatic(), 0)));
  return copy;
}

void Stacker::emit(Operation *op) {
  auto dim = dyn_cast<tensor::DimOp>(op);
  if (dim && varying.contains(dim.getSource()))
    return copies.map(
        dim.getResult(),
        get(dim.getSource()).size(*dim.getConstantIndex() + 1).getValue(e));
  if (!varying.contains(op->getResult(0))) {
    e.clone(*op, copies);
    return;
  }

  Values results;
  if (auto product = dyn_cast<ContractOp>(op)) {
    results = {contract(product, /*sumsSteps=*/false)};
  } else if (auto order = dyn_cast<view::PermuteOp>(op)) {
    results = {
        get(order.getSource()).permute(shift(order.getPermutation(), true))};
  } else if (auto sized = dyn_cast<view::ReshapeOp>(op)) {
    results = {
        get(sized.getSource())
            .reshape(withAxis(getSizes(sized.getMixedSizes()), 0, steps))};
  } else if (auto repeat = dyn_cast<view::ExpandOp>(op)) {
    Tensor source = get(repeat.getSource());
    Sizes sizes = withAxis(getSizes(repeat.getMixedSizes()), 0, steps);
    Sizes own = source.getShape();
    own.insert(own.begin() + 1, sizes.size() - own.size(), 1);
    results = {source.reshape(own).expand(sizes)};
  } else {
    results = cloneWithSteps(op)->getResults();
  }
  // What an expand broadcasts follows from the types, so they must stay.
  for (auto [old, result] : llvm::zip_equal(op->getResults(), results))
    copies.map(old, e(result).get(RankedTensorType(
                        RankedTensorType::Builder(getTensorType(old))
                            .insertDim(getStaticShape(result)[0], 0))));
}

/// A sum that ends a step takes in the steps too, so that they are not stored.
Tensor Stacker::getTotal(Value value) {
  Operation *op = value.getDefiningOp();
  if (op && varying.contains(value) && !defined.contains(value)) {
    if (auto product = dyn_cast<ContractOp>(op))
      return contract(product, /*sumsSteps=*/true);
    if (auto order = dyn_cast<view::PermuteOp>(op))
      return getTotal(order.getSource()).permute(order.getPermutation());
    if (auto sized = dyn_cast<view::ReshapeOp>(op))
      return getTotal(sized.getSource())
          .reshape(getSizes(sized.getMixedSizes()));
    auto reduce = dyn_cast<ReduceOp>(op);
    if (reduce && reduce.getCombiner() == Combiner::Sum &&
        reduce.getResult(0) == value)
      return builder::reduce(Combiner::Sum, get(reduce.getInputs()[0]),
                             shift(reduce.getAxes(), true),
                             getElementTypeOrSelf(value));
  }
  return sumOut(get(value), 0);
}

} // namespace frit::support
