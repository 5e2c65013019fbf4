// The graph's views. Each is the op that was asked for: the builder would fold
// it before its verifier had seen it.

#include "api/graph/Rules.h"
#include "dialects/common/Verify.h"
#include "dialects/view/ViewOps.h"

#include "llvm/ADT/StringSwitch.h"

namespace frit::graph {

/// The builders of ops rely on this before their verifiers can speak.
static bool haveRank(Request &r, ArrayRef<Node> nodes, int64_t rank) {
  for (Node x : nodes)
    if (x.getRank() != rank)
      r.refuse() << "expected a tensor of rank " << rank << ", found "
                 << x.value.getType();
  return bool(r);
}

static Nodes addReshape(Request &r) {
  Node x = r.tensor();
  Sizes shape = getSizes(r.b, r.sizes("shape", -1));
  if (llvm::count(shape, -1) > 1)
    r.refuse() << "expected at most one extent of -1";
  if (auto *rest = llvm::find(shape, -1); r && rest != shape.end()) {
    Size others = product(withoutAxis(shape, rest - shape.begin()));
    if (others == 0)
      r.refuse() << "cannot infer an extent beside one of 0";
    *rest = product(r.read(x).getShape()) / others;
  }
  return derive<view::ReshapeOp>(r, x, getMixed(r.b, shape));
}

static Nodes addExpand(Request &r) {
  Node x = r.tensor();
  return derive<view::ExpandOp>(r, x, r.sizes("shape"));
}

static Nodes addPermute(Request &r) {
  Node x = r.tensor();
  SmallVector<int64_t> order = r.axes(x.getRank());
  if (std::ssize(order) != x.getRank())
    r.refuse() << "expected a permutation of " << x.getRank() << " axes, found "
               << order.size();
  return derive<view::PermuteOp>(r, x, order);
}

static Nodes addTranspose(Request &r) {
  Node x = r.tensor();
  SmallVector<int64_t> order = getOtherAxes(x.getRank(), {});
  if (order.size() < 2)
    r.refuse() << "expected at least two axes, found " << x.value.getType();
  else
    std::swap(order.back(), order[order.size() - 2]);
  return derive<view::PermuteOp>(r, x, order);
}

static Nodes addFlip(Request &r) {
  Node x = r.tensor();
  return {x.with(
      r.create<view::FlipOp>(x.value.getType(), x.value, r.axes(x.getRank())))};
}

/// A size, or a tensor of rank 0.
static OpFoldResult readStart(Request &r) {
  const FritOperand *start = r.take("start");
  if (!start ||
      (start->kind == FRIT_OPERAND_NODE && r.getNode(*start).isTensor()))
    return r.getTensor(start, "'start'").value;
  return r.getSize(*start, 0);
}

static Nodes addNarrow(Request &r) {
  Node x = r.tensor();
  int64_t axis = r.axis(x.getRank()), step = r.integer("step", 1);
  OpFoldResult start = readStart(r);
  SmallVector<OpFoldResult> size = r.sizes("size");
  if (size.size() == 1)
    return derive<view::NarrowOp>(r, x, axis, start, size[0], step);
  r.refuse() << "expected one 'size', found " << size.size();
  return {};
}

static Nodes addUpdate(Request &r) {
  Node x = r.tensor(), slice = r.tensor();
  requireSameType(r, x, slice);
  int64_t axis = r.axis(x.getRank());
  return derive<view::UpdateOp>(r, x, slice.value, axis, readStart(r));
}

static Nodes addPad(Request &r) {
  Node x = r.tensor();
  SmallVector<OpFoldResult> low = r.sizes("low", -kMaxStaticSize),
                            high = r.sizes("high", -kMaxStaticSize);
  if (std::ssize(low) != x.getRank() || std::ssize(high) != x.getRank())
    r.refuse() << "expected a 'low' and a 'high' for each of " << x.getRank()
               << " axes, found " << low.size() << " and " << high.size();
  const FritOperand zero{.kind = FRIT_OPERAND_INTEGER, .integer = 0},
      *fill = r.take("fill");
  return derive<view::PadOp>(r, x, low, high,
                             r.getScalar(fill ? *fill : zero, x.getDType()));
}

static Nodes addWindow(Request &r) {
  Node x = r.tensor();
  int64_t axis = r.axis(x.getRank()), size = r.integer("size");
  int64_t stride = r.integer("stride", 1), dilation = r.integer("dilation", 1);
  if (std::min({size, stride, dilation}) < 1 ||
      size > kMaxStaticSize / dilation)
    r.refuse() << "expected a positive size, stride and dilation within 2^48";
  return derive<view::WindowOp>(r, x, axis, size, stride, dilation);
}

template <typename OpTy>
static Nodes addJoin(Request &r) {
  Nodes parts = {r.tensor()};
  parts.append(r.tensors());
  int64_t rank = parts[0].getRank();
  int64_t axis = r.axis(rank + std::is_same_v<OpTy, view::StackOp>, 0);
  for (Node part : parts)
    requireSameType(r, parts[0], part);
  if (!haveRank(r, parts, rank))
    return {};
  return {parts[0].with(r.create<OpTy>(getValues(parts), axis))};
}

SmallVector<Value> readIndices(Request &r, Node like, ArrayRef<int64_t> free) {
  Nodes indices = {r.getTensor(r.take("indices"), "'indices'")};
  indices.append(r.tensors("indices"));
  if (!haveRank(r, indices, like.getRank()))
    return {};
  Sizes shape = r.read(like).getShape();
  for (int64_t axis : free)
    shape[axis] = 1;
  for (Node &each : indices)
    if (each.isUnsigned)
      each = r.cast(each, r.b.getI64Type());
  return r.broadcastTensors(indices, shape);
}

static Nodes addGather(Request &r) {
  Node x = r.tensor();
  SmallVector<int64_t> axes = r.axes(x.getRank());
  bool isStrict = r.flag("strict");
  Nodes read = derive<view::GatherOp>(r, x, readIndices(r, x, axes), axes);
  if (r && isStrict)
    read[0].value.getDefiningOp()->setAttr("view.strict", r.b.getUnitAttr());
  return read;
}

std::optional<Nodes> addView(Request &r) {
  Rule rule = llvm::StringSwitch<Rule>(r.name)
                  .Case("reshape", addReshape)
                  .Case("expand", addExpand)
                  .Case("permute", addPermute)
                  .Case("transpose", addTranspose)
                  .Case("flip", addFlip)
                  .Case("narrow", addNarrow)
                  .Case("update", addUpdate)
                  .Case("pad", addPad)
                  .Case("window", addWindow)
                  .Case("concat", addJoin<view::ConcatOp>)
                  .Case("stack", addJoin<view::StackOp>)
                  .Case("gather", addGather)
                  .Default(nullptr);
  return rule ? std::optional(rule(r)) : std::nullopt;
}

} // namespace frit::graph
