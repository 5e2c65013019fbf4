// Resizing as gathers at computed indices, and sums of what they read.

#include "dialects/pw/PwOps.h"
#include "passes/unfuse/Rules.h"
#include "passes/unfuse/Windows.h"

#include "llvm/Support/SaveAndRestore.h"

#include <cmath>

using namespace mlir;
using namespace frit::builder;
using namespace frit::fused;

namespace frit::unfuse {

/// The parameter of the cubic kernel in PyTorch, ONNX and OpenCV.
constexpr double kDefaultCubicA = -0.75;

namespace {
/// One axis that goes from n to m elements.
class Resampler {
public:
  /// For the `k`-th of the op's axes.
  Resampler(Expansion &e, ResizeOp op, size_t k, int64_t axis, Size n, Size m);

  /// The index that `nearest` reads, among `rank` axes.
  Tensor findNearest(int64_t rank);
  Tensor interpolate(const Tensor &x);

private:
  Tensor getCoordinates(int64_t rank);
  /// The index nearest to a whole number `i` that lies within the axis.
  Tensor clamp(const Tensor &i);
  template <typename T>
  T weighCubic(const T &distance, bool isNear);
  /// The index and the weight of each tap around `x`, in turn.
  SmallVector<Value> findTaps(Scalar x, Scalar last);
  Tensor interpolateScaled(const Tensor &x);

