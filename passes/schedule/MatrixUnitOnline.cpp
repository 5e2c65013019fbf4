// Multiplies an online reduction's tiles on a GPU's matrix units.

#include "passes/schedule/GpuOnline.h"

#include "passes/schedule/FragmentProducts.h"
#include "passes/schedule/GpuTiles.h"

using namespace mlir;
using frit::kernel::FragmentRole;

namespace frit {

static constexpr int64_t kFragment = kernel::FragmentType::kSide;

namespace {
class MatrixUnitOnline final : public GpuOnline {
public:
  using GpuOnline::GpuOnline;
  bool chooseLayout() override;

private:
  Patch getPatch(const TileSide &side) override {
    return getFragmentPatch(e, thread, side.size);
  }
  Values computeScores(const StagedFactor &own,
                       const StagedFactor &shared) override;
  Values passWeights(size_t number, const Values &weights) override {
    return getUnits().pack(weights, FragmentRole::Lhs, values[number].type);
  }
  Values mix(size_t number, const Values &weights, Values sums) override {
    Type f32 = e.builder.getF32Type();
    return getUnits().multiply(weights, values[number], zero,
                               getUnits().pack(sums, FragmentRole::Sum, f32));
  }

  FragmentProducts &getUnits() {
    return units ? *units : units.emplace(e, thread, rows.queries.size);
  }
  std::optional<FragmentProducts> units;
};
} // namespace

bool MatrixUnitOnline::chooseLayout() {
  constexpr int64_t kMostColumns = 128;
  sharers = 4;
  rows.columns.size = rows.columns.cover(kFragment);
  rows.queries.size = fitPowerOfTwo(rows.queries.countAll(), kFragment, 64);
  threads = rows.queries.size / kFragment * e.target.subgroupSize;
  int64_t exchanged =
      FragmentProducts::countScratchBytes(e.target, rows.queries.size);
  bool isWide = rows.columns.size * std::ssize(values) > kMostColumns;
  for (rows.keys.size =
           fitPowerOfTwo(rows.keys.countAll(), kFragment, isWide ? 32 : 64);
       rows.keys.size >= kFragment; rows.keys.size /= 2)
    if (layOutFactors(kFragment) + exchanged + 256 <= e.target.scratchBytes)
      return true;
  return false;
}

Values MatrixUnitOnline::computeScores(const StagedFactor &own,
                                       const StagedFactor &shared) {
  Values left;
  for (int64_t k = 0; k < own.depth.size; k += kFragment)
    left.push_back(own.readFragment(FragmentRole::Lhs, zero,
                                    thread / e.target.subgroupSize * kFragment,
                                    k));
  return getUnits().multiply(left, shared, zero);
}

std::unique_ptr<GpuOnline> makeMatrixUnitOnline(Evaluator &evaluator,
                                                OnlineReduction &online) {
  Type type = online.getNarrowType();
  if (!type || !evaluator.emitter.target.multipliesPatches(type))
    return nullptr;
  return std::make_unique<MatrixUnitOnline>(evaluator, online);
}

} // namespace frit
