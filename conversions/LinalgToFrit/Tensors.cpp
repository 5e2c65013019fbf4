// Imports the ops of `tensor`, and those of `arith` and `math` on tensors.

#include "conversions/LinalgToFrit/Domain.h"

#include "dialects/common/Verify.h"
#include "dialects/pw/PwOps.h"
#include "dialects/view/ViewOps.h"
#include "passes/support/Dataflow.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;

namespace frit::importer {

/// Null stands for failure.
static Results single(Value value) {
  if (!value)
    return failure();
  return SmallVector<Value>{value};
}

static Value fill(Expansion &e, Value scalar, ArrayRef<OpFoldResult> sizes) {
  Results filled = Domain(e, getSizes(e, sizes)).compute(scalar);
  return succeeded(filled) ? filled->front() : Value();
}

//===----------------------------------------------------------------------===//
// Reshapes
//===----------------------------------------------------------------------===//

static Value convert(Expansion &e, tensor::CollapseShapeOp op) {
  Tensor x = e(op.getSrc());
  Sizes shape;
  for (const ReassociationIndices &group : op.getReassociationIndices())
    shape.push_back(product(x.getExtents(group)));
  return x.reshape(shape);
}

static Value convert(Expansion &e, tensor::ExpandShapeOp op) {
  return e(op.getSrc()).reshape(getSizes(e, op.getMixedOutputShape()));
}

static Value convert(Expansion &e, tensor::ReshapeOp op) {
  Sizes sizes;
  for (auto [axis, extent] : llvm::enumerate(getStaticShape(op))) {
    if (ShapedType::isStatic(extent)) {
      sizes.push_back(extent);
      continue;
    }
    Value size = foldElement(e, op.getShape(), int64_t(axis));
    if (!size || Domain(e, {}).isData(size)) {
      (void)refuse(e, "its shape is data, and a size never is. Compute it from "
                      "extents and integer arguments");
      return {};
    }
    sizes.emplace_back(e, getValueOrCreateCastToIndexLike(
                              e, e.getLoc(), e.getIndexType(), size));
  }
  return e(op.getSource()).reshape(sizes);
}

//===----------------------------------------------------------------------===//
// Slices
//===----------------------------------------------------------------------===//

namespace {
/// What a slice takes of one axis.
struct Cut {
  int64_t axis;
  /// Each of these two is a size, or a rank-0 tensor.
  Size start, step;
  Size size;

