// The graph's reductions, contractions and scatters.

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

/// The combiner that does the work of `combiner` on elements of type `type`.
static Combiner adapt(Combiner combiner, Type type) {
  using enum Combiner;
  if (!type.isInteger(1))
    return combiner;
  return combiner == Max                          ? Any
         : combiner == Min || combiner == Product ? All
                                                  : combiner;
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
  bool isBoolean = x.getDType().type.isInteger(1);
  // The op itself would extend the sign, and does not order booleans.
  if (!yieldsPosition(combiner) && (x.isUnsigned || isBoolean))
    x = r.cast(x, dtype);
  else if (isBoolean)
    x = r.cast(x, {r.b.getI8Type()});
  combiner = adapt(combiner, x.getDType().type);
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
  if (x.isUnsigned || x.getDType().type.isInteger(1)) {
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
  if (combiner)
    combiner = adapt(*combiner, x.getDType().type);
  return derive<axis::ScatterOp>(r, x, readIndices(r, updates, {}), axes,
                                 updates.value, combiner);
}

std::optional<Nodes> addAxis(Request &r) {
  Rule rule = llvm::StringSwitch<Rule>(r.name)
                  .Case("contract", addContract)
                  .Case("matmul", addMatmul)
                  .Case("scatter", addScatter)
                  .Case("mean", addReduce)
                  .Default(findCombiner(r.name, false) ? addReduce : nullptr);
  return rule ? std::optional(rule(r)) : std::nullopt;
}

} // namespace frit::graph
