// The graph's sources, views and axis ops.

#include "api/graph/Graph.h"

#include "dialects/axis/AxisOps.h"
#include "dialects/common/Verify.h"
#include "dialects/kernel/Signature.h"
#include "dialects/pw/PwOps.h"
#include "dialects/view/ViewOps.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "llvm/ADT/StringSwitch.h"

namespace frit::graph {

static SmallVector<Value> getValues(ArrayRef<Node> nodes) {
  return llvm::map_to_vector(nodes, [](Node x) { return x.value; });
}

static Value getIndex(Request &r, OpFoldResult size) {
  return getValueOrCreateConstantIndexOp(r.b, r.b.getLoc(), size);
}

template <typename OpTy>
static OpFoldResult compute(Request &r, OpFoldResult x, OpFoldResult y) {
  Value lhs = getIndex(r, x), rhs = getIndex(r, y);
  return getAsOpFoldResult(r.b.createOrFold<OpTy>(lhs, rhs));
}

/// The builders of ops rely on this before their verifiers can speak.
static bool haveRank(Request &r, ArrayRef<Node> nodes, int64_t rank) {
  for (Node x : nodes)
    if (x.getRank() != rank)
      r.refuse() << "expected a tensor of rank " << rank << ", found "
                 << x.value.getType();
  return bool(r);
}

/// The IR cannot tell signs apart.
static void requireSameType(Request &r, Node x, Node y) {
  if (x.getDType() != y.getDType())
    r.refuse() << "expected tensors of one element type, found "
               << x.getDType().getName() << " and " << y.getDType().getName();
}

//===----------------------------------------------------------------------===//
// Sources
//===----------------------------------------------------------------------===//

static Nodes addInput(Request &r) {
  NamedAttrList attributes;
  if (StringRef name = r.string("name"); !name.empty())
    attributes.set(Signature::kName, r.b.getStringAttr(name));
  DType dtype = r.dtype();
  Type type = dtype.type;
  if (!r.flag("scalar")) {
    SmallVector<int64_t> shape;
    for (const FritOperand *each : r.takeAll("shape")) {
      bool isDynamic =
          each->kind == FRIT_OPERAND_INTEGER && each->integer == FRIT_DYNAMIC;
      shape.push_back(isDynamic ? ShapedType::kDynamic : r.getInteger(*each));
      if (!isDynamic && shape.back() < 0)
        r.refuse() << "expected no negative extent, found " << shape.back();
    }
    if (type.isIndex())
      r.refuse() << "only a scalar can be an index";
    if (!r)
      return {};
    if (r.flag("donated"))
      attributes.set(Signature::kDonated, r.b.getUnitAttr());
    if (r.flag("strided")) {
      SmallVector<int64_t> strides(shape.size(), ShapedType::kDynamic);
      attributes.set(Signature::kLayout,
                     StridedLayoutAttr::get(r.b.getContext(), 0, strides));
      attributes.set(Signature::kAlign, r.b.getI64IntegerAttr(llvm::divideCeil(
                                            type.getIntOrFloatBitWidth(), 8)));
    }
    type = RankedTensorType::get(shape, type);
  }
  r.finish();
  return r ? Nodes{r.addArgument(type, dtype.isUnsigned, attributes)} : Nodes();
}

static Type getType(Builder &b, DLDataType type) {
  bool isInteger = type.code == kDLInt || type.code == kDLUInt;
  if (type.lanes != 1 || !llvm::is_contained({8, 16, 32, 64}, type.bits))
    return {};
  if (isInteger || (type.code == FRIT_DL_BOOL && type.bits == 8))
    return b.getIntegerType(isInteger ? type.bits : 1);
  for (FloatType known :
       {b.getF16Type(), b.getBF16Type(), b.getF32Type(), b.getF64Type()})
    if (known.getWidth() == type.bits &&
        type.code == (known.isBF16() ? kDLBfloat : kDLFloat))
      return known;
  return {};
}

static Nodes addConstant(Request &r) {
  const FritOperand *operand = r.take();
  const DLTensor *x = operand && operand->kind == FRIT_OPERAND_TENSOR
                          ? operand->tensor
                          : nullptr;
  Type element = x ? getType(r.b, x->dtype) : Type();
  bool isValid = element && x->device.device_type == kDLCPU && x->ndim >= 0 &&
                 (x->shape || x->ndim == 0);
  int64_t count = 1;
  for (int axis = isValid ? x->ndim : 0; isValid && axis-- > 0;)
    isValid = x->shape[axis] >= 0 &&
              (!x->strides || x->shape[axis] <= 1 || count == 0 ||
               x->strides[axis] == count) &&
              !llvm::MulOverflow(count, x->shape[axis], count) &&
              count <= kMaxStaticSize;
  if (!isValid || (count > 0 && !x->data)) {
    r.refuse() << "expected a row-major DLTensor in host memory, of one of "
                  "Frit's types";
    return {};
  }
  auto type = RankedTensorType::get(ArrayRef(x->shape, x->ndim), element);
  ArrayRef bytes(static_cast<const char *>(x->data) + x->byte_offset,
                 count * x->dtype.bits / 8);
  DenseElementsAttr value =
      element.isInteger(1)
          ? DenseElementsAttr::get(type,
                                   ArrayRef(llvm::to_vector_of<bool>(bytes)))
          : DenseElementsAttr::getFromRawBuffer(type, bytes);
  return {{r.create<arith::ConstantOp>(value), x->dtype.code == kDLUInt}};
}

static Nodes addFull(Request &r) {
  DType dtype = r.dtype();
  Sizes shape = r.sizes("shape");
  const FritOperand *operand = r.take();
  Value value = operand ? r.getScalar(*operand, dtype)
                        : r.getTensor(operand, "a value").value;
  if (!r)
    return {};
  auto body = [&](OpBuilder &, Location, ValueRange) {
    return SmallVector<Value>{value};
  };
  Value point =
      r.create<pw::MapOp>(ArrayRef<int64_t>(), ValueRange(), body).getResult(0);
  return {r.expand({point, dtype.isUnsigned}, shape)};
}

static Nodes addIota(Request &r) {
  DType dtype = r.dtype({r.b.getI32Type()});
  Sizes shape = r.sizes("shape");
  int64_t axis = r.axis(std::ssize(shape), -1);
  return r ? Nodes{{r.create<pw::IotaOp>(shape, axis, dtype.type),
                    dtype.isUnsigned}}
           : Nodes();
}

static Nodes addSize(Request &r) {
  Node x = r.tensor();
  int64_t axis = r.axis(x.getRank());
  return r ? Nodes{{getIndex(r, r.getSizes(x)[axis])}} : Nodes();
}

//===----------------------------------------------------------------------===//
// Views
//===----------------------------------------------------------------------===//

/// Creates an op on `x` that keeps its sign, unless reading its operands has
/// failed.
template <typename OpTy, typename... Args>
static Nodes derive(Request &r, Node x, Args &&...args) {
  return r ? Nodes{x.with(r.create<OpTy>(x.value, std::forward<Args>(args)...))}
           : Nodes();
}

static Nodes addReshape(Request &r) {
  Node x = r.tensor();
  Sizes shape = r.sizes("shape", -1);
  OpFoldResult rest = r.b.getIndexAttr(-1);
  if (llvm::count(shape, rest) > 1)
    r.refuse() << "expected at most one extent of -1";
  if (auto *found = llvm::find(shape, rest); r && found != shape.end()) {
    OpFoldResult all = *found = r.b.getIndexAttr(1), others = all;
    for (OpFoldResult size : r.getSizes(x))
      all = compute<arith::MulIOp>(r, all, size);
    for (OpFoldResult size : shape)
      others = compute<arith::MulIOp>(r, others, size);
    if (isZeroInteger(others))
      r.refuse() << "cannot infer an extent beside one of 0";
    *found = compute<arith::DivUIOp>(r, all, others);
  }
  return derive<view::ReshapeOp>(r, x, shape);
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
  Sizes size = r.sizes("size");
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
  Sizes low = r.sizes("low", -kMaxStaticSize),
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

/// Broadcasts indices against each other, and against `like` where they do not
/// index it.
static SmallVector<Value> readIndices(Request &r, Node like,
                                      ArrayRef<int64_t> free) {
  Nodes indices = {r.getTensor(r.take("indices"), "'indices'")};
  indices.append(r.tensors("indices"));
  if (!haveRank(r, indices, like.getRank()))
    return {};
  SmallVector<Sizes> shapes = {r.getSizes(like)};
  for (int64_t axis : free)
    shapes[0][axis] = r.b.getIndexAttr(1);
  for (Node &each : indices) {
    if (each.isUnsigned)
      each = r.cast(each, {r.b.getI64Type()});
    shapes.push_back(r.getSizes(each));
  }
  Sizes shape = r.broadcast(shapes);
  return llvm::map_to_vector(indices,
                             [&](Node x) { return r.expand(x, shape).value; });
}

static Nodes addGather(Request &r) {
  Node x = r.tensor();
  SmallVector<int64_t> axes = r.axes(x.getRank());
  return derive<view::GatherOp>(r, x, readIndices(r, x, axes), axes);
}

//===----------------------------------------------------------------------===//
// Axis ops
//===----------------------------------------------------------------------===//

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

std::optional<Nodes> addOther(Request &r) {
  using Rule = Nodes (*)(Request &);
  Rule rule = llvm::StringSwitch<Rule>(r.name)
                  .Case("input", addInput)
                  .Case("constant", addConstant)
                  .Case("full", addFull)
                  .Case("iota", addIota)
                  .Case("size", addSize)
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
