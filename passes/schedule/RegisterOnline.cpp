// Multiplies an online reduction's tiles by multiply-adds on a GPU's registers.

#include "passes/schedule/GpuOnline.h"

#include "passes/schedule/Accesses.h"

using namespace mlir;

namespace frit {

namespace {
/// A thread has a few rows, and of each every `sharers`-th key and vector of
/// columns. The weights pass through scratch.
class RegisterOnline final : public GpuOnline {
public:
  using GpuOnline::GpuOnline;
  bool chooseLayout() override;

private:
  Patch getPatch(const TileSide &side) override;
  Values computeScores(const StagedFactor &own,
                       const StagedFactor &shared) override;
  Values passWeights(size_t number, const Values &weights) override;
  Values mix(size_t number, const Values &weights, Values sums) override;

  IndexExpr getWeightAddress(size_t number, IndexExpr row,
                             IndexExpr key) const {
    return (int64_t(number) * rows.queries.size + row) *
               (rows.keys.size + kRun) +
           key;
  }
  int64_t countWeights() const {
    return std::ssize(values) * rows.queries.size * (rows.keys.size + kRun);
  }
  using Reader = function_ref<Value(IndexExpr offset, IndexExpr k)>;
  Values multiply(const Patch &patch, int64_t depth, Reader readLeft,
                  const StagedFactor &right, Values sums);

  /// How much of the depth one read takes.
  static constexpr int64_t kRun = 4;
  int64_t columnLanes = 1;
  Value weightScratch;
};
} // namespace

bool RegisterOnline::chooseLayout() {
  constexpr int64_t kFewestSharers = 8, kMostSums = 64;
  for (StagedFactor &factor :
       llvm::concat<StagedFactor>(queries, keys, values)) {
    factor.type = e.builder.getF32Type();
    factor.depthInnermost = &factor.depth != &rows.keys;
  }
  int64_t most =
      llvm::bit_floor<uint64_t>(std::min<int64_t>(e.target.maxThreads, 128));
  int64_t fewest = std::max<int64_t>(e.target.subgroupSize / kFewestSharers, 4);
  int64_t &down = rows.queries.size =
      fitPowerOfTwo(rows.queries.countAll(), fewest, 64);
  int64_t &across = rows.keys.size =
      fitPowerOfTwo(rows.keys.countAll(), kFewestSharers, 32);
  while (down > fewest &&
         down * rows.columns.cover(1) * std::ssize(values) > kMostSums * most)
    down /= 2;
  for (;;) {
    int64_t groups = std::min(down, most / kFewestSharers);
    sharers = std::min(most / groups, across);
    threads = groups * sharers;
    columnLanes = countLanes({}, rows.getColumnStores(), online.columns.back(),
                             e.target.vectorBytes);
    while (columnLanes > 1 && (columnLanes > kRun ||
                               rows.columns.cover(1) % (sharers * columnLanes)))
      columnLanes /= 2;
    rows.columns.size = rows.columns.cover(sharers * columnLanes);
    bool fits = layOutFactors(kRun) + 4 * (countWeights() + threads) + 256 <=
                e.target.scratchBytes;
    if (fits || (down <= fewest && across == kFewestSharers))
      return fits;
    bool cutsKeys =
        across > kFewestSharers && (across >= down || down <= fewest);
    (cutsKeys ? across : down) /= 2;
  }
}

Patch RegisterOnline::getPatch(const TileSide &side) {
  int64_t width = &side == &rows.columns ? columnLanes : 1;
  Patch patch;
  for (int64_t first = 0; first < rows.queries.size; first += threads / sharers)
    patch.rows.push_back(first + thread / sharers);
  for (int64_t first = 0; first < side.size; first += sharers * width)
    patch.columns.push_back(first + thread % sharers * width +
                            e.getLane(width));
  return patch;
}

/// The left factor is contiguous along the depth.
Values RegisterOnline::multiply(const Patch &patch, int64_t depth,
                                Reader readLeft, const StagedFactor &right,
                                Values sums) {
  auto step = [&](IndexExpr run, Values tile) {
    IndexExpr first = run * kRun, all = first + e.getLane(kRun);
    auto readRight = [&](IndexExpr column, IndexExpr k) {
      return e.read({right.scratch, right.getAddress(zero, column, k)});
    };
    Values lefts = llvm::map_to_vector(
        patch.rows, [&](IndexExpr row) { return readLeft(row, all); });
    for (auto [j, column] : llvm::enumerate(patch.columns)) {
      Value whole = right.depthInnermost ? readRight(column, all) : Value();
      for (int64_t k : llvm::seq(kRun)) {
        Value b = whole ? e.extract(whole, k) : readRight(column, first + k);
        for (auto [i, left] : llvm::enumerate(lefts)) {
          Value &sum = tile[i * patch.columns.size() + j];
          sum = e.multiplyAdd(e.extract(left, k), b, sum);
        }
      }
    }
    return tile;
  };
  return e.loop(e.algebra.getConstant(depth / kRun), std::move(sums), step);
}

Values RegisterOnline::computeScores(const StagedFactor &own,
                                     const StagedFactor &shared) {
  Patch patch = getPatch(rows.keys);
  auto readLeft = [&](IndexExpr row, IndexExpr k) {
    return e.read({own.scratch, own.getAddress(zero, row, k)});
  };
  return multiply(
      patch, own.depth.size, readLeft, shared,
      Values(patch.rows.size() * patch.columns.size(), e.zero(own.type)));
}

Values RegisterOnline::passWeights(size_t number, const Values &weights) {
  if (!weightScratch)
    weightScratch = e.allocate(e.builder.getF32Type(), countWeights());
  Patch patch = getPatch(rows.keys);
  const Value *weight = weights.begin();
  for (IndexExpr row : patch.rows)
    for (IndexExpr key : patch.columns)
      e.write(*weight++, {weightScratch, getWeightAddress(number, row, key)});
  return {};
}

Values RegisterOnline::mix(size_t number, const Values &, Values sums) {
  auto readLeft = [&](IndexExpr row, IndexExpr key) {
    return e.read({weightScratch, getWeightAddress(number, row, key)});
  };
  return multiply(getPatch(rows.columns), rows.keys.size, readLeft,
                  values[number], std::move(sums));
}

std::unique_ptr<GpuOnline> makeRegisterOnline(Evaluator &evaluator,
                                              OnlineReduction &online) {
  return std::make_unique<RegisterOnline>(evaluator, online);
}

} // namespace frit
