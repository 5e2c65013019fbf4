// What the ops that slide or sample along axes accept and return.
//
// Their extents follow from arithmetic, in which `kDynamic` stands for what is
// known only at run time.

#include "dialects/common/Verify.h"
#include "dialects/fused/Checker.h"
#include "dialects/fused/FusedOps.h"

#include "mlir/IR/TypeUtilities.h"
#include "llvm/Support/FormatVariadic.h"

#include <cmath>

using namespace mlir;
using namespace frit;
using namespace frit::fused;
using llvm::formatv;

using Extents = SmallVector<int64_t>;

constexpr int64_t kDynamic = ShapedType::kDynamic;

static bool areStatic(ArrayRef<int64_t> extents) {
  return ShapedType::isStaticShape(extents);
}

/// The length that `count` elements cover if they lie `step` apart.
static int64_t getSpan(Checker &checker, int64_t count, int64_t step) {
  if (!areStatic({count, step}))
    return kDynamic;
  bool isBounded = count <= kMaxStaticSize / step;
  checker.require(isBounded, "a span of at most 2^48",
                  formatv("{0} steps of {1}", count, step));
  return isBounded ? (count - 1) * step + 1 : kDynamic;
}

namespace {
/// How the windows lie along each axis that they slide along.
struct Windows {
  template <typename Adaptor>
  Windows(Adaptor op, Checker &checker, ArrayRef<int64_t> taps)
      : checker(checker) {
    size_t rank = taps.size();
    strides =
        checker.list("strides", op.getStaticStrides(), op.getStrides(), rank);
    low = checker.list("low", op.getStaticLow(), op.getLow(), rank,
                       -kMaxStaticSize, 0);
    high = checker.list("high", op.getStaticHigh(), op.getHigh(), rank,
                        -kMaxStaticSize, 0);
    Extents dilations = checker.list("dilations", op.getStaticDilations(),
                                     op.getDilations(), rank);
    for (auto [count, dilation] : llvm::zip_equal(taps, dilations)) {
      checker.require(count != 0, "a window of at least one tap", "0");
      spans.push_back(getSpan(checker, count, dilation));
    }
  }

  /// The number of windows over `extent` elements of the `k`-th axis.
  int64_t count(size_t k, int64_t extent, bool ceil = false) const {
    if (!areStatic({extent, strides[k], low[k], high[k], spans[k]}))
      return kDynamic;
    int64_t padded = low[k] + extent + high[k], lastStart = padded - spans[k];
    if (ceil)
      lastStart = std::min(lastStart + strides[k], low[k] + extent) - 1;
    checker.require(lastStart >= 0,
                    formatv("room for a window that spans {0}", spans[k]),
                    formatv("a padded extent of {0}", padded));
    return lastStart / strides[k] + 1;
  }

  Checker &checker;
  Extents strides, low, high, spans;
};
} // namespace

//===----------------------------------------------------------------------===//
// Convolution
//===----------------------------------------------------------------------===//

/// The extents of `tensor`, in the order that the list `name` gives its axes.
static Extents reorder(Checker &checker, StringRef name, ArrayRef<int64_t> axes,
                       Value tensor) {
  ArrayRef<int64_t> shape = getStaticShape(tensor);
  return llvm::map_to_vector(
      checker.axes(name, axes, shape.size(), shape.size()),
      [&](int64_t axis) { return shape[axis]; });
}

static int64_t checkGroups(Checker &checker, StringRef name,
                           std::optional<int64_t> number, Value value) {
  checker.require(!number || !value, "'" + name + "' as a number or as a value",
                  "both");
  int64_t groups = number.value_or(1);
  checker.require(groups > 0, "'" + name + "' to be positive", Twine(groups));
  return value || groups <= 0 ? kDynamic : groups;
}

/// The extent of one of `groups` equal parts.
static int64_t divide(Checker &checker, StringRef what, int64_t extent,
                      int64_t groups) {
  if (!areStatic({extent, groups}))
    return kDynamic;
  checker.require(extent % groups == 0,
                  formatv("{0} to be a multiple of {1} groups", what, groups),
                  Twine(extent));
  return extent / groups;
}

/// The narrowest element type that the result may have.
static Type checkConvolutionTypes(ConvolutionOp::Adaptor op, Checker &checker) {
  Type type = getElementTypeOrSelf(op.getInput());
  checker.factor("weight", op.getWeight(), {"..."});
  if (!op.getBias())
    return type;
  Type bias = getElementTypeOrSelf(op.getBias());
  checker.require(bias.isInteger() == type.isInteger(),
                  "'bias' to hold integers if and only if 'input' does",
                  formatv("{0} and {1}", bias, type));
  bool widens = bias.isInteger() &&
                bias.getIntOrFloatBitWidth() > type.getIntOrFloatBitWidth();
  return widens ? bias : type;
}

