// The schedule for kernels with loops within their rows.
//
// A row is a sequence of passes: one for each set of reductions that can run
// together, then one for each set of stores. Vector lanes lie along the row,
// or, "by columns", across neighbouring rows. On a GPU several threads share
// each pass, and a row that fits their registers is unrolled and so read once.
// On a CPU, costly values that a later pass needs again wait in scratch.

#include "passes/schedule/RowScheduler.h"

#include "passes/analysis/SizeAnalysis.h"
#include "passes/schedule/Accesses.h"
#include "passes/schedule/Schedules.h"

using namespace mlir;

namespace frit {

/// The threads of a GPU's block, unless a row needs more.
static constexpr int64_t kBlock = 256;

SmallVector<const Node *> RowPass::getRoots() const {
  SmallVector<const Node *> roots = getValues(stores);
  for (const Node *reduction : reductions)
    llvm::append_range(roots, reduction->operands);
  return roots;
}

/// Moves the range along which `roots` read the most to the end.
static double putContiguousLast(Ranges &ranges, ArrayRef<const Node *> roots) {
  double most = 0;
  IndexExpr best;
  for (IndexExpr range : llvm::reverse(ranges)) {
    if (double bytes = countContiguousBytes(roots, range); bytes > most) {
      most = bytes;
      best = range;
    }
  }
  if (best) {
    llvm::erase(ranges, best);
    ranges.push_back(best);
  }
  return most;
}

bool prefersColumns(const Formula &formula) {
  SmallVector<const Node *> roots = getValues(formula.stores);
  double along = 0;
  for (const Node *reduction : formula.getReductions()) {
    Ranges ranges(ArrayRef(reduction->exprs));
    along = std::max(along, putContiguousLast(ranges, roots));
  }
  Ranges rows = formula.rows;
  return putContiguousLast(rows, roots) > along;
}

//===----------------------------------------------------------------------===//
// Planning
//===----------------------------------------------------------------------===//

RowScheduler::RowScheduler(Evaluator &evaluator, bool byColumns)
    : evaluator(evaluator), e(evaluator.emitter), formula(evaluator.formula),
      byColumns(byColumns && !formula.rows.empty()), rows(formula.rows) {
  findPasses();
  if (byColumns)
    putContiguousLast(rows, getValues(formula.stores));
  for (RowPass &pass : passes)
    pass.ranges = makePass(pass.ranges).ranges;
}

RowPass RowScheduler::makePass(ArrayRef<IndexExpr> ranges) const {
  RowPass pass = {Ranges(ranges)};
  putContiguousLast(pass.ranges, getValues(formula.stores));
  return pass;
}

void RowScheduler::findPasses() {
  // A reduction runs after those on which it depends.
  DenseMap<const Node *, size_t> earliest;
  auto findPass = [&](ArrayRef<IndexExpr> ranges, size_t first) {
    while (first < passes.size() && ArrayRef(passes[first].ranges) != ranges)
      ++first;
    if (first == passes.size())
      passes.push_back({Ranges(ranges)});
    return first;
  };
  for (const Node *node : formula.getNodes()) {
    size_t first = 0;
    for (const Node *input : node->inputs)
      first = std::max(first, earliest.lookup(input));
    if (node->isReduction()) {
      first = findPass(node->exprs, first);
      passes[first++].reductions.push_back(node);
    }
    earliest[node] = first;
  }
  size_t afterReductions = passes.size();
  for (const Store &store : formula.stores) {
    if (store.isFinal || store.isTotal)
      continue;
    if (store.ranges.empty())
      rowStores.push_back(store);
    else
      passes[findPass(store.ranges, afterReductions)].stores.push_back(store);
  }
}

void RowScheduler::findValuesToKeep() {
  constexpr int64_t kWorthKeeping = 12;
  constexpr size_t kMaxKept = 2;
  // The pass that first computes each value, and what that takes.
  DenseMap<const Node *, RowPass *> computedIn;
  DenseMap<const Node *, int64_t> costs;
  for (const Node *node : formula.getNodes()) {
    int64_t cost = node->name ? getArithmeticCost(*node->name) : 0;
    for (const Node *operand : node->operands)
      if (operand->ranges.size() == node->ranges.size() && !node->isReduction())
        cost = std::min(cost + costs.lookup(operand), kWorthKeeping);
    costs[node] = cost;
  }
  for (RowPass &pass : passes) {
    if (pass.ranges.size() != 1)
      continue;
    SetVector<const Node *> needed;
    needed.insert_range(pass.getRoots());
    for (size_t next = 0; next < needed.size(); ++next) {
      const Node *node = needed[next];
      if (node->kind != Node::Scalar || !node->dependsOn(pass.ranges[0]))
        continue;
      RowPass *first = computedIn.try_emplace(node, &pass).first->second;
      if (first == &pass || costs[node] < kWorthKeeping ||
          !isa<FloatType>(node->type) ||
          (keptIn.size() == kMaxKept && !keptIn.contains(node))) {
        needed.insert_range(node->operands);
        continue;
      }
      if (keptIn.try_emplace(node).second)
        first->kept.push_back(node);
      pass.reused.push_back(node);
    }
  }
}

//===----------------------------------------------------------------------===//
// A row
//===----------------------------------------------------------------------===//

/// The ranges that are shared out as one run. A CPU loops over the others,
/// unless it has to keep states in registers.
ArrayRef<IndexExpr> RowScheduler::getSwept(const RowPass &pass) const {
  return ArrayRef(pass.ranges)
      .take_back(e.target.isGpu() || formula.time ? pass.ranges.size() : 1);
}

Values RowScheduler::visit(const RowPass &pass, ArrayRef<Point> points,
                           IndexExpr first, IndexExpr count, Values carried,
                           Visitor visitor) {
  ArrayRef<IndexExpr> swept = getSwept(pass);
  ArrayRef<IndexExpr> outer = ArrayRef(pass.ranges).drop_back(swept.size());
  auto step = [&](IndexExpr run, ArrayRef<IndexExpr> positions, Values values) {
    SmallVector<Point> elements;
    for (IndexExpr position : positions) {
      for (const Point &row : points) {
        const Point &at =
            elements.emplace_back(row.with(outer, run).with(swept, position));
        if (&pass == idle && &row == points.begin())
          prefetch(at);
        if (!keeping)
          continue;
        for (const Node *node : pass.reused)
          evaluator.define(node, at, e.read({keptIn[node], position}));
        for (const Node *node : pass.kept)
          e.write(evaluator.evaluate(node, at), {keptIn[node], position});
      }
    }
    return visitor(elements, std::move(values));
  };
  return e.loop(
      e.algebra.countPoints(outer), carried, [&](IndexExpr run, Values start) {
        return sweep(e, layout, first, count, e.algebra.countPoints(swept),
                     std::move(start),
                     [&](ArrayRef<IndexExpr> positions, Values values) {
                       return step(run, positions, std::move(values));
                     });
      });
}

SmallVector<Point> RowScheduler::getPoints(ArrayRef<IndexExpr> ranges,
                                           ArrayRef<Point> rowPoints) {
  if (ranges.empty())
    return llvm::to_vector(rowPoints);
  SmallVector<Point> points;
  visit(makePass(ranges), rowPoints, e.algebra.getConstant(0),
        e.algebra.countPoints(ranges), {},
        [&](ArrayRef<Point> elements, const Values &) {
          llvm::append_range(points, elements);
          return Values();
        });
  return points;
}

/// Asks for what the last pass will write here, and what the next row will
/// read.
void RowScheduler::prefetch(const Point &point) {
  auto ask = [&](Value buffer, IndexExpr address, const Point &at) {
    auto isPlaced = [&](const Atom *range) {
      return llvm::is_contained(rows, range->expr) ||
             range->expr == idle->ranges[0];
    };
    if (!isContiguous(address, idle->ranges[0]) ||
        !address.dependsOn(rows.back()) ||
        !llvm::all_of(address.getRanges(), isPlaced))
      return;
    address = at.resolve(address).substitute(e.getLane(width),
                                             e.algebra.getConstant(0));
    e.create<kernel::PrefetchOp>(evaluator.getArgument(buffer),
                                 e.indices.emit(address));
  };
  for (const Node *node : Formula::collect(passes.front().getRoots()))
    if (node->kind == Node::Load)
      ask(node->source, node->exprs[0],
          point.with(rows.back(), point[rows.back()] + 1));
  for (const Store &store : passes.back().stores)
    ask(store.target, store.address, point);
}

void RowScheduler::reduce(const RowPass &pass, ArrayRef<Point> points) {
  SmallVector<Accumulator> accumulators;
  for (const Node *reduction : pass.reductions)
    accumulators.emplace_back(evaluator, reduction);

  // The carried values are, for each slot and each row, each reduction's state.
  size_t copies = slots * points.size(), perCopy = 0;
  for (Accumulator &accumulator : accumulators)
    perCopy += accumulator.getStateSize();
  auto forEachState = [&](size_t copy, auto action) {
    size_t at = copy * perCopy;
    for (Accumulator &accumulator : accumulators) {
      action(accumulator, [&](Values &values) {
        return MutableArrayRef(values).slice(at, accumulator.getStateSize());
      });
      at += accumulator.getStateSize();
    }
  };
  Values identities;
  for (size_t copy = 0; copy < copies; ++copy)
    for (Accumulator &accumulator : accumulators)
      identities.append(accumulator.start(width));
  auto accumulate = [&](IndexExpr first, IndexExpr count) {
    return visit(pass, points, first, count, identities,
                 [&](ArrayRef<Point> elements, Values values) {
                   for (auto [k, point] : llvm::enumerate(elements))
                     forEachState(k % copies, [&](Accumulator &a, auto state) {
                       llvm::copy(a.add(state(values), point),
                                  state(values).begin());
                     });
                   return values;
                 });
  };

  // A long sum is added up in blocks, to bound its rounding error.
  constexpr int64_t kStepsPerBlock = 128;
  int64_t block =
      kStepsPerBlock * layout.width * layout.unroll * layout.threads;
  IndexExpr length = e.algebra.countPoints(getSwept(pass));
  Values values;
  if (length.getInterval().high <= 2 * block ||
      llvm::none_of(accumulators, std::mem_fn(&Accumulator::rounds))) {
    values = accumulate(e.algebra.getConstant(0), length);
  } else {
    values = e.loop(
        ceilDiv(length, block), identities, [&](IndexExpr i, Values sums) {
          Values part = accumulate(i * block, min(length - i * block, block));
          for (size_t copy = 0; copy < copies; ++copy)
            forEachState(copy, [&](Accumulator &a, auto state) {
              llvm::copy(a.merge(state(sums), state(part)),
                         state(sums).begin());
            });
          return sums;
        });
  }

  for (auto [row, point] : llvm::enumerate(points)) {
    DenseMap<Accumulator *, Values> totals;
    for (int64_t slot : llvm::seq(slots))
      forEachState(slot * points.size() + row, [&](Accumulator &a, auto state) {
        totals[&a] =
            slot ? a.merge(totals[&a], state(values)) : Values(state(values));
      });
    for (Accumulator &accumulator : accumulators) {
      Values total = totals[&accumulator];
      if (!byColumns)
        total = accumulator.mergeLanes(total);
      if (threadMerger)
        total = threadMerger->merge(accumulator, total, threadStride,
                                    layout.threads);
      evaluator.define(accumulator.getNode(), point, accumulator.finish(total));
    }
  }
}

void RowScheduler::runRows(ArrayRef<Point> points) {
  for (const RowPass &pass : passes) {
    for (const Point &point : points)
      evaluator.hoist(pass.getRoots(), pass.ranges, point);
    if (!pass.reductions.empty()) {
      reduce(pass, points);
      continue;
    }
    if (writesAcrossLanes(pass)) {
      storeTurned(pass, points);
      continue;
    }
    visit(pass, points, e.algebra.getConstant(0),
          e.algebra.countPoints(getSwept(pass)), {},
          [&](ArrayRef<Point> elements, const Values &) {
            evaluator.store(pass.stores, elements);
            return Values();
          });
  }
  evaluator.store(rowStores, points, isFirstThread());
}

Conditions RowScheduler::isFirstThread() const {
  return layout.thread ? Conditions{-layout.thread} : Conditions();
}

//===----------------------------------------------------------------------===//
// Sharing out the rows
//===----------------------------------------------------------------------===//

void RowScheduler::forEachStrip(int64_t vectors, IndexExpr work, RowBody body) {
  ArrayRef<IndexExpr> outer = ArrayRef(rows).drop_back();
  IndexExpr strips = ceilDiv(getExtent(rows.back()), vectors * width);
  auto runStrip = [&](IndexExpr task) {
    Point corner = Point().with(outer, task / strips);
    SmallVector<Point> points;
    for (int64_t k : llvm::seq(vectors))
      points.push_back(
          corner.with(rows.back(), (task % strips * vectors + k) * width +
                                       e.getLane(width)));
    body(points);
  };
  e.forEachTask(e.algebra.countPoints(outer) * strips, work * (vectors * width),
                runStrip);
}

void RowScheduler::shareRows(IndexExpr thread, int64_t threads) {
  threadStride = byColumns ? threads / layout.threads : 1;
  layout.thread = thread / threadStride % layout.threads;
  threadMerger.emplace(e, thread, threads);
}

SmallVector<Point> RowScheduler::launchRows(int64_t threads, int64_t turns) {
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
      ceilDiv(e.algebra.countPoints(rows), rowsPerUnit * unitsPerBlock * turns),
      threads);
  shareRows(thread, threads);
  blockRows = {rows,
               block * (unitsPerBlock * turns),
               byColumns ? thread % unitsPerBlock : thread / sharing,
               unitsPerBlock,
               thread,
               threads};
  return llvm::map_to_vector(llvm::seq(turns), [&](int64_t turn) {
    IndexExpr unit = blockRows.first + turn * unitsPerBlock + blockRows.own;
    return Point().with(rows, unit * rowsPerUnit + e.getLane(rowsPerUnit));
  });
}

