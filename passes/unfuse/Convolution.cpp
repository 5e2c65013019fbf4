// A convolution as a contraction of the input's windows with the weight.

#include "dialects/kernel/Target.h"
#include "passes/unfuse/ConvolutionForms.h"
#include "passes/unfuse/Rules.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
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

static SmallVector<SpacedSlide> readSlides(Expansion &e, ConvolutionOp op,
                                           const Factor &x,
                                           const Factor &weight) {
  int64_t rank = cast<ShapedType>(op.getType()).getRank() - 2;
  SmallVector<int64_t> axes;
  Sizes taps;
  for (int64_t k : llvm::seq(rank)) {
    axes.push_back(x.find(kPosition + k));
    taps.push_back(weight.tensor.size(weight.find(kTap + k)));
  }
  Sizes spacings =
      readList(e, op.getStaticInputDilations(), op.getInputDilations(), rank);
  Sizes counts = readList(e, op.getStaticSizes(), op.getSizes());
  SmallVector<SpacedSlide> slides;
  for (auto [k, slide] : llvm::enumerate(readSlides(e, op, axes, taps))) {
    Size places = (x.tensor.size(slide.axis) - 1) * spacings[k] + 1;
    slides.push_back({slide, spacings[k],
                      counts.empty() ? slide.countWindows(places) : counts[k],
                      kTap + int64_t(k),
                      llvm::is_contained(op.getFlip(), int64_t(k))});
  }
  return slides;
}

static Size readGroups(Expansion &e, std::optional<int64_t> number,
                       Value value) {
  return value ? Size(e, getAsOpFoldResult(value)) : number.value_or(1);
}

/// A module that has no target yet may be differentiated, and then compiled for
/// any device.
static bool isForCpu(Operation *op) {
  auto module = op->getParentOfType<ModuleOp>();
  return module && module->hasAttr(Target::kAttr) &&
         Target::lookUp(op).value_or(Target()).kind == Target::Cpu;
}

Results expand(Expansion &e, ConvolutionOp op) {
  Tensor w = e(op.getWeight());
  int64_t rank = w.getRank();
  Factor weight = {w,
                   label(fused::getAxesOrLast(op.getWeightAxes(), rank, rank),
                         kOutput, kChannel, kTap)};
  Factor x = {e(op.getInput()),
              label(fused::getAxesOrLast(op.getInputAxes(), rank, rank), kBatch,
                    kChannel, kPosition)};

  Size groups = readGroups(e, op.getStaticGroups(), op.getGroups());
  Size batchGroups =
      readGroups(e, op.getStaticBatchGroups(), op.getBatchGroups());
  group(x, batchGroups == 1 ? kChannel : kBatch, groups * batchGroups);
  SmallVector<SpacedSlide> slides = readSlides(e, op, x, weight);
  bool onCpu = isForCpu(op);
  Tensor idle = onCpu ? dropIdleTaps(x, weight, slides, kOutput) : Tensor();
  group(weight, kOutput, groups * batchGroups);

  // The factors come in the order that their axes have in the result.
  auto axes = fused::getAxesOrLast(op.getResultAxes(), rank, rank);
  // Phases are stored, so they are rounded at once if nothing is to be added.
  DType type = getElementTypeOrSelf(op.getType());
  if (op.getBias() || op.getStaticInputDilations().empty())
    type = e.widen(type);
  auto count = [&](int64_t label) {
    return weight.tensor.size(weight.find(label));
  };
  Factor product =
      onCpu && prefersShifts(slides, count(kOutput), count(kChannel))
          ? addShifted(x, weight, slides, kGroup, type)
          : convolve(x, weight, slides, kGroup, type,
                     axes[kOutput] < axes[kBatch]);

  int64_t channels = axes[kOutput];
  SmallVector<int64_t> order =
      llvm::map_to_vector(label(axes, kBatch, kOutput, kPosition),
                          [&](int64_t each) { return product.find(each); });
  order.insert(order.begin() + channels, product.find(kGroup));
  Tensor y = product.tensor.permute(order).flatten(channels);
  for (const Tensor &term : {e(op.getBias()), idle})
    if (term)
      y = y + layAlong(term, channels, rank).to(type);
  return {y};
}

} // namespace frit::unfuse
