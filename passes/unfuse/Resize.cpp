// Resizing as gathers at computed indices, and sums of what they read.
//
// The gradient reads too. Coordinates rise along their axis, so an element's
// *readers* lie among a few neighbouring positions of the result. It works out
// the taps of each of those, and takes the weights of the taps that hit it.

#include "passes/unfuse/Resize.h"

#include "dialects/builder/Windows.h"
#include "dialects/pw/PwOps.h"
#include "passes/unfuse/Rules.h"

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

  /// How often `nearest` repeats each element, if that is all that it does.
  std::optional<int64_t> countRepeats();
  /// The index that `nearest` reads, among `rank` axes.
  Tensor findNearest(int64_t rank) {
    return findTaps(countAlong(e, rank, axis, m)).front().index;
  }
  Tensor interpolate(const Tensor &x);
  Tensor transpose(const Tensor &cotangent);

  int64_t axis;
  Size n, m;

private:
  struct Tap {
    Tensor index, weight;
  };
  /// The positions that may read each element, on a new last axis, and their
  /// cotangents.
  struct Readers {
    Tensor positions, cotangents;
  };

  bool isScaled() { return op.getAntialias() || op.getExcludeOutside(); }
  /// The constant m / n, if it is whole and the step follows from it.
  std::optional<int64_t> getWholeScale();
  /// How far below and above a coordinate its taps lie, unless antialiased.
  std::pair<int64_t, int64_t> getSupport();
  Tensor getCoordinates(const Tensor &positions);
  /// The index nearest to a whole number `i` that lies within the axis.
  Tensor clamp(const Tensor &i);
  Tensor round(const Tensor &x);
  template <typename T>
  T weighCubic(const T &distance, bool isNear);
  /// The index and the weight of each tap around `x`, in turn.
  SmallVector<Value> findTaps(Scalar x, Scalar last);
  SmallVector<Tap> findTaps(const Tensor &positions);
  Tap findScaledTaps(const Tensor &positions);
  Readers slideReaders(const Tensor &cotangent, int64_t whole);
  Readers gatherReaders(const Tensor &cotangent);

  Expansion &e;
  ResizeOp op;
  /// The distance between coordinates, and an integer that it does not exceed.
  Tensor step;
  Size stepBound = 1;
  /// The op's scale for this axis, if the step follows from it.
  std::optional<double> scale;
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
    : axis(axis), n(n), m(m), e(e), op(op) {
  bool alignsCorners = op.getCoordinates() == Coordinates::AlignCorners;
  if (op.getScales() && !alignsCorners) {
    scale = (*op.getScales())[k];
    double inverse = 1 / *scale;
    step = e.constant(inverse);
    stepBound = int64_t(std::ceil(inverse));
    return;
  }
  Size from = alignsCorners ? n - 1 : n, to = alignsCorners ? max(m - 1, 1) : m;
  step = divideExactly(e, from, to);
  stepBound = max(ceilDiv(from, to), 1);
}

std::optional<int64_t> Resampler::getWholeScale() {
  // Up to this extent, rounding moves a coordinate by well under half a step.
  constexpr int64_t kLongest = 1 << 19;
  if (!n.isStatic() || !m.isStatic() || n.getStatic() < 2 || m == 0 ||
      m % n != 0 || m.getStatic() > kLongest)
    return std::nullopt;
  int64_t whole = (m / n).getStatic();
  return !scale || *scale == double(whole) ? std::optional(whole)
                                           : std::nullopt;
}

std::optional<int64_t> Resampler::countRepeats() {
  std::optional<int64_t> whole = getWholeScale();
  Rounding rounding = op.getRounding().value_or(Rounding::HalfUp);
  if (!whole || op.getMethod() != Interpolation::Nearest ||
      op.getCoordinates() == Coordinates::AlignCorners)
    return std::nullopt;
  // A step that was rounded down puts some coordinates just below a whole one.
  bool repeats =
      op.getCoordinates() == Coordinates::Asymmetric
          ? rounding == Rounding::Floor &&
                double(float(1 / double(*whole))) * double(*whole) >= 1
          : rounding == Rounding::HalfUp || rounding == Rounding::HalfDown;
  return repeats ? whole : std::nullopt;
}