/// The result's batch and channels.
static Extents checkChannels(ConvolutionOp::Adaptor op, Checker &checker,
                             ArrayRef<int64_t> x, ArrayRef<int64_t> w) {
  int64_t groups =
      checkGroups(checker, "groups", op.getStaticGroups(), op.getGroups());
  int64_t batchGroups = checkGroups(
      checker, "batch_groups", op.getStaticBatchGroups(), op.getBatchGroups());
  checker.require(groups == 1 || batchGroups == 1, "'groups' or 'batch_groups'",
                  "both");

  int64_t read = divide(checker, "the channels of 'input'", x[1], groups);
  if (areStatic({read, w[1]}))
    checker.require(read == w[1],
                    formatv("'weight' to read {0} channels", read),
                    Twine(w[1]));
  if (areStatic(w[0]))
    checker.bind("O", w[0], "weight");
  checker.shape("bias", op.getBias(), {"O"});
  int64_t channels = checker["O"].value_or(kDynamic);
  divide(checker, "the channels of the result", channels,
         groups == 1 ? batchGroups : groups);
  return {divide(checker, "the batch of 'input'", x[0], batchGroups), channels};
}

void ConvolutionOp::check(Adaptor op, Checker &checker) {
  Type type = checkConvolutionTypes(op, checker);
  Extents x = reorder(checker, "input_axes", op.getInputAxes(), op.getInput());
  Extents w =
      reorder(checker, "weight_axes", op.getWeightAxes(), op.getWeight());
  if (x.size() < 2 || w.size() != x.size())
    return checker.require(false,
                           "'input' and 'weight' of one rank, at least 2",
                           formatv("{0} and {1}", x.size(), w.size()));
  Extents y = checkChannels(op, checker, x, w);

  size_t rank = x.size() - 2;
  Windows windows(op, checker, ArrayRef(w).drop_front(2));
  Extents spacings =
      checker.list("input_dilations", op.getStaticInputDilations(),
                   op.getInputDilations(), rank);
  Extents sizes =
      checker.list("sizes", op.getStaticSizes(), op.getSizes(), rank);
  bool isSized = !op.getStaticSizes().empty();
  checker.require(!isSized || op.getStaticHigh().empty(), "'high' or 'sizes'",
                  "both");
  checker.axes("flip", op.getFlip(), op.getFlip().size(), rank);
  for (size_t k : llvm::seq(rank)) {
    int64_t extent = getSpan(checker, x[2 + k], spacings[k]);
    getSpan(checker, sizes[k], windows.strides[k]);
    y.push_back(isSized ? sizes[k] : windows.count(k, extent));
  }

  Extents shape(y.size());
  for (auto [axis, extent] : llvm::zip_equal(
           checker.axes("result_axes", op.getResultAxes(), y.size(), y.size()),
           y))
    shape[axis] = extent;
  checker.returnsShape(shape, type);
  checker.allowWiderIntegers();
}

//===----------------------------------------------------------------------===//
// Pooling
//===----------------------------------------------------------------------===//

/// The axes that an op works along, given its list `name` with an entry for
/// each. Empty after a violation.
template <typename Adaptor>
static Extents checkSpatialAxes(Adaptor op, Checker &checker, StringRef name,
                                size_t count) {
  size_t rank = getStaticShape(op.getInput()).size();
  checker.require(0 < count && count <= rank,
                  formatv("from 1 to {0} entries in '{1}'", rank, name),
                  Twine(count));
  Extents axes = checker.axes("axes", op.getAxes(), count, rank);
  checker.require(llvm::is_sorted(axes), "'axes' in increasing order",
                  formatv("[{0}]", llvm::make_range(axes.begin(), axes.end())));
  return checker.getViolation().empty() ? axes : Extents();
}

/// The result's shape. `sizes` are those of a transposed op.
template <typename Adaptor>
static Extents checkPool(Adaptor op, Checker &checker,
                         ArrayRef<int64_t> sizes = {}) {
  size_t rank = op.getStaticWindow().size();
  Windows windows(
      op, checker,
      checker.list("window", op.getStaticWindow(), op.getWindow(), rank));
  Extents shape(getStaticShape(op.getInput()));
  for (auto [k, axis] :
       llvm::enumerate(checkSpatialAxes(op, checker, "window", rank))) {
    if (sizes.empty()) {
      shape[axis] = windows.count(k, shape[axis], op.getCeil());
      continue;
    }
    getSpan(checker, shape[axis], windows.strides[k]);
    int64_t count = windows.count(k, sizes[k], op.getCeil());
    checker.require(!areStatic({count, shape[axis]}) || count == shape[axis],
                    formatv("an element for each of {0} windows", count),
                    Twine(shape[axis]));
    shape[axis] = sizes[k];
  }
  return shape;
}

