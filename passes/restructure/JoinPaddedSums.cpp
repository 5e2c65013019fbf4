// Rewrites a long sum of tensors that are padded with zeros as a concatenation.
// The gradient of many slices of one tensor is such a sum.
//
// Each segment adds up the terms that reach it, in the order of the old sum.
// The zeros of the other terms can only turn -0 into +0, and one addition of
// zero at the end does the same. So no bit changes.

#include "passes/restructure/Piecewise.h"

#include "dialects/pw/PwOps.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace frit::builder;

namespace frit {

/// Whether every bit of the scalar or tensor `value` is known to be zero.
static bool isZero(Value value) {
  while (Operation *op = value.getDefiningOp()) {
    if (isa<view::ExpandOp, view::ReshapeOp, view::PermuteOp, arith::ExtFOp,
            arith::TruncFOp>(op))
      value = op->getOperand(0);
    else if (auto map = dyn_cast<pw::MapOp>(op); map && !pw::holdsChecks(map))
      value = map.getYieldedValues()[cast<OpResult>(value).getResultNumber()];
    else
      break;
  }
  return matchPattern(value, m_PosZeroFloat()) || matchPattern(value, m_Zero());
}

template <typename OpTy>
static Value skip(Value value) {
  auto op = value.getDefiningOp<OpTy>();
  return op ? op->getOperand(0) : value;
}

/// Whether `op` only adds two tensors of its result's element type, perhaps in
/// a wider one.
static bool isAddition(Operation *op) {
  auto map = dyn_cast_if_present<pw::MapOp>(op);
  if (!map || map.getNumOperands() != 2 || map.getNumResults() != 1 ||
      pw::holdsChecks(map))
    return false;
  Value result = map.getYieldedValues()[0];
  Operation *add = skip<arith::TruncFOp>(result).getDefiningOp();
  if (!isa_and_present<arith::AddFOp, arith::AddIOp>(add))
    return false;
  auto terms = llvm::map_to_vector(add->getOperands(), skip<arith::ExtFOp>);
  return llvm::all_of(map.getBody()->getArguments(), [&](Value element) {
    return element.getType() == result.getType() &&
           llvm::is_contained(terms, element);
  });
}

/// Whether `value` is a sum that only another sum reads.
static bool isPartialSum(Value value) {
  if (!isAddition(value.getDefiningOp()))
    return false;
  SmallVector<OpOperand *, 2> reads = getReads(value);
  return reads.size() == 1 && isAddition(reads[0]->getOwner()) &&
         reads[0]->getOwner()->getBlock() == value.getParentBlock();
}

namespace {
/// A term that is zero but for `source`, which starts at `start` on `axis`.
struct Padded {
  Value source;
  int64_t axis;
  IndexExpr start;
};

class SumJoiner {
public:
  SumJoiner(Operation *root, PiecewiseContext &context)
      : root(root), context(context), sizes(context.sizes),
        e(root->getLoc(), root->getContext()) {
    e.setInsertionPointAfter(root);
  }
  void run();

private:
  std::optional<Padded> matchPadded(Value term);
  bool findTerms();
  IndexExpr getEnd(const Padded &term) {
    return term.start + sizes.getShape(term.source)[term.axis];
  }
  Segments getSegments(Value term);
  Value add(Operation *addition, Value a, Value b);
  Segments add(Operation *addition, Segments a, Segments b);
  SmallVector<Value> fillGaps(const Segments &segments);

