// The derivatives of views. Each is linear, so its tangent is the same view of
// tangents, and its reverse rule is its transpose.

#include "passes/autodiff/Rules.h"

#include "dialects/axis/AxisOps.h"
#include "dialects/common/Verify.h"
#include "dialects/pw/PwOps.h"
#include "dialects/view/ViewOps.h"
#include "passes/analysis/SizeAnalysis.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace frit::view;

namespace frit::autodiff {

static Value getZero(Writer &b, Value tensor) {
  return constant(b, getElementTypeOrSelf(tensor), 0);
}

/// Pads one axis with zeros, or crops it, to `size`.
static Value padTo(Writer &b, Value x, int64_t axis, OpFoldResult low,
                   Scalar size) {
  Sizes lows(getRank(x), b.getIndexAttr(0)), highs = lows;
  lows[axis] = low;
  highs[axis] = size - Scalar(b, low) - getSize(b, x, axis);
  return b.createOrFold<PadOp>(x, lows, highs, getZero(b, x));
}

/// Puts `step` - 1 zeros after each element along `axis`.
static Value spread(Writer &b, Value x, int64_t axis, int64_t step) {
  if (step == 1)
    return x;
  Sizes sizes = getSizes(b, x);
  sizes.insert(sizes.begin() + axis + 1, b.getIndexAttr(1));
  x = padTo(b, reshape(b, x, sizes), axis + 1, b.getIndexAttr(0),
            {b, b.getIndexAttr(step)});
  return flatten(b, x, axis);
}

static void transpose(Derivatives &d, ReshapeOp op, Value g) {
  Writer &b = d.builder;
  d.add(op.getSource(), reshape(b, g, getSizes(b, op.getSource())));
}

static void transpose(Derivatives &d, ExpandOp op, Value g) {
  Writer &b = d.builder;
  ArrayRef<int64_t> shape = getStaticShape(op.getSource());
  int64_t added = getRank(g) - std::ssize(shape);
  auto repeated = llvm::filter_to_vector(llvm::seq(getRank(g)), [&](int64_t k) {
    return k < added || (shape[k - added] == 1 && getStaticShape(g)[k] != 1);
  });
  Value total = sum(b, g, repeated);
  if (getRank(total) != std::ssize(shape))
    total = reshape(b, total, getSizes(b, op.getSource()));
  d.add(op.getSource(), total);
}

static void transpose(Derivatives &d, PermuteOp op, Value g) {
  d.add(op.getSource(),
        permute(d.builder, g, invertPermutationVector(op.getPermutation())));
}

static void transpose(Derivatives &d, FlipOp op, Value g) {
  d.add(op.getSource(),
        FlipOp::create(d.builder, g.getType(), g, op.getAxes()));
}

static void transpose(Derivatives &d, NarrowOp op, Value g) {
  Writer &b = d.builder;
  Value source = op.getSource();
  int64_t axis = op.getAxis(), step = op.getStep();
  g = spread(b, g, axis, step);
  if (!op.hasDataStart())
    return d.add(source, padTo(b, g, axis, op.getMixedStart(),
                               getSize(b, source, axis)));
  // The start is clamped by the span, which ends at the last element.
  if (step > 1) {
    Scalar span = getSize(b, g, axis) - Scalar(b, b.getIndexAttr(step - 1));
    g = padTo(b, g, axis, b.getIndexAttr(0),
              Scalar::apply<arith::MaxSIOp>({span, 0}));
  }
  d.add(source,
        UpdateOp::create(b, zerosLike(b, source), g, axis, op.getMixedStart()));
}

static void transpose(Derivatives &d, PadOp op, Value g) {
  Writer &b = d.builder;
  auto negate = [&](const Sizes &amounts) {
    return llvm::map_to_vector(
        amounts, [&](OpFoldResult n) -> OpFoldResult { return -Scalar(b, n); });
  };
  Sizes low = op.getMixedLow(), high = op.getMixedHigh();
  d.add(op.getSource(),
        PadOp::create(b, g, negate(low), negate(high), getZero(b, g)));
  if (!d.isActive(op.getFill()))
    return;
  Value isFill = PadOp::create(b, zerosLike(b, op.getSource()), low, high,
                               constant(b, op.getFill().getType(), 1));
  d.add(op.getFill(), sumAll(b, map(b, {isFill, g}, [](Elements x) {
                               return select(x[0] == 0, 0, x[1]);
                             })));
}

static void transpose(Derivatives &d, ConcatOp op, Value g) {
  Writer &b = d.builder;
  Scalar start(b, b.getIndexAttr(0));
  for (Value input : op.getInputs()) {
    Scalar size = getSize(b, input, op.getAxis());
    d.add(input, NarrowOp::create(b, g, op.getAxis(), start, size));
    start = start + size;
  }
}

static void transpose(Derivatives &d, StackOp op, Value g) {
  Writer &b = d.builder;
  for (auto [position, input] : llvm::enumerate(op.getInputs())) {
    Value slice = NarrowOp::create(b, g, op.getAxis(), b.getIndexAttr(position),
                                   b.getIndexAttr(1));
    d.add(input, reshape(b, slice, getSizes(b, input)));
  }
}

/// Offset w of each window gets a row, which must move right by w · dilation.
/// Rows that are that much too long do so when read at the true length.
static void transpose(Derivatives &d, WindowOp op, Value g) {
  Writer &b = d.builder;
  int64_t axis = op.getAxis();
  OpFoldResult zero = b.getIndexAttr(0);
  Scalar length = getSize(b, op.getSource(), axis);
  Scalar offsets(b, b.getIndexAttr(op.getSize()));
  g = spread(b, moveAxis(b, g, getRank(g) - 1, axis), axis + 1, op.getStride());
  g = padTo(b, g, axis + 1, zero,
            length + Scalar(b, b.getIndexAttr(op.getDilation())));
  g = NarrowOp::create(b, flatten(b, g, axis), axis, zero, offsets * length);
  Sizes sizes = getSizes(b, op.getSource());
  sizes.insert(sizes.begin() + axis, offsets);
  d.add(op.getSource(), sum(b, reshape(b, g, sizes), axis));
}

static void transpose(Derivatives &d, GatherOp op, Value g) {
  Writer &b = d.builder;
  Type wide = getWideType(g);
  Value zeros = full(b, getSizes(b, op.getSource()), wide, 0);
  d.add(op.getSource(),
        axis::ScatterOp::create(b, zeros, op.getIndices(), op.getAxes(),
                                convert(b, g, wide), Combiner::Sum));
}

static void transpose(Derivatives &d, UpdateOp op, Value g) {
  Writer &b = d.builder;
  Value slice = op.getSlice();
  int64_t axis = op.getAxis();
  d.add(op.getDest(),
        UpdateOp::create(b, g, zerosLike(b, slice), axis, op.getMixedStart()));
  d.add(slice, NarrowOp::create(b, g, axis, op.getMixedStart(),
                                getSize(b, slice, axis)));
}

static void transpose(Derivatives &d, tensor::CastOp op, Value g) {
  d.add(op.getSource(), g);
}

namespace {
/// A tensor that is zero but from `start` to `end` on an axis.
struct Slice {
  int64_t axis;
  IndexExpr start, end;
  Values parts;
};
} // namespace

static std::optional<Slice> matchSlice(PadOp pad, SizeAnalysis &sizes) {
  Shape inner = sizes.getShape(pad.getSource()), outer = sizes.getShape(pad);
  Sizes low = pad.getMixedLow();
  auto padded = llvm::filter_to_vector(llvm::seq(low.size()), [&](size_t k) {
    return inner[k] != outer[k] || sizes.getSize(low[k]) != 0;
  });
  if (padded.size() != 1 || !matchPattern(pad.getFill(), m_AnyZeroFloat()))
    return std::nullopt;
  size_t axis = padded.front();
  IndexExpr start = sizes.getSize(low[axis]);
  return Slice{int64_t(axis), start, start + inner[axis], {pad.getSource()}};
}

static bool isSumOfInputs(pw::MapOp map) {
  auto add = map.getYieldedValues().front().getDefiningOp<arith::AddFOp>();
  return add && map.getNumResults() == 1 &&
         llvm::equal(add.getOperands(), map.getBody()->getArguments());
}

void joinSlices(ArrayRef<Operation *> ops, SizeAnalysis &sizes) {
  llvm::MapVector<Value, Slice> slices;
  for (Operation *op : ops) {
    if (auto pad = dyn_cast<PadOp>(op))
      if (std::optional<Slice> slice = matchSlice(pad, sizes))
        slices.insert({pad.getResult(), *slice});
    auto map = dyn_cast<pw::MapOp>(op);
    if (!map || !isSumOfInputs(map) || !slices.contains(map.getOperand(0)) ||
        !slices.contains(map.getOperand(1)))
      continue;
    Slice first = slices[map.getOperand(0)], second = slices[map.getOperand(1)];
    if (first.end != second.start)
      std::swap(first, second);
    if (first.axis == second.axis && first.end == second.start) {
      first.end = second.end;
      first.parts.append(second.parts);
      slices.insert({map.getResult(0), first});
    }
  }
  for (auto &[value, slice] : llvm::reverse(slices)) {
    if (slice.start == 0 && slice.end == sizes.getShape(value)[slice.axis]) {
      Writer b(value.getLoc(), value.getDefiningOp());
      Value whole = ConcatOp::create(b, slice.parts, slice.axis);
      value.replaceAllUsesWith(retype(b, whole, value.getType()));
    }
  }
}

void applyToTangents(Derivatives &d, Operation *op) {
  Values operands;
  for (Value operand : op->getOperands())
    operands.push_back(isFloat(operand) ? d.getOrZero(operand) : operand);
  Operation *tangent = d.builder.clone(*op);
  tangent->setOperands(operands);
  d.add(op->getResult(0), tangent->getResult(0));
}

template <typename OpTy>
static LogicalResult differentiateView(Derivatives &d, OpTy op) {
  if (llvm::any_of(op->getOperandTypes(), llvm::IsaPred<UnrankedTensorType>))
    return emitNoDerivative(op);
  if (d.mode == Derivatives::Reverse)
    transpose(d, op, d.get(op->getResult(0)));
  else
    applyToTangents(d, op);
  return success();
}

template <typename... Ops>
static void attachViews(MLIRContext &context) {
  (attach<Ops, differentiateView<Ops>>(context), ...);
}

void registerViewRules(DialectRegistry &registry) {
  registry.addExtension(+[](MLIRContext *context, ViewDialect *) {
    attachViews<ReshapeOp, ExpandOp, PermuteOp, FlipOp, NarrowOp, PadOp,
                ConcatOp, StackOp, WindowOp, GatherOp, UpdateOp>(*context);
  });
  registry.addExtension(+[](MLIRContext *context, tensor::TensorDialect *) {
    attachViews<tensor::CastOp>(*context);
  });
}

} // namespace frit::autodiff
