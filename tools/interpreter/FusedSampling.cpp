// Evaluates `fused.resize` and `fused.random_bits`.

#include "tools/interpreter/Fused.h"

#include <array>
#include <cmath>

using namespace mlir;
using namespace frit::fused;

namespace frit::interpreter {

//===----------------------------------------------------------------------===//
// Resize
//===----------------------------------------------------------------------===//

namespace {
/// One axis that goes from `n` to `m` elements, with coordinates of type `T`.
template <typename T>
struct Resampler {
  struct Tap {
    int64_t index;
    T weight;
  };

  Resampler(ResizeOp op, size_t k, int64_t n, int64_t m) : op(op), n(n), m(m) {
    if (op.getCoordinates() == Coordinates::AlignCorners)
      step = T(n - 1) / T(std::max<int64_t>(m - 1, 1));
    else
      step = op.getScales() ? T(1 / (*op.getScales())[k]) : T(n) / T(m);
  }

  T getCoordinate(int64_t o) {
    T centred = (T(o) + T(0.5)) * step - T(0.5);
    switch (op.getCoordinates()) {
    case Coordinates::HalfPixel:
      return centred;
    case Coordinates::HalfPixelSymmetric:
      return centred + (T(n) - T(m) * step) / 2;
    case Coordinates::HalfPixelOrFirst:
      return m == 1 ? 0 : centred;
    case Coordinates::AlignCorners:
    case Coordinates::Asymmetric:
      return T(o) * step;
    }
    llvm_unreachable("unknown coordinates");
  }

  int64_t clamp(T i) const {
    return int64_t(std::clamp<double>(i, 0, double(n - 1)));
  }

  int64_t getNearest(int64_t o) {
    T x = getCoordinate(o);
    switch (op.getRounding().value_or(Rounding::HalfUp)) {
    case Rounding::HalfUp:
      return clamp(std::floor(x + T(0.5)));
    case Rounding::HalfDown:
      return clamp(std::ceil(x - T(0.5)));
    case Rounding::Floor:
      return clamp(std::floor(x));
    case Rounding::Ceil:
      return clamp(std::ceil(x));
    }
    llvm_unreachable("unknown rounding");
  }

  /// The kernel at a distance `d` that is at least 0.
  T weigh(T d) {
    if (op.getMethod() == Interpolation::Linear)
      return std::max<T>(1 - d, 0);
    T a = op.getCubicA() ? op.getCubicA()->convertToDouble() : -0.75;
    if (d <= 1)
      return ((a + 2) * d - (a + 3)) * d * d + 1;
    return d < 2 ? ((a * d - 5 * a) * d + 8 * a) * d - 4 * a : 0;
  }

  SmallVector<Tap> getTaps(int64_t o) {
    bool isLinear = op.getMethod() == Interpolation::Linear;
    bool isScaled = op.getAntialias() || op.getExcludeOutside();
    T x = getCoordinate(o);
    if (isLinear && !isScaled)
      x = std::max<T>(x, 0);
    T stretch = op.getAntialias() ? std::max<T>(step, 1) : 1, total = 0;
    auto reach = int64_t(std::ceil(stretch)) * (isLinear ? 1 : 2);
    SmallVector<Tap> taps;
    for (int64_t offset : llvm::seq_inclusive(1 - reach, reach)) {
      T i = std::floor(x) + T(offset);
      T weight = weigh(std::abs(x - std::floor(x) - T(offset)) / stretch);
      if (op.getExcludeOutside() && (i < 0 || i >= T(n)))
        weight = 0;
      if (weight != 0 || !isScaled)
        taps.push_back({clamp(i), weight});
      total += weight;
    }
    if (isScaled)
      for (Tap &tap : taps)
        tap.weight /= total;
    return taps;
  }

