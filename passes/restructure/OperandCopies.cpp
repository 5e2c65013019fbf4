// Which operands `--pad-operands` copies, and how.

#include "passes/restructure/OperandCopies.h"

#include "dialects/common/SizeHints.h"
#include "dialects/common/Verify.h"
#include "passes/analysis/Quantized.h"
#include "passes/schedule/Schedules.h"
#include "passes/schedule/product/Product.h"
#include "passes/support/Dataflow.h"

#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;
using namespace frit::builder;
using frit::support::getRank;

namespace frit {

ContractOperand::ContractOperand(axis::ContractOp op, unsigned number,
                                 SizeAnalysis &sizes)
    : value(op->getOperand(number)), labels(labelOperands(op)[number]),
      otherLabels(labelOperands(op)[1 - number]), resultRank(getRank(op)),
      view(value, sizes) {
  Shape shape = sizes.getShape(view.source);
  WindowedView memory(view.source, sizes);
  isComputed = isa<OpResult>(memory.source) &&
               !memory.source.getDefiningOp<ViewOpInterface>();
  strides.assign(shape.size(), sizes.getAlgebra().getConstant(0));
  for (auto [read, stride] :
       llvm::zip(memory.reads, sizes.getStrides(memory.source)))
    for (auto [axis, step] : read.steps)
      strides[axis] = stride * step;
  for (int64_t axis : llvm::seq(std::ssize(shape)))
    if (strides[axis] != 0)
      byStride.push_back(axis);
  auto rank = [&](int64_t axis) {
    return std::pair(std::abs(estimate(strides[axis])), -axis);
  };
  llvm::sort(byStride, [&](int64_t a, int64_t b) { return rank(a) < rank(b); });
}

/// Whether `label` is that of windows, or of their taps.
bool ContractOperand::slides(int64_t label) const {
  return llvm::any_of(view.reads, [&](const WindowedView::Read &read) {
    return read.steps.size() > 1 && llvm::any_of(read.steps, [&](auto step) {
             return labels[step.axis] == label;
           });
  });
}

std::optional<int64_t> ContractOperand::getLabel(int64_t axis) const {
  const WindowedView::Read &read = view.reads[axis];
  if (read.steps.size() != 1 || read.steps[0].stride != 1 || read.offset != 0)
    return std::nullopt;
  return labels[read.steps[0].axis];
}

double ContractOperand::estimateStride(int64_t label) const {
  for (auto [read, stride] : llvm::zip(view.reads, strides))
    for (auto [axis, step] : read.steps)
      if (labels[axis] == label)
        return std::abs(estimate(stride * step));
  return 0;
}

namespace {
/// Along which axes an operand may be loaded.
enum class Run : uint8_t { Any, Summed, Own };

class Planner {
public:
  Planner(SizeAnalysis &sizes, Target target, int64_t threshold)
      : sizes(sizes), target(std::move(target)), threshold(double(threshold)) {}

  bool plan(axis::ContractOp op, MutableArrayRef<ContractOperand> operands);

private:
  double count(Value tensor) { return estimate(sizes.countElements(tensor)); }
  double countAlong(const ContractOperand &operand,
                    bool (ContractOperand::*chosen)(int64_t) const);
  /// The extent of the operand's side of the product.
  double countOwn(const ContractOperand &operand) {
    return countAlong(operand, &ContractOperand::isOwn);
  }
  double countDepth(const ContractOperand &operand) {
    return countAlong(operand, &ContractOperand::isSummed);
  }
  bool mayBeOnline(ArrayRef<ContractOperand> operands);
  std::optional<int64_t> findVectors(const ContractOperand &operand,
                                     int64_t lanes);
  std::optional<int64_t> planForVectors(ContractOperand &operand,
                                        const ContractOperand &other,
                                        std::optional<int64_t> depth);
  Run findRunOfWgmma(const ContractOperand &operand,
                     const ContractOperand &other);
  bool hasThinPatches(const ContractOperand &operand);
  void planForLanes(ContractOperand &weights, const ContractOperand &input);

