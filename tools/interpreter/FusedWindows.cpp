// Evaluates convolution and pooling, one element of the result at a time.

#include "dialects/common/Verify.h"
#include "tools/interpreter/Fused.h"
#include "tools/interpreter/Sums.h"

#include <cmath>

using namespace mlir;
using namespace frit::fused;

namespace frit::interpreter {

namespace {
/// Arithmetic in `T`: float, double, or uint64_t for integers, which wrap.
template <typename T>
struct Arithmetic {
  using Number = T;
  ElementType resultType;

  static T load(Scalar x) {
    return std::is_integral_v<T> ? T(x.asInteger()) : T(x.asReal());
  }
  Scalar store(T x) const {
    if constexpr (std::is_integral_v<T>)
      return resultType.wrap(x);
    return Scalar::real(resultType.round(x));
  }
  T divide(T x, int64_t divisor) const {
    if constexpr (std::is_floating_point_v<T>) {
      return x / T(divisor);
    } else {
      // A quotient by 0 is 0. The least i64 over -1 would overflow.
      int64_t by = resultType.wrap(divisor).asInteger();
      if (by == 0 || by == -1)
        return by == 0 ? 0 : -x;
      return resultType.wrap(x).asInteger() / by;
    }
  }
};

/// How the windows lie along one axis.
struct Slide {
  int64_t taps, stride, low, high, dilation;

  int64_t locate(int64_t window, int64_t tap) const {
    return window * stride + tap * dilation - low;
  }
};

/// The part of one axis that one window covers.
struct Cover {
  /// The indices of its elements, in order.
  Shape indices;
  /// What the axis adds to the divisor of an average, as a factor.
  int64_t count = 0;
  /// The index of the first tap that is not in the low padding.
  int64_t first = 0;
};

/// The windows of a pooling op, which are products of covers.
struct Pooling {
  SmallVector<int64_t> axes;
  /// For each of `axes`, the cover of each window.
  SmallVector<std::vector<Cover>> covers;
  /// The shape that the windows slide over.
  Shape whole;

  Shape getPooledShape() const {
    Shape shape = whole;
    for (auto [axis, windows] : llvm::zip_equal(axes, covers))
      shape[axis] = std::ssize(windows);
    return shape;
  }

  /// The indices of the elements in the window at `at`, in row-major order.
  std::vector<Index> getMembers(const Index &at) const {
    Shape lengths;
    for (auto [axis, windows] : llvm::zip_equal(axes, covers))
      lengths.push_back(std::ssize(windows[at[axis]].indices));
    std::vector<Index> members;
    forEachIndex(lengths, [&](const Index &place) {
      Index &member = members.emplace_back(at);
      for (auto [axis, windows, k] : llvm::zip_equal(axes, covers, place))
        member[axis] = windows[at[axis]].indices[k];
    });
    return members;
  }
};
} // namespace

/// Calls `evaluate` with the `Arithmetic` that `op` computes in.
template <typename Evaluate>
static LogicalResult withArithmetic(Operation *op, const Frame &frame,
                                    Evaluate evaluate) {
  ElementType type = frame.getRounding(op->getResult(0).getType());
  if (!type.isFloat())
    return evaluate(Arithmetic<uint64_t>{type});
  if (computesInF64(op, frame))
    return evaluate(Arithmetic<double>{type});
  return evaluate(Arithmetic<float>{type});
}

/// The length that `count` elements cover if they lie `step` apart.
static int64_t getSpan(ListReader &lists, int64_t count, int64_t step) {
  lists.require(count <= kMaxStaticSize / step, "steps that span at most 2^48",
                step);
  return lists.failed() ? 1 : (count - 1) * step + 1;
}

template <typename Op>
static SmallVector<Slide> readSlides(Op op, ListReader &lists,
                                     ArrayRef<int64_t> taps) {
  size_t rank = taps.size();
  Shape strides =
      lists.read("strides", op.getStaticStrides(), op.getStrides(), rank);
  Shape low = lists.read("low", op.getStaticLow(), op.getLow(), rank,
                         -kMaxStaticSize, 0);
  Shape high = lists.read("high", op.getStaticHigh(), op.getHigh(), rank,
                          -kMaxStaticSize, 0);
  Shape dilations =
      lists.read("dilations", op.getStaticDilations(), op.getDilations(), rank);
  SmallVector<Slide> slides;
  for (size_t k : llvm::seq(rank)) {
    getSpan(lists, taps[k], dilations[k]);
    slides.push_back({taps[k], strides[k], low[k], high[k], dilations[k]});
  }
  return slides;
}

static int64_t countWindows(ListReader &lists, const Slide &slide,
                            int64_t extent, bool ceil = false) {
  int64_t padded = slide.low + extent + slide.high;
  int64_t room = padded - getSpan(lists, slide.taps, slide.dilation);
  int64_t count = llvm::divideFloorSigned(room, slide.stride) + 1;
  if (ceil) {
    int64_t started = llvm::divideCeilSigned(slide.low + extent, slide.stride);
    count = std::min(llvm::divideCeilSigned(room, slide.stride) + 1, started);
  }
  lists.require(count > 0, "a padded extent with room for a window", padded);
  return count;
}

//===----------------------------------------------------------------------===//
// Convolution
//===----------------------------------------------------------------------===//

namespace {
/// A convolution's operands and settings, with the axes in their default order.
struct Convolution {
  Convolution(ConvolutionOp op, const Frame &frame, ListReader &lists);

