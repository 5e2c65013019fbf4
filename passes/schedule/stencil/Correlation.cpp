// The schedule for long sums over windows with few results, on a CPU.
//
//   dw[f, c, t] = Σ g[f, p] · x[c, p + t]    over all pixels p
//
// With few filters or few channels, a packed element would be used too seldom
// to pay for its packing. So a register tile of results reads both factors in
// place. Its lanes lie along the pixels or along the results, as memory does.
//
// A task cuts the pixels into blocks. All its tiles take one block, while that
// is in the cache, and add their sums to totals in scratch. The steps in the
// middle of a line take a path that has no masks.

#include "passes/schedule/stencil/Correlation.h"

#include "passes/analysis/SizeAnalysis.h"
#include "passes/schedule/emit/Accesses.h"
#include "passes/schedule/product/Product.h"
#include "passes/schedule/stencil/Margins.h"
#include "passes/schedule/tiles/Accumulator.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;

namespace frit {

namespace {
struct RegisterTile {
  explicit RegisterTile(IndexExpr lanes = {}) : lanes(lanes) {}

  /// The range along which the lanes lie: a row, or one of the depth.
  IndexExpr lanes;
  /// The extent along each row, in vectors if the row has the lanes.
  llvm::SmallDenseMap<IndexExpr, int64_t> sides;
  /// The time for each vector of terms, in that of a multiply-add.
  double cost = HUGE_VAL;

  int64_t count(ArrayRef<IndexExpr> ranges) const {
    int64_t values = 1;
    for (IndexExpr range : ranges)
      values *= sides.lookup_or(range, 1);
    return values;
  }
};

class Correlation {
public:
  Correlation(Evaluator &evaluator, const Node *contraction);
  bool plan();
  void schedule();

private:
  bool isShared(IndexExpr row) const {
    return contraction->operands[0]->dependsOn(row) ==
           contraction->operands[1]->dependsOn(row);
  }
  int64_t getUnit(const RegisterTile &tile, IndexExpr range) const {
    return range == tile.lanes ? width : 1;
  }
  IndexExpr countTiles(IndexExpr range) const {
    return ceilDiv(getExtent(range), tile.count(range) * getUnit(tile, range));
  }
  double countOverlapping(IndexExpr row) const;
  bool isTap(IndexExpr row) const { return countOverlapping(row) > 0; }
  double estimatePacking() const;
  double estimateMasking(const RegisterTile &candidate) const;
  double estimateCost(const RegisterTile &candidate) const;
  void searchTiles(RegisterTile candidate, ArrayRef<IndexExpr> rows);
  void orderRanges();
  SmallVector<Point> placeTile(const Point &corner, IndexExpr number) const;
  SmallVector<Point> placeStep(ArrayRef<Point> points, IndexExpr step) const;
  Values addLine(ArrayRef<Point> points, IndexExpr first, IndexExpr end,
                 Values sums);
  void runTask(const Point &corner, IndexExpr first, IndexExpr count);