  Operation *root;
  PiecewiseContext &context;
  SizeAnalysis &sizes;
  Expansion e;
  /// Each addition comes before those that give its operands.
  SmallVector<Operation *> additions;
  llvm::MapVector<Value, Padded> padded;
  std::optional<Cuts> cuts;
  DenseMap<Value, Segments> partialSums;
  size_t newAdditions = 0;
};
} // namespace

std::optional<Padded> SumJoiner::matchPadded(Value term) {
  if (auto update = term.getDefiningOp<view::UpdateOp>();
      update && !update.hasDataStart() && isZero(update.getDest()))
    return Padded{update.getSlice(), update.getAxis(),
                  sizes.getSize(update.getMixedStart())};
  auto pad = term.getDefiningOp<view::PadOp>();
  if (!pad || !isZero(pad.getFill()))
    return std::nullopt;
  std::optional<Padded> found;
  for (auto [axis, low, high] :
       llvm::enumerate(pad.getMixedLow(), pad.getMixedHigh())) {
    IndexExpr before = sizes.getSize(low), after = sizes.getSize(high);
    if (before == 0 && after == 0)
      continue;
    if (found)
      return std::nullopt;
    found = {pad.getSource(), int64_t(axis), before};
  }
  return found;
}

/// Finds the additions, and the terms that are padded on the commonest axis.
/// All other terms count as covering that axis. A pad that crops has its ends
/// outside the axis, and so leaves the cuts without an order.
bool SumJoiner::findTerms() {
  Shape shape = sizes.getShape(root->getResult(0));
  SmallVector<size_t> counts(shape.size());
  additions = {root};
  for (size_t next = 0; next < additions.size(); ++next) {
    for (Value term : additions[next]->getOperands()) {
      if (isPartialSum(term))
        additions.push_back(term.getDefiningOp());
      else if (std::optional<Padded> found = matchPadded(term))
        counts[found->axis] += padded.try_emplace(term, *found).second;
    }
  }
  if (padded.size() < kFewPieces)
    return false;
  int64_t axis = llvm::max_element(counts) - counts.begin();
  padded.remove_if([&](auto &entry) { return entry.second.axis != axis; });
  SmallVector<IndexExpr> places;
  for (const Padded &term : llvm::make_second_range(padded))
    places.append({term.start, getEnd(term)});
  cuts = Cuts::order(context, axis, places, shape[axis]);
  return cuts && padded.size() >= kFewPieces;
}

Segments SumJoiner::getSegments(Value term) {
  if (auto found = partialSums.find(term); found != partialSums.end())
    return std::move(found->second);
  auto *found = padded.find(term);
  if (found == padded.end())
    return {{0, {cuts->getLast(), term, 0, cuts->getLast()}}};
  size_t begin = cuts->find(found->second.start);
  size_t end = cuts->find(getEnd(found->second));
  if (begin >= end)
    return {};
  return {{begin, {end, found->second.source, begin, end}}};
}

Value SumJoiner::add(Operation *addition, Value a, Value b) {
  Operation *copy = e.clone(*addition);
  copy->setOperands({a, b});
  copy->getResult(0).setType(a.getType());
  return copy->getResult(0);
}

/// The segments of the operand that has fewer move into those of the other.
Segments SumJoiner::add(Operation *addition, Segments a, Segments b) {
  bool isSwapped = a.size() < b.size();
  if (isSwapped)
    std::swap(a, b);
  for (auto [first, whole] : b) {
    size_t begin = first;
    splitAt(a, whole.end);
    for (auto met = splitAt(a, begin); begin < whole.end;) {
      Segment part = whole;
      bool overlaps = met != a.end() && met->first == begin;
      if (met != a.end())
        part.end = std::min(whole.end, overlaps ? met->second.end : met->first);
      if (overlaps) {
        Value x = met->second.read(e, *cuts, begin);
        Value y = part.read(e, *cuts, begin);
        part = {part.end, isSwapped ? add(addition, y, x) : add(addition, x, y),
                begin, part.end, part.terms + met->second.terms};
        ++newAdditions;
        ++met;
      }
      a.insert_or_assign(std::exchange(begin, part.end), part);
    }
  }
  return a;
}

SmallVector<Value> SumJoiner::fillGaps(const Segments &segments) {
  Tensor sum = e(root->getResult(0));
  auto zeros = [&](size_t begin, size_t end) -> Value {
    Size length = cuts->writeDistance(e, begin, end);
    return e.constant(0, sum.getDType())
        .expand(withExtent(sum.getShape(), cuts->axis, length));
  };
  SmallVector<Value> parts;
  size_t reached = 0;
  for (auto [begin, segment] : segments) {
    if (reached < begin)
      parts.push_back(zeros(reached, begin));
    Value part = segment.read(e, *cuts, begin);
    if (segment.terms <= additions.size() && sum.getDType().isFloat())
      part = add(root, part, zeros(begin, segment.end));
    parts.push_back(part);
    reached = segment.end;
  }
  if (reached < cuts->getLast())
    parts.push_back(zeros(reached, cuts->getLast()));
  return parts;
}

void SumJoiner::run() {
  if (!findTerms())
    return;
  for (Operation *addition : llvm::reverse(additions)) {
    Segments a = getSegments(addition->getOperand(0));
    Segments b = getSegments(addition->getOperand(1));
    partialSums[addition->getResult(0)] =
        add(addition, std::move(a), std::move(b));
    if (newAdditions > kMostOpsPerPiece * padded.size())
      return;
  }
  Value sum = root->getResult(0);
  replaceByConcat(context, e, sum, fillGaps(partialSums[sum]), cuts->axis);
  if (context.remarks)
    emitRemark(root->getLoc()) << "a sum of " << padded.size()
                               << " padded terms became a concatenation";
}

void joinPaddedSums(Block &block, PiecewiseContext &context) {
  SmallVector<Operation *> roots;
  for (Operation &op : block)
    if (isAddition(&op) && !isPartialSum(op.getResult(0)))
      roots.push_back(&op);
  for (Operation *root : roots)
    SumJoiner(root, context).run();
}

} // namespace frit
