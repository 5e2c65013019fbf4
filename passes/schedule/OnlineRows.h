// What the schedules of an online reduction share: all that lies between the
// products, for the rows and keys that one thread holds.

#ifndef FRIT_PASSES_SCHEDULE_ONLINEROWS_H
#define FRIT_PASSES_SCHEDULE_ONLINEROWS_H

#include "passes/schedule/Accumulator.h"
#include "passes/schedule/KeptKeys.h"

namespace frit {

class OnlineRows {
public:
  OnlineRows(Evaluator &evaluator, const OnlineReduction &online);

  KeptKeys kept;
  /// The tile in hand. The schedule moves it.
  Point batch;
  TileSide queries, keys, columns;

  /// Says that `count` neighbouring threads share each row.
  void share(IndexExpr thread, int64_t threads, int64_t count);

  /// Moves to a point of the batch and a tile of queries, by their numbers.
  /// Tiles that have more keys come first, so that all blocks finish together.
  void moveToQueries(llvm::ArrayRef<IndexExpr> numbers);
  /// The first block of keys that matters to the queries, and how many do.
  std::pair<IndexExpr, IndexExpr> findBlocks();
  /// Moves to one of those blocks.
  void moveTo(IndexExpr block);

  /// A state has, for each row, the maximum so far, and a vector of partial
  /// sums for each sum.
  Values start(const Patch &patch);

  /// Starts on the loads that `absorb` will need.
  void prefetch(const Patch &patch, int64_t registers);

  struct Step {
    /// The factor of each mix, over the patch.
    llvm::SmallVector<Values, 1> weights;
    /// By which the mixes so far are to be scaled, for each row.
    Values factors;
  };
  /// Takes each product's `scores` over `patch` into `state`.
  Step absorb(const Patch &patch, llvm::ArrayRef<Values> scores, Values &state);
  /// Scales the `sums` of mix `number` by the `factors` of a step.
  void rescale(size_t number, llvm::ArrayRef<mlir::Value> factors,
               llvm::MutableArrayRef<mlir::Value> sums);

  /// Defines the reductions but the mixes, and stores what is one to a row.
  void finishRows(const Patch &patch, const Values &state);
  /// Defines each mix over `patch`, whose columns are the mixes' own.
  void defineMixes(const Patch &patch, llvm::ArrayRef<Values> mixes);
  /// The stores that are one to a column.
  llvm::SmallVector<Store> getColumnStores() const;
  /// All three of the above.
  void finish(const Patch &patch, const Values &state,
              llvm::ArrayRef<Values> mixes);

private:
  Values evaluateKept(llvm::ArrayRef<const Node *> nodes, const Patch &patch,
                      double fill);
  mlir::Value mergeRow(const Node *reduction, mlir::Value partial);
  mlir::Value weigh(mlir::Value value, mlir::Value top);
  mlir::Value number(double value);
  void store(llvm::ArrayRef<Store> stores, const Point &point,
             Conditions conditions);

  Evaluator &evaluator;
  Emitter &e;
  const OnlineReduction &online;
  std::optional<ThreadMerger> merger;
  int64_t sharers = 1;
  IndexExpr sharer;
};

void scheduleOnlineOnCpu(Evaluator &evaluator, const OnlineReduction &online);
void scheduleOnlineOnGpu(Evaluator &evaluator, OnlineReduction online);
/// Returns false, and does nothing, if the copy engine cannot bring the
/// factors.
bool scheduleOnlineOnWarpgroups(Evaluator &evaluator,
                                const OnlineReduction &online);

/// Has `splits` blocks share the keys of each query. `online` gets one more
/// range in its batch, which is returned, and stores partial results that a
/// second launch combines.
IndexExpr splitKeys(Evaluator &evaluator, OnlineReduction &online,
                    int64_t splits);

} // namespace frit

#endif // FRIT_PASSES_SCHEDULE_ONLINEROWS_H
