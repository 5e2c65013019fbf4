// The schedule for short sums over windows: depthwise convolution, pooling and
// their gradients.
//
// Vector lanes lie along the results' contiguous axis, which is the width or
// the channels. A tile is a few such vectors that are neighbours along a range
// on which the windows overlap, so that they share their loads:
//
//   y[h + k] += x[h + k + t] · w[t]    8 results and 7 taps load 14 vectors
//
// A tile in the interior takes a path that has no masks.

#include "passes/analysis/SizeAnalysis.h"
#include "passes/schedule/Schedules.h"
#include "passes/schedule/emit/Accesses.h"
#include "passes/schedule/emit/Tunables.h"
#include "passes/schedule/stencil/Margins.h"
#include "passes/schedule/tiles/Accumulator.h"
#include "passes/schedule/tiles/cpu/Interleaving.h"

using namespace mlir;

namespace frit {

/// Beyond this stride, a vector's loads cost more than loads along the taps.
static constexpr int64_t kLongestStride = 4;

namespace {
/// A range of the rows and one of the taps that some values depend on only as
/// `row`·stride + `tap`·direction.
struct Overlap {
  IndexExpr row, tap;
  int64_t stride = 1, direction = 1;
  /// The largest such values.
  llvm::SmallSetVector<const Node *, 2> shared = {};
};

class Stencil {
public:
  explicit Stencil(Evaluator &evaluator);
  void scheduleOnCpu();
  void scheduleOnGpu();

private:
  void chooseHeight(int64_t most);
  Shape countTiles() const;
  Point placeTile(IndexExpr tile) const;
  Conditions findInterior(ArrayRef<Point> points, Conditions &masks);
  void shareLoads(ArrayRef<Point> points, int64_t tap);
  Values addTaps(ArrayRef<Point> points, ArrayRef<IndexExpr> taps, Values sums);
  SmallVector<Point> stack(ArrayRef<Point> tops) const;
  void runTile(ArrayRef<Point> phases, ArrayRef<Point> vectors);