  Evaluator &evaluator;
  Emitter &e;
  const Formula &formula;
  const Node *contraction;
  std::vector<const Node *> terms;
  /// The load that has the windows.
  const Node *windows = nullptr;
  int64_t width;
  RegisterTile tile;
  /// The rows on which both factors depend, and the others.
  Ranges batch, own;
  /// The depth: the range that a step moves along, and the others.
  IndexExpr line;
  Ranges lines;
  Value totals;
};
} // namespace

//===----------------------------------------------------------------------===//
// Planning
//===----------------------------------------------------------------------===//

static double measure(IndexExpr range) { return estimate(getExtent(range)); }

/// How far `load` moves for each step of `range`; infinite if that varies.
static double measureStride(const Node *load, IndexExpr range) {
  std::optional<IndexExpr> stride = load->exprs[0].getStride(range);
  return stride ? std::abs(estimate(*stride)) : HUGE_VAL;
}

static void sortBy(Ranges &ranges, function_ref<double(IndexExpr)> key) {
  llvm::sort(ranges, [&](IndexExpr a, IndexExpr b) {
    return std::pair(key(a), a.getAge()) < std::pair(key(b), b.getAge());
  });
}

Correlation::Correlation(Evaluator &evaluator, const Node *contraction)
    : evaluator(evaluator), e(evaluator.emitter), formula(evaluator.formula),
      contraction(contraction), terms(Formula::collect(contraction->operands)),
      width(getCpuLanes(e.target)) {}

/// The extent of a range of the depth that moves the windows over some of the
/// same elements as `row` does. It is 0 unless the row is one of taps.
double Correlation::countOverlapping(IndexExpr row) const {
  // A line and its margins may reach a little way into the next line.
  constexpr double kLeastReach = 1.5;
  double tap = measureStride(windows, row), most = 0;
  for (IndexExpr range : contraction->exprs)
    if (double pixel = measureStride(windows, range);
        tap * measure(row) >= kLeastReach * pixel &&
        pixel * measure(range) > tap && pixel > 0)
      most = std::max(most, measure(range));
  return most;
}

/// The cost of packing the factors instead, as a tile counts it; or 0 unless a
/// group has few channels or few filters.
double Correlation::estimatePacking() const {
  constexpr double kFew = 8, kLongLine = 24, kNarrow = 1.75, kTiny = 3.5;
  double channels = 1, filters = 1, longest = 0;
  for (IndexExpr row : formula.rows) {
    longest = std::max(longest, countOverlapping(row));
    if (!isShared(row) && !isTap(row))
      (windows->dependsOn(row) ? channels : filters) *= measure(row);
  }
  if (std::max(channels, filters) < kFew)
    return kTiny;
  // Long lines repay their ends, so that a few more filters still gain.
  double mostFilters = longest < kLongLine ? kFew : 2 * kFew;
  return channels <= kFew || filters <= mostFilters ? kNarrow : 0;
}

/// What a line's ends cost if the lanes reach into its margins. Their masks are
/// constants only if the tile has all taps that slide along the line.
double Correlation::estimateMasking(const RegisterTile &candidate) const {
  constexpr double kConstant = 0.25, kComputed = 1.5;
  if (!windows->mask || !windows->mask->dependsOn(candidate.lanes))
    return 0;
  for (IndexExpr condition : windows->mask->exprs)
    for (IndexExpr row : formula.rows)
      if (condition.dependsOn(candidate.lanes) && condition.dependsOn(row) &&
          row != candidate.lanes && getExtent(row) != candidate.count(row))
        return kComputed;
  return llvm::is_contained(formula.rows, candidate.lanes) ? 0 : kConstant;
}

/// A core starts as many loads as multiply-adds, and needs eight of those under
/// way. Infinite if the registers do not suffice, or a load would be gathered.
double Correlation::estimateCost(const RegisterTile &candidate) const {
  constexpr double kUnderWay = 8, kLongestStride = 2;
  auto sums = double(candidate.count(formula.rows));
  double loads = 0, arithmetic = sums;
  for (const Node *node : terms) {
    auto values = double(candidate.count(node->ranges));
    if (node->kind == Node::Load) {
      double stride = measureStride(node, candidate.lanes);
      if (stride > kLongestStride)
        return HUGE_VAL;
      loads += values * (stride > 1 ? 2 * stride : 1);
    } else if (node->name && !node->is<arith::SelectOp>() &&
               node->dependsOnAny(contraction->exprs)) {
      arithmetic += values * double(getArithmeticCost(*node->name));
    }
  }
  // One factor's values wait in registers, while the other's pass through one.
  int64_t held = std::min(candidate.count(contraction->operands[0]->ranges),
                          candidate.count(contraction->operands[1]->ranges));
  int64_t registers = e.target.vectorRegisters * 4 /
                      kernel::getByteSize(widenToWord(contraction->type));
  if (sums + double(held + 1) > double(registers))
    return HUGE_VAL;
  double length = measure(candidate.lanes);
  double vectors = std::ceil(length / double(width));
  double idle = vectors * double(width) / length;
  // A walk down the pixels would use only half of each cache line.
  bool splitsLines = llvm::is_contained(formula.rows, candidate.lanes) &&
                     candidate.count(candidate.lanes) == 1 && vectors > 1;
  double step =
      std::max({arithmetic, loads, kUnderWay}) + loads / (splitsLines ? 2 : 4);
  return idle * (step / sums + estimateMasking(candidate) / vectors);
}

/// Tries each side that divides its row, for each of `rows`.
void Correlation::searchTiles(RegisterTile candidate,
                              ArrayRef<IndexExpr> rows) {
  candidate.cost = estimateCost(candidate);
  if (candidate.cost < tile.cost)
    tile = candidate;
  if (candidate.cost == HUGE_VAL)
    return;
  for (auto [k, row] : llvm::enumerate(rows)) {
    IndexExpr units = ceilDiv(getExtent(row), getUnit(candidate, row));
    for (int64_t side : llvm::seq<int64_t>(2, e.target.vectorRegisters)) {
      if (!units.isMultipleOf(side) ||
          (isShared(row) && row != candidate.lanes))
        continue;
      RegisterTile larger = candidate;
      larger.sides[row] = side;
      searchTiles(larger, rows.drop_front(k + 1));
    }
  }
}

/// The depth follows memory. Tiles that differ in their taps follow each other,
/// since they read the same elements.
void Correlation::orderRanges() {
  for (IndexExpr row : formula.rows)
    (isShared(row) && row != tile.lanes ? batch : own).push_back(row);
  sortBy(own, [&](IndexExpr row) { return isTap(row); });
  lines.assign(contraction->exprs);
  sortBy(lines, [&](IndexExpr range) {
    return range == tile.lanes ? HUGE_VAL : -measureStride(windows, range);
  });
  line = lines.pop_back_val();
}

bool Correlation::plan() {
  constexpr double kShortestDepth = 256;
  constexpr size_t kMostRows = 8;
  if (estimate(e.algebra.countPoints(contraction->exprs)) < kShortestDepth ||
      formula.rows.size() > kMostRows ||
      llvm::any_of(terms, [](auto *node) { return node->kind == Node::Clamp; }))
    return false;
  // In the convolution itself, the longer of two such ranges is the row.
  auto sumsPixels = [&](const Node *node) {
    windows = node;
    return node->kind == Node::Load &&
           llvm::any_of(formula.rows, [&](IndexExpr row) {
             return countOverlapping(row) > measure(row);
           });
  };
  if (llvm::none_of(terms, sumsPixels) || estimatePacking() == 0)
    return false;

  for (IndexExpr range :
       llvm::concat<const IndexExpr>(contraction->exprs, formula.rows))
    searchTiles(RegisterTile(range), formula.rows);
  // A matrix product can be packed instead. Any other sum gains from each load
  // that is shared.
  if (matchProduct(formula) ? tile.cost > estimatePacking()
                            : tile.count(formula.rows) <= 2)
    return false;
  orderRanges();
  return true;
}

//===----------------------------------------------------------------------===//
// A task
//===----------------------------------------------------------------------===//

/// The points of a tile. The factor that has fewer values varies faster.
SmallVector<Point> Correlation::placeTile(const Point &corner,
                                          IndexExpr number) const {
  auto counts =
      llvm::map_to_vector<4>(own, [&](IndexExpr r) { return countTiles(r); });
  number = e.name(number, e.algebra.getProduct(counts));
  Point first = corner;
  for (auto [row, at] :
       llvm::zip_equal(own, e.algebra.unflatten(number, counts))) {
    int64_t unit = getUnit(tile, row);
    first = first.with(row, at * (tile.count(row) * unit) + e.getLane(unit));
  }
  const Node *held = *llvm::min_element(
      contraction->operands, [&](const Node *a, const Node *b) {
        return tile.count(a->ranges) < tile.count(b->ranges);
      });
  Ranges rows = own;
  sortBy(rows, [&](IndexExpr row) { return held->dependsOn(row); });
  SmallVector<Point> points = {first};
  for (IndexExpr row : rows)
    for (const Point &point : std::exchange(points, {}))
      for (int64_t k : llvm::seq(tile.count(row)))
        points.push_back(point.with(row, point[row] + k * getUnit(tile, row)));
  return points;
}

SmallVector<Point> Correlation::placeStep(ArrayRef<Point> points,
                                          IndexExpr step) const {
  int64_t unit = getUnit(tile, line);
  return llvm::map_to_vector(points, [&](const Point &point) {
    return point.with(line, step * unit + e.getLane(unit));
  });
}

/// The conditions of the masks under `roots`, and the bounds of their ranges.
static Conditions listLimits(ArrayRef<const Node *> roots) {
  llvm::SmallSetVector<IndexExpr, 4> limits;
  for (const Node *node : Formula::collect(roots)) {
    if (node->kind == Node::Mask)
      limits.insert_range(node->exprs);
    for (IndexExpr range : node->ranges)
      limits.insert(getExtent(range) - 1 - range);
  }
  return limits.takeVector();
}

/// Takes in the steps from `first` up to `end`, of the line that `points` have.
Values Correlation::addLine(ArrayRef<Point> points, IndexExpr first,
                            IndexExpr end, Values sums) {
  IndexExpr bound = getExtent(line) - 1 - line;

  // Some conditions hold for all of a line or for none of it. The others hold
  // from `low` up to `high`.
  Conditions inside, ofLines, ofSteps;
  IndexExpr low = first, high = end;
  SmallVector<Point> start = placeStep(points, e.algebra.getConstant(0));
  for (IndexExpr condition : listLimits(contraction->operands)) {
    IndexExpr least = findLeastInTile(e, condition, start);
    std::optional<IndexExpr> stride = condition.getStride(line);
    if (!least || !stride || !stride->getConstant())
      continue;
    int64_t slope = *stride->getConstant() * getUnit(tile, line);
    if (slope == 0 && least.isNegative())
      continue;
    (slope == 0 ? ofLines : ofSteps).push_back(condition);
    if (slope == 0)
      inside.push_back(least);
    else if (slope > 0)
      low = max(low, ceilDiv(max(-least, 0), slope));
    else
      high = min(high, max(least - slope, 0) / -slope);
  }
  low = min(low, end);
  high = max(high, low);

  Accumulator accumulator(evaluator, contraction);
  auto addSteps = [&](IndexExpr from, IndexExpr to, bool isMiddle,
                      Conditions trusted, Values values) {
    if (isMiddle)
      trusted.append(ofSteps);
    auto unmasked = evaluator.trust(trusted);
    return e.loop(to - from, values, [&](IndexExpr k, Values each) {
      SmallVector<Point> at = placeStep(
          points,
          from.getConstant() ? from + k : e.name(from + k, countTiles(line)));
      auto whole = e.assume(isMiddle ? findLeastInTile(e, bound, at)
                                     : e.algebra.getConstant(0));
      for (auto [point, sum] : llvm::zip_equal(at, each))
        sum = accumulator.add(sum, point)[0];
      return each;
    });
  };
  auto addInside = [&] {
    Values values = addSteps(first, low, false, ofLines, sums);
    values = addSteps(low, high, true, ofLines, values);
    return addSteps(high, end, false, ofLines, values);
  };
  return e.choose(inside, addInside,
                  [&] { return addSteps(first, end, false, {}, sums); });
}

/// Runs `count` tiles from `first` on.
void Correlation::runTask(const Point &corner, IndexExpr first,
                          IndexExpr count) {
  Accumulator accumulator(evaluator, contraction);
  Type type = contraction->type;
  int64_t size = tile.count(own);
  auto getTotal = [&](IndexExpr number, int64_t k) {
    return Access{totals, (number * size + k) * width + e.getLane(width)};
  };
  auto read = [&](const Access &total) {
    return e.convert(e.read(total), type);
  };
  e.loop(count * size, [&](IndexExpr k) {
    e.write(e.zero(widenToWord(type)), {totals, k * width + e.getLane(width)});
  });

  // A block is a piece of a long line, or some short lines.
  constexpr int64_t kBlock = 128;
  IndexExpr steps = countTiles(line), all = e.algebra.countPoints(lines);
  int64_t piece = cutEvenly(steps, kBlock, 1);
  int64_t height = cutEvenly(all, kBlock / piece, 1);
  auto addBlock = [&](IndexExpr top, IndexExpr left, IndexExpr number) {
    SmallVector<Point> points = placeTile(corner, first + number);
    Values sums = e.loop(
        min(all - top, height), Values(size, accumulator.start(width)[0]),
        [&](IndexExpr k, Values values) {
          IndexExpr at = e.name(top + k, all);
          auto placed = llvm::map_to_vector(points, [&](const Point &point) {
            return point.with(lines, at);
          });
          return addLine(placed, left, min(left + piece, steps), values);
        });
    for (auto [k, sum] : llvm::enumerate(sums)) {
      Access total = getTotal(number, int64_t(k));
      e.write(
          e.convert(accumulator.merge(read(total), sum)[0], widenToWord(type)),
          total);
    }
  };
  e.loop(ceilDiv(all, height), [&](IndexExpr i) {
    e.loop(ceilDiv(steps, piece), [&](IndexExpr j) {
      e.loop(count, [&](IndexExpr k) { addBlock(i * height, j * piece, k); });
    });
  });

  e.loop(count, [&](IndexExpr number) {
    SmallVector<Point> points = placeTile(corner, first + number);
    for (auto [k, point] : llvm::enumerate(points)) {
      Values total = {read(getTotal(number, int64_t(k)))};
      if (tile.lanes == line)
        total = accumulator.mergeLanes(total);
      evaluator.define(contraction, point, total[0]);
    }
    evaluator.store(formula.stores, points);
  });
}

void Correlation::schedule() {
  constexpr int64_t kMostBytes = 1 << 16;
  Type type = widenToWord(contraction->type);
  IndexExpr batches = e.algebra.countPoints(batch),
            tiles = e.algebra.getConstant(1);
  for (IndexExpr row : own)
    tiles = tiles * countTiles(row);
  int64_t size = tile.count(own) * width;
  int64_t room = std::min(kMostBytes, e.target.scratchBytes / 2) /
                 (size * kernel::getByteSize(type));
  auto share = int64_t(estimate(batches * tiles)) / e.target.processors;
  int64_t each =
      cutEvenly(tiles, std::max<int64_t>(std::min(room, share), 1), 1);
  totals = e.allocate(type, each * size);

  IndexExpr groups = ceilDiv(tiles, each);
  IndexExpr work = e.algebra.countPoints(contraction->exprs) * each;
  e.forEachTask(batches * groups, work, [&](IndexExpr task) {
    IndexExpr first = task % groups * each;
    runTask(Point().with(batch, task / groups), first,
            min(tiles - first, each));
  });
}

bool scheduleCorrelation(Evaluator &evaluator) {
  const Formula &formula = evaluator.formula;
  SmallVector<const Node *> reductions = formula.getReductions();
  if (evaluator.emitter.target.isGpu() || reductions.size() != 1 ||
      reductions[0]->kind != Node::Contract ||
      llvm::any_of(formula.stores, [](auto &s) { return !s.ranges.empty(); }))
    return false;
  Correlation correlation(evaluator, reductions[0]);
  if (!correlation.plan())
    return false;
  correlation.schedule();
  return true;
}

} // namespace frit