  SizeAnalysis &sizes;
  Target target;
  double threshold;
};
} // namespace

/// The product of the operand's extents along the labels that are `chosen`.
double Planner::countAlong(const ContractOperand &operand,
                           bool (ContractOperand::*chosen)(int64_t) const) {
  double extent = 1;
  for (auto [label, n] :
       llvm::zip(operand.labels, sizes.getShape(operand.value)))
    extent *= (operand.*chosen)(label) ? estimate(n) : 1;
  return extent;
}

/// A copy would keep the online rule from making one kernel of several
/// products.
bool Planner::mayBeOnline(ArrayRef<ContractOperand> operands) {
  return !operands[0].view.overlaps && !operands[1].view.overlaps &&
         std::min({countDepth(operands[0]), countOwn(operands[0]),
                   countOwn(operands[1])}) <= kLongestOnlineSide;
}

/// The label along which the operand lies in aligned vectors, if there is one.
/// A size without a hint passes: a kernel has a variant for the aligned ones.
std::optional<int64_t> Planner::findVectors(const ContractOperand &operand,
                                            int64_t lanes) {
  auto isWhole = [&](IndexExpr size) {
    return getLikelyValue(size).value_or(0) % lanes == 0;
  };
  Shape extents = sizes.getShape(operand.value);
  std::optional<int64_t> run;
  bool isAligned = true;
  for (auto [read, stride] : llvm::zip(operand.view.reads, operand.strides)) {
    isAligned &= isWhole(stride * read.offset);
    for (auto [axis, step] : read.steps) {
      bool isRun = stride * step == 1 && !read.isPadded &&
                   !operand.isBatch(operand.labels[axis]);
      if (isRun)
        run = operand.labels[axis];
      isAligned &= isWhole(isRun ? extents[axis] : stride * step);
    }
  }
  return isAligned ? run : std::nullopt;
}

/// TMA loads windows along their channels. Where the depth runs over the
/// pixels, as in a weight's gradient, that holds for both operands. And wgmma
/// transposes only elements of 16 bits.
Run Planner::findRunOfWgmma(const ContractOperand &operand,
                            const ContractOperand &other) {
  Type type = getElementTypeOrSelf(operand.value);
  if (!target.getWgmma(type))
    return Run::Any;
  // Of the two steps along a sliding axis, the taps are the fewer.
  auto sumsPixels = [&](const ContractOperand &each) {
    Shape extents = sizes.getShape(each.value);
    double summedOverOwn = 1;
    for (const WindowedView::Read &read : each.view.reads)
      for (auto [axis, stride] : read.steps)
        if (double n = estimate(extents[axis]); read.steps.size() > 1)
          summedOverOwn *= each.isSummed(each.labels[axis]) ? n : 1 / n;
    return summedOverOwn > 1;
  };
  if (sumsPixels(operand) || sumsPixels(other))
    return Run::Own;
  return kernel::getByteSize(type) != 2 || operand.view.overlaps ? Run::Summed
                                                                 : Run::Any;
}

/// `depth` is the label along which the `other` operand is loaded, if that is
/// summed. Returns the same of this operand.
std::optional<int64_t> Planner::planForVectors(ContractOperand &operand,
                                               const ContractOperand &other,
                                               std::optional<int64_t> depth) {
  // A tile has this side, and a copy is written and read.
  constexpr double kTile = 128, kFewestReads = 3, kMostGrowth = 3;
  int64_t lanes = target.vectorBytes /
                  kernel::getByteSize(getElementTypeOrSelf(operand.value));
  if (isBestReadAsCodes(operand.value, sizes, target))
    return std::nullopt;
  Run wanted = findRunOfWgmma(operand, other);
  auto suits = [&](int64_t label) {
    return !operand.isBatch(label) && !other.slides(label) &&
           wanted != (operand.isSummed(label) ? Run::Own : Run::Summed) &&
           (!depth || label == depth || operand.isOwn(label));
  };
  auto ifSummed = [&](int64_t label) {
    return operand.isSummed(label) ? std::optional(label) : std::nullopt;
  };
  if (std::optional<int64_t> run = findVectors(operand, lanes);
      run && suits(*run))
    return ifSummed(*run);
  double reads = count(operand.value) * std::ceil(countOwn(other) / kTile);
  if (reads < kFewestReads * count(operand.view.source))
    return std::nullopt;

  auto measure = [&](int64_t axis) {
    return sizes.getShape(
        operand.value)[operand.view.reads[axis].steps[0].axis];
  };
  constexpr double kBox = 64;
  // A short last axis, such as an image's width, need not stay the innermost.
  auto isWholeBox = [&](int64_t each) {
    std::optional<int64_t> label = operand.getLabel(each);
    return label && suits(*label) && measure(each).isMultipleOf(lanes) &&
           estimate(measure(each)) >= kBox;
  };
  if (operand.isComputed && !operand.view.overlaps && !other.grows &&
      wanted == Run::Any && operand.byStride.size() > 2 &&
      llvm::any_of(operand.byStride, isWholeBox))
    return std::nullopt;
  const int64_t *axis = llvm::find_if(operand.byStride, [&](int64_t each) {
    std::optional<int64_t> label = operand.getLabel(each);
    return label && suits(*label) &&
           estimate(ceilDiv(measure(each), lanes) * lanes) <=
               kMostGrowth * estimate(measure(each));
  });
  if (axis == operand.byStride.end())
    return std::nullopt;
  IndexExpr extent = measure(*axis);
  operand.inner = *axis;
  operand.multiple = lanes;
  // `--choose-layouts` gives what is computed that order with no copy.
  operand.isCopied = !operand.isComputed || !operand.view.overlaps ||
                     !extent.isMultipleOf(lanes);
  // TMA fills the end of a long run with zeros itself.
  operand.grows = !extent.isMultipleOf(lanes) &&
                  (!target.warpgroups || operand.view.overlaps ||
                   other.view.overlaps || estimate(extent) < kBox);
  // TMA fills the margins too. But few channels need those of their neighbours
  // along the line to make a box.
  operand.hasMargins = !target.warpgroups || estimate(extent) < kBox;
  return ifSummed(*operand.getLabel(*axis));
}

/// Whether the depth runs over windows that lie side by side, and over too few
/// channels for TMA. So it is where an image is cut into tokens.
bool Planner::hasThinPatches(const ContractOperand &operand) {
  Shape extents = sizes.getShape(operand.value);
  double channels = 1, taps = 1;
  int64_t summedAxes = 0;
  for (const WindowedView::Read &read : operand.view.reads) {
    auto summed = llvm::filter_to_vector<2>(read.steps, [&](auto step) {
      return operand.isSummed(operand.labels[step.axis]);
    });
    summedAxes += std::ssize(summed);
    bool hasWindows = read.steps.size() > summed.size();
    for (auto [axis, stride] : summed) {
      if (hasWindows && std::abs(stride) != 1)
        return false;
      (hasWindows ? taps : channels) *= estimate(extents[axis]);
    }
  }
  Type type = getElementTypeOrSelf(operand.value);
  return target.getWgmma(type) && !operand.view.overlaps && taps > 1 &&
         summedAxes > 1 && !fillsBoxes(channels) &&
         std::fmod(channels * taps * double(kernel::getByteSize(type)),
                   double(target.vectorBytes)) == 0;
}

/// A stencil's lanes lie along its input's contiguous axis. The layout of an
/// input that is computed is still open, so it may be that of the channels.
void Planner::planForLanes(ContractOperand &weights,
                           const ContractOperand &input) {
  constexpr double kFewestReads = 256;
  if (countOwn(input) < kFewestReads || input.byStride.empty() ||
      !input.view.overlaps)
    return;
  // The label of the groups into which an axis of the source is cut, or -1.
  auto findGroups = [](const ContractOperand &operand,
                       int64_t axis) -> int64_t {
    for (auto [along, stride] : operand.view.reads[axis].steps)
      if (operand.isBatch(operand.labels[along]) && stride > 0)
        return operand.labels[along];
    return -1;
  };
  for (int64_t axis : weights.byStride) {
    int64_t label = findGroups(weights, axis);
    if (label < 0)
      continue;
    if (axis != weights.byStride.front() &&
        (input.isComputed ||
         findGroups(input, input.byStride.front()) == label)) {
      weights.inner = axis;
      weights.isCopied = true;
    }
    return;
  }
}

bool Planner::plan(axis::ContractOp op,
                   MutableArrayRef<ContractOperand> operands) {
  llvm::SaveAndRestore rounds(
      target.tf32,
      target.tf32 || (target.kind == Target::Cuda && allowsTf32(op)));
  // The operand with windows, or else with the longer side, chooses first.
  bool isRhsLarger = countOwn(operands[1]) > countOwn(operands[0]);
  if (operands[0].view.overlaps != operands[1].view.overlaps)
    isRhsLarger = operands[1].view.overlaps;
  ContractOperand &large = operands[isRhsLarger],
                  &small = operands[!isRhsLarger];
  double work = count(large.value) * countOwn(small);
  // A stencil's multiply-add takes as long as this many on matrix units.
  constexpr double kSlower = 64;
  bool isGrouped = count(small.value) > countOwn(small) * countDepth(small);
  if (countOwn(small) == 1 ||
      (target.isGpu() && isGrouped && large.view.overlaps &&
       countOwn(small) <= kWidestStencilGroup)) {
    if (work * kSlower >= threshold)
      planForLanes(small, large);
  } else if (work >= threshold && countOwn(large) > 1 &&
             target.getMma(getElementTypeOrSelf(op.getLhs()))) {
    for (ContractOperand &operand : operands)
      if (hasThinPatches(operand))
        return operand.isUnfolded = true;
    if (!mayBeOnline(operands))
      planForVectors(small, large, planForVectors(large, small, std::nullopt));
  }
  return large.isCopied || small.isCopied;
}

bool planCopies(axis::ContractOp op, MutableArrayRef<ContractOperand> operands,
                SizeAnalysis &sizes, const Target &target, int64_t threshold) {
  return Planner(sizes, target, threshold).plan(op, operands);
}

} // namespace frit
