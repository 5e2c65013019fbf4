// How a GPU shares out rows, and the elements of each, among its threads.
//
// A row that fits their registers is unrolled, and so read once. A longer one
// is read again by each pass, but for its start, which waits in shared memory.

#include "passes/schedule/rows/RowScheduler.h"

#include "dialects/common/SizeHints.h"
#include "passes/analysis/SizeAnalysis.h"
#include "passes/schedule/emit/Accesses.h"
#include "passes/schedule/emit/Tunables.h"

using namespace mlir;

namespace frit {

/// The threads of a GPU's block, unless a row needs more.
static constexpr int64_t kBlock = 256;

void RowScheduler::shareRows(IndexExpr thread, int64_t threads) {
  threadStride = byColumns ? threads / layout.threads : 1;
  layout.thread = thread / threadStride % layout.threads;
  threadMerger.emplace(e, thread, threads);
}

SmallVector<Point> RowScheduler::launchRows(int64_t threads, int64_t each) {
  if (rows.empty())
    layout.threads = std::max(layout.threads, threads);
  if (int64_t cluster = layout.threads / threads; cluster > 1) {
    auto [block, thread] =
        e.launch(e.algebra.countPoints(rows) * cluster, threads);
    layout.thread = block % cluster * threads + thread;
    threadMerger.emplace(e, thread, threads);
    threadMerger->joinCluster(block % cluster, cluster);
    return {Point().with(rows, block / cluster)};
  }
  int64_t sharing = layout.threads, unitsPerBlock = threads / sharing;
  int64_t rowsPerUnit = byColumns ? width : 1;
  auto [block, thread] = e.launch(
      ceilDiv(e.algebra.countPoints(rows), rowsPerUnit * unitsPerBlock * each),
      threads);
  shareRows(thread, threads);
  blockRows = {rows,
               block * (unitsPerBlock * each),
               byColumns ? thread % unitsPerBlock : thread / sharing,
               unitsPerBlock,
               thread,
               threads};
  return llvm::map_to_vector(llvm::seq(each), [&](int64_t k) {
    IndexExpr unit = blockRows.first + k * unitsPerBlock + blockRows.own;
    return Point().with(rows, unit * rowsPerUnit + e.getLane(rowsPerUnit));
  });
}

int64_t RowScheduler::countGpuLanes() {
  int64_t bytes = e.target.vectorBytes, lanes = 1;
  if (byColumns)
    return countLanes(getValues(formula.stores), formula.stores, rows.back(),
                      bytes);
  for (const RowPass &pass : passes)
    if (!pass.ranges.empty())
      lanes = std::max(lanes, countLanes(pass.getRoots(), pass.stores,
                                         pass.ranges.back(), bytes));
  for (const RowPass &pass : passes)
    while (pass.ranges.empty()
               ? lanes > 1
               : !getExtent(pass.ranges.back()).isMultipleOf(lanes))
      lanes /= 2;
  return lanes;
}

/// The threads that share a row of `steps` vectors. Each keeps `inFlight` loads
/// under way, unless threads would then be too few.
int64_t RowScheduler::countSharers(IndexExpr steps, IndexExpr units,
                                   int64_t inFlight, int64_t most) {
  constexpr int64_t kWidestRow = 512, kShortRow = 16;
  auto isIdle = [&](int64_t perUnit) {
    if (e.hasFewResults || !getLikelyValue(units))
      return e.hasFewResults;
    return estimate(units) * double(perUnit) <
           double(e.target.processors * 2 * kBlock);
  };
  int64_t sharing = fitPowerOfTwo(ceilDiv(steps, inFlight), 1,
                                  std::min(most, byColumns ? 8 : kWidestRow));
  // Up to 8 threads share a row so that their writes coalesce. Short rows that
  // are only read need not, since the cache gathers their reads.
  bool onlyReads = llvm::all_of(
      passes, [](const RowPass &pass) { return pass.stores.empty(); });
  if (!byColumns &&
      !(onlyReads && steps.getInterval().high <= kShortRow / width))
    sharing =
        std::max(sharing, fitPowerOfTwo(steps, 1, std::min<int64_t>(most, 8)));
  while (isIdle(sharing) &&
         (double(sharing) < estimate(steps) || !getLikelyValue(steps)) &&
         sharing < std::min(most, byColumns ? kBlock / 4 : kWidestRow))
    sharing *= 2;
  return sharing;
}

/// Has shared memory hold the start of a row that all passes load.
void RowScheduler::keepRowStart() {
  auto isReadBy = [&](const Node *load, const RowPass &pass) {
    return pass.ranges == passes[0].ranges &&
           llvm::is_contained(Formula::collect(pass.getRoots(),
                                               std::mem_fn(&Node::isReduction)),
                              load);
  };
  std::vector<const Node *> nodes = formula.getNodes();
  auto found = llvm::find_if(nodes, [&](const Node *node) {
    return node->kind == Node::Load && !node->type.isInteger(1) &&
           kernel::getByteSize(node->type) * width >= 4 &&
           node->dependsOnAny(rows) && node->dependsOnAny(passes[0].ranges) &&
           llvm::all_of(passes,
                        [&](auto &pass) { return isReadBy(node, pass); });
  });
  if (found == nodes.end())
    return;

  // With more for each thread, fewer blocks would be resident.
  constexpr int64_t kBytesPerThread = 48;
  bool allInF32 = llvm::all_of(formula.getReductions(), [](const Node *node) {
    return node->type.isF32();
  });
  int64_t bytes =
      std::min(kBytesPerThread, e.target.scratchBytes / layout.threads) -
      (allInF32 ? 4 : ThreadMerger::kBytesOfAllTypes);
  const Node *load = *found;
  keptLength =
      bytes * layout.threads / kernel::getByteSize(load->type) / width * width;
  keptIn[load] = e.allocate(load->type, keptLength);
  keeping = true;
  passes[0].kept = {load};
  for (RowPass &pass : llvm::drop_begin(passes))
    pass.reused = {load};
}

/// No load moves across a barrier by itself, and a lone block has no other to
/// hide its latency.
void RowScheduler::loadForAllPasses(ArrayRef<Point> points) {
  constexpr int64_t kRegisters = 16;
  for (const RowPass &pass : passes) {
    SmallVector<const Node *> roots = getValues(pass.stores);
    for (const Node *reduction : pass.reductions)
      roots.append(reduction->operands);
    if (passes.size() > 1 && pass.ranges == passes[0].ranges &&
        !writesAcrossLanes(pass))
      visit(pass, points, e.algebra.getConstant(0),
            e.algebra.countPoints(getSwept(pass)), {},
            [&](ArrayRef<Point> elements, const Values &) {
              evaluator.loadEarly(roots, elements, kRegisters);
              return Values();
            });
  }
}

void RowScheduler::scheduleOnGpu() {
  constexpr int64_t kMostInRegisters = 64, kCluster = 8, kMostRows = 8;
  const Target &target = e.target;
  auto most = int64_t(llvm::bit_floor<uint64_t>(
      std::min(target.maxThreads, target.scratchBytes / 32)));
  IndexExpr longest = e.algebra.getConstant(1);
  for (const RowPass &pass : passes)
    if (IndexExpr n = e.algebra.countPoints(pass.ranges);
        estimate(n) > estimate(longest))
      longest = n;
  // A few short columns take as long as one thread's instructions do. Those
  // are fewest with one column a thread, and one warp for each sharer.
  constexpr int64_t kShortColumn = 64;
  bool isTiny = byColumns && longest.getInterval().high <= kShortColumn &&
                e.algebra.countPoints(rows).getInterval().high <=
                    target.subgroupSize * target.processors;
  width = isTiny ? 1 : countGpuLanes();
  layout.width = byColumns ? 1 : width;
  // The rows, or by columns the vectors of rows; and the steps in each.
  IndexExpr units = e.algebra.countPoints(rows) / (byColumns ? width : 1);
  IndexExpr steps = ceilDiv(longest, layout.width);

  int64_t inFlight = std::max<int64_t>(16 / width, 4);
  int64_t sharing = countSharers(steps, units, byColumns ? 4 : inFlight, most);
  if (isTiny)
    sharing =
        std::min(sharing, std::max<int64_t>(kBlock / target.subgroupSize, 1));
  sharing = tune(e, "sharing", sharing, 1,
                 byColumns ? std::min(most, kBlock / 4)
                           : std::min<int64_t>(most, 512));
  int64_t threads = std::max(
      {sharing, target.subgroupSize,
       fitPowerOfTwo(units * sharing, 1,
                     std::min(most, byColumns ? kBlock : kBlock / 2))});

  // The blocks of a cluster can hold a row that is too long for one. A
  // log-sum-exp reads its row once in any case, and does better to stream it.
  int64_t room = kMostInRegisters / std::max<int64_t>(width, 4);
  int64_t needed = ceilDiv(steps, room).getInterval().high;
  if (target.warpgroups && !byColumns && passes.size() > 1 && !isLogSumExp() &&
      needed > sharing && sharing == threads && needed <= kCluster * threads) {
    sharing = int64_t(llvm::bit_ceil<uint64_t>(needed));
    threads = std::max(sharing / kCluster, std::min(kBlock, threads));
  }
  // A longer row is read again. The fewer rows are under way at once, the more
  // of each the cache still holds by then.
  bool rereads = passes.size() > 1 && steps.getConstant() && needed > sharing;
  if (rereads && !byColumns && needed > most)
    threads = sharing = most;
  layout.threads = sharing;

  // A thread with little to do in a row takes several, if there are plenty.
  int64_t each = ceilDiv(steps, sharing).getInterval().high, rowsEach = 1;
  while (!byColumns && rowsEach < kMostRows && each <= 8 / (rowsEach * width) &&
         getLikelyValue(units * sharing)
                 .value_or((units * sharing).getInterval().high) >=
             rowsEach * 32 * kBlock * target.processors)
    rowsEach *= 2;
  if (!byColumns && !rows.empty() && sharing <= threads)
    rowsEach = tune(e, "rows", rowsEach, 1, each <= room / 4 ? kMostRows : 1);
  SmallVector<Point> points = launchRows(threads, rowsEach);
  each = ceilDiv(steps, layout.threads).getInterval().high;
  layout.unroll =
      each <= room ? each : std::max<int64_t>(inFlight, byColumns ? 8 : 4);
  if (rereads) {
    alternates = true;
    mergeExponentials();
    if (passes.size() > 1)
      e.miss("one read", "its rows are too long for the threads' registers");
    if (!byColumns && sharing == threads && passes.size() > 1)
      keepRowStart();
  }
  if (each <= room &&
      e.getHostWork().blocks.getInterval().high <= target.processors)
    loadForAllPasses(points);
  runRows(points);
}

} // namespace frit