  Evaluator &evaluator;
  Emitter &e;
  const Formula &formula;
  SmallVector<Accumulator, 2> accumulators;
  Interleaving pattern;
  std::optional<Overlap> overlap;
  /// The overlap's tap is the last.
  Ranges taps;
  /// The lanes, and a tile's extent along the overlap's row.
  int64_t width = 1, height = 1;
};
} // namespace

//===----------------------------------------------------------------------===//
// Planning
//===----------------------------------------------------------------------===//

static SmallVector<const Node *> getTerms(const Formula &formula) {
  SmallVector<const Node *> terms;
  for (const Node *reduction : formula.getReductions())
    llvm::append_range(terms, reduction->operands);
  return terms;
}

/// Fills in what `overlap` lets neighbouring rows share.
static void findShared(const Formula &formula, Overlap &overlap) {
  auto slides = [&](IndexExpr expr) {
    std::optional<IndexExpr> row = expr.getStride(overlap.row),
                             tap = expr.getStride(overlap.tap);
    return row && tap && *row * overlap.direction == *tap * overlap.stride;
  };
  DenseSet<const Node *> sliding;
  auto share = [&](const Node *node) {
    if (sliding.contains(node) && node->kind != Node::Mask &&
        node->dependsOn(overlap.tap))
      overlap.shared.insert(node);
  };
  SmallVector<const Node *> terms = getTerms(formula);
  for (const Node *node : Formula::collect(terms)) {
    if (node->kind != Node::Clamp && llvm::all_of(node->exprs, slides) &&
        llvm::all_of(node->inputs, [&](auto *n) { return sliding.count(n); }))
      sliding.insert(node);
    else
      llvm::for_each(node->operands, share);
  }
  llvm::for_each(terms, share);
}

/// The overlap along the last of `rows` that has one.
static std::optional<Overlap> findOverlap(const Formula &formula,
                                          ArrayRef<IndexExpr> rows) {
  for (IndexExpr row : llvm::reverse(rows)) {
    for (IndexExpr tap : formula.getReductions().front()->exprs) {
      int64_t strides = std::min(getExtent(tap).getConstant().value_or(0) - 1,
                                 kLongestStride);
      for (int64_t stride = 1; stride <= strides; ++stride) {
        for (int64_t direction : {1, -1}) {
          Overlap overlap = {row, tap, stride, direction};
          if (findShared(formula, overlap); !overlap.shared.empty())
            return overlap;
        }
      }
    }
  }
  return std::nullopt;
}

/// How far `address` moves for each step of `range`, on average if it divides.
static double measureStride(IndexExpr address, IndexExpr range) {
  constexpr int64_t kSteps = 16;
  if (std::optional<IndexExpr> stride = address.getStride(range))
    return std::abs(estimate(*stride));
  auto locate = [&](int64_t step) {
    return estimate(address.substitute([&](IndexExpr variable) {
      return variable.getRanges().empty() ? variable
                                          : address.getAlgebra().getConstant(
                                                variable == range ? step : 0);
    }));
  };
  return std::abs(locate(kSteps) - locate(0)) / kSteps;
}

/// Whether the kernel has one short loop, whose windows overlap, have several
/// axes or are padded, and whose largest input runs along its results.
bool isStencil(const Formula &formula) {
  constexpr int64_t kMostTaps = 1024, kMostApart = 64;
  IndexAlgebra &algebra = formula.getAlgebra();
  SmallVector<const Node *> reductions = formula.getReductions();
  if (reductions.empty() || formula.rows.empty() ||
      llvm::any_of(formula.stores, [](auto &s) { return !s.ranges.empty(); }) ||
      llvm::any_of(reductions, [&](const Node *node) {
        return node->exprs != reductions.front()->exprs;
      }))
    return false;
  ArrayRef<IndexExpr> taps = reductions.front()->exprs;
  const Node *largest = nullptr;
  bool isPadded = false;
  auto measure = [&](const Node *node) {
    return node ? estimate(algebra.countPoints(node->ranges)) : 0;
  };
  for (const Node *node : Formula::collect(getTerms(formula))) {
    if (node->isReduction())
      return false;
    isPadded |= node->kind == Node::Mask || node->kind == Node::Clamp;
    if (node->kind == Node::Load && measure(node) > measure(largest))
      largest = node;
  }
  int64_t count = algebra.countPoints(taps).getInterval().high;
  if (!largest || count > kMostTaps)
    return false;
  if (measureStride(largest->exprs[0], formula.rows.back()) > kLongestStride)
    return false;
  return findOverlap(formula, formula.rows) ||
         (count <= kMostApart && (isPadded || taps.size() > 1));
}

/// A CPU keeps its lanes along a few channels if it can load those as vectors.
static int64_t countMostPhases(const Formula &formula, const Target &target) {
  constexpr int64_t kShortestVector = 4;
  IndexExpr last = formula.rows.back();
  if (target.isGpu())
    return kShortestVector;
  bool hasRuns = llvm::any_of(formula.getNodes(), [&](const Node *node) {
    return node->kind == Node::Load && node->exprs[0].getStride(last) == 1;
  });
  return hasRuns ? kShortestVector - 1 : getCpuLanes(target) / 2;
}

Stencil::Stencil(Evaluator &evaluator)
    : evaluator(evaluator), e(evaluator.emitter), formula(evaluator.formula),
      pattern(formula, countMostPhases(formula, e.target)),
      overlap(findOverlap(formula, pattern.outer)) {
  for (const Node *reduction : formula.getReductions())
    accumulators.emplace_back(evaluator, reduction);
  taps.assign(accumulators.front().getNode()->exprs);
  // Each tap of the overlap is written out.
  constexpr int64_t kMostShared = 16;
  if (overlap && getExtent(overlap->tap).getInterval().high > kMostShared)
    overlap.reset();
  if (overlap) {
    llvm::erase(taps, overlap->tap);
    taps.push_back(overlap->tap);
  }
}

/// A tile has at most `most` running values in each lane.
void Stencil::chooseHeight(int64_t most) {
  int64_t states = 0;
  for (const Accumulator &accumulator : accumulators)
    states += int64_t(accumulator.getStateSize());
  if (overlap)
    height = cutEvenly(getExtent(overlap->row),
                       std::max<int64_t>(most / states, 1), 1);
}

Shape Stencil::countTiles() const {
  return llvm::map_to_vector<4>(pattern.outer, [&](IndexExpr row) {
    return ceilDiv(getExtent(row), overlap && row == overlap->row ? height : 1);
  });
}

Point Stencil::placeTile(IndexExpr tile) const {
  Point corner;
  for (auto [row, at] :
       llvm::zip_equal(pattern.outer, e.algebra.unflatten(tile, countTiles())))
    corner =
        corner.with(row, overlap && row == overlap->row ? at * height : at);
  return corner;
}

//===----------------------------------------------------------------------===//
// A tile
//===----------------------------------------------------------------------===//

/// What holds if the tile at `points` needs none of `masks`, which it fills.
Conditions Stencil::findInterior(ArrayRef<Point> points, Conditions &masks) {
  Conditions interior;
  auto addLeast = [&](IndexExpr condition) {
    IndexExpr least = findLeastInTile(e, condition, points);
    if (!least || least.isNegative())
      return false;
    interior.push_back(least);
    return true;
  };
  for (const Node *node : Formula::collect(getTerms(formula))) {
    if (node->kind != Node::Mask)
      continue;
    for (IndexExpr condition : node->exprs) {
      // The threads of a warp would take both paths.
      bool diverges =
          e.target.isGpu() && node->dependsOnAny(pattern.run.ranges);
      IndexExpr least = findLeastInRow(formula, condition);
      if (least && !diverges && !llvm::is_contained(masks, condition) &&
          addLeast(least))
        masks.push_back(condition);
    }
  }
  if (overlap && !masks.empty())
    addLeast(getExtent(overlap->row) - 1 - overlap->row);
  return interior;
}

/// Gives the shared values at `tap` from the first row of the tile that has
/// them too. If that row lies beyond the results, so do the later ones.
void Stencil::shareLoads(ArrayRef<Point> points, int64_t tap) {
  int64_t count = *getExtent(overlap->tap).getConstant();
  int64_t step = overlap->stride * overlap->direction;
  int64_t reach = (step > 0 ? count - 1 - tap : tap) / overlap->stride;
  for (auto [k, point] : llvm::enumerate(points)) {
    int64_t back = std::min(int64_t(k) % height, reach);
    Point first = points[k - back].with(
        overlap->tap, e.algebra.getConstant(tap + back * step));
    for (const Node *node : overlap->shared)
      evaluator.define(node, point, evaluator.evaluate(node, first));
  }
}

/// Takes in all values of the `left` taps. The points have the others.
Values Stencil::addTaps(ArrayRef<Point> points, ArrayRef<IndexExpr> left,
                        Values sums) {
  if (left.empty()) {
    MutableArrayRef<Value> rest = sums;
    for (const Point &point : points) {
      for (Accumulator &accumulator : accumulators) {
        size_t size = accumulator.getStateSize();
        llvm::copy(accumulator.add(rest.take_front(size), point), rest.begin());
        rest = rest.drop_front(size);
      }
    }
    return sums;
  }
  IndexExpr tap = left.front();
  bool isShared = overlap && tap == overlap->tap;
  auto addTap = [&](IndexExpr at, Values values) {
    auto placed = llvm::map_to_vector(
        points, [&](const Point &point) { return point.with(tap, at); });
    if (isShared)
      shareLoads(placed, *at.getConstant());
    return addTaps(placed, left.drop_front(), std::move(values));
  };
  constexpr int64_t kMostUnrolled = 96;
  std::optional<int64_t> count = e.algebra.countPoints(left).getConstant();
  if (!isShared && (!count || *count * std::ssize(sums) > kMostUnrolled))
    return e.loop(getExtent(tap), std::move(sums), addTap);
  for (int64_t at : llvm::seq(*getExtent(tap).getConstant()))
    sums = addTap(e.algebra.getConstant(at), std::move(sums));
  return sums;
}

/// The `height` points of a tile below each of `tops`.
SmallVector<Point> Stencil::stack(ArrayRef<Point> tops) const {
  SmallVector<Point> points;
  for (const Point &top : tops)
    for (int64_t k : llvm::seq(height))
      points.push_back(overlap ? top.with(overlap->row, top[overlap->row] + k)
                               : top);
  return points;
}

/// The tile's first row is summed at `phases`, and stored at `vectors`.
void Stencil::runTile(ArrayRef<Point> phases, ArrayRef<Point> vectors) {
  SmallVector<Point> points = stack(phases), results = stack(vectors);
  Values start;
  for (size_t k = 0; k < points.size(); ++k)
    for (Accumulator &accumulator : accumulators)
      start.append(accumulator.start(width));
  Conditions masks, interior = findInterior(points, masks);
  auto add = [&] { return addTaps(points, taps, start); };
  auto addInside = [&] {
    auto unmasked = evaluator.trust(masks);
    return add();
  };
  Values sums = e.choose(interior, addInside, add);

  size_t states = sums.size() / points.size(), first = 0;
  for (Accumulator &accumulator : accumulators) {
    for (int64_t k : llvm::seq(height)) {
      Values row;
      for (size_t at = k; at < points.size(); at += height)
        row.push_back(accumulator.finish(ArrayRef(sums).slice(
            at * states + first, accumulator.getStateSize())));
      if (pattern.phases > 1)
        row = Interleaving::zip(e, row, width);
      for (auto [column, value] : llvm::enumerate(row))
        evaluator.define(accumulator.getNode(), results[column * height + k],
                         value);
    }
    first += accumulator.getStateSize();
  }
  evaluator.store(formula.stores, results);
}

//===----------------------------------------------------------------------===//
// The targets
//===----------------------------------------------------------------------===//

/// A task is a piece of the run, for the rows of one tile.
void Stencil::scheduleOnCpu() {
  IndexExpr length = pattern.countPeriods();
  width = fitPowerOfTwo(length, 2, getCpuLanes(e.target));
  // A quarter of the registers hold sums, and as many again their shared loads.
  int64_t room = e.target.vectorRegisters / 4;
  chooseHeight(tune(e, "sums", room, 2, overlap ? 4 * room : 0) /
               pattern.phases);
  bool isLong = estimate(length) >= double(8 * width);
  int64_t unroll = !overlap && pattern.phases == 1 && isLong ? room / 2 : 1;

  int64_t piece = 64 * width * unroll;
  IndexExpr pieces = ceilDiv(length, piece);
  const Ranges &outer = pattern.outer;
  auto runTask = [&](IndexExpr task) {
    Point corner = placeTile(task / pieces);
    IndexExpr first = task % pieces * piece;
    auto inside =
        e.assume(outer.empty() ? length : corner.getBounds(outer[0])[0]);
    sweep(e, {width, unroll}, first, min(length - first, piece), length, {},
          [&](ArrayRef<IndexExpr> periods, const Values &) {
            SmallVector<Point> phases, vectors;
            for (IndexExpr period : periods) {
              phases.append(pattern.placePhases(corner, period));
              vectors.append(pattern.placeVectors(e, corner, period));
            }
            runTile(phases, vectors);
            return Values();
          });
  };
  IndexExpr work = min(length, piece) * (pattern.phases * height) *
                   (e.algebra.countPoints(taps) / 4 + 1);
  e.forEachTask(e.algebra.getProduct(countTiles()) * pieces, work, runTask);
}

/// A thread takes one tile, and neighbouring threads lie along the run.
void Stencil::scheduleOnGpu() {
  constexpr int64_t kBlock = 128, kSums = 32, kResident = 512;
  // Each lane has its own loads anyway, so phases need no vectors of their own.
  pattern.phases = 1;
  IndexExpr length = pattern.run.countAll();
  width = countLanes({}, formula.stores, formula.rows.back(),
                     e.target.vectorBytes, /*hasTail=*/true);
  // Longer tiles share more loads than wider ones save.
  while (!length.isMultipleOf(width) || (overlap && width > 4))
    width /= 2;
  // A thread that shares no loads, and has narrow ones, takes several vectors.
  int64_t unroll = overlap ? 1 : std::max<int64_t>(4 / width, 1);
  IndexExpr vectors = ceilDiv(length, width * unroll);
  auto countThreads = [&] {
    return e.algebra.getProduct(countTiles()) * vectors;
  };
  // Strides bring more loads for each sum, and fewer that are shared.
  int64_t tallest = overlap && overlap->stride > 1 ? 4 : 8;
  for (int64_t most = std::min(kSums / width, tallest); most > 0; most /= 2)
    if (chooseHeight(most);
        estimate(countThreads()) >= double(kResident * e.target.processors))
      break;
  if (overlap)
    height = tune(e, "height", height, 1, kSums / width);

  auto threads =
      int64_t(llvm::bit_floor<uint64_t>(std::min(e.target.maxThreads, kBlock)));
  auto [block, thread] = e.launch(ceilDiv(countThreads(), threads), threads);
  IndexExpr own = block * threads + thread;
  e.when({countThreads() - 1 - own}, [&] {
    own = e.name(own, countThreads());
    auto tops = llvm::map_to_vector(llvm::seq(unroll), [&](int64_t k) {
      IndexExpr vector = k * vectors + own % vectors;
      return pattern.run.place(placeTile(own / vectors),
                               vector * width + e.getLane(width));
    });
    runTile(tops, tops);
  });
}

bool scheduleStencil(Evaluator &evaluator) {
  if (!isStencil(evaluator.formula))
    return false;
  Stencil stencil(evaluator);
  evaluator.emitter.target.isGpu() ? stencil.scheduleOnGpu()
                                   : stencil.scheduleOnCpu();
  return true;
}

} // namespace frit