void RowScheduler::scheduleOnCpu() {
  IndexExpr work = e.algebra.getConstant(0), longest = work;
  int64_t states = 1;
  for (const RowPass &pass : passes) {
    work = work + e.algebra.countPoints(pass.ranges);
    longest = max(longest, e.algebra.countPoints(getSwept(pass)));
    states = std::max(states, std::ssize(pass.reductions));
  }
  int64_t registers = std::max<int64_t>(
      llvm::bit_floor<uint64_t>(e.target.vectorRegisters / 2 / states), 1);

  if (byColumns) {
    IndexExpr columns = getExtent(rows.back());
    width = fitPowerOfTwo(columns, 2, getCpuLanes(e.target));
    int64_t vectors = fitPowerOfTwo(ceilDiv(columns, width), 1,
                                    passes.size() == 1 ? registers : 2);
    // The processor follows a few rows as streams, and best in short steps.
    constexpr int64_t kMostStreams = 32;
    if (longest.getInterval().high <= kMostStreams)
      vectors = std::min<int64_t>(vectors, 4);
    // Few columns have too few sums of their own to hide the latency of adding.
    if (estimate(columns) <= double(2 * width))
      slots = layout.unroll = fitPowerOfTwo(
          longest / 16, 1, std::min<int64_t>(registers, 4) / vectors);
    return forEachStrip(vectors, work,
                        [&](ArrayRef<Point> points) { runRowsOnCpu(points); });
  }

  orderRowsByLoads();
  width = layout.width = fitPowerOfTwo(longest, 2, getCpuLanes(e.target));
  slots = layout.unroll =
      fitPowerOfTwo(longest / (4 * width), 1, std::min<int64_t>(registers, 4));
  findValuesToKeep();
  if (passes.size() > 2 && !rows.empty() && passes[1].ranges.size() == 1 &&
      width > 1)
    idle = &passes[1];
  int64_t bytes = 0;
  for (const Node *node : keptIn.keys())
    bytes += kernel::getByteSize(node->type);
  int64_t capacity =
      std::min(e.target.scratchBytes / std::max<int64_t>(bytes, 1) - 256,
               longest.getInterval().high);
  e.forEachTask(e.algebra.countPoints(rows), work, [&](IndexExpr task) {
    auto run = [&] { runRowsOnCpu(Point().with(rows, task)); };
    if (keptIn.empty())
      return run();
    auto runKeeping = [&] {
      for (auto &[node, buffer] : keptIn)
        buffer = e.allocate(node->type, capacity + width);
      keeping = true;
      run();
      keeping = false;
    };
    e.branch(capacity - longest, runKeeping, run);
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
    return units.getConstant() && estimate(units) * double(perUnit) <
                                      double(e.target.processors * 2 * kBlock);
  };
  int64_t sharing = fitPowerOfTwo(ceilDiv(steps, inFlight), 1,
                                  std::min(most, byColumns ? 8 : kWidestRow));
  // Neighbours must write together, but the cache gathers the reads of short
  // rows.
  bool onlyReads = llvm::all_of(
      passes, [](const RowPass &pass) { return pass.stores.empty(); });
  if (!byColumns &&
      !(onlyReads && steps.getInterval().high <= kShortRow / width))
    sharing =
        std::max(sharing, fitPowerOfTwo(steps, 1, std::min<int64_t>(most, 8)));
  while (isIdle(sharing) &&
         (double(sharing) < estimate(steps) || !steps.getConstant()) &&
         sharing < std::min(most, byColumns ? kBlock / 4 : kWidestRow))
    sharing *= 2;
  return sharing;
}

void RowScheduler::scheduleOnGpu() {
  constexpr int64_t kMostInRegisters = 64, kCluster = 8, kMostTurns = 8;
  const Target &target = e.target;
  auto most = int64_t(llvm::bit_floor<uint64_t>(
      std::min(target.maxThreads, target.scratchBytes / 32)));
  IndexExpr longest = e.algebra.getConstant(1);
  for (const RowPass &pass : passes)
    if (IndexExpr n = e.algebra.countPoints(pass.ranges);
        estimate(n) > estimate(longest))
      longest = n;
  width = countGpuLanes();
  layout.width = byColumns ? 1 : width;
  // The rows, or by columns the vectors of rows; and the steps in each.
  IndexExpr units = e.algebra.countPoints(rows) / (byColumns ? width : 1);
  IndexExpr steps = ceilDiv(longest, layout.width);

  int64_t inFlight = std::max<int64_t>(16 / width, 4);
  int64_t sharing = countSharers(steps, units, byColumns ? 4 : inFlight, most);
  int64_t threads = std::max(
      {sharing, target.subgroupSize,
       fitPowerOfTwo(units * sharing, 1,
                     std::min(most, byColumns ? kBlock : kBlock / 2))});

  // The blocks of a cluster can hold a row that is too long for one.
  int64_t room = kMostInRegisters / std::max<int64_t>(width, 4);
  int64_t needed = ceilDiv(steps, room).getInterval().high;
  if (target.warpgroups && !byColumns && passes.size() > 1 &&
      needed > sharing && sharing == threads && needed <= kCluster * threads) {
    sharing = int64_t(llvm::bit_ceil<uint64_t>(needed));
    threads = std::max(sharing / kCluster, std::min(kBlock, threads));
  }
  layout.threads = sharing;

  // A thread with little to do in a row takes several, if there are plenty.
  int64_t each = ceilDiv(steps, sharing).getInterval().high, turns = 1;
  while (!byColumns && turns < kMostTurns && each <= 8 / (turns * width) &&
         (units * sharing).getInterval().high >=
             turns * 32 * kBlock * target.processors)
    turns *= 2;
  SmallVector<Point> points = launchRows(threads, turns);
  each = ceilDiv(steps, layout.threads).getInterval().high;
  layout.unroll =
      each <= room ? each : std::max<int64_t>(inFlight, byColumns ? 8 : 4);
  runRows(points);
}

void scheduleReduction(Evaluator &evaluator, bool byColumns) {
  RowScheduler scheduler(evaluator, byColumns);
  evaluator.emitter.target.isGpu() ? scheduler.scheduleOnGpu()
                                   : scheduler.scheduleOnCpu();
}

} // namespace frit