  Expansion &e;
  ResizeOp op;
  int64_t axis;
  Size n, m;
  /// The distance between coordinates, and an integer that it does not exceed.
  Tensor step;
  Size stepBound = 1;
};
} // namespace

/// a / b, rounded correctly also where a device's division is not, which would
/// make `nearest` read another element.
static Tensor divideExactly(Expansion &e, Size a, Size b) {
  if (a.isStatic() && b.isStatic())
    return e.constant(double(a.getStatic()) / double(b.getStatic()));
  Tensor x = a.toScalar(e, e.wide), y = b.toScalar(e, e.wide), q = x / y;
  return q + multiplyAdd(-q, y, x) / y;
}

Resampler::Resampler(Expansion &e, ResizeOp op, size_t k, int64_t axis, Size n,
                     Size m)
    : e(e), op(op), axis(axis), n(n), m(m) {
  bool alignsCorners = op.getCoordinates() == Coordinates::AlignCorners;
  if (op.getScales() && !alignsCorners) {
    double inverse = 1 / (*op.getScales())[k];
    step = e.constant(inverse);
    stepBound = int64_t(std::ceil(inverse));
    return;
  }
  Size from = alignsCorners ? n - 1 : n, to = alignsCorners ? max(m - 1, 1) : m;
  step = divideExactly(e, from, to);
  stepBound = max(ceilDiv(from, to), 1);
}

Tensor Resampler::getCoordinates(int64_t rank) {
  Tensor o = countAlong(e, rank, axis, m).to(e.wide);
  Tensor centred = (o + 0.5) * step - 0.5;
  switch (op.getCoordinates()) {
  case Coordinates::HalfPixel:
    return centred;
  case Coordinates::HalfPixelSymmetric:
    return centred +
           (n.toScalar(e, e.wide) - m.toScalar(e, e.wide) * step) * 0.5;
  case Coordinates::HalfPixelOrFirst:
    return select(equal(asIndex(e, m), 1), 0, centred);
  case Coordinates::AlignCorners:
  case Coordinates::Asymmetric:
    return o * step;
  }
  llvm_unreachable("unknown coordinates");
}

Tensor Resampler::clamp(const Tensor &i) {
  return min(max(i.to(e.getI64Type()), 0), asIndex(e, n - 1));
}

Tensor Resampler::findNearest(int64_t rank) {
  Tensor x = getCoordinates(rank);
  switch (op.getRounding().value_or(Rounding::HalfUp)) {
  case Rounding::HalfUp:
    return clamp(floor(x + 0.5));
  case Rounding::HalfDown:
    return clamp(-floor(0.5 - x));
  case Rounding::Floor:
    return clamp(floor(x));
  case Rounding::Ceil:
    return clamp(-floor(-x));
  }
  llvm_unreachable("unknown rounding");
}

/// Keys's kernel at a distance up to 1 if `isNear`, and else from 1 to 2.
template <typename T>
T Resampler::weighCubic(const T &d, bool isNear) {
  double a =
      op.getCubicA() ? op.getCubicA()->convertToDouble() : kDefaultCubicA;
  if (isNear)
    return ((a + 2) * d - (a + 3)) * d * d + 1;
  return ((a * d - 5 * a) * d + 8 * a) * d - 4 * a;
}

SmallVector<Value> Resampler::findTaps(Scalar x, Scalar last) {
  bool isLinear = op.getMethod() == Interpolation::Linear;
  if (isLinear)
    x = max(x, 0);
  Scalar below = floor(x), t = x - below;
  SmallVector<Scalar> weights =
      isLinear
          ? SmallVector<Scalar>{1 - t, t}
          : SmallVector<Scalar>{weighCubic(t + 1, false), weighCubic(t, true),
                                weighCubic(1 - t, true),
                                weighCubic(2 - t, false)};
  SmallVector<Value> taps;
  double offset = isLinear ? 0 : -1;
  for (Scalar weight : weights) {
    Scalar index = (below + offset++).to(last.getDType());
    taps.append({min(max(index, 0), last), weight});
  }
  return taps;
}

Tensor Resampler::interpolate(const Tensor &x) {
  if (op.getAntialias() || op.getExcludeOutside())
    return interpolateScaled(x);

  // All indices and weights come from one map, so at most one kernel stores
  // them.
  Tensor at = getCoordinates(x.getRank());
  SmallVector<Value> inputs = {at, asIndex(e, n - 1).expand(at.getShape())};
  auto taps =
      pw::MapOp::create(e, inputs, [&](OpBuilder &, Location, ValueRange v) {
        return findTaps({e, v[0]}, {e, v[1]});
      });

  Sizes shape = x.getShape();
  shape[axis] = m;
  Tensor total;
  for (unsigned k = 0; k < taps.getNumResults(); k += 2) {
    Tensor index = e(taps.getResult(k)), weight = e(taps.getResult(k + 1));
    total = total + weight * x.gather(axis, index.expand(shape).get());
  }
  return total;
}

/// The weights of these taps are scaled to a sum of 1. Their number may be
/// large or known only at run time, so they lie on an axis of their own.
Tensor Resampler::interpolateScaled(const Tensor &x) {
  int64_t taps = x.getRank();
  bool isLinear = op.getMethod() == Interpolation::Linear;
  Size reach = (op.getAntialias() ? stepBound : 1) * (isLinear ? 1 : 2);
  Tensor offset =
      (countAlong(e, taps + 1, taps, reach * 2) - asIndex(e, reach - 1))
          .to(e.wide);
  Tensor at = getCoordinates(taps + 1), i = floor(at) + offset;

  Tensor d = abs(at - floor(at) - offset);
  if (op.getAntialias())
    d = d / max(step, 1);
  Tensor weights = isLinear ? max(1 - d, 0)
                            : select(d <= 1, weighCubic(d, true),
                                     select(d < 2, weighCubic(d, false), 0));
  if (op.getExcludeOutside())
    weights = select((0 <= i) & (i < n.toScalar(e, e.wide)), weights, 0);
  Tensor shares = weights / sum(weights, taps);
  Tensor terms = shares * gatherTaps(x, axis, clamp(i));
  return sumOut(select(equal(weights, 0), 0, terms), taps);
}

Results expand(Expansion &e, ResizeOp op) {
  // A coordinate needs all its bits, however coarse the elements are.
  e.approximate = false;
  Tensor x = e(op.getInput());
  Sizes sizes = readList(e, op.getStaticSizes(), op.getSizes());
  auto axes = getAxesOrLast(op.getAxes(), sizes.size(), x.getRank());
  auto getResampler = [&](size_t k) {
    return Resampler(e, op, k, axes[k], x.size(axes[k]), sizes[k]);
  };

  if (op.getMethod() != Interpolation::Nearest) {
    x = x.as(e.wide);
    for (size_t k : llvm::reverse(llvm::seq(axes.size())))
      x = getResampler(k).interpolate(x);
    return {x};
  }

  llvm::SaveAndRestore<FloatType> inF32(e.wide, e.getF32Type());
  Sizes shape = x.getShape();
  for (auto [axis, size] : llvm::zip_equal(axes, sizes))
    shape[axis] = size;
  SmallVector<Value> indices;
  for (size_t k : llvm::seq(axes.size()))
    indices.push_back(getResampler(k).findNearest(x.getRank()).expand(shape));
  return {x.gather(axes, indices)};
}

} // namespace frit::unfuse
