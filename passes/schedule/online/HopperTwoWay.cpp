// The schedule for a two-way reduction by TMA and wgmma, after the backward
// pass of FlashAttention-3. In attention's gradient, what the online rule calls
// queries are the keys, and the other way round; here they are rows and steps.
//
// A task is 128 rows, whose operands (K and V) stay in shared memory and whose
// outputs (dK and dV) stay in registers. It walks the steps' tiles backwards,
// and so trails the task before it under any mask that moves with the rows.
// The weights of the output across the rows (dS, for dQ) pass through shared
// memory, and that output goes to the `OrderedSums`.
//
// The four warps of the producer's warpgroup each have a role:
//
//   0      takes the tasks, and has TMA bring the operands
//   1      computes what varies with the step alone, such as the log-sum-exp
//   2, 3   add to the ordered sums

#include "passes/schedule/online/HopperTwoWay.h"

#include "passes/analysis/SizeAnalysis.h"
#include "passes/schedule/emit/Arithmetic.h"
#include "passes/schedule/emit/WhileLoop.h"
#include "passes/schedule/online/TaskOrder.h"
#include "passes/schedule/tiles/Multiplier.h"

using namespace mlir;

namespace frit {

/// Positions in the pipelines are counted up to this, and then from 0 again.
static constexpr int64_t kPeriod = 2 * TwoWayTile::kSlots;

namespace {
class HopperTwoWay : public TwoWayTile {
public:
  using TwoWayTile::TwoWayTile;
  void schedule();

private:
  /// A round of the block, and the position of its first tile in the pipelines.
  struct Task {
    IndexExpr matrix, turn, round, position;
    KeyTiles tiles = {};
  };
  struct Step {
    IndexExpr number, tile, position;
  };
  /// What warp 0 tells the others of a task.
  enum Word : uint8_t { Ticket, FirstTile, LastTile, Tiles, Words };

  IndexExpr countTasks() const { return ordered.batch * ordered.turns; }
  Access getWord(IndexExpr round, Word word) const {
    return {words, round % kSlots * int64_t(Words) + int64_t(word)};
  }
  Access getValue(Value buffer, const Step &step, IndexExpr offset) const {
    return {buffer, step.position % kSlots * keys.size + offset};
  }
  Task startTask(IndexExpr ticket, IndexExpr round, IndexExpr position);
  using TaskBody = function_ref<void(Task &)>;
  void forEachTicket(function_ref<Value(IndexExpr round)> getTicket,
                     TaskBody body);
  void dispatch();
  void forEachTask(bool isWholeWarp, TaskBody body);
  Values forEachStep(const Task &task, Values carried,
                     function_ref<void(const Step &, Values &)> body);

  void load(const Task &task);
  Conditions isWhole();
  void computeStepValues(const Task &task);
  void add(const Task &task, IndexExpr part);

  SharedTile getTransposed(const Node *operand, const Task &task,
                           const Step &step) const;
  SmallVector<LeftOperand, 3> computeWeights(const Task &task,
                                             const Step &step);
  Values weigh(const Step &step, bool masks);
  SharedTile share(const LeftOperand &weights, const Step &step);
  Conditions moveToStep(const Task &task, const Step &step);
  Values takeStep(const Task &task, const Step &step, ArrayRef<Value> sums);
  void compute(const Task &task);

