// The derivatives of views. Each is linear, so its tangent is the same view of
// tangents, and its reverse rule is its transpose.

#include "passes/autodiff/Rules.h"

#include "dialects/builder/Windows.h"
#include "dialects/common/Verify.h"
#include "dialects/view/ViewOps.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;
using namespace frit::view;

namespace frit::autodiff {

/// Pads one axis with zeros, or crops it, to `size`.
static Tensor padTo(const Tensor &x, int64_t axis, Size low, Size size) {
  return x.pad(axis, low, size - low - x.size(axis));
}

// Each `transpose` takes a view's first operand `x` and its result's cotangent
// `g`, and adds to the cotangents of the operands.

static void transpose(Derivatives &d, ReshapeOp, const Tensor &x,
                      const Tensor &g) {
  d.add(x, g.reshape(x.getShape()));
}

static void transpose(Derivatives &d, ExpandOp, const Tensor &x,
                      const Tensor &g) {
  int64_t added = g.getRank() - x.getRank();
  auto repeated =
      llvm::filter_to_vector(llvm::seq(g.getRank()), [&](int64_t k) {
        return k < added || (x.size(k - added) == 1 && g.size(k) != 1);
      });
  Tensor total = sumOut(g, repeated);
  d.add(x,
        total.getRank() == x.getRank() ? total : total.reshape(x.getShape()));
}

static void transpose(Derivatives &d, PermuteOp op, const Tensor &x,
                      const Tensor &g) {
  d.add(x, g.permute(invertPermutationVector(op.getPermutation())));
}

static void transpose(Derivatives &d, FlipOp op, const Tensor &x,
                      const Tensor &g) {
  d.add(x, g.flip(op.getAxes()));
}

static void transpose(Derivatives &d, NarrowOp op, const Tensor &x, Tensor g) {
  int64_t axis = op.getAxis(), step = op.getStep();
  Size start(d.builder, op.getMixedStart());
  g = g.dilate(axis, step);
  if (!op.hasDataStart())
    return d.add(x, padTo(g, axis, start, x.size(axis)));
  // The start is clamped by the span, which ends at the last element.
  if (step > 1)
    g = padTo(g, axis, 0, max(g.size(axis) - (step - 1), 0));
  d.add(x, fullLike(x, 0).update(axis, start, g));
}

static void transpose(Derivatives &d, PadOp op, const Tensor &x,
                      const Tensor &g) {
  auto negate = [](const Sizes &amounts) {
    return llvm::map_to_vector(amounts, [](Size n) { return 0 - n; });
  };
  Sizes low = getSizes(d.builder, op.getMixedLow());
  Sizes high = getSizes(d.builder, op.getMixedHigh());
  d.add(x, g.pad(negate(low), negate(high)));
  if (!d.isActive(op.getFill()))
    return;
  Tensor isFill = fullLike(x, 0).pad(low, high, 1);
  d.add(op.getFill(), sumAll(select(equal(isFill, 0), 0, g)));
}

static void transpose(Derivatives &d, ConcatOp op, const Tensor &,
                      const Tensor &g) {
  Size start = 0;
  for (Value input : op.getInputs()) {
    Size size = d.builder(input).size(op.getAxis());
    d.add(input, g.narrow(op.getAxis(), start, size));
    start = start + size;
  }
}

static void transpose(Derivatives &d, StackOp op, const Tensor &,
                      const Tensor &g) {
  for (auto [position, input] : llvm::enumerate(op.getInputs())) {
    Tensor slice = g.narrow(op.getAxis(), position, 1);
    d.add(input, slice.reshape(d.builder(input).getShape()));
  }
}

/// The windows of several axes, and the padding under them, make one sum.
static void transpose(Derivatives &d, WindowOp op, const Tensor &,
                      const Tensor &g) {
  SmallVector<Slide> slides;
  auto canJoin = [&](WindowOp window) {
    return window && llvm::all_of(slides, [&](const Slide &slide) {
             return slide.axis != window.getAxis() &&
                    slide.axis < window.getSource().getType().getRank();
           });
  };
  Value source = op;
  for (; canJoin(op); op = source.getDefiningOp<WindowOp>()) {
    slides.insert(slides.begin(), {op.getAxis(), op.getSize(), op.getStride(),
                                   0, 0, op.getDilation()});
    source = op.getSource();
  }
  auto axes = llvm::map_to_vector(slides, std::mem_fn(&Slide::axis));
  if (auto pad = source.getDefiningOp<PadOp>();
      pad && !d.isActive(pad.getFill()) &&
      llvm::all_of(getOtherAxes(pad.getType().getRank(), axes), [&](int64_t k) {
        return pad.getStaticLow()[k] == 0 && pad.getStaticHigh()[k] == 0;
      })) {
    for (Slide &slide : slides)
      slide.low = Size(d.builder, pad.getMixedLow()[slide.axis]);
    source = pad.getSource();
  }
  d.add(source, fold(g, slides, d.builder(source).getExtents(axes)));
}

static void transpose(Derivatives &d, GatherOp op, const Tensor &x,
                      const Tensor &g) {
  d.add(x, fullLike(x, 0).scatter(op.getAxes(), op.getIndices(), g,
                                  Combiner::Sum));
}

static void transpose(Derivatives &d, UpdateOp op, const Tensor &x,
                      const Tensor &g) {
  int64_t axis = op.getAxis();
  Size start(d.builder, op.getMixedStart());
  Tensor slice = d.builder(op.getSlice());
  d.add(x, g.update(axis, start, fullLike(slice, 0)));
  d.add(slice, g.narrow(axis, start, slice.size(axis)));
}

static void transpose(Derivatives &d, tensor::CastOp, const Tensor &x,
                      const Tensor &g) {
  d.add(x, g);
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
    transpose(d, op, d.builder(op->getOperand(0)),
              d.builder(d.get(op->getResult(0))));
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