  Tensor apply(const Tensor &x) const;
  /// The position in `x` of each element of the slice.
  Tensor getPositions(const Tensor &x) const;
};
} // namespace

/// A cut's start or step, for a formula.
static Tensor asOperand(Expansion &e, Size size) {
  return size.isStatic() ? size.toScalar(e, e.getI64Type())
                         : e(size.getValue(e)).to(e.getI64Type());
}

Tensor Cut::getPositions(const Tensor &x) const {
  Expansion &e = x.getExpansion();
  Sizes shape = withExtent(x.getShape(), axis, size);
  return iota(e, shape, axis, e.getI64Type()) * asOperand(e, step) +
         asOperand(e, start);
}

Tensor Cut::apply(const Tensor &x) const {
  if (step.isStatic() && step.getStatic() > 0)
    return x.narrow(axis, start, size, step.getStatic());
  return x.gather(axis, getPositions(x).get());
}

/// `value` as a size, or as a rank-0 tensor if it is data.
static FailureOr<Size> readOffset(Expansion &e, OpFoldResult value) {
  auto scalar = dyn_cast<Value>(value);
  if (!scalar || !Domain(e, {}).isData(scalar))
    return Size(e, getAsOpFoldResult(Size(e, value).getValue(e)));
  Value point = fill(e, scalar, {});
  if (!point)
    return failure();
  return Size(e, point);
}

namespace {
/// The cuts of a slice, in a tensor whose `flipped` axes have been reversed so
/// that no constant step is negative.
struct Cuts {
  SmallVector<Cut> cuts;
  SmallVector<int64_t> flipped;
};
} // namespace

/// Leaves out the axes that the slice takes whole.
static FailureOr<Cuts> findCuts(Expansion &e, ArrayRef<OpFoldResult> offsets,
                                ArrayRef<OpFoldResult> sizes,
                                ArrayRef<OpFoldResult> strides,
                                const Tensor &whole) {
  Cuts found;
  for (auto [axis, extent, offset, size, stride] :
       llvm::enumerate(whole.getShape(), offsets, sizes, strides)) {
    FailureOr<Size> start = readOffset(e, offset), step = readOffset(e, stride);
    if (failed(start) || failed(step))
      return failure();
    Cut cut{int64_t(axis), *start, *step, {e, size}};
    if (step->isStatic() && step->getStatic() < 0 &&
        start->getValue(e).getType().isIndex()) {
      found.flipped.push_back(cut.axis);
      cut.start = extent - 1 - cut.start;
      cut.step = 0 - cut.step;
    }
    if (cut.start != 0 || cut.size != extent || cut.step != 1)
      found.cuts.push_back(cut);
  }
  return found;
}

static Tensor flip(const Tensor &x, Axes axes) {
  return axes.empty() ? x : x.flip(axes);
}

static Value convert(Expansion &e, tensor::ExtractSliceOp op) {
  Tensor x = e(op.getSource());
  FailureOr<Cuts> found = findCuts(e, op.getMixedOffsets(), op.getMixedSizes(),
                                   op.getMixedStrides(), x);
  if (failed(found))
    return {};
  x = flip(x, found->flipped);
  for (const Cut &cut : found->cuts)
    x = cut.apply(x);
  return op.getDroppedDims().any() ? x.reshape(getKeptSizes(e, op)) : x;
}

/// A slice of several axes is replaced within the slice of the first.
static Tensor insert(const Tensor &dest, Tensor piece, ArrayRef<Cut> cuts) {
  if (cuts.empty())
    return piece;
  const Cut &cut = cuts.front();
  piece = insert(cut.apply(dest), piece, cuts.drop_front());
  if (cut.step == 1)
    return dest.update(cut.axis, cut.start, piece);
  return dest.scatter(cut.axis, cut.getPositions(dest).get(), piece);
}

static Value convert(Expansion &e, tensor::InsertSliceOp op) {
  Tensor dest = e(op.getDest()), piece = e(op.getSource());
  FailureOr<Cuts> found = findCuts(e, op.getMixedOffsets(), op.getMixedSizes(),
                                   op.getMixedStrides(), dest);
  if (failed(found))
    return {};
  if (op.getDroppedDims().any())
    piece = piece.reshape(getSizes(e, op.getMixedSizes()));
  return flip(insert(flip(dest, found->flipped), piece, found->cuts),
              found->flipped);
}

static Value convert(Expansion &e, tensor::InsertOp op) {
  Tensor dest = e(op.getDest());
  SmallVector<OpFoldResult> ones(dest.getRank(), e.getIndexAttr(1));
  Value piece = fill(e, op.getScalar(), ones);
  FailureOr<Cuts> found =
      findCuts(e, getAsOpFoldResult(op.getIndices()), ones, ones, dest);
  if (!piece || failed(found))
    return {};
  return insert(dest, e(piece), found->cuts);
}

//===----------------------------------------------------------------------===//
// Other ops
//===----------------------------------------------------------------------===//

/// The values that the body of `op`, whose arguments are indices, yields.
static Value generate(Expansion &e, Operation *op, Sizes shape) {
  if (Operation *effect = findEffect(op)) {
    (void)refuseInBody(e, effect);
    return {};
  }
  Block *body = &op->getRegion(0).front();
  Domain domain(e, std::move(shape), body);
  for (BlockArgument index : body->getArguments())
    domain.bindIndex(index, index.getArgNumber());
  Results results = domain.compute(body->getTerminator()->getOperands());
  return succeeded(results) ? results->front() : Value();
}

/// Pads `x` with the elements of `margin`, which broadcasts to the result.
static Tensor padWith(const Tensor &x, ArrayRef<Size> low, ArrayRef<Size> high,
                      const Tensor &margin) {
  Tensor inside = fullLike(x, 1, x.getExpansion().getI1Type()).pad(low, high);
  return select(inside, x.pad(low, high), margin);
}

static Value convert(Expansion &e, tensor::PadOp op) {
  // The verifier lets through the constant that stands for a run-time amount.
  auto amounts =
      llvm::concat<const int64_t>(op.getStaticLow(), op.getStaticHigh());
  if (llvm::count(amounts, ShapedType::kDynamic) >= op->getNumOperands()) {
    (void)refuse(e, "it pads by -2^63. Use an amount that fits the tensor");
    return {};
  }
  Tensor x = e(op.getSource());
  Sizes low = getSizes(e, op.getMixedLowPad()),
        high = getSizes(e, op.getMixedHighPad());
  if (Value fill = op.getConstantPaddingValue();
      fill && isMemoryEffectFree(op) &&
      op.getBody()->getOps<cf::AssertOp>().empty()) {
    if (fill.getParentBlock() == op.getBody())
      fill = e.clone(*fill.getDefiningOp())->getResult(0);
    return x.pad(low, high, {e, fill});
  }
  Value margin = generate(e, op, x.pad(low, high).getShape());
  return margin ? padWith(x, low, high, e(margin)).get() : Value();
}

static Value convert(Expansion &e, tensor::BitcastOp op) {
  Type type = getElementTypeOrSelf(op.getType());
  return map(e, Value(op.getSource()), [&](Elements x) {
    return Scalar(e, e.createOrFold<arith::BitcastOp>(type, x[0]));
  });
}

static Value convert(Expansion &e, tensor::RankOp op) {
  return arith::ConstantIndexOp::create(
      e, getTensorType(op.getTensor()).getRank());
}

static Value convert(Expansion &e, tensor::ConcatOp op) {
  return concat(e.all(op.getInputs()), op.getDim());
}

static Value convert(Expansion &e, tensor::EmptyOp op) {
  return e.constant(0, getElementTypeOrSelf(op))
      .expand(getSizes(e, op.getMixedSizes()));
}

static Value convert(Expansion &e, tensor::SplatOp op) {
  return fill(e, op.getInput(),
              getMixedValues(getStaticShape(op), op.getDynamicSizes(), e));
}

static Value convert(Expansion &e, tensor::FromElementsOp op) {
  SmallVector<Value> points;
  for (Value element : op.getElements())
    if (!points.emplace_back(fill(e, element, {})))
      return {};
  if (points.empty())
    return e.constant(0, getElementTypeOrSelf(op)).expand(e(op).getShape());
  return stack(e.all(points), 0).reshape(e(op).getShape());
}

static Value convert(Expansion &e, tensor::GenerateOp op) {
  auto sizes = getMixedValues(getStaticShape(op), op.getDynamicExtents(), e);
  return generate(e, op, getSizes(e, sizes));
}

static Value convert(Expansion &e, tensor::ExtractOp op) {
  if (auto index = getConstantIntValues(getAsOpFoldResult(op.getIndices())))
    if (Value element = foldElement(e, op.getTensor(), *index))
      return element;
  Value folded =
      e.createOrFold<tensor::ExtractOp>(op.getTensor(), op.getIndices());
  return folded.getDefiningOp<tensor::ExtractOp>() ? Value() : folded;
}

static Results convertElementwise(Expansion &e, Operation *op) {
  SmallVector<Value> inputs =
      llvm::filter_to_vector(op->getOperands(), support::isTensor);
  if (inputs.empty() || !op->hasTrait<OpTrait::Elementwise>())
    return failure();
  auto body = [&](OpBuilder &inner, Location, ValueRange elements) {
    IRMapping scalars;
    scalars.map(inputs, elements);
    Operation *clone = inner.clone(*op, scalars);
    dropFlags(clone);
    for (Value result : clone->getResults())
      result.setType(getElementTypeOrSelf(result));
    return SmallVector<Value>(clone->getResults());
  };
  return SmallVector<Value>(pw::MapOp::create(e, inputs, body).getResults());
}

Results importTensorOp(Expansion &e, Operation *op) {
  if (isa<arith::ArithDialect, math::MathDialect>(op->getDialect()))
    return convertElementwise(e, op);
  return TypeSwitch<Operation *, Results>(op)
      .Case<tensor::BitcastOp, tensor::CollapseShapeOp, tensor::ConcatOp,
            tensor::EmptyOp, tensor::ExpandShapeOp, tensor::ExtractOp,
            tensor::ExtractSliceOp, tensor::FromElementsOp, tensor::GenerateOp,
            tensor::InsertOp, tensor::InsertSliceOp, tensor::PadOp,
            tensor::RankOp, tensor::ReshapeOp, tensor::SplatOp>(
          [&](auto known) { return single(convert(e, known)); })
      .Default(failure());
}

//===----------------------------------------------------------------------===//
// Scalars from data
//===----------------------------------------------------------------------===//

/// Gives the map one more input for each scalar from data that its body uses.
static Results passAsInputs(Expansion &e, pw::MapOp op) {
  SetVector<Value> scalars;
  getUsedValuesDefinedAbove(op.getRegion(), scalars);
  Domain point(e, {});
  scalars.remove_if([&](Value scalar) { return !point.isData(scalar); });
  if (scalars.empty())
    return failure();
  Results points = point.compute(scalars.getArrayRef());
  if (failed(points))
    return failure();

  Sizes shape =
      e(op.getInputs().empty() ? op.getResult(0) : op.getOperand(0)).getShape();
  SmallVector<Value> inputs = op.getInputs();
  for (Value each : *points)
    inputs.push_back(e(each).expand(shape));
  auto body = [&](OpBuilder &, Location, ValueRange elements) {
    IRMapping copies;
    copies.map(op.getBody()->getArguments(), elements);
    for (auto [scalar, element] :
         llvm::zip_equal(scalars, elements.take_back(scalars.size())))
      copies.map(scalar, Value(Scalar(e, element).to(scalar.getType())));
    return support::cloneOps(e, support::getOps(*op.getBody()), copies,
                             op.getYieldedValues());
  };
  return SmallVector<Value>(pw::MapOp::create(e, inputs, body).getResults());
}

Results importDataScalars(Expansion &e, Operation *op) {
  if (auto map = dyn_cast<pw::MapOp>(op))
    return passAsInputs(e, map);
  Value scalar = TypeSwitch<Operation *, Value>(op)
                     .Case([](view::PadOp pad) { return pad.getFill(); })
                     .Case<view::NarrowOp, view::UpdateOp>(
                         [](auto slice) { return slice.getStart(); })
                     .Default(Value());
  if (!scalar || isa<TensorType>(scalar.getType()) ||
      !Domain(e, {}).isData(scalar))
    return failure();
  Value point = fill(e, scalar, {});
  if (!point)
    return failure();
  if (auto pad = dyn_cast<view::PadOp>(op))
    return single(padWith(e(pad.getSource()), getSizes(e, pad.getMixedLow()),
                          getSizes(e, pad.getMixedHigh()), e(point)));
  Operation *copy = e.clone(*op);
  // The start comes before a size, which may be the same value.
  llvm::find_if(copy->getOpOperands(), [&](OpOperand &operand) {
    return operand.get() == scalar;
  })->set(point);
  return single(copy->getResult(0));
}

} // namespace frit::importer