Tensor Resampler::getCoordinates(const Tensor &positions) {
  Tensor o = positions.to(e.wide);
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

Tensor Resampler::round(const Tensor &x) {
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

SmallVector<Resampler::Tap> Resampler::findTaps(const Tensor &positions) {
  if (op.getMethod() == Interpolation::Nearest) {
    FloatType wide = std::exchange(e.wide, e.getF32Type());
    Tensor index = round(getCoordinates(positions)).keep();
    e.wide = wide;
    return {{index, e.constant(1)}};
  }
  // All indices and weights come from one map, so at most one kernel stores
  // them.
  Tensor at = getCoordinates(positions);
  SmallVector<Value> inputs = {at, asIndex(e, n - 1).expand(at.getShape())};
  auto map =
      pw::MapOp::create(e, inputs, [&](OpBuilder &, Location, ValueRange v) {
        return findTaps({e, v[0]}, {e, v[1]});
      });
  SmallVector<Tap> taps;
  for (unsigned k = 0; k < map.getNumResults(); k += 2)
    taps.push_back({e(map.getResult(k)), e(map.getResult(k + 1))});
  return taps;
}

/// The weights of these taps are scaled to a sum of 1. Their number may be
/// large or known only at run time, so they lie on a new last axis.
Resampler::Tap Resampler::findScaledTaps(const Tensor &positions) {
  int64_t taps = positions.getRank();
  bool isLinear = op.getMethod() == Interpolation::Linear;
  Size reach = (op.getAntialias() ? stepBound : 1) * (isLinear ? 1 : 2);
  Tensor offset =
      (countAlong(e, taps + 1, taps, reach * 2) - asIndex(e, reach - 1))
          .to(e.wide);
  Tensor at = getCoordinates(positions.unsqueeze(taps));
  Tensor i = floor(at) + offset;

  Tensor d = abs(at - floor(at) - offset);
  if (op.getAntialias())
    d = d / max(step, 1);
  Tensor weights = isLinear ? max(1 - d, 0)
                            : select(d <= 1, weighCubic(d, true),
                                     select(d < 2, weighCubic(d, false), 0));
  if (op.getExcludeOutside())
    weights = select((0 <= i) & (i < n.toScalar(e, e.wide)), weights, 0);
  return {clamp(i), weights / sum(weights, taps)};
}

Tensor Resampler::interpolate(const Tensor &x) {
  Tensor positions = countAlong(e, x.getRank(), axis, m);
  if (isScaled()) {
    auto [index, weight] = findScaledTaps(positions);
    Tensor terms = weight * gatherTaps(x, axis, index);
    return sumOut(select(equal(weight, 0), 0, terms), x.getRank());
  }
  Sizes shape = withExtent(x.getShape(), axis, m);
  Tensor total;
  for (const auto &[index, weight] : findTaps(positions))
    total = total + weight * x.gather(axis, index.expand(shape).get());
  return total;
}

//===----------------------------------------------------------------------===//
// The gradient
//===----------------------------------------------------------------------===//

std::pair<int64_t, int64_t> Resampler::getSupport() {
  if (op.getMethod() == Interpolation::Cubic)
    return {2, 2};
  bool onlyRoundsDown = op.getRounding() == Rounding::Floor &&
                        op.getCoordinates() == Coordinates::Asymmetric;
  return {1, onlyRoundsDown ? 0 : 1};
}

/// At a whole scale, each element's readers are a window of the cotangent.
Resampler::Readers Resampler::slideReaders(const Tensor &cotangent,
                                           int64_t whole) {
  auto last = double(n.getStatic() - 1), extent = double(m.getStatic());
  bool alignsCorners = op.getCoordinates() == Coordinates::AlignCorners;
  double pace = alignsCorners ? (extent - 1) / last : double(whole);
  double shift = alignsCorners || op.getCoordinates() == Coordinates::Asymmetric
                     ? 0
                     : (pace - 1) / 2;
  // Relative to i·whole, element i lies at a position that grows by `drift`.
  double drift = (pace - double(whole)) * last, slack = extent * 0x1p-21;
  auto [below, above] = getSupport();
  auto first = int64_t(std::ceil(shift - double(above) * pace - slack));
  auto end = int64_t(shift + drift + double(below) * pace + slack) + 1;

  int64_t rank = cotangent.getRank();
  Slide slide = {axis, end - first, whole, -first, 0, 1};
  return {countAlong(e, rank + 1, axis, n) * double(whole) +
              countAlong(e, rank + 1, rank, slide.taps) + double(first),
          unfold(cotangent, slide, n)};
}

Resampler::Readers Resampler::gatherReaders(const Tensor &cotangent) {
  auto [below, above] = getSupport();
  int64_t width = below + above, rank = cotangent.getRank();
  // The positions that rounding may add at each end, and those that a scale
  // puts beyond the last element.
  Size spare = m / (1 << 21), count = 0;
  if (scale) {
    constexpr int64_t kUnit = 1 << 16;
    auto fraction = int64_t(std::min(*scale * kUnit, 0x1p30));
    spare = spare + max(m - n * fraction / kUnit, 0);
    count = int64_t(std::min(std::ceil(double(width) * *scale), 0x1p48));
  } else if (op.getCoordinates() == Coordinates::AlignCorners) {
    count = ceilDiv(width * m, max(n - 1, 1));
  } else {
    count = ceilDiv(width * m, max(n, 1));
  }
  if (op.getAntialias())
    count = max(count, width);
  count = min(count + 2 + 2 * spare, m);

  Tensor reach = e.constant(double(above));
  if (op.getAntialias())
    reach = reach * max(step, 1);
  Tensor i = countAlong(e, rank + 1, axis, n).to(e.wide);
  Tensor first = floor((i - reach - getCoordinates(asIndex(e, 0))) / step);
  first = select(first > 0, min(first, m.toScalar(e, e.wide)), 0);
  first = min(max(first.to(e.getI64Type()) - asIndex(e, spare), 0),
              asIndex(e, m - count));
  Tensor positions =
      (first.keep() + countAlong(e, rank + 1, rank, count)).keep();
  return {positions, gatherTaps(cotangent, axis, positions)};
}

Tensor Resampler::transpose(const Tensor &cotangent) {
  std::optional<int64_t> whole = getWholeScale();
  auto [positions, cotangents] =
      whole ? slideReaders(cotangent, *whole) : gatherReaders(cotangent);
  int64_t readers = cotangent.getRank();
  auto weighHits = [&](const Tap &tap) {
    Tensor own = countAlong(e, tap.index.getRank(), axis, n);
    return select(equal(tap.index, own), tap.weight, 0);
  };
  Tensor weight;
  if (isScaled())
    weight = sumOut(weighHits(findScaledTaps(positions)), readers + 1);
  else
    for (const Tap &tap : findTaps(positions))
      weight = weight + weighHits(tap);
  // A position beyond the result has no cotangent, and may have no weights.
  weight =
      select((0 <= positions) & (positions < asIndex(e, m)), weight, 0).keep();
  return sumOut(select(equal(weight, 0), 0, weight * cotangents), readers);
}

/// A resampler for each axis of `op`.
static std::vector<Resampler> readAxes(Expansion &e, ResizeOp op) {
  // A coordinate needs all its bits, however coarse the elements are.
  e.approximate = false;
  llvm::SaveAndRestore<FloatType> inF32(
      e.wide,
      op.getMethod() == Interpolation::Nearest ? e.getF32Type() : e.wide);
  Tensor x = e(op.getInput());
  Sizes sizes = readList(e, op.getStaticSizes(), op.getSizes());
  std::vector<Resampler> axes;
  for (auto [k, axis] :
       llvm::enumerate(getAxesOrLast(op.getAxes(), sizes.size(), x.getRank())))
    axes.emplace_back(e, op, k, axis, x.size(axis), sizes[k]);
  return axes;
}

Tensor transpose(Expansion &e, ResizeOp op, Tensor cotangent) {
  // The axes that only repeat are summed together, in one pass.
  std::vector<Resampler> axes = readAxes(e, op);
  Sizes shape = cotangent.getShape();
  SmallVector<int64_t> repeats;
  for (int64_t axis : llvm::seq(cotangent.getRank())) {
    for (Resampler &each : axes) {
      if (std::optional<int64_t> count = each.countRepeats();
          count && each.axis == axis) {
        int64_t at = repeats.emplace_back(axis + std::ssize(repeats) + 1);
        shape = withAxis(withExtent(shape, at - 1, each.n), at, *count);
      }
    }
  }
  cotangent = sumOut(cotangent.reshape(shape), repeats);
  auto grows = [&](size_t k) { return isKnownBelow(axes[k].m, axes[k].n); };
  for (size_t k : orderByGrowth(axes.size(), grows))
    if (!axes[k].countRepeats())
      cotangent = axes[k].transpose(cotangent);
  return cotangent;
}

Results expand(Expansion &e, ResizeOp op) {
  std::vector<Resampler> axes = readAxes(e, op);
  Tensor x = e(op.getInput());
  if (op.getMethod() != Interpolation::Nearest) {
    x = x.as(e.wide);
    for (Resampler &each : llvm::reverse(axes))
      x = each.interpolate(x);
    return {x};
  }

  SmallVector<Resampler *> gathered;
  for (Resampler &each : axes) {
    if (std::optional<int64_t> count = each.countRepeats())
      x = x.repeat(each.axis, *count);
    else
      gathered.push_back(&each);
  }
  Sizes shape = x.getShape();
  for (Resampler *each : gathered)
    shape[each->axis] = each->m;
  SmallVector<int64_t> places;
  SmallVector<Value> indices;
  for (Resampler *each : gathered) {
    places.push_back(each->axis);
    indices.push_back(each->findNearest(x.getRank()).expand(shape));
  }
  return {gathered.empty() ? x : x.gather(places, indices)};
}

} // namespace frit::unfuse