  /// The two factors of one term of y[at]. `tap` is a channel and a place in
  /// the window. The first factor is absent in the padding. Between the
  /// elements of a dilated input there is no term.
  using Factors = std::pair<std::optional<Scalar>, Scalar>;
  std::optional<Factors> getFactors(const Index &at, const Index &tap) const;

  Tensor x, w;
  SmallVector<Slide> slides;
  Shape spacings, shape;
  ArrayRef<int64_t> flipped;
  int64_t groups, batchGroups;
};
} // namespace

static Tensor reorder(const Tensor &x, ArrayRef<int64_t> axes) {
  return axes.empty() ? x : x.permute(axes);
}

Convolution::Convolution(ConvolutionOp op, const Frame &frame,
                         ListReader &lists)
    : x(reorder(frame[op.getInput()], op.getInputAxes())),
      w(reorder(frame[op.getWeight()], op.getWeightAxes())),
      slides(readSlides(op, lists, ArrayRef(w.shape).drop_front(2))),
      spacings(lists.read("input_dilations", op.getStaticInputDilations(),
                          op.getInputDilations(), slides.size())),
      flipped(op.getFlip()) {
  auto readGroups = [&](StringRef name, std::optional<int64_t> n, Value value) {
    return value ? lists.read(name, ShapedType::kDynamic, value)[0]
                 : n.value_or(1);
  };
  groups = readGroups("groups", op.getStaticGroups(), op.getGroups());
  batchGroups = readGroups("batch_groups", op.getStaticBatchGroups(),
                           op.getBatchGroups());
  lists.require(x.shape[1] % groups == 0 && x.shape[1] / groups == w.shape[1] &&
                    w.shape[0] % groups == 0,
                "'groups' that fit the channels", groups);
  lists.require(x.shape[0] % batchGroups == 0 && w.shape[0] % batchGroups == 0,
                "'batch_groups' that divide the batch and the channels",
                batchGroups);

  Shape sizes = lists.read("sizes", op.getStaticSizes(), op.getSizes());
  shape = {x.shape[0] / batchGroups, w.shape[0]};
  for (auto [k, slide] : llvm::enumerate(slides)) {
    int64_t extent = getSpan(lists, x.shape[2 + k], spacings[k]);
    shape.push_back(sizes.empty() ? countWindows(lists, slide, extent)
                                  : sizes[k]);
    getSpan(lists, shape.back(), slide.stride);
  }
}

std::optional<Convolution::Factors>
Convolution::getFactors(const Index &at, const Index &tap) const {
  int64_t b = at[0], o = at[1], c = tap[0];
  Index inX = {o / (shape[1] / batchGroups) * shape[0] + b,
               o / (shape[1] / groups) * w.shape[1] + c};
  Index inW = {o, c};
  bool isElement = true;
  for (auto [k, slide] : llvm::enumerate(slides)) {
    int64_t t = tap[1 + k], i = slide.locate(at[2 + k], t);
    if (i % spacings[k] != 0)
      return std::nullopt;
    isElement = isElement && i >= 0 && i / spacings[k] < x.shape[2 + k];
    inX.push_back(i / spacings[k]);
    bool isFlipped = llvm::is_contained(flipped, int64_t(k));
    inW.push_back(isFlipped ? slide.taps - 1 - t : t);
  }
  return Factors{isElement ? std::optional(x.at(inX)) : std::nullopt,
                 w.at(inW)};
}

LogicalResult evaluate(ConvolutionOp op, Frame &frame) {
  ListReader lists(op, frame);
  Convolution convolution(op, frame, lists);
  if (lists.failed())
    return failure();
  size_t rank = convolution.shape.size();
  SmallVector<int64_t> axes = getAxesOrLast(op.getResultAxes(), rank, rank);
  Shape shape(rank);
  for (size_t k : llvm::seq(rank))
    shape[axes[k]] = convolution.shape[k];
  std::vector<Index> taps;
  forEachIndex(ArrayRef(convolution.w.shape).drop_front(),
               [&](const Index &tap) { taps.push_back(tap); });

  return withArithmetic(op, frame, [&](auto numbers) {
    using T = decltype(numbers)::Number;
    return frame.generate(op, shape, [&](const Index &index) {
      Index at;
      for (int64_t axis : axes)
        at.push_back(index[axis]);
      T y = sum<T>(0, std::ssize(taps), frame.options.sumOrder, [&](int64_t i) {
        auto factors = convolution.getFactors(at, taps[i]);
        if (!factors)
          return T(0);
        auto [x, w] = *factors;
        return (x ? numbers.load(*x) : 0) * numbers.load(w);
      });
      if (Value bias = op.getBias())
        y += numbers.load(frame[bias].at(at[1]));
      return numbers.store(y);
    });
  });
}

//===----------------------------------------------------------------------===//
// The windows of the pooling ops
//===----------------------------------------------------------------------===//

/// The cover of a window on an axis of `extent` elements. The taps below
/// `countedEnd` count, or by default those within the axis.
static Cover coverBySlide(const Slide &slide, int64_t window, int64_t extent,
                          std::optional<int64_t> countedEnd) {
  Cover cover;
  for (int64_t tap : llvm::seq(slide.taps)) {
    int64_t i = slide.locate(window, tap);
    bool isInside = 0 <= i && i < extent;
    if (isInside)
      cover.indices.push_back(i);
    cover.count += countedEnd ? i < *countedEnd : isInside;
  }
  int64_t start = slide.locate(window, 0);
  cover.first = start >= 0 ? start : llvm::mod(start, slide.dilation);
  return cover;
}

/// `sizes` are those of a transposed op.
template <typename Op>
static Pooling readSlidingWindows(Op op, const Frame &frame, ListReader &lists,
                                  bool countsPadding = false,
                                  ArrayRef<int64_t> sizes = {}) {
  const Shape &given = frame[op.getInput()].shape;
  SmallVector<Slide> slides = readSlides(
      op, lists, lists.read("window", op.getStaticWindow(), op.getWindow()));
  Pooling pooling = {
      getAxesOrLast(op.getAxes(), slides.size(), given.size()), {}, given};
  for (auto [k, axis, slide] : llvm::enumerate(pooling.axes, slides)) {
    int64_t extent = sizes.empty() ? given[axis] : sizes[k];
    int64_t count = sizes.empty()
                        ? countWindows(lists, slide, extent, op.getCeil())
                        : given[axis];
    getSpan(lists, count, slide.stride);
    std::optional<int64_t> countedEnd;
    if (countsPadding)
      countedEnd = op.getCeil() ? extent + slide.high : INT64_MAX;
    pooling.whole[axis] = extent;
    std::vector<Cover> &covers = pooling.covers.emplace_back();
    for (int64_t window = 0; window < count && !lists.failed(); ++window)
      covers.push_back(coverBySlide(slide, window, extent, countedEnd));
  }
  return pooling;
}

template <typename Op>
static Pooling readAdaptiveWindows(Op op, const Frame &frame, ListReader &lists,
                                   bool isTransposed = false) {
  const Shape &given = frame[op.getInput()].shape;
  Shape sizes = lists.read("sizes", op.getStaticSizes(), op.getSizes());
  Pooling pooling = {
      getAxesOrLast(op.getAxes(), sizes.size(), given.size()), {}, given};
  for (auto [axis, size] : llvm::zip_equal(pooling.axes, sizes)) {
    int64_t n = given[axis], m = size;
    if (isTransposed)
      std::swap(n, m);
    pooling.whole[axis] = n;
    std::vector<Cover> &covers = pooling.covers.emplace_back();
    for (int64_t i : llvm::seq(m)) {
      int64_t start = i * n / m, end = llvm::divideCeilSigned((i + 1) * n, m);
      auto indices = llvm::seq(start, end);
      covers.push_back(
          {Shape(indices.begin(), indices.end()), end - start, start});
    }
  }
  return pooling;
}

//===----------------------------------------------------------------------===//
// Maxima
//===----------------------------------------------------------------------===//

static Scalar getLowest(ElementType type) {
  if (type.isFloat())
    return Scalar::real(-INFINITY);
  bool isUnsigned = type.kind == ElementType::Unsigned;
  return type.wrap(isUnsigned ? 0 : uint64_t{1} << (type.width - 1));
}

static bool isGreater(ElementType type, Scalar a, Scalar b) {
  if (type.isFloat())
    return !std::isnan(b.asReal()) && !(a.asReal() <= b.asReal());
  if (type.kind == ElementType::Unsigned)
    return type.zeroExtend(a) > type.zeroExtend(b);
  return a.asInteger() > b.asInteger();
}

template <typename Op>
static LogicalResult findMaxima(Op op, Frame &frame, const Pooling &pooling,
                                bool isUnsigned = false) {
  const Tensor &x = frame[op.getInput()];
  ElementType type = ElementType::of(op.getInput().getType(), isUnsigned);
  ElementType rounding = frame.getRounding(op.getResult().getType());
  Shape shape = pooling.getPooledShape();
  if (failed(Frame::checkShape(op.getResult(), shape)))
    return failure();

  Tensor maxima(shape), positions(shape);
  forEachIndex(shape, [&](const Index &at) {
    Scalar best = getLowest(type);
    Index where = at;
    for (auto [axis, windows] : llvm::zip_equal(pooling.axes, pooling.covers))
      where[axis] = windows[at[axis]].first;
    for (const Index &member : pooling.getMembers(at)) {
      if (isGreater(type, x.at(member), best)) {
        best = x.at(member);
        where = member;
      }
    }
    uint64_t position = 0;
    for (int64_t axis : pooling.axes)
      position = position * x.shape[axis] + where[axis];
    positions.at(at) = Scalar::integer(int64_t(position));
    maxima.at(at) =
        type.isFloat() ? Scalar::real(rounding.round(best.asReal())) : best;
  });
  if (op.getPositions() && failed(frame.define(op.getPositions(), positions)))
    return failure();
  return frame.define(op.getResult(), maxima);
}

LogicalResult evaluate(MaxPoolOp op, Frame &frame) {
  ListReader lists(op, frame);
  Pooling pooling = readSlidingWindows(op, frame, lists);
  return lists.failed() ? failure()
                        : findMaxima(op, frame, pooling, op.getIsUnsigned());
}

LogicalResult evaluate(AdaptiveMaxPoolOp op, Frame &frame) {
  ListReader lists(op, frame);
  Pooling pooling = readAdaptiveWindows(op, frame, lists);
  return lists.failed() ? failure() : findMaxima(op, frame, pooling);
}

//===----------------------------------------------------------------------===//
// Averages
//===----------------------------------------------------------------------===//

template <typename Op>
static LogicalResult average(Op op, Frame &frame, const Pooling &pooling,
                             std::optional<int64_t> divisor = std::nullopt) {
  const Tensor &x = frame[op.getInput()];
  auto getDivisor = [&](const Index &at) {
    int64_t count = 1;
    for (auto [axis, windows] : llvm::zip_equal(pooling.axes, pooling.covers))
      count *= windows[at[axis]].count;
    return divisor.value_or(count);
  };
  return withArithmetic(op, frame, [&](auto numbers) {
    using T = decltype(numbers)::Number;
    if (!op.getTransposed())
      return frame.generate(op, pooling.getPooledShape(), [&](const Index &at) {
        std::vector<Index> members = pooling.getMembers(at);
        T total =
            sum<T>(0, std::ssize(members), frame.options.sumOrder,
                   [&](int64_t i) { return numbers.load(x.at(members[i])); });
        return numbers.store(numbers.divide(total, getDivisor(at)));
      });

    if (failed(Frame::checkShape(op, pooling.whole)))
      return failure();
    Dense<T> y(pooling.whole);
    forEachIndex(x.shape, [&](const Index &at) {
      T share = numbers.divide(numbers.load(x.at(at)), getDivisor(at));
      for (const Index &member : pooling.getMembers(at))
        y.at(member) += share;
    });
    return frame.generate(
        op, y.shape, [&](const Index &at) { return numbers.store(y.at(at)); });
  });
}

LogicalResult evaluate(AveragePoolOp op, Frame &frame) {
  ListReader lists(op, frame);
  Pooling pooling = readSlidingWindows(
      op, frame, lists, op.getCountPadding(),
      lists.read("sizes", op.getStaticSizes(), op.getSizes()));
  return lists.failed() ? failure()
                        : average(op, frame, pooling, op.getDivisor());
}

LogicalResult evaluate(AdaptiveAveragePoolOp op, Frame &frame) {
  ListReader lists(op, frame);
  Pooling pooling = readAdaptiveWindows(op, frame, lists, op.getTransposed());
  return lists.failed() ? failure() : average(op, frame, pooling);
}

} // namespace frit::interpreter
