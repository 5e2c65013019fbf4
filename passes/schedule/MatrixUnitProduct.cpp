// Multiplies a GPU product's tiles on the device's matrix units.

#include "passes/schedule/GpuProduct.h"

#include "passes/analysis/SizeAnalysis.h"

using namespace mlir;

namespace frit {

static constexpr int64_t kFragment = kernel::FragmentType::kSide;

namespace {
/// Each subgroup holds a part of the tile, as fragments.
class MatrixUnitProduct final : public GpuProduct {
public:
  using GpuProduct::GpuProduct;

private:
  void chooseLayout() override;
  Values startSums() override;
  Values multiply(IndexExpr stage, Values sums) override;
  void finish(const Values &sums) override;
  Values readFragments(const StagedFactor &operand, IndexExpr stage, int64_t k);
  IndexExpr getSubgroup() const { return thread / e.target.subgroupSize; }
  IndexExpr getCorner(const StagedFactor &operand) const {
    return (&operand == &lhs ? getSubgroup() / across
                             : getSubgroup() % across) *
           getPart(operand);
  }
  int64_t getPart(const StagedFactor &operand) const {
    return operand.side.size / (&operand == &lhs ? 2 : across);
  }

  /// The subgroups stand in two rows of this many.
  int64_t across = 2;
  /// The columns that pass through scratch at once on their way out.
  int64_t stripWidth = 0;
};
} // namespace

void MatrixUnitProduct::chooseLayout() {
  constexpr int64_t kSide = 128, kRoomyScratch = 200 * 1024;
  const Target &target = e.target;
  lhs.type = rhs.type = lhs.node->type;
  lhs.depthInnermost = lhs.alongDepth;
  rhs.depthInnermost = rhs.alongDepth;
  chooseTile(2 * kFragment, 2 * kFragment, kSide);
  IndexExpr k = e.algebra.countPoints(depth.ranges);
  depth.size =
      fitPowerOfTwo(k, kFragment, rows.size + columns.size > kSide ? 32 : 64);

  // A large, deep product is bound by the cache's bandwidth. A tile twice as
  // wide reads a quarter less, though its processor has no room for a second.
  IndexExpr n = e.algebra.countPoints(columns.ranges);
  IndexExpr results = e.algebra.countPoints(evaluator.formula.rows);
  if (target.scratchBytes >= kRoomyScratch && !lhs.type.isF32() &&
      rows.size == kSide && n.isMultipleOf(2 * kSide) &&
      estimate(k) >= 4 * kSide &&
      estimate(results) >= double(4 * kSide * kSide * target.processors)) {
    columns.size = 2 * kSide;
    depth.size = 64;
    across = 4;
  }
  threads = 2 * across * target.subgroupSize;

  stripWidth = getPart(rhs);
  auto getStripBytes = [&] {
    return 2 * across * kFragment * (stripWidth + 8) * 4;
  };
  while (stripWidth > kFragment &&
         2 * layOutStage() + getStripBytes() + 256 > target.scratchBytes)
    stripWidth /= 2;
  reserved = getStripBytes();
  leastDepth = kFragment;
}

Values MatrixUnitProduct::startSums() {
  auto type = kernel::FragmentType::get(
      e.builder.getContext(), kernel::FragmentRole::Sum, product.node->type);
  return Values(getPart(lhs) * getPart(rhs) / (kFragment * kFragment),
                e.create<kernel::FragmentZeroOp>(type));
}

Values MatrixUnitProduct::readFragments(const StagedFactor &operand,
                                        IndexExpr stage, int64_t k) {
  auto role =
      &operand == &lhs ? kernel::FragmentRole::Lhs : kernel::FragmentRole::Rhs;
  Values fragments;
  for (int64_t offset = 0; offset < getPart(operand); offset += kFragment)
    fragments.push_back(
        operand.readFragment(role, stage, getCorner(operand) + offset, k));
  return fragments;
}

Values MatrixUnitProduct::multiply(IndexExpr stage, Values sums) {
  for (int64_t k = 0; k < depth.size; k += kFragment) {
    Values left = readFragments(lhs, stage, k),
           right = readFragments(rhs, stage, k);
    Value *sum = sums.begin();
    for (Value a : left) {
      for (Value b : right) {
        *sum = e.create<kernel::FragmentMultiplyOp>(sum->getType(), a, b, *sum);
        ++sum;
      }
    }
  }
  return sums;
}

/// A fragment's layout is the device's secret, so the sums pass through
/// scratch, a strip at a time, and come out in vectors along the columns.
void MatrixUnitProduct::finish(const Values &sums) {
  int64_t lanes = e.target.subgroupSize, pitch = stripWidth + 8;
  Value scratch =
      e.allocate(product.node->type, 2 * across * kFragment * pitch);
  IndexExpr base = getSubgroup() * (kFragment * pitch);
  int64_t width = std::min(countStoreLanes(), kFragment * stripWidth / lanes);
  int64_t perRow = stripWidth / width;
  const Value *sum = sums.begin();
  for (int64_t top = 0; top < getPart(lhs); top += kFragment) {
    for (int64_t left = 0; left < getPart(rhs); left += stripWidth) {
      e.barrier(/*subgroup=*/true);
      for (int64_t column = 0; column < stripWidth; column += kFragment)
        e.create<kernel::FragmentWriteOp>(
            *sum++, scratch, e.index(base + column, e.builder.getI32Type()),
            pitch);
      e.barrier(/*subgroup=*/true);
      e.loop(kFragment * perRow / lanes, [&](IndexExpr step) {
        IndexExpr vector = step * lanes + thread % lanes, row = vector / perRow;
        IndexExpr column = vector % perRow * width + e.getLane(width);
        store(getCorner(lhs) + top + row, getCorner(rhs) + left + column,
              e.read({scratch, base + row * pitch + column}));
      });
    }
  }
}

bool scheduleOnMatrixUnits(Evaluator &evaluator, const MatrixProduct &product) {
  if (!evaluator.emitter.target.hasMatrixUnits(product.lhs.node->type) ||
      !product.node->type.isF32())
    return false;
  MatrixUnitProduct(evaluator, product).schedule();
  return true;
}

} // namespace frit