  ResizeOp op;
  int64_t n, m;
  T step;
};
} // namespace

/// Resamples the axes one after the other, from the last.
template <typename T>
static Tensor interpolate(ResizeOp op, Tensor x, ArrayRef<int64_t> axes,
                          ArrayRef<int64_t> sizes) {
  for (size_t k : llvm::reverse(llvm::seq(axes.size()))) {
    int64_t axis = axes[k];
    Resampler<T> resampler(op, k, x.shape[axis], sizes[k]);
    Shape shape = x.shape;
    shape[axis] = sizes[k];
    x = Tensor::generate(shape, [&](Index at) {
      T total = 0;
      for (auto [index, weight] : resampler.getTaps(at[axis])) {
        at[axis] = index;
        total += weight * T(x.at(at).asReal());
      }
      return Scalar::real(total);
    });
  }
  return x;
}

LogicalResult evaluate(ResizeOp op, Frame &frame) {
  ListReader lists(op, frame);
  const Tensor &x = frame[op.getInput()];
  Shape sizes = lists.read("sizes", op.getStaticSizes(), op.getSizes());
  Shape shape = x.shape;
  auto axes = getAxesOrLast(op.getAxes(), sizes.size(), shape.size());
  for (auto [axis, size] : llvm::zip_equal(axes, sizes))
    shape[axis] = size;
  if (lists.failed() || failed(Frame::checkShape(op, shape)))
    return failure();

  Tensor y;
  if (op.getMethod() == Interpolation::Nearest) {
    y = Tensor::generate(shape, [&](Index at) {
      for (auto [k, axis] : llvm::enumerate(axes))
        at[axis] = Resampler<float>(op, k, x.shape[axis], sizes[k])
                       .getNearest(at[axis]);
      return x.at(at);
    });
  } else if (computesInF64(op, frame)) {
    y = interpolate<double>(op, x, axes, sizes);
  } else {
    y = interpolate<float>(op, x, axes, sizes);
  }
  if (ElementType type = frame.getRounding(op.getType()); type.isFloat())
    for (Scalar &element : y.elements)
      element = Scalar::real(type.round(element.asReal()));
  return frame.define(op, std::move(y));
}

//===----------------------------------------------------------------------===//
// Random bits
//===----------------------------------------------------------------------===//

using Words = std::array<uint32_t, 2>;

/// Threefry-2x32 with 20 rounds, from Salmon and others, "Parallel random
/// numbers: as easy as 1, 2, 3".
static Words threefry(Words key, Words x) {
  constexpr int kRotations[] = {13, 15, 26, 6, 17, 29, 16, 24};
  const uint32_t schedule[] = {key[0], key[1], key[0] ^ key[1] ^ 0x1BD11BDA};
  for (uint32_t round = 0;; ++round) {
    if (round % 4 == 0) {
      uint32_t injection = round / 4;
      x[0] += schedule[injection % 3];
      x[1] += schedule[(injection + 1) % 3] + injection;
    }
    if (round == 20)
      return x;
    x[0] += x[1];
    x[1] = std::rotl(x[1], kRotations[round % 8]) ^ x[0];
  }
}

LogicalResult evaluate(RandomBitsOp op, Frame &frame) {
  ListReader lists(op, frame);
  Shape shape = lists.read("sizes", op.getStaticSizes(), op.getSizes(),
                           /*count=*/0, /*least=*/0);
  if (lists.failed())
    return failure();
  const std::vector<Scalar> &given = frame[op.getKey()].elements;
  Words key = {uint32_t(given[0].asInteger()),
               uint32_t(given[1].asInteger() + op.getStream())};
  for (OpResult result : op->getResults()) {
    uint64_t p = 0;
    if (failed(frame.generate(result, shape, [&](const Index &) {
          Words words = threefry(key, {uint32_t(p), uint32_t(p >> 32)});
          ++p;
          return Scalar::integer(int32_t(words[result.getResultNumber()]));
        })))
      return failure();
  }
  return success();
}

} // namespace frit::interpreter
