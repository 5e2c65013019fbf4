// The graph's reductions, contractions, scatters and scans.

#include "api/graph/Rules.h"
#include "dialects/axis/AxisOps.h"
#include "dialects/common/Verify.h"
#include "dialects/pw/PwOps.h"
#include "dialects/view/ViewOps.h"

#include "llvm/ADT/StringSwitch.h"

namespace frit::graph {

static std::optional<Combiner> findCombiner(StringRef name, bool isUnsigned) {
  if (name.starts_with("u"))
    return std::nullopt;
  std::optional<Combiner> signless = symbolizeCombiner("u" + name.str());
  return isUnsigned && signless ? signless : symbolizeCombiner(name);
}

static Nodes addReduce(Request &r) {
  Node x = r.tensor();
  SmallVector<int64_t> axes = r.axes(x.getRank());
  if (axes.empty())
    axes = getOtherAxes(x.getRank(), {});
  llvm::sort(axes);
  bool keep = r.flag("keep");
  bool isMean = r.name == "mean";
  Combiner combiner =
      isMean ? Combiner::Sum : *findCombiner(r.name, x.isUnsigned);
  DType dtype = r.dtype(yieldsPosition(combiner) ? DType{r.b.getI64Type()}
                                                 : x.getDType());
  if (isMean && !isa<FloatType>(x.getDType().type))
    r.refuse() << "is not defined for " << x.getDType().getName();
  if (!r)
    return {};
  // The op itself would extend the sign.
  if (!yieldsPosition(combiner) &&
      (x.isUnsigned || x.getDType().type.isInteger(1)))
    x = r.cast(x, dtype);
  Type total = isMean ? getAccumulatorType(dtype.type) : dtype.type;
  Node result{
      r.create<axis::ReduceOp>(combiner, x.value, axes, total).getResult(0),
      dtype.isUnsigned};
  if (!r || (!keep && !isMean))
    return {result};

  Sizes shape = r.getSizes(x);
  OpFoldResult one = r.b.getIndexAttr(1), count = one;
  for (int64_t axis : axes)
    count = compute<arith::MulIOp>(r, count, std::exchange(shape[axis], one));
  if (isMean) {
    Value divisor = r.cast({getIndex(r, count)}, {total}).value;
    auto divide = [&](OpBuilder &b, Location loc, ValueRange sum) {
      return SmallVector<Value>{arith::DivFOp::create(b, loc, sum[0], divisor)};
    };
    result =
        r.cast({r.create<pw::MapOp>(result.value, divide).getResult(0)}, dtype);
  }
  if (!keep)
    return {result};
  return derive<view::ReshapeOp>(r, result, shape);
}

using Axes = SmallVector<int64_t>;

static Nodes contract(Request &r, Node x, Node y, const Axes (&batch)[2],
                      const Axes (&over)[2]) {
  requireSameType(r, x, y);
  DType dtype = r.dtype(x.getDType());
  if (batch[0].size() != batch[1].size() || over[0].size() != over[1].size())
    r.refuse() << "expected as many axes of one operand as of the other";
  if (!r)
    return {};
  if (x.isUnsigned) {
    x = r.cast(x, dtype);
    y = r.cast(y, dtype);
  }
  return {{r.create<axis::ContractOp>(x.value, y.value, batch[0], batch[1],
                                      over[0], over[1], dtype.type),
           dtype.isUnsigned}};
}

static Nodes addContract(Request &r) {
  Node x = r.tensor(), y = r.tensor();
  return contract(
      r, x, y,
      {r.axes(x.getRank(), "lhs_batch"), r.axes(y.getRank(), "rhs_batch")},
      {r.axes(x.getRank(), "lhs_over"), r.axes(y.getRank(), "rhs_over")});
}

/// As in NumPy: the axes before the last two broadcast.
static Nodes addMatmul(Request &r) {
  Node x = r.tensor(), y = r.tensor();
  if (x.getRank() == 0 || y.getRank() == 0)
    r.refuse() << "expected tensors with an axis, found one of rank 0";
  Axes batch;
  if (r && x.getRank() > 1 && y.getRank() > 2) {
    Sizes xs = r.getSizes(x), ys = r.getSizes(y);
    Sizes outer = r.broadcast(
        {Sizes(llvm::drop_end(xs, 2)), Sizes(llvm::drop_end(ys, 2))});
    batch = getOtherAxes(std::ssize(outer), {});
    xs.erase(xs.begin(), xs.end() - 2);
    ys.erase(ys.begin(), ys.end() - 2);
    x = r.expand(x, llvm::to_vector(llvm::concat<OpFoldResult>(outer, xs)));
    y = r.expand(y, llvm::to_vector(llvm::concat<OpFoldResult>(outer, ys)));
  }
  return contract(r, x, y, {batch, batch},
                  {{x.getRank() - 1}, {std::max<int64_t>(y.getRank() - 2, 0)}});
}

static Nodes addScatter(Request &r) {
  Node x = r.tensor(), updates = r.tensor();
  requireSameType(r, x, updates);
  Axes axes = r.axes(x.getRank());
  StringRef name = r.string("combiner");
  std::optional<Combiner> combiner = findCombiner(name, x.isUnsigned);
  if (!name.empty() && !combiner)
    r.refuse() << "there is no combiner '" << name << "'";
  return derive<axis::ScatterOp>(r, x, readIndices(r, updates, {}), axes,
                                 updates.value, combiner);
}

static Nodes addScan(Request &r) {
  OpenScan scan{.inputs = {r.tensor()}};
  scan.inputs.append(r.tensors());
  scan.initial = r.tensors("init");
  scan.axis = r.axis(scan.inputs[0].getRank(), 0);
  scan.reverse = r.flag("reverse");
  for (Node x : scan.inputs)
    if (x.getRank() <= scan.axis)
      r.refuse() << "expected an axis " << scan.axis << ", found "
                 << x.value.getType();
  r.finish();
  if (!r)
    return {};
  auto draft =
      axis::ScanOp::create(r.b, TypeRange(), getValues(scan.inputs),
                           getValues(scan.initial), scan.axis, scan.reverse);
  scan.step = &draft.getRegion().emplaceBlock();
  Nodes arguments;
  for (Node x : scan.inputs) {
    RankedTensorType slice =
        RankedTensorType::Builder(getTensorType(x.value)).dropDim(scan.axis);
    arguments.push_back(x.with(scan.step->addArgument(slice, r.b.getLoc())));
  }
  for (Node x : scan.initial)
    arguments.push_back(
        x.with(scan.step->addArgument(x.value.getType(), r.b.getLoc())));
  r.openScan(std::move(scan));
  return arguments;
}

static Nodes addYield(Request &r) {
  if (!r.closing) {
    r.refuse() << "there is no scan to end";
    return {};
  }
  OpenScan &scan = *r.closing;
  Nodes results = r.tensors();
  if (results.size() < scan.initial.size()) {
    r.refuse() << "expected outputs and then " << scan.initial.size()
               << " states, found " << results.size() << " tensors";
    return {};
  }
  for (Node x : ArrayRef(results).drop_back(scan.initial.size()))
    if (x.getRank() < scan.axis)
      r.refuse() << "cannot stack " << x.value.getType() << " along axis "
                 << scan.axis;
  if (!r)
    return {};
  auto body = [&](OpBuilder &inner, Location, ValueRange, ValueRange) {
    IRMapping clones;
    clones.map(scan.step->getArguments(), inner.getBlock()->getArguments());
    for (Operation &op : *scan.step)
      inner.clone(op, clones);
    return llvm::map_to_vector(
        results, [&](Node x) { return clones.lookupOrDefault(x.value); });
  };
  auto op =
      r.create<axis::ScanOp>(getValues(scan.inputs), getValues(scan.initial),
                             scan.axis, scan.reverse, body);
  for (auto [result, value] : llvm::zip_equal(results, op.getResults()))
    result.value = value;
  return results;
}

std::optional<Nodes> addAxis(Request &r) {
  Rule rule = llvm::StringSwitch<Rule>(r.name)
                  .Case("contract", addContract)
                  .Case("matmul", addMatmul)
                  .Case("scatter", addScatter)
                  .Case("mean", addReduce)
                  .Case("scan", addScan)
                  .Case("yield", addYield)
                  .Default(findCombiner(r.name, false) ? addReduce : nullptr);
  return rule ? std::optional(rule(r)) : std::nullopt;
}

} // namespace frit::graph
