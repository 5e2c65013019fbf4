// The schedule for maps: vectors along the range that is contiguous in memory.

#include "passes/analysis/SizeAnalysis.h"
#include "passes/schedule/Schedules.h"
#include "passes/schedule/emit/Accesses.h"
#include "passes/schedule/emit/Tunables.h"
#include "passes/schedule/tiles/cpu/Interleaving.h"

#include <numeric>
#include <set>

using namespace mlir;

namespace frit {

/// The places along the innermost range at which a mask on it alone changes.
static SmallVector<int64_t> findEdges(const Formula &formula) {
  IndexExpr range = formula.rows.back();
  SmallVector<int64_t> edges;
  for (const Node *node : formula.getNodes()) {
    if (node->kind != Node::Mask)
      continue;
    for (IndexExpr condition : node->exprs) {
      if (std::optional<int64_t> start = (range - condition).getConstant())
        edges.push_back(*start);
      else if (std::optional<int64_t> end =
                   (condition + range + 1).getConstant())
        edges.push_back(*end);
    }
  }
  return edges;
}

/// The number of equal parts of the innermost range, if masks on it alone
/// change only between a few such parts, as those of a concatenation do; or
/// else 1. Visiting all parts at once settles the masks and shares the parts'
/// loads.
static int64_t countParts(const Formula &formula) {
  constexpr int64_t kMaxParts = 4, kShortest = 8;
  std::optional<int64_t> extent = getExtent(formula.rows.back()).getConstant();
  if (!extent)
    return 1;
  int64_t length = *extent;
  for (int64_t edge : findEdges(formula))
    length = std::gcd(length, edge);
  return length % kShortest == 0 && *extent / length <= kMaxParts
             ? *extent / length
             : 1;
}

/// Whether two loads along the innermost range read one buffer.
static bool readsBufferTwice(const Formula &formula) {
  DenseSet<Value> seen;
  return llvm::any_of(formula.getNodes(), [&](const Node *node) {
    return node->kind == Node::Load && node->dependsOn(formula.rows.back()) &&
           !seen.insert(node->source).second;
  });
}

/// Cuts a run of `length` into a few spans, each of which is one vector or has
/// no edge inside. Returns their ends, or none if a single loop is better.
static SmallVector<int64_t> cutAtEdges(const Formula &formula, int64_t length,
                                       int64_t width) {
  // Each span has its own copy of the formula's code.
  constexpr size_t kMostNodes = 512;
  std::set<int64_t> ends;
  for (int64_t edge : findEdges(formula))
    for (int64_t end : {edge / width, (edge + width - 1) / width})
      if (end > 0 && end * width < length)
        ends.insert(end * width);
  if (ends.empty() || ends.size() * formula.getNodes().size() > kMostNodes)
    return {};
  ends.insert(length);
  return {ends.begin(), ends.end()};
}

/// `point`, at `position` in each of the `parts` of `range`.
static SmallVector<Point> placeInParts(const Point &point, IndexExpr range,
                                       int64_t parts, IndexExpr position) {
  SmallVector<Point> points;
  for (int64_t part : llvm::seq(parts))
    points.push_back(
        point.with(range, getExtent(range) / parts * part + position));
  return points;
}

/// Whether a load takes the last two ranges before the innermost in the other
/// order than the stores do.
static bool crossesRuns(const Formula &formula) {
  size_t rank = formula.rows.size();
  return rank >= 3 && llvm::any_of(formula.getNodes(), [&](const Node *node) {
           if (node->kind != Node::Load)
             return false;
           auto getStride = [&](size_t back) {
             std::optional<IndexExpr> stride =
                 node->exprs[0].getStride(formula.rows[rank - back]);
             return stride ? std::abs(estimate(*stride)) : 0;
           };
           return getStride(3) > 0 && getStride(3) < getStride(2);
         });
}

/// Whether a load takes the same cache lines in one run after another.
static bool sharesLinesBetweenRuns(const Formula &formula) {
  constexpr int64_t kLine = 16;
  ArrayRef<IndexExpr> rows = formula.rows;
  return rows.size() >= 2 &&
         llvm::any_of(formula.getNodes(), [&](const Node *node) {
           if (node->kind != Node::Load || !node->dependsOn(rows.back()))
             return false;
           std::optional<IndexExpr> stride =
               node->exprs[0].getStride(rows.drop_back().back());
           return stride && std::abs(estimate(*stride)) < kLine;
         });
}

/// Whether the run has a short pattern, and no load would gain more from lanes
/// along its last range alone.
static bool isInterleaved(const Formula &formula, const Interleaving &pattern) {
  constexpr double kFewestPeriods = 4;
  IndexExpr inner = formula.rows.back();
  return pattern.phases > 1 &&
         estimate(pattern.countPeriods()) >= kFewestPeriods &&
         llvm::none_of(formula.getNodes(), [&](const Node *node) {
           return node->kind == Node::Load &&
                  node->dependsOn(pattern.run.ranges.front()) &&
                  node->exprs[0].getStride(inner) == 1 &&
                  !(node->mask && node->mask->dependsOn(inner)) &&
                  !pattern.runsOn(node->exprs[0]);
         });
}

/// The largest values that are best computed by phases: those with no load
/// under them that runs on.
static SetVector<const Node *> findPhased(const Formula &formula,
                                          const Interleaving &pattern) {
  DenseSet<const Node *> whole;
  SetVector<const Node *> phased;
  auto take = [&](const Node *node) {
    if (!whole.contains(node) && node->dependsOnAny(pattern.run.ranges) &&
        node->kind != Node::Mask)
      phased.insert(node);
  };
  for (const Node *node : formula.getNodes()) {
    if (node->kind == Node::Load
            ? pattern.runsOn(node->exprs[0])
            : llvm::any_of(node->operands,
                           [&](auto *each) { return whole.contains(each); })) {
      whole.insert(node);
      llvm::for_each(node->operands, take);
    }
  }
  llvm::for_each(getValues(formula.stores), take);
  return phased;
}

/// A step is as many periods as a vector has lanes, and so whole vectors.
static void scheduleInterleaved(Evaluator &evaluator,
                                const Interleaving &pattern) {
  constexpr int64_t kStepsInTask = 64;
  Emitter &e = evaluator.emitter;
  IndexExpr count = pattern.countPeriods();
  int64_t width = fitPowerOfTwo(count, 4, getCpuLanes(e.target));
  SetVector<const Node *> phased = findPhased(evaluator.formula, pattern);
  auto store = [&](const Point &row, IndexExpr period) {
    SmallVector<Point> phases = pattern.placePhases(row, period),
                       vectors = pattern.placeVectors(e, row, period);
    for (const Node *node : phased) {
      Values values = llvm::map_to_vector(phases, [&](const Point &point) {
        return evaluator.evaluate(node, point);
      });
      evaluator.define(node, vectors, Interleaving::zip(e, values, width));
    }
    evaluator.store(evaluator.formula.stores, vectors);
  };
  int64_t piece = kStepsInTask * width;
  IndexExpr pieces = ceilDiv(count, piece);
  const Ranges &outer = pattern.outer;
  auto runTask = [&](IndexExpr task) {
    Point row = Point().with(outer, task / pieces);
    auto inside = e.assume(outer.empty() ? count : row.getBounds(outer[0])[0]);
    IndexExpr first = task % pieces * piece;
    sweep(e, {width}, first, min(count - first, piece), count, {},
          [&](ArrayRef<IndexExpr> periods, const Values &) {
            store(row, periods.front());
            return Values();
          });
  };
  e.forEachTask(e.algebra.countPoints(outer) * pieces,
                min(count, piece) * pattern.phases, runTask);
}

/// Whether AVX2 is quicker with vectors of two registers. The halves of a
/// function's long chain of instructions then overlap and share its constants,
/// and narrow results are packed with fewer shuffles.
static bool prefersPairs(const Formula &formula) {
  constexpr int64_t kLongChain = 16;
  // A larger formula has chains enough, and its code would double.
  constexpr size_t kMostNodes = 48;
  IndexExpr inner = formula.rows.back();
  bool gains = llvm::any_of(formula.stores, [](const Store &store) {
    return kernel::getByteSize(store.value->type) < 4;
  });
  for (const Node *node : formula.getNodes()) {
    if (!node->dependsOn(inner))
      continue;
    if (node->kind == Node::Mask || node->kind == Node::Clamp ||
        (node->kind == Node::Load && !isContiguous(node->exprs[0], inner)))
      return false;
    gains |= node->name && getArithmeticCost(*node->name) >= kLongChain;
  }
  return gains && formula.getNodes().size() <= kMostNodes;
}

/// The most elements of a run that one task on a CPU takes.
constexpr int64_t kPiece = 1 << 14;

/// The size of the pieces of a kernel's only run. If they are few, their number
/// is a power of two, so that threads get equal shares.
static int64_t cutEvenly(IndexExpr length) {
  int64_t known = length.getConstant().value_or(0);
  if (known <= kPiece || known >= 32 * kPiece)
    return kPiece;
  int64_t pieces = llvm::PowerOf2Ceil(llvm::divideCeil(known, kPiece));
  return llvm::alignTo(llvm::divideCeil(known, pieces), 64);
}

/// A task is a piece of one run of the innermost range.
static void scheduleOnCpu(Evaluator &evaluator) {
  Emitter &e = evaluator.emitter;
  const Formula &formula = evaluator.formula;
  if (Interleaving pattern(formula, getCpuLanes(e.target) / 2);
      isInterleaved(formula, pattern))
    return scheduleInterleaved(evaluator, pattern);
  Ranges outer(ArrayRef(formula.rows).drop_back());
  // Scattered writes cost a CPU less than scattered reads.
  bool scatters = crossesRuns(formula);
  if (scatters)
    std::swap(outer.back(), outer[outer.size() - 2]);
  IndexExpr inner = formula.rows.back();
  int64_t extent = getExtent(inner).getConstant().value_or(kPiece + 1);
  int64_t parts =
      extent > kPiece || readsBufferTwice(formula) ? countParts(formula) : 1;
  IndexExpr length = getExtent(inner) / parts;
  int64_t piece = outer.empty() ? cutEvenly(length) : kPiece;
  IndexExpr pieces = ceilDiv(length, piece);
  RunLayout layout = {fitPowerOfTwo(length, 2, getCpuLanes(e.target))};
  while (parts > 1 && !length.isMultipleOf(layout.width))
    layout.width /= 2;
  // A Xeon streams a cache line fastest in two halves. With just one line a
  // step, Zen 5 then loses a third at most addresses of the loop.
  if (layout.width >= 8 && estimate(length) >= 64 && onlyStreams(formula))
    layout = {.width = 8, .unroll = 4};
  else if (layout.width == 8 && estimate(length) >= 64 && parts == 1 &&
           prefersPairs(formula))
    layout.width *= 2;
  layout.unroll = tune(e, "unroll", layout.unroll, 1, 4);
  SmallVector<int64_t> spanEnds;
  if (extent <= kPiece && parts == 1)
    spanEnds = cutAtEdges(formula, extent, layout.width);

  // Runs that share lines take turns, piece by piece, while those are cached.
  IndexExpr turns = e.algebra.getConstant(1);
  if (pieces.getConstant().value_or(1) > 1 && sharesLinesBetweenRuns(formula))
    turns = getExtent(outer.back());

  // The processor's own prefetcher cannot foresee short, scattered runs.
  constexpr int64_t kRunsAhead = 2, kLongRun = 1024, kCached = 1 << 18;
  bool asksAhead = scatters && pieces.getConstant() == 1 &&
                   estimate(length) < kLongRun &&
                   estimate(e.algebra.countPoints(formula.rows)) > kCached;
  auto askForStores = [&](IndexExpr task, IndexExpr position) {
    for (const Point &point :
         placeInParts(Point().with(outer, task + kRunsAhead), inner, parts,
                      position - e.getLane(layout.width)))
      for (const Store &store : formula.stores)
        if (point.places(store.address))
          evaluator.prefetchElement(store.target, store.address, point);
  };

  auto runTask = [&](IndexExpr task) {
    Point run =
        Point().with(outer, task / turns / pieces * turns + task % turns);
    auto inside = e.assume(outer.empty() ? length : run.getBounds(outer[0])[0]);
    evaluator.hoist(getValues(formula.stores), inner, run);
    auto store = [&](ArrayRef<IndexExpr> positions, const Values &) {
      SmallVector<Point> points;
      for (IndexExpr position : positions) {
        points.append(placeInParts(run, inner, parts, position));
        if (asksAhead)
          askForStores(task, position);
      }
      evaluator.store(formula.stores, points);
      return Values();
    };
    IndexExpr first = task / turns % pieces * piece;
    if (spanEnds.empty())
      sweep(e, layout, first, min(length - first, piece), length, {}, store);
    for (int64_t end : spanEnds) {
      sweep(e, layout, first, end - first, length, {}, store);
      first = e.algebra.getConstant(end);
    }
  };
  e.forEachTask(e.algebra.countPoints(outer) * pieces,
                min(length, kPiece) * parts, runTask);
}

/// A thread takes a few vectors of the flattened ranges, a block's width apart.
static void scheduleOnGpu(Evaluator &evaluator) {
  Emitter &e = evaluator.emitter;
  const Formula &formula = evaluator.formula;
  ArrayRef<IndexExpr> outer = ArrayRef(formula.rows).drop_back();
  IndexExpr inner = formula.rows.back();
  int64_t parts = outer.empty() ? 1 : countParts(formula);
  IndexExpr length = getExtent(inner) / parts;
  IndexExpr count = e.algebra.countPoints(outer) * length;
  int64_t width = countLanes(getValues(formula.stores), formula.stores, inner,
                             e.target.vectorBytes, /*hasTail=*/outer.empty());
  int64_t threads =
      llvm::bit_floor<uint64_t>(std::min<int64_t>(e.target.maxThreads, 256));
  // More loads in flight pay once there are blocks enough for every processor.
  bool isLarge =
      !count.getConstant() ||
      estimate(count) >= double(16 * e.target.processors * threads * width);
  int64_t unroll = !isLarge || parts > 1 ? 1 : width > 2 ? 2 : 4;
  unroll = tune(e, "unroll", unroll, 1, 8);
  threads = tune(e, "threads", threads, 64,
                 std::min<int64_t>(e.target.maxThreads, 512));
  int64_t perBlock = threads * unroll * width;

  auto [block, thread] = e.launch(ceilDiv(count, perBlock), threads);
  SmallVector<Point> points;
  for (int64_t k : llvm::seq(unroll)) {
    IndexExpr position =
        block * perBlock + (k * threads + thread) * width + e.getLane(width);
    points.append(outer.empty()
                      ? placeInParts(Point(), inner, 1, position)
                      : placeInParts(Point().with(outer, position / length),
                                     inner, parts, position % length));
  }
  auto store = [&] { evaluator.store(formula.stores, points); };
  if (count.isMultipleOf(width))
    return store();
  // Only the last block has to mask single lanes.
  e.branch(count - (block + 1) * perBlock, store, store);
}

void scheduleMap(Evaluator &evaluator) {
  Emitter &e = evaluator.emitter;
  if (evaluator.formula.rows.empty()) {
    e.launch(e.algebra.getConstant(1), 1);
    return evaluator.store(evaluator.formula.stores, Point());
  }
  e.target.isGpu() ? scheduleOnGpu(evaluator) : scheduleOnCpu(evaluator);
}

} // namespace frit