/// The shape of a result that has the op's `sizes` on its `axes`.
template <typename Adaptor>
static Extents checkResampling(Adaptor op, Checker &checker) {
  size_t rank = op.getStaticSizes().size();
  Extents sizes =
      checker.list("sizes", op.getStaticSizes(), op.getSizes(), rank);
  Extents shape(getStaticShape(op.getInput()));
  for (auto [k, axis] :
       llvm::enumerate(checkSpatialAxes(op, checker, "sizes", rank))) {
    checker.require(shape[axis] != 0,
                    formatv("elements on axis {0} of 'input'", axis), "none");
    shape[axis] = sizes[k];
  }
  return shape;
}

template <typename Adaptor>
static void returnMaxima(Adaptor op, Checker &checker, const Extents &shape) {
  checker.returnsShape(shape);
  if (op.getWithPositions())
    checker.returnsShape(shape,
                         IntegerType::get(op.getInput().getContext(), 64));
}

void MaxPoolOp::check(Adaptor op, Checker &checker) {
  Type type = getElementTypeOrSelf(op.getInput());
  checker.require(!op.getIsUnsigned() || type.isInteger(),
                  "integers with 'unsigned'", formatv("{0}", type));
  returnMaxima(op, checker, checkPool(op, checker));
}

void AveragePoolOp::check(Adaptor op, Checker &checker) {
  checker.require(op.getDivisor() != 0, "a 'divisor' other than 0", "0");
  checker.require(op.getTransposed() != op.getStaticSizes().empty(),
                  "both 'transposed' and 'sizes'", "only one");
  Extents sizes = checker.list("sizes", op.getStaticSizes(), op.getSizes(),
                               op.getStaticWindow().size());
  checker.returnsShape(
      checkPool(op, checker, op.getTransposed() ? sizes : Extents()));
}

void AdaptiveMaxPoolOp::check(Adaptor op, Checker &checker) {
  returnMaxima(op, checker, checkResampling(op, checker));
}

void AdaptiveAveragePoolOp::check(Adaptor op, Checker &checker) {
  checker.returnsShape(checkResampling(op, checker));
}

//===----------------------------------------------------------------------===//
// Sampling
//===----------------------------------------------------------------------===//

static void checkScales(Checker &checker, ArrayRef<double> scales,
                        size_t count) {
  checker.require(scales.size() == count,
                  formatv("{0} entries in 'scales'", count),
                  Twine(scales.size()));
  for (double scale : scales)
    checker.require(0x1p-48 <= scale && scale <= 0x1p48,
                    "'scales' to be from 2^-48 to 2^48",
                    formatv("{0:e}", scale));
}

void ResizeOp::check(Adaptor op, Checker &checker) {
  StringRef method = stringifyInterpolation(op.getMethod());
  bool isNearest = op.getMethod() == Interpolation::Nearest;
  Type type = getElementTypeOrSelf(op.getInput());
  checker.require(isNearest || isa<FloatType>(type),
                  "floats with '" + method + "'", formatv("{0}", type));
  checker.require(isNearest || !op.getRounding(), "'nearest' with 'rounding'",
                  "'" + method + "'");
  checker.require(!isNearest || !(op.getAntialias() || op.getExcludeOutside()),
                  "'linear' or 'cubic' with 'antialias' and 'exclude_outside'",
                  "'nearest'");
  if (std::optional<APFloat> a = op.getCubicA()) {
    checker.require(op.getMethod() == Interpolation::Cubic,
                    "'cubic' with 'cubic_a'", "'" + method + "'");
    checker.require(a->isFinite(), "'cubic_a' to be finite",
                    formatv("{0:e}", a->convertToDouble()));
  }
  if (op.getScales())
    checkScales(checker, *op.getScales(), op.getStaticSizes().size());
  checker.returnsShape(checkResampling(op, checker));
}

void RandomBitsOp::check(Adaptor op, Checker &checker) {
  ArrayRef<int64_t> words = getStaticShape(op.getKey());
  checker.require(succeeded(verifyCompatibleShape(words, {2})),
                  "'key' to be [2]", formatv("{0}", op.getKey().getType()));
  checker.require(llvm::isUInt<32>(op.getStream()),
                  "'stream' to be in [0, 2^32)", Twine(op.getStream()));
  Extents shape = checker.list("sizes", op.getStaticSizes(), op.getSizes(),
                               op.getStaticSizes().size(), /*least=*/0);
  checker.returnsShape(shape);
  checker.returnsShape(shape);
}
