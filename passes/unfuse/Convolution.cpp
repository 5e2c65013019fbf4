// A convolution as one contraction of the input's windows with the weight.

#include "dialects/builder/Factor.h"
#include "passes/unfuse/Rules.h"
#include "passes/unfuse/Windows.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace frit::builder;
using frit::fused::ConvolutionOp;

namespace frit::unfuse {

namespace {
/// What an axis of a factor stands for. The spatial axes have the labels from
/// `kPosition` on for their windows, and from `kTap` on for their taps.
enum Label : int64_t { kBatch, kOutput, kPosition };
constexpr int64_t kGroup = -1, kChannel = -2, kTap = int64_t{1} << 32;

} // namespace

/// Cuts the axis of `x` that has `label` into groups, which come before it.
static void group(Factor &x, int64_t label, Size groups) {
  int64_t axis = x.find(label);
  x.tensor = x.tensor.split(axis, groups);
  x.labels.insert(x.labels.begin() + axis, kGroup);
}

/// The labels of a tensor whose `axes` are `first`, `second`, and the spatial
/// ones with the labels from `spatial` on.
static SmallVector<int64_t> label(Axes axes, int64_t first, int64_t second,
                                  int64_t spatial) {
  SmallVector<int64_t> labels = {first, second};
  llvm::append_range(labels,
                     llvm::seq(spatial, spatial + std::ssize(axes) - 2));
  return applyPermutation(labels, invertPermutationVector(axes));
}

/// The input's windows, with their taps on new last axes.
static Factor getPatches(Expansion &e, ConvolutionOp op, const Factor &weight) {
  Tensor x = e(op.getInput());
  int64_t rank = x.getRank(), spatialRank = rank - 2;
  auto axes = fused::getAxesOrLast(op.getInputAxes(), rank, rank);
  SmallVector<int64_t> labels = label(axes, kBatch, kChannel, kPosition);
  Sizes taps;
  for (int64_t k : llvm::seq(spatialRank)) {
    taps.push_back(weight.tensor.size(weight.find(kTap + k)));
    labels.push_back(kTap + k);
  }

  SmallVector<Slide> slides = readSlides(e, op, Axes(axes).drop_front(2), taps);
  Sizes spacings = readList(e, op.getStaticInputDilations(),
                            op.getInputDilations(), spatialRank);
  Sizes counts = readList(e, op.getStaticSizes(), op.getSizes());
  for (auto [slide, spacing] : llvm::zip_equal(slides, spacings)) {
    if (op.getStaticSizes().empty())
      counts.push_back(
          slide.countWindows((x.size(slide.axis) - 1) * spacing + 1));
    x = x.dilate(slide.axis, spacing);
  }

  // Flipping the taps of the input lets the weight be read in its own order.
  auto flipped =
      llvm::map_to_vector(op.getFlip(), [&](int64_t k) { return rank + k; });
  llvm::sort(flipped);
  return {unfold(x, slides, counts).flip(flipped), labels};
}

static Size readGroups(Expansion &e, std::optional<int64_t> number,
                       Value value) {
  return value ? Size(e, value) : number.value_or(1);
}

Results expand(Expansion &e, ConvolutionOp op) {
  Tensor w = e(op.getWeight());
  int64_t rank = w.getRank();
  Factor weight = {w,
                   label(fused::getAxesOrLast(op.getWeightAxes(), rank, rank),
                         kOutput, kChannel, kTap)};
  Factor patches = getPatches(e, op, weight);

  Size groups = readGroups(e, op.getStaticGroups(), op.getGroups());
  Size batchGroups =
      readGroups(e, op.getStaticBatchGroups(), op.getBatchGroups());
  group(patches, batchGroups == 1 ? kChannel : kBatch, groups * batchGroups);
  group(weight, kOutput, groups * batchGroups);

  // The factors come in the order that their axes have in the result.
  auto axes = fused::getAxesOrLast(op.getResultAxes(), rank, rank);
  DType type = e.widen(getElementTypeOrSelf(op.getType()));
  Factor product = axes[kBatch] < axes[kOutput]
                       ? contract(patches, weight, kGroup, type)
                       : contract(weight, patches, kGroup, type);

  int64_t channels = axes[kOutput];
  SmallVector<int64_t> order =
      llvm::map_to_vector(label(axes, kBatch, kOutput, kPosition),
                          [&](int64_t each) { return product.find(each); });
  order.insert(order.begin() + channels, product.find(kGroup));
  Tensor y = product.tensor.permute(order).flatten(channels);
  if (Tensor bias = e(op.getBias()))
    y = y + layAlong(bias, channels, rank).to(type);
  return {y};
}

} // namespace frit::unfuse
