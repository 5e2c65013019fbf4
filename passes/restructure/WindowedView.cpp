// A tensor that is windows of another, found from the index maps of its views.

#include "passes/restructure/WindowedView.h"

#include "dialects/builder/Windows.h"
#include "dialects/common/Verify.h"
#include "dialects/view/ViewOps.h"
#include "passes/analysis/IgnoringData.h"

#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace frit::builder;

namespace frit {

/// `index` as reads by `ranges`, if each range steps along one axis at most.
static std::optional<SmallVector<WindowedView::Read>>
describe(ArrayRef<IndexExpr> index, ArrayRef<IndexExpr> ranges) {
  SmallVector<WindowedView::Read> reads(index.size());
  SmallVector<bool> isUsed(ranges.size());
  for (auto [read, coordinate] : llvm::zip_equal(reads, index)) {
    IndexExpr rest = coordinate;
    for (auto [axis, range] : llvm::enumerate(ranges)) {
      if (range == 0 || !coordinate.dependsOn(range))
        continue;
      std::optional<IndexExpr> stride = coordinate.getStride(range);
      if (!stride || !stride->getConstant() ||
          std::exchange(isUsed[axis], true))
        return std::nullopt;
      read.steps.push_back({int64_t(axis), *stride->getConstant()});
      rest = rest - *stride * range;
    }
    if (read.steps.size() > 2 || !rest.getConstant())
      return std::nullopt;
    read.offset = *rest.getConstant();
  }
  return reads;
}

static bool padsWithZeros(Operation *op) {
  auto pad = dyn_cast<view::PadOp>(op);
  return pad && (matchPattern(pad.getFill(), m_PosZeroFloat()) ||
                 matchPattern(pad.getFill(), m_Zero()));
}

WindowedView::WindowedView(Value view, SizeAnalysis &sizes) : source(view) {
  Index ranges = llvm::map_to_vector<4>(sizes.getShape(view), [&](IndexExpr n) {
    return sizes.getAlgebra().makeRange(n);
  });
  Index index = ranges;
  reads = *describe(index, ranges);
  IgnoringData context(sizes);
  while (auto op = source.getDefiningOp<ViewOpInterface>()) {
    SmallVector<ViewRead> found = op.mapIndex(index, context);
    bool isPad = padsWithZeros(op);
    auto next = describe(found.front().index, ranges);
    if (context.hasIgnored || !next || (found.size() > 1 && !isPad))
      break;
    source = found.front().source;
    index = found.front().index;
    reads = std::move(*next);
    if (!isPad)
      continue;
    // Below a pad, an index outside its source could be inside the next one.
    for (auto [read, i, n] : llvm::zip(reads, index, sizes.getShape(source)))
      read.isPadded = !i.isNonNegative() || !(n - 1 - i).isNonNegative();
    break;
  }
  overlaps =
      llvm::any_of(reads,
                   [](const Read &read) { return read.steps.size() == 2; }) &&
      estimate(sizes.countElements(view)) >
          estimate(sizes.countElements(source));
}

Factor WindowedView::apply(Tensor x, Axes labels, ArrayRef<Size> extents,
                           Axes skipped) const {
  constexpr int64_t kNone = -1;
  SmallVector<Slide> slides;
  Sizes counts;
  Labels own, taps;
  SmallVector<int64_t> flipped;
  for (auto [k, read] : llvm::enumerate(reads)) {
    auto axis = int64_t(k);
    own.push_back(read.steps.empty() ? kNone : labels[read.steps[0].axis]);
    if (llvm::is_contained(skipped, axis))
      continue;
    // The first step counts the windows, and the second their taps.
    Size low = -read.offset;
    std::array<Size, 2> count = {1, 1}, stride = {1, 1};
    for (auto [n, step] : llvm::enumerate(read.steps)) {
      count[n] = extents[step.axis];
      stride[n] = std::abs(step.stride);
      if (step.stride < 0) {
        low = low + (count[n] - 1) * stride[n];
        flipped.push_back(n == 0 ? axis : x.getRank() + std::ssize(slides));
      }
    }
    if (read.steps.size() < 2 && low == 0 && stride[0] == 1 &&
        count[0] == x.size(axis))
      continue;
    slides.push_back({axis, count[1], stride[0], low, 0, stride[1]});
    counts.push_back(count[0]);
    taps.push_back(read.steps.size() < 2 ? kNone : labels[read.steps[1].axis]);
  }
  llvm::sort(flipped);
  x = unfold(x, slides, counts).flip(flipped);
  own.append(taps);

  // Axes that no step moves along are dropped, and those of the view added.
  Factor y;
  Sizes shape;
  for (auto [axis, label] : llvm::enumerate(own)) {
    if (label != kNone) {
      y.labels.push_back(label);
      shape.push_back(x.size(int64_t(axis)));
    }
  }
  y.tensor = x.reshape(shape);
  for (auto [axis, label] : llvm::enumerate(labels)) {
    auto isTap = [&](int64_t k) {
      return reads[k].steps.back().axis == int64_t(axis);
    };
    if (y.has(label) || llvm::any_of(skipped, isTap))
      continue;
    y.labels.insert(y.labels.begin(), label);
    y.tensor = y.tensor.expand(withAxis(y.tensor.getShape(), 0, extents[axis]));
  }
  return y;
}

} // namespace frit
