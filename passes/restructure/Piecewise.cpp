// A tensor as a sequence of segments along one axis.

#include "passes/restructure/Piecewise.h"

#include "dialects/view/ViewOps.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace frit::builder;

namespace frit {

PiecewiseContext::PiecewiseContext(func::FuncOp function, SizeAnalysis &sizes,
                                   bool remarks)
    : sizes(sizes), write(function, sizes), remarks(remarks) {
  for (const SizeAnalysis::Requirement &requirement : sizes.getRequirements())
    checked.insert(requirement.rhs - requirement.lhs);
}

std::optional<Cuts> Cuts::order(PiecewiseContext &context, int64_t axis,
                                ArrayRef<IndexExpr> places, IndexExpr extent) {
  IndexExpr zero = extent.getAlgebra().getConstant(0);
  SmallVector<std::pair<double, IndexExpr>> inner;
  DenseSet<IndexExpr> seen = {zero, extent};
  for (IndexExpr place : places)
    if (seen.insert(place).second)
      inner.emplace_back(estimate(place), place);
  llvm::sort(inner, [](auto a, auto b) {
    return std::pair(a.first, a.second.getAge()) <
           std::pair(b.first, b.second.getAge());
  });

  Cuts cuts;
  cuts.axis = axis;
  cuts.context = &context;
  cuts.places.push_back(zero);
  llvm::append_range(cuts.places, llvm::make_second_range(inner));
  cuts.places.push_back(extent);
  for (auto [number, place] : llvm::enumerate(cuts.places)) {
    cuts.numbers[place] = number;
    if (number == 0)
      continue;
    IndexExpr length = cuts.getDistance(number - 1, number);
    if (length == 0 || !context.isNonNegative(length) ||
        (!length.getConstant() && !context.write(length)))
      return std::nullopt;
  }
  return cuts;
}

Size Cuts::writeDistance(Expansion &e, size_t from, size_t to) const {
  IndexExpr distance = getDistance(from, to);
  if (std::optional<int64_t> constant = distance.getConstant())
    return *constant;
  return {e, context->write(distance)};
}

Value Segment::read(Expansion &e, const Cuts &cuts, size_t begin) const {
  if (begin == sourceBegin && end == sourceEnd)
    return source;
  OpFoldResult start = cuts.writeDistance(e, sourceBegin, begin).get(e);
  OpFoldResult size = cuts.writeDistance(e, begin, end).get(e);
  return view::NarrowOp::create(e, source, cuts.axis, start, size);
}

Segments::iterator splitAt(Segments &segments, size_t cut) {
  auto next = segments.lower_bound(cut);
  if (next == segments.begin() || std::prev(next)->second.end <= cut)
    return next;
  Segment &before = std::prev(next)->second;
  next = segments.emplace_hint(next, cut, before);
  before.end = cut;
  return next;
}

void replaceByConcat(PiecewiseContext &context, Expansion &e, Value old,
                     ValueRange parts, int64_t axis) {
  Value joined = view::ConcatOp::create(e, parts, axis);
  joined.setType(old.getType());
  context.replacements.emplace_back(old, joined);
  if (!cast<ShapedType>(old.getType()).isDynamicDim(axis))
    return;
  // The parts' lengths may rest on an agreement of sizes that only a later op
  // requires. That op would then find nothing left to check.
  Value before = tensor::DimOp::create(e, old, axis);
  Value after = tensor::DimOp::create(e, joined, axis);
  kernel::CheckOp::create(
      e, arith::CmpIOp::create(e, arith::CmpIPredicate::eq, before, after),
      "the extent of a tensor and the sum of its pieces", ValueRange());
}

} // namespace frit
