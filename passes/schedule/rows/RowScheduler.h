// The passes over a row, which the reduction and scan schedules share.

#ifndef FRIT_PASSES_SCHEDULE_ROWS_ROWSCHEDULER_H
#define FRIT_PASSES_SCHEDULE_ROWS_ROWSCHEDULER_H

#include "passes/schedule/rows/StagedStreams.h"
#include "passes/schedule/tiles/Accumulator.h"

namespace frit {

struct RowPass {
  /// The last is the one along which memory is contiguous, if any is.
  Ranges ranges;
  llvm::SmallVector<const Node *> reductions = {};
  llvm::SmallVector<Store, 1> stores = {};
  /// The values that the pass leaves in shared memory, and those that it finds
  /// there.
  llvm::SmallVector<const Node *> kept = {}, reused = {};
  /// The sum of exp(x - max), if the one reduction is that maximum of x.
  const Node *exponentials = nullptr;

  llvm::SmallVector<const Node *> getRoots() const;
};

class RowScheduler {
public:
  RowScheduler(Evaluator &evaluator, bool byColumns);
  void scheduleOnCpu();
  void scheduleOnGpu();

protected:
  using Visitor = llvm::function_ref<Values(llvm::ArrayRef<Point>, Values)>;
  using RowBody = llvm::function_ref<void(llvm::ArrayRef<Point>)>;

  /// Runs the passes, and the stores that are one to a row, at these rows.
  void runRows(llvm::ArrayRef<Point> points);
  /// Visits `count` positions of the pass's run. The visitor gets, for each
  /// position of a step, each of the rows.
  Values visit(const RowPass &pass, llvm::ArrayRef<Point> points,
               IndexExpr first, IndexExpr count, Values carried,
               Visitor visitor);
  /// This thread's points of a loop over `ranges`, in each of its rows.
  llvm::SmallVector<Point> getPoints(llvm::ArrayRef<IndexExpr> ranges,
                                     llvm::ArrayRef<Point> rowPoints);
  /// A pass over `ranges`, in the order that all such passes have.
  RowPass makePass(llvm::ArrayRef<IndexExpr> ranges) const;
  /// What must hold for one thread of each row to act.
  Conditions isFirstThread() const;
  int64_t countGpuLanes();

  /// On a CPU, by columns: a task is a strip of `vectors` vectors of rows.
  void forEachStrip(int64_t vectors, IndexExpr work, RowBody body);
  /// On a GPU: launches blocks of `threads`, `layout.threads` to a row, and
  /// returns this thread's `each` rows. If a row has more threads than a
  /// block, its blocks are a cluster.
  llvm::SmallVector<Point> launchRows(int64_t threads, int64_t each = 1);
  /// Gives `thread` its place among the `layout.threads` of a row.
  void shareRows(IndexExpr thread, int64_t threads);

  Evaluator &evaluator;
  Emitter &e;
  Formula &formula;
  bool byColumns;
  Ranges rows;
  std::vector<RowPass> passes;
  /// How a pass is shared out, and the lanes of the values in it.
  RunLayout layout;
  int64_t width = 1;
  /// On a GPU, set by `launchRows`.
  StagedStreams::BlockRows blockRows;
  std::optional<ThreadMerger> threadMerger;
  /// Independent sums per thread, which hide the latency of adding.
  int64_t slots = 1;
  /// If not null, called at each point of each pass before the pass's own work.
  std::function<void(const RowPass &, const Point &)> beforeElement;

private:
  void findPasses();
  void findValuesToKeep();
  bool isLogSumExp() const;
  void mergeExponentials();
  int64_t getSumBlock() const;
  void keepRowStart();
  void loadForAllPasses(llvm::ArrayRef<Point> points);
  void keep(const RowPass &pass, const Point &point, IndexExpr position);
  int64_t countSharers(IndexExpr steps, IndexExpr units, int64_t inFlight,
                       int64_t most);
  bool streamsAcrossLines() const;
  void orderRowsByLoads();
  int64_t countRowsAtOnce(int64_t most) const;
  void runRowsOnCpu(llvm::ArrayRef<Point> points);
  bool writesAcrossLanes(const RowPass &pass) const;
  void storeTransposed(const RowPass &pass, llvm::ArrayRef<Point> points);
  void prefetchNextRow(const Point &point);
  void prefetchAlongStreams(const Point &point);
  void reduce(const RowPass &pass, llvm::ArrayRef<Point> points);
  void reduceWithExponentials(const RowPass &pass, const Point &row);
  llvm::ArrayRef<IndexExpr> getSwept(const RowPass &pass) const;

  llvm::SmallVector<Store, 1> rowStores;
  /// The distance between the threads that share a row.
  int64_t threadStride = 1;
  llvm::SmallMapVector<const Node *, mlir::Value, 2> keptIn;
  bool keeping = false;
  /// On a GPU, the length of the row's start, beyond which nothing is kept.
  int64_t keptLength = 0;
  /// Whether each pass starts where the last one ended, which the cache still
  /// holds.
  bool alternates = false;
  /// On a CPU, a pass that finds all in the cache, and so leaves memory idle.
  const RowPass *idle = nullptr;
  /// If no pass is idle, the one that waits for memory.
  const RowPass *streaming = nullptr;
};

} // namespace frit

#endif // FRIT_PASSES_SCHEDULE_ROWS_ROWSCHEDULER_H
