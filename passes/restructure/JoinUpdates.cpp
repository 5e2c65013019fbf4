// Rewrites a long chain of updates along one axis as a concatenation.
//
// Each update paints its slice over the segments so far. A slice that is read
// from the middle of the chain is read from the segments as they then are, so
// `y[i] = f(y[i - 1])` needs no `y` until the end.

#include "passes/restructure/Piecewise.h"

using namespace mlir;
using namespace frit::builder;

namespace frit {

namespace {
/// An update, and the slices of its result that the next update waits for.
struct Link {
  view::UpdateOp update;
  SmallVector<view::NarrowOp, 1> slices;
};

class ChainJoiner {
public:
  ChainJoiner(ArrayRef<Link> chain, PiecewiseContext &context)
      : chain(chain), context(context), first(chain.front().update),
        last(chain.back().update), axis(first.getAxis()) {}
  void run();

private:
  template <typename OpTy>
  std::array<IndexExpr, 2> getEnds(OpTy op, Value slice) const {
    IndexExpr start = context.sizes.getSize(op.getMixedStart());
    return {start, start + context.sizes.getShape(slice)[axis]};
  }
  template <typename OpTy>
  std::pair<size_t, size_t> findCuts(OpTy op, Value slice) const {
    auto [begin, end] = getEnds(op, slice);
    return {cuts->find(begin), cuts->find(end)};
  }
  bool orderCuts();
  bool staysInPlace();
  bool replace(Value old, size_t begin, size_t end);
  bool paint();

  ArrayRef<Link> chain;
  PiecewiseContext &context;
  view::UpdateOp first, last;
  int64_t axis;
  std::optional<Cuts> cuts;
  Segments segments;
  size_t partsRead = 0;
};
} // namespace

bool ChainJoiner::orderCuts() {
  SmallVector<IndexExpr> places;
  for (Link link : chain) {
    llvm::append_range(places, getEnds(link.update, link.update.getSlice()));
    for (view::NarrowOp slice : link.slices)
      llvm::append_range(places, getEnds(slice, slice));
  }
  cuts = Cuts::order(context, axis, places, context.sizes.getShape(last)[axis]);
  return cuts.has_value();
}

/// A chain into a donated argument writes only its slices. If those are apart,
/// and nothing reads in between, this marks them so that they can share a
/// launch.
bool ChainJoiner::staysInPlace() {
  auto argument = dyn_cast<BlockArgument>(first.getDest());
  if (!argument ||
      !context.sizes.getSignature().arguments[argument.getArgNumber()].donated)
    return false;
  SmallVector<std::pair<size_t, size_t>> spans;
  double written = 0;
  bool areApart = true;
  for (Link link : chain) {
    auto [begin, end] = findCuts(link.update, link.update.getSlice());
    spans.emplace_back(begin, end);
    written += estimate(cuts->getDistance(begin, end));
    areApart &= link.slices.empty();
  }
  llvm::sort(spans);
  for (auto [before, after] : llvm::zip(spans, llvm::drop_begin(spans)))
    areApart &= before.second <= after.first;
  if (!areApart)
    return 2 * written < estimate(cuts->getDistance(0, cuts->getLast()));
  if (last->hasAttr(kPiecesAttr))
    return true;
  for (const Link &link : chain.drop_front())
    link.update->setAttr(kPiecesAttr, UnitAttr::get(first.getContext()));
  if (context.remarks)
    emitRemark(last.getLoc()) << chain.size() << " updates write apart";
  return true;
}

bool ChainJoiner::replace(Value old, size_t begin, size_t end) {
  Expansion e(old.getLoc(), old.getContext());
  e.setInsertionPointAfterValue(old);
  SmallVector<Value> parts;
  auto stop = splitAt(segments, end);
  for (auto each = splitAt(segments, begin); each != stop; ++each)
    parts.push_back(each->second.read(e, *cuts, each->first));
  partsRead += parts.size();
  if (parts.empty() || partsRead > kMostOpsPerPiece * chain.size())
    return false;
  replaceByConcat(context, e, old, parts, axis);
  return true;
}

bool ChainJoiner::paint() {
  segments[0] = {cuts->getLast(), first.getDest(), 0, cuts->getLast()};
  for (Link link : chain) {
    auto [begin, end] = findCuts(link.update, link.update.getSlice());
    if (begin > end)
      return false;
    if (begin < end) {
      auto stop = splitAt(segments, end);
      segments.erase(splitAt(segments, begin), stop);
      segments[begin] = {end, link.update.getSlice(), begin, end};
    }
    for (view::NarrowOp slice : link.slices)
      if (auto [from, to] = findCuts(slice, slice);
          from > to || !replace(slice, from, to))
        return false;
  }
  return replace(last, 0, cuts->getLast());
}

void ChainJoiner::run() {
  if (!orderCuts() || staysInPlace())
    return;
  size_t before = context.replacements.size();
  if (!paint())
    context.replacements.truncate(before);
  else if (context.remarks)
    emitRemark(last.getLoc())
        << chain.size() << " updates became a concatenation";
}

/// The update that goes on from `link`, if nothing else needs all of its
/// result. Fills in the link's slices.
static view::UpdateOp findNext(Link &link) {
  view::UpdateOp next;
  SmallVector<view::NarrowOp, 1> slices;
  for (OpOperand *read : getReads(link.update)) {
    Operation *user = read->getOwner();
    auto update = dyn_cast<view::UpdateOp>(user);
    auto narrow = dyn_cast<view::NarrowOp>(user);
    if (read->getOperandNumber() != 0 ||
        user->getBlock() != link.update->getBlock())
      return {};
    if (update && !next && !update.hasDataStart() &&
        update.getAxis() == link.update.getAxis())
      next = update;
    else if (narrow && !narrow.hasDataStart() && narrow.getStep() == 1 &&
             narrow.getAxis() == link.update.getAxis())
      slices.push_back(narrow);
    else
      return {};
  }
  if (next)
    link.slices = std::move(slices);
  return next;
}

void joinUpdates(Block &block, PiecewiseContext &context) {
  std::vector<SmallVector<Link>> chains;
  DenseSet<Operation *> seen;
  for (view::UpdateOp update : block.getOps<view::UpdateOp>()) {
    if (update.hasDataStart() || seen.contains(update))
      continue;
    SmallVector<Link> &chain = chains.emplace_back();
    for (; update; update = findNext(chain.back())) {
      seen.insert(update);
      chain.push_back({update, {}});
    }
  }
  for (ArrayRef<Link> chain : chains)
    if (chain.size() >= kFewPieces)
      ChainJoiner(chain, context).run();
}

} // namespace frit
