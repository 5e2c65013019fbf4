// The operations that convolutions, pooling and resizing need, by their
// formulas.

#include "dialects/fused/FusedOps.h"
#include "passes/work/Meaning.h"

#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace frit::fused;

namespace frit::work {

bool slidesOrSamples(Operation *op) {
  return isa<ConvolutionOp, MaxPoolOp, AveragePoolOp, AdaptiveMaxPoolOp,
             AdaptiveAveragePoolOp, ResizeOp>(op);
}

/// The terms along an axis with n inputs, m outputs and k taps. A term has an
/// input, an output and a tap, and any two of those fix the third. So padding
/// and inserted zeros, which are no inputs, add none.
static double countTerms(double n, double m, double k) {
  return std::min({m * k, n * k, n * m});
}

static double count(ConvolutionOp op, Meaning &meaning) {
  auto getExtents = [&](Value tensor, ArrayRef<int64_t> order) {
    Extents all = meaning.getExtents(tensor);
    return llvm::map_to_vector<4>(getAxesOrLast(order, all.size(), all.size()),
                                  [&](int64_t axis) { return all[axis]; });
  };
  Extents x = getExtents(op.getInput(), op.getInputAxes());
  Extents w = getExtents(op.getWeight(), op.getWeightAxes());
  Extents y = getExtents(op.getResult(), op.getResultAxes());
  double terms = y[0] * y[1] * w[1];
  for (size_t axis = 2; axis < x.size(); ++axis)
    terms *= countTerms(x[axis], y[axis], w[axis]);
  return terms + (op.getBias() ? llvm::product_of(y) : 0);
}

template <typename OpTy>
static double countPooling(OpTy op, Meaning &meaning) {
  Extents x = meaning.getExtents(op.getInput());
  Extents terms = meaning.getExtents(op.getResult());
  double results = llvm::product_of(terms);
  SmallVector<OpFoldResult> window =
      getMixedValues(op.getStaticWindow(), op.getWindow(), op.getContext());
  for (auto [axis, taps] : llvm::zip_equal(
           getAxesOrLast(op.getAxes(), window.size(), x.size()), window))
    terms[axis] = countTerms(x[axis], terms[axis], meaning.getSize(taps));
  // Each result has a division, or its position a comparison for each term.
  return llvm::product_of(terms) * op->getNumResults() + results;
}

/// On each axis, m windows that cover n elements overlap by at most one.
static double countAdaptivePooling(Operation *op, Meaning &meaning) {
  double terms = op->getNumResults();
  for (auto [n, m] : llvm::zip_equal(meaning.getExtents(op->getOperand(0)),
                                     meaning.getExtents(op->getResult(0))))
    terms *= n == m ? n : n + m;
  return terms + meaning.countElements(op->getResult(0));
}

/// Interpolates one axis after another, first those that shrink.
static double count(ResizeOp op, Meaning &meaning) {
  if (op.getMethod() == Interpolation::Nearest)
    return 0;
  Extents x = meaning.getExtents(op.getInput());
  Extents y = meaning.getExtents(op.getResult());
  SmallVector<int64_t> axes =
      getAxesOrLast(op.getAxes(), op.getStaticSizes().size(), x.size());
  llvm::sort(axes, [&](int64_t a, int64_t b) {
    return y[a] / std::max(x[a], 1.0) < y[b] / std::max(x[b], 1.0);
  });
  double taps = op.getMethod() == Interpolation::Linear ? 2 : 4, operations = 0;
  for (int64_t axis : axes) {
    // With `antialias`, every input lies under as many outputs as there are
    // taps.
    x[axis] = op.getAntialias() ? std::max(x[axis], y[axis]) : y[axis];
    operations += /*a product and a sum*/ 2 * taps * llvm::product_of(x);
    x[axis] = y[axis];
  }
  return operations;
}

double countFusedOperations(Operation *op, Meaning &meaning) {
  return llvm::TypeSwitch<Operation *, double>(op)
      .Case<ConvolutionOp, ResizeOp>(
          [&](auto each) { return count(each, meaning); })
      .Case<MaxPoolOp, AveragePoolOp>(
          [&](auto each) { return countPooling(each, meaning); })
      .Default([&](Operation *) { return countAdaptivePooling(op, meaning); });
}

} // namespace frit::work
