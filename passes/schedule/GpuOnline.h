// The schedule for online reductions on a GPU.
//
// A block takes a tile of queries and walks along the keys. The mixes' factors
// are on their way to scratch while it computes a tile of scores, and the next
// keys while it mixes. Scores and mixes stay in registers, a patch to a thread.
// Where queries are too few to fill the device, blocks share out the keys too.

#ifndef FRIT_PASSES_SCHEDULE_GPUONLINE_H
#define FRIT_PASSES_SCHEDULE_GPUONLINE_H

#include "passes/schedule/OnlineRows.h"
#include "passes/schedule/StagedFactor.h"

#include <deque>

namespace frit {

class GpuOnline {
public:
  GpuOnline(Evaluator &evaluator, OnlineReduction &online);
  virtual ~GpuOnline() = default;

  /// Sets the tile's sizes and the threads. Returns whether the tile fits.
  virtual bool chooseLayout() = 0;
  void schedule();

protected:
  /// This thread's part of a tile whose columns are `side`.
  virtual Patch getPatch(const TileSide &side) = 0;
  virtual Values computeScores(const StagedFactor &own,
                               const StagedFactor &shared) = 0;
  /// Readies the weights of mix `number`. A barrier comes before `mix`.
  virtual Values passWeights(size_t number, const Values &weights) = 0;
  virtual Values mix(size_t number, const Values &weights, Values sums) = 0;

  /// Rounds the depths up to a `multiple`. Returns the bytes of all factors.
  int64_t layOutFactors(int64_t multiple);

  Evaluator &evaluator;
  Emitter &e;
  OnlineReduction &online;
  OnlineRows rows;
  std::deque<TileSide> depths;
  /// Each score's factors, and each mix's shared one.
  llvm::SmallVector<StagedFactor, 2> queries, keys, values;
  int64_t threads = 0, sharers = 0;
  IndexExpr thread, zero;

private:
  int64_t countSplits();
  Writes fetch(llvm::ArrayRef<StagedFactor> factors);
  Values takeKeys(IndexExpr block, Values carried);
};

/// The products are done by matrix units, if the result is not null, or else by
/// multiply-adds.
std::unique_ptr<GpuOnline> makeMatrixUnitOnline(Evaluator &evaluator,
                                                OnlineReduction &online);
std::unique_ptr<GpuOnline> makeRegisterOnline(Evaluator &evaluator,
                                              OnlineReduction &online);

} // namespace frit

#endif // FRIT_PASSES_SCHEDULE_GPUONLINE_H