  std::optional<Warpgroups> threads;
  std::optional<TmaStores> stores;
  std::unique_ptr<Multiplier> wgmma;
  Pipeline *tasks = nullptr, *rowOperands = nullptr, *stepOperands = nullptr,
           *values = nullptr;
  /// With block masks, warp 1 also tells the consumers of each step: twice its
  /// tile, plus 1 if no mask is needed there. That spares them the masks'
  /// loads.
  Value words, stepWords, sharedWeights;
  Values valueBuffers;
};
} // namespace

//===----------------------------------------------------------------------===//
// Tasks and steps
//===----------------------------------------------------------------------===//

/// The tickets go through a few matrices in turn. A task thus starts some steps
/// after the one before it: it seldom waits, and finds the sums still in L2.
HopperTwoWay::Task HopperTwoWay::startTask(IndexExpr ticket, IndexExpr round,
                                           IndexExpr position) {
  // The steps between two such starts, if no tile is skipped. On an H200, 2
  // costs 10% at a width of 128, and 4 to 8 are within 2% of each other.
  constexpr double kLag = 6;
  auto together = int64_t(std::ceil(kLag * double(e.target.processors) /
                                    std::max(estimate(ordered.tiles), 1.0)));
  Index place = locateTask(e, ticket, {ordered.batch, ordered.turns}, together);
  Task task = {place[0], place[1], round, position};
  batch = Point().with(online.batch, task.matrix);
  queries.first = task.turn * queries.size;
  return task;
}

/// `body` must set the task's tiles.
void HopperTwoWay::forEachTicket(function_ref<Value(IndexExpr)> getTicket,
                                 TaskBody body) {
  IndexExpr period = e.algebra.getConstant(kPeriod);
  Value zero = e.zero(e.builder.getI32Type());
  doWhile(e, {zero, zero}, [&](Values &carried) -> Conditions {
    IndexExpr round = e.name(carried[0], period);
    IndexExpr position = e.name(carried[1], period);
    Value ticket = getTicket(round);
    IndexExpr exists =
        countTasks() - 1 - e.name(ticket, countTasks() + e.target.processors);
    auto run = [&] {
      Task task = startTask(e.name(ticket, countTasks()), round, position);
      body(task);
      return Values{e.word((round + 1) % period),
                    e.word((position + task.tiles.count) % period)};
    };
    carried = e.choose({exists}, run, [&] { return carried; });
    return {exists};
  });
}

void HopperTwoWay::dispatch() {
  IndexExpr lane = threads->lane;
  auto takeTicket = [&](IndexExpr round) {
    tasks->waitUntilEmpty(round);
    e.when({-lane},
           [&] { e.write(ordered.takeTicket(e), getWord(round, Ticket)); });
    e.barrier(/*warp=*/true);
    Value ticket = e.read(getWord(round, Ticket));
    // A ticket past the last task tells the other warps to end.
    IndexExpr any = e.name(ticket, countTasks() + e.target.processors);
    e.when({any - countTasks()}, [&] { tasks->fill(round, lane); });
    return ticket;
  };
  forEachTicket(takeTicket, [&](Task &task) {
    task.tiles = kept.findTiles(batch, queries, keys, lane);
    e.when({-lane}, [&] {
      e.write(e.word(task.tiles.first), getWord(task.round, FirstTile));
      e.write(e.word(task.tiles.last), getWord(task.round, LastTile));
      e.write(e.word(task.tiles.count - 1), getWord(task.round, Tiles));
    });
    tasks->fill(task.round, lane);
    e.when({-lane}, [&] { load(task); });
  });
}

void HopperTwoWay::forEachTask(bool isWholeWarp, TaskBody body) {
  auto readTicket = [&](IndexExpr round) {
    tasks->waitUntilFull(round);
    return e.read(getWord(round, Ticket));
  };
  forEachTicket(readTicket, [&](Task &task) {
    auto read = [&](Word word) {
      return e.name(e.read(getWord(task.round, word)), ordered.tiles);
    };
    task.tiles = {read(FirstTile), read(LastTile), read(Tiles) + 1};
    if (isWholeWarp)
      e.barrier(/*warp=*/true);
    tasks->release(task.round, threads->lane);
    body(task);
  });
}

Values
HopperTwoWay::forEachStep(const Task &task, Values carried,
                          function_ref<void(const Step &, Values &)> body) {
  carried.push_back(e.word(task.tiles.last + 1));
  carried =
      e.loop(task.tiles.count, carried, [&](IndexExpr number, Values own) {
        IndexExpr tile = kept.findNext(batch, queries, keys, own.pop_back_val(),
                                       task.tiles.first, /*direction=*/-1);
        keys.first = tile * keys.size;
        body({number, tile, task.position + number}, own);
        own.push_back(e.word(tile));
        return own;
      });
  carried.pop_back();
  return carried;
}

//===----------------------------------------------------------------------===//
// The producer's warpgroup
//===----------------------------------------------------------------------===//

/// The first step's operands need not wait until the last task has ended.
void HopperTwoWay::load(const Task &task) {
  auto load = [&](ArrayRef<Stage> stages, Pipeline &pipeline,
                  IndexExpr position) {
    pipeline.acquire(position, countSlotBytes(stages));
    for (const Stage &stage : stages)
      stage.load(evaluator, batch, pipeline, position, threads->block);
  };
  forEachStep(task, {}, [&](const Step &step, Values &) {
    load(k, *stepOperands, step.position);
    e.when({-step.number}, [&] { load(q, *rowOperands, task.round); });
  });
}

/// What holds if the tile needs no mask.
Conditions HopperTwoWay::isWhole() {
  Conditions whole = kept.keepAll(batch, queries, keys);
  for (const TileSide *side : {&queries, &keys})
    whole.push_back(side->countAll() - side->first - side->size);
  return whole;
}

void HopperTwoWay::computeStepValues(const Task &task) {
  forEachStep(task, {}, [&](const Step &step, Values &) {
    values->waitUntilEmpty(step.position);
    e.loop(keys.size / (2 * kWarpThreads), [&](IndexExpr i) {
      IndexExpr offset = (i * kWarpThreads + threads->lane) * 2 + e.getLane(2);
      Writes writes;
      for (auto [node, buffer] : llvm::zip_equal(stepValues, valueBuffers))
        writes.emplace_back(evaluator.evaluate(node, keys.place(batch, offset)),
                            getValue(buffer, step, offset));
      writeAll(e, writes);
    });
    if (kept.hasBlockMasks())
      e.write(e.word(2 * step.tile + 1 + holds(e, e.test(isWhole()))),
              {stepWords, step.position % kSlots, {-threads->lane}});
    values->fill(step.position, threads->lane);
  });
}

void HopperTwoWay::add(const Task &task, IndexExpr part) {
  forEachStep(task, {e.word(task.turn)}, [&](const Step &step, Values &open) {
    IndexExpr isLast = step.number + 1 - task.tiles.count;
    open[0] = ordered.add(
        e, {task.matrix, task.turn, step.tile, part, step.position, isLast},
        open[0]);
  });
}

//===----------------------------------------------------------------------===//
// The consumers
//===----------------------------------------------------------------------===//

/// An operand of a score, as the right operand of an output.
SharedTile HopperTwoWay::getTransposed(const Node *operand, const Task &task,
                                       const Step &step) const {
  auto isIt = [&](const Stage &stage) { return stage.node == operand; };
  SharedTile tile = llvm::any_of(q, isIt)
                        ? llvm::find_if(q, isIt)->at(task.round)
                        : llvm::find_if(k, isIt)->at(step.position);
  return {tile.buffer, tile.start,         columns.size,
          tile.size,   /*isKMajor=*/false, tile.pitch};
}

/// The registers of each output's weights.
Values HopperTwoWay::weigh(const Step &step, bool masks) {
  SmallVector<const Node *> terms = online.getTerms();
  if (!masks)
    for (const Node *&term : terms)
      term = kept.withoutMasks(term);
  TileLayout layout = wgmma->getLayout(k[0].at(step.position));
  SmallVector<Point> points = layout.place(batch, queries, keys);
  if (masks)
    for (const BlockMask &mask : kept.getBlockMasks())
      mask.defineOnce(evaluator, batch, queries, keys, points);
  // Going column by column keeps few of the step's values in registers.
  for (IndexExpr column : layout.columns) {
    Point point = keys.place(batch, column);
    for (auto [node, buffer] : llvm::zip_equal(stepValues, valueBuffers))
      evaluator.define(node, point, e.read(getValue(buffer, step, column)));
    for (IndexExpr row : layout.rows)
      for (const Node *term : terms)
        evaluator.evaluate(term, queries.place(point, row));
  }

  Values registers;
  for (const Node *term : terms) {
    Tile tile = {layout, {}};
    for (const Point &point : points) {
      Value value = e.broadcast(evaluator.evaluate(term, point), 2);
      if (masks)
        value = e.selectWhere(point.getBounds({online.query, online.keys[0]}),
                              value, e.builder.getF32FloatAttr(0));
      tile.values.push_back(value);
    }
    registers.append(wgmma->hold(tile, q[0].type, 0).registers);
  }
  return registers;
}

/// Writes this consumer's rows of `weights` to shared memory. Returns all rows,
/// transposed, as the left operand of this consumer's part.
SharedTile HopperTwoWay::share(const LeftOperand &weights, const Step &step) {
  constexpr int64_t kSide = 16, kRegisters = 4;
  int64_t width = getSwizzleWidth(q[0].type), pitch = queries.size * width;
  IndexExpr start = step.position % kSlots * (queries.size * keys.size);
  IndexExpr row =
      threads->thread / kWarpThreads * kSide + threads->lane % kSide;
  for (int64_t first = 0; first < keys.size; first += kSide) {
    IndexExpr column = first % width + threads->lane / kSide * (kSide / 2);
    e.create<kernel::StoreMatrixOp>(
        ArrayRef(weights.registers)
            .slice(first / kSide * kRegisters, kRegisters),
        sharedWeights,
        e.word(start + first / width * pitch +
               getSwizzledAddress(e, q[0].type, row, column)));
  }
  e.create<kernel::FenceProxyAsyncOp>();
  // The multiplier gives each consumer its own 64 rows, unless this undoes
  // that.
  if (keys.size == OrderedSums::kPartSide)
    start = start - threads->group * pitch;
  return {sharedWeights,      start, keys.size, queries.size,
          /*isKMajor=*/false, pitch};
}

/// Returns what holds if the step needs no mask.
Conditions HopperTwoWay::moveToStep(const Task &task, const Step &step) {
  if (!kept.hasBlockMasks()) {
    keys.first =
        e.name(task.tiles.last - step.number, ordered.tiles) * keys.size;
    return isWhole();
  }
  IndexExpr word =
      e.name(e.read({stepWords, step.position % kSlots}), 2 * ordered.tiles);
  keys.first = e.name(word / 2, ordered.tiles) * keys.size;
  return {word % 2 - 1};
}

SmallVector<LeftOperand, 3> HopperTwoWay::computeWeights(const Task &task,
                                                         const Step &step) {
  stepOperands->waitUntilFull(step.position);
  SmallVector<Values, 2> scores;
  for (auto [own, shared] : llvm::zip_equal(q, k))
    scores.push_back(wgmma->multiply(own.at(task.round),
                                     shared.at(step.position), /*sums=*/{}));
  values->waitUntilFull(step.position);
  Conditions whole = moveToStep(task, step);
  for (auto [score, stage, sums] : llvm::zip_equal(online.scores, k, scores)) {
    Tile done = wgmma->finish(stage.at(step.position), sums, /*pending=*/0);
    evaluator.define(score.node, done.layout.place(batch, queries, keys),
                     done.values);
  }
  Values registers = e.choose(
      whole, [&] { return weigh(step, /*masks=*/false); },
      [&] { return weigh(step, /*masks=*/true); });
  e.barrier(/*warp=*/true);
  values->release(step.position, threads->lane);

  SmallVector<LeftOperand, 3> weights;
  size_t each = registers.size() / online.outputs.size();
  for (ArrayRef<Value> rest = registers; !rest.empty();
       rest = rest.drop_front(each))
    weights.emplace_back(Values(rest.take_front(each)));
  return weights;
}

/// `sums` are those of the outputs along the rows, each column by column.
Values HopperTwoWay::takeStep(const Task &task, const Step &step,
                              ArrayRef<Value> sums) {
  SmallVector<LeftOperand, 3> weights = computeWeights(task, step);
  auto rights = llvm::map_to_vector<3>(online.outputs, [&](auto &output) {
    return getTransposed(output.shared, task, step);
  });
  LeftOperand across = weights.pop_back_val();
  SharedTile right = rights.pop_back_val();
  SmallVector<Values, 2> started;
  size_t each = sums.size() / weights.size();
  for (auto [i, own] : llvm::enumerate(weights))
    started.push_back(
        wgmma->multiply(own, rights[i], e.unpack(sums.slice(i * each, each))));

  SharedTile left = share(across, step);
  if (right.size > OrderedSums::kPartSide)
    right.start = right.start + threads->group * right.pitch;
  right.size = OrderedSums::kPartSide;
  threads->syncConsumers();
  Values part = wgmma->multiply(left, right, /*sums=*/{});

  Values next;
  for (auto [operand, own] : llvm::zip_equal(rights, started))
    next.append(wgmma->finish(operand, own, /*pending=*/1).listByColumns());
  stepOperands->release(step.position, threads->lane);
  ordered.handOver(e, *threads, wgmma->finish(right, part, /*pending=*/0),
                   step.position);
  return next;
}

void HopperTwoWay::compute(const Task &task) {
  auto outputs = ArrayRef(online.outputs).drop_back();
  TileLayout layout = TileLayout::ofFragments(e, threads->thread, columns.size);
  rowOperands->waitUntilFull(task.round);
  Values sums(outputs.size() * layout.size(), threads->getOpaqueZero());
  sums =
      e.loop(task.tiles.count, sums, [&](IndexExpr number, const Values &own) {
        return takeStep(task, {number, /*tile=*/{}, task.position + number},
                        own);
      });
  rowOperands->release(task.round, threads->lane);
  for (auto [i, output] : llvm::enumerate(outputs)) {
    auto own = ArrayRef(sums).slice(i * layout.size(), layout.size());
    evaluator.define(output.node, layout.place(batch, queries, columns),
                     Tile::fromColumns(layout, own).values);
  }
  stores->run(batch, *threads);
}

void HopperTwoWay::schedule() {
  constexpr int64_t kWarps = kWarpgroupThreads / kWarpThreads;
  threads.emplace(e, countTasks(), kConsumers);
  for (Stage &stage : q)
    stage.allocate(e, /*slots=*/1);
  for (Stage &stage : k)
    stage.allocate(e, kSlots);
  sharedWeights = e.allocate(q[0].type, kSlots * queries.size * keys.size,
                             /*swizzled=*/true);
  stores.emplace(evaluator, online.stores, queries, columns, /*slots=*/1);
  stores->allocate(kConsumers);
  ordered.allocate(e, *threads);
  for (const Node *node : stepValues)
    valueBuffers.push_back(e.allocate(node->type, kSlots * keys.size));
  words = e.allocate(e.builder.getI32Type(), kSlots * int64_t(Words));
  stepWords = e.allocate(e.builder.getI32Type(), kSlots);
  tasks =
      &threads->addPipeline(kSlots, {.readers = (kConsumers + 1) * kWarps - 1});
  rowOperands = &threads->addPipeline(/*slots=*/1);
  stepOperands = &threads->addPipeline(kSlots);
  values = &threads->addPipeline(kSlots);

  auto produce = [&](IndexExpr warp) {
    e.when({-warp}, [&] { dispatch(); });
    e.when({warp - 1, 1 - warp}, [&] {
      forEachTask(/*isWholeWarp=*/true,
                  [&](Task &task) { computeStepValues(task); });
    });
    e.when({warp - 2, -threads->lane}, [&] {
      forEachTask(/*isWholeWarp=*/false,
                  [&](Task &task) { add(task, warp % kConsumers); });
    });
  };
  auto consume = [&] {
    wgmma = makeWgmmaMultiplier(e, threads->thread);
    forEachTask(/*isWholeWarp=*/true, [&](Task &task) { compute(task); });
    stores->finish();
  };
  threads->runByWarps(produce, consume);
}

void scheduleTwoWayTasks(Evaluator &evaluator,
                         const TwoWayReduction &reduction) {
  HopperTwoWay schedule(evaluator, reduction);
  schedule.plan();
  schedule.ordered.addWorkspaces(evaluator.emitter);
  schedule.schedule();
}

} // namespace frit
