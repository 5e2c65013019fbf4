// The sizes of the tiles in which a CPU takes a product.

#include "passes/schedule/product/CpuProductPlan.h"

#include "dialects/kernel/Arm.h"
#include "passes/analysis/SizeAnalysis.h"
#include "passes/schedule/Schedules.h"
#include "passes/schedule/emit/Accesses.h"
#include "passes/schedule/emit/Tunables.h"
#include "passes/schedule/tiles/cpu/Unpacking.h"

#include <numeric>

using namespace mlir;

namespace frit {

/// The fewest multiply-adds that are worth handing to a thread.
static constexpr double kSmallestTask = 1 << 21;

int64_t countOuterTaps(const MatrixProduct &product, const Target &target) {
  ArrayRef<IndexExpr> depth = product.depth, channels = depth.take_front();
  const Node *node = product.lhs.node;
  int64_t taps = depth[0]
                     .getAlgebra()
                     .countPoints(depth.drop_front())
                     .getConstant()
                     .value_or(1);
  return taps <= getMostOuterTaps(target) && isAlong(node, channels, depth) &&
                 isAlong(node, channels, product.lhs.ranges)
             ? taps
             : 1;
}

bool isPackedAlong(const MatrixProduct::Operand &operand,
                   ArrayRef<IndexExpr> depth, int64_t lanes) {
  auto takesEveryOther = [&](const Node *node) {
    return node->kind == Node::Load &&
           node->exprs[0].getStride(depth.back()) == 2;
  };
  return isAlong(operand.node, depth, operand.ranges) ||
         (operand.ranges.size() > 1 &&
          !fillsVectors(estimate(getExtent(operand.ranges.back())), lanes) &&
          llvm::any_of(Formula::collect(operand.node), takesEveryOther));
}

CpuProductPlan::CpuProductPlan(Emitter &emitter, const MatrixProduct &product,
                               const DotInstruction *dot)
    : ProductTile(product), e(emitter), product(product),
      type(widenToWord(product.node->type)), width(getCpuLanes(e.target)),
      dot(dot), stepDepth(dot ? dot->getDepth() : 1),
      taps(countOuterTaps(product, e.target)),
      lhsAlongK(taps > 1 || isPackedAlong(product.lhs, product.depth, width)),
      rhsAlongK(isPackedAlong(product.rhs, product.depth, width)) {}

/// Takes the least time for the whole product, padding included.
void CpuProductPlan::chooseRegisterTile() {
  constexpr int64_t kMostRows = 8;
  IndexExpr m = rows.countAll(), n = columns.countAll();
  int64_t registers = e.target.vectorRegisters * 4 / kernel::getByteSize(type);
  auto getHeight = [&](int64_t vectors) {
    // Besides the sums: a row of the right operand, an element of the left one,
    // and a product unless that is fused with its addition.
    int64_t most = (registers - vectors - (hasFma() ? 1 : 2)) / vectors;
    // NEON holds a vector of each row of the left operand, which lasts for as
    // many steps as it has lanes. LLVM loads the right one a step ahead.
    if (isArm(e.target))
      most = (registers - 2 * vectors) / (vectors + 1);
    most = std::clamp<int64_t>(most, 1, kMostRows);
    // Rows of run-time number may be several times a small hint.
    bool isKnown = m.getConstant() || countRows() >= 2 * kMostRows;
    return isKnown ? cutEvenly(e.algebra.getConstant(countRows()), most, 1)
                   : most;
  };
  // In multiply-adds, of which eight must be under way to hide their latency.
  // Loads may set the pace too, and those of the right operand come from the
  // second-level cache.
  auto estimateTime = [&](int64_t vectors) {
    int64_t height = getHeight(vectors);
    double step = std::max({double(height * vectors), 8.0,
                            1.5 * double(height + vectors)}) +
                  double(height + 2 * vectors) / 4;
    // For NEON this counts instructions.
    if (isArm(e.target))
      step =
          double(height * vectors + vectors) + double(height) / double(width);
    return double(llvm::divideCeilSigned(countRows(), height)) *
           estimate(ceilDiv(n, vectors * width)) * step;
  };
  SmallVector<int64_t> choices = {1, 2, 3, 4};
  llvm::sort(choices, [&](int64_t a, int64_t b) {
    return std::pair(estimateTime(a), a) < std::pair(estimateTime(b), b);
  });
  int64_t vectors =
      tune(e, "vectors", choices.front(), ArrayRef(choices).drop_back());
  setPanelHeight(getHeight(vectors));
  panelWidth = vectors * width;
}

/// A left operand that runs along its rows is packed in whole vectors of them.
void CpuProductPlan::setPanelHeight(int64_t height) {
  panelHeight = height;
  stripHeight = height * (lhsAlongK ? 1 : width);
}

bool CpuProductPlan::isOneRun(const Node *factor) const {
  auto runsOn = [&](IndexExpr expr) {
    std::optional<IndexExpr> next = expr.getStride(depth.ranges.back());
    for (IndexExpr range : llvm::reverse(depth.ranges)) {
      if (!next || expr.getStride(range) != next)
        return false;
      next = *next * getExtent(range);
    }
    return true;
  };
  return llvm::all_of(Formula::collect(factor), [&](const Node *node) {
    return llvm::all_of(node->exprs, runsOn);
  });
}

int64_t CpuProductPlan::findRaggedRun() const {
  constexpr int64_t kLongestAlong = 32, kLongestAcross = 16, kNarrow = 128;
  int64_t run = getExtent(depth.ranges.back()).getConstant().value_or(0);
  if (depth.ranges.size() == 1 || depth.multiple > 1 || taps > 1 || dot)
    return 0;
  // Vectors across the runs only share their addresses, which a wide product
  // does not notice.
  int64_t longest = 0;
  if ((lhsAlongK && !isOneRun(product.lhs.node)) ||
      (rhsAlongK && !isOneRun(product.rhs.node)))
    longest = kLongestAlong;
  else if (std::min(estimate(rows.countAll()), estimate(columns.countAll())) <=
           kNarrow)
    longest = kLongestAcross;
  // A K tile has whole runs, and whole vectors too.
  bool isShort = run <= longest && std::lcm(run, width) <= kLongestPlainSum;
  return isShort && run % width != 0 ? run : 0;
}

/// The size of a K tile. It starts where a long run does, or has whole cache
/// lines of each tap's channels.
int64_t CpuProductPlan::cutDepth(int64_t most) const {
  constexpr int64_t kLine = 16, kLongRun = 64;
  if (taps > 1) {
    int64_t lines = std::min(2 * most, kLongestPlainSum) / (taps * kLine);
    return taps * cutEvenly(getExtent(depth.ranges.front()),
                            std::max(lines * kLine, width), width);
  }
  if (int64_t unit = std::lcm(findRaggedRun(), width);
      unit > 0 && unit <= 2 * most)
    return cutEvenly(
        depth.countAll(),
        std::min(llvm::divideCeilSigned(most, unit), kLongestPlainSum / unit) *
            unit,
        unit);
  IndexExpr run = depth.ranges.back();
  int64_t phases = Unpacking::find(product.rhs.node, run, width).phases;
  int64_t unit = std::max(std::min(phases * width, most) * stepDepth,
                          std::gcd(getExtent(run).getConstant().value_or(1),
                                   std::min(kLongRun, most)));
  // Words leave room for a deeper tile, which would only make floats drift.
  return cutEvenly(depth.countAll(), type.isInteger() ? most * stepDepth : most,
                   unit);
}

/// The sums and the right operand stay in the second-level cache. The more rows
/// a tile has, the less that operand is packed.
void CpuProductPlan::chooseTiles() {
  constexpr int64_t kShortest = 64, kNarrowestShared = 96, kPadding = 256;
  IndexExpr m = rows.countAll(), n = columns.countAll(), k = depth.countAll();
  int64_t mostRows = 512, mostColumns = 256;
  // A left operand that runs along its rows takes a cache line for each step.
  int64_t mostDepth = lhsAlongK ? 256 : 128;
  // With few rows, waiting for the right operand takes much of the time. It is
  // prefetched best in small tiles, and with hardly any rows in long runs.
  if (countRows() <= 16) {
    mostColumns = rhsAlongK ? 48 : 96;
    mostDepth = rhsAlongK ? 256 : 64;
  } else if (countRows() <= 256) {
    mostColumns = 192;
    mostDepth = 128;
  }
  // A tile gains nothing by growing past its side.
  auto tuneSide = [&](StringRef name, int64_t most, IndexExpr side) {
    constexpr int64_t kLeast = 32, kMost = 1024;
    int64_t whole = std::min(side.getInterval().high, kMost);
    return tune(e, name, most, kLeast, std::max(most, 2 * whole - 1));
  };
  mostRows = tuneSide("rows", mostRows, m);
  mostColumns = tuneSide("columns", mostColumns, n);
  // The steps of a K tile are summed in order.
  mostDepth = tune(e, "depth", mostDepth, 32, kLongestPlainSum);
  auto cut = [&] {
    rows.size = cutEvenly(m, mostRows, stripHeight);
    // Threads most often come in powers of two.
    int64_t all = n.getConstant().value_or(mostColumns);
    auto tiles =
        int64_t(llvm::PowerOf2Ceil(llvm::divideCeil(all, mostColumns)));
    columns.size = cutEvenly(n, llvm::divideCeilSigned(all, tiles), panelWidth);
    depth.size = cutDepth(mostDepth);
    hasKTiles = k.getInterval().high > depth.size;
  };
  auto fits = [&] {
    return (countLhs() + countSteps() * columns.size + countSums()) *
               kernel::getByteSize(type) <=
           e.target.scratchBytes - kPadding;
  };
  // Narrower tiles pack more, but give more threads a share of a large product.
  auto isShared = [&] {
    Shape tiles = countTiles();
    IndexExpr parts = ceilDiv(m, countStripsInPart() * stripHeight);
    return estimate(tiles[0] * tiles[1] * parts) * 2 >=
               double(e.target.processors) ||
           estimate(min(m, rows.size) * k) * double(columns.size) <=
               kSmallestTask;
  };
  for (cut(); columns.size >= 2 * kNarrowestShared && !isShared(); cut())
    mostColumns /= 2;
  for (; std::max(mostRows, mostColumns) > kShortest && !fits(); cut()) {
    if (mostRows > mostColumns)
      mostRows /= 2;
    else
      mostColumns /= 2;
  }
  for (; !fits() && mostDepth > width; cut())
    for (int64_t *most : {&mostRows, &mostColumns, &mostDepth})
      *most = std::max(*most / 2, width);
  for (; !fits() && panelHeight > 1; cut())
    setPanelHeight(panelHeight / 2);
}

/// A part of a tile packs the right operand anew, and so is not made too small.
int64_t CpuProductPlan::countStripsInPart() const {
  constexpr int64_t kFewestRows = 32;
  double rowWork = double(columns.size) * estimate(depth.countAll());
  auto least = int64_t(kSmallestTask / std::max(rowWork, 1.0));
  return llvm::divideCeilSigned(
      std::min(std::max(least, kFewestRows), rows.size), stripHeight);
}

void CpuProductPlan::plan(ArrayRef<Store> stores) {
  // A few idle lanes at the end of each run cost less than gathering all lanes.
  // But many would be idle all through a long sum, for the sake of one store.
  constexpr double kDeep = 128;
  IndexExpr last = columns.ranges.back();
  bool storesAlongColumns = (estimate(depth.countAll()) < kDeep ||
                             fillsVectors(estimate(getExtent(last)), width)) &&
                            llvm::any_of(stores, [&](const Store &store) {
                              return isContiguous(store.address, last);
                            });
  for (auto [side, hasRuns] :
       {std::pair(&rows, !lhsAlongK),
        std::pair(&columns, !rhsAlongK || storesAlongColumns)})
    if (side->ranges.size() > 1 && hasRuns &&
        3 * estimate(getExtent(side->ranges.back())) > double(width))
      side->multiple = width;
  // Short runs are packed with no idle lanes.
  bool gathers = lhsAlongK && !findRaggedRun() &&
                 (!isOneRun(product.lhs.node) ||
                  (rhsAlongK && !isOneRun(product.rhs.node)));
  int64_t unit = width * stepDepth;
  if (depth.ranges.size() > 1 && taps == 1 && gathers &&
      fillsVectors(estimate(getExtent(depth.ranges.back())), unit))
    depth.multiple = unit;
  chooseRegisterTile();
  chooseTiles();
}

} // namespace frit
