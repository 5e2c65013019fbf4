// The schedule for scans whose steps are matrix products.
//
// A block takes a tile of rows through all the steps. Each line of the tile is
// spread over the threads' registers as a matrix unit leaves its sums, so the
// result of one product is ready to be the left factor of the next. What a step
// reads comes through scratch, during the step before it if there is room. So
// does an output that lies across the lines, to be stored in whole vectors.

#include "passes/analysis/SizeAnalysis.h"
#include "passes/schedule/Accesses.h"
#include "passes/schedule/FragmentProducts.h"
#include "passes/schedule/GpuTiles.h"
#include "passes/schedule/Schedules.h"

#include <deque>

using namespace mlir;

namespace frit {

static constexpr int64_t kSide = FragmentProducts::kSide;

namespace {
class MatrixScanScheduler {
public:
  MatrixScanScheduler(Evaluator &evaluator, const MatrixScan &scan);
  void schedule();

private:
  /// An output on its way through scratch.
  struct TurnedOutput {
    const Store *store;
    Type type;
    Value scratch = {};
  };

  void chooseLayout();
  void findTurnedOutputs();
  int64_t countElements(const TurnedOutput &output);
  void storeTurned(const TurnedOutput &output, const Values &patch,
                   IndexExpr step);
  const TileSide &getSide(IndexExpr range);
  void findInputs();
  int64_t countScratchBytes();
  SmallVector<Point> getPoints(IndexExpr range, IndexExpr step);
  Writes fetch(IndexExpr step, IndexExpr stage, bool varying);
  Values evaluate(const Node *node, IndexExpr range, IndexExpr step);
  Values multiplyInRegisters(const Values &line, const StagedFactor &right,
                             IndexExpr stage);
  void multiply(const MatrixScan::Product &product, const StagedFactor &right,
                IndexExpr step);
  void defineStates(IndexExpr step, ArrayRef<Value> states);
  Values takeStep(IndexExpr step, const Values &states);

  /// Keeps the writes of a patch to different banks.
  int64_t getTurnedPitch() const { return rows.size + 8; }
  bool varies(const StagedFactor &tile) const {
    return tile.node->dependsOn(formula.time);
  }
  bool isOnUnits(const StagedFactor &factor) const {
    return e.target.multipliesPatches(factor.node->type);
  }
  IndexExpr getStage(const StagedFactor &tile, IndexExpr step) const {
    return varies(tile) ? step % stages : zero;
  }

  Evaluator &evaluator;
  Emitter &e;
  Formula &formula;
  const MatrixScan &scan;
  IndexExpr zero, thread;
  Point batch;
  /// The tile's rows; the first of them; and each range of a line or a depth.
  TileSide rows, firstRow;
  std::deque<TileSide> sides;
  /// Each product's shared factor, and the loads that the maps of a step make.
  SmallVector<StagedFactor, 0> factors, inputs;
  /// The inputs that the step in hand has yet to read from scratch.
  llvm::SmallSetVector<const StagedFactor *, 8> unread;
  SmallVector<TurnedOutput, 1> turned;
  int64_t stages = 2;
  /// Products without matrix units pass their lines through scratch.
  int64_t linePitch = 0;
  Value lineScratch;
  std::optional<FragmentProducts> units;
};
} // namespace

//===----------------------------------------------------------------------===//
// Planning
//===----------------------------------------------------------------------===//

MatrixScanScheduler::MatrixScanScheduler(Evaluator &evaluator,
                                         const MatrixScan &scan)
    : evaluator(evaluator), e(evaluator.emitter), formula(evaluator.formula),
      scan(scan), zero(e.algebra.getConstant(0)),
      rows{scan.sharers, zero, kSide}, firstRow{scan.sharers, zero, 1} {}

const TileSide &MatrixScanScheduler::getSide(IndexExpr range) {
  for (const TileSide &side : sides)
    if (side.ranges.front() == range)
      return side;
  TileSide &side = sides.emplace_back(TileSide{{range}, zero, 0});
  side.size = side.cover(kSide);
  return side;
}

void MatrixScanScheduler::findInputs() {
  for (const Node *node : formula.getNodes()) {
    const IndexExpr *column = llvm::find_if(node->ranges, [&](IndexExpr range) {
      return formula.getLevel(range) == Formula::Level::InRow;
    });
    bool isInFactor = llvm::any_of(node->ranges, [&](IndexExpr range) {
      return formula.getLevel(range) == Formula::Level::InReduction;
    });
    if (node->kind != Node::Load || !node->dependsOn(formula.time) ||
        column == node->ranges.end() || isInFactor || !isKnownAhead(node) ||
        !(node->type.isF32() || e.target.hasMatrixUnits(node->type)))
      continue;
    bool isShared = !node->dependsOnAny(scan.sharers);
    bool along = isShared || isAlong(node, *column, scan.sharers);
    inputs.push_back({evaluator, node, isShared ? firstRow : rows,
                      getSide(*column), along, along, node->type});
  }
}

void MatrixScanScheduler::findTurnedOutputs() {
  for (const Store &store : formula.stores) {
    Type type = store.value->type;
    if (!store.isFinal && !scan.sharers.empty() &&
        isContiguous(store.address, scan.sharers.back()))
      turned.push_back({&store, e.target.hasMatrixUnits(type)
                                    ? type
                                    : e.getScratchType(type)});
  }
}

int64_t MatrixScanScheduler::countElements(const TurnedOutput &output) {
  return getSide(output.store->ranges.front()).size * getTurnedPitch();
}

int64_t MatrixScanScheduler::countScratchBytes() {
  int64_t bytes = 4 * rows.size * linePitch + 256 +
                  FragmentProducts::countScratchBytes(e.target, rows.size);
  for (StagedFactor &tile : llvm::concat<StagedFactor>(factors, inputs))
    bytes += tile.layOut() * (varies(tile) ? stages : 1) + 64;
  for (const TurnedOutput &output : turned)
    bytes += countElements(output) * kernel::getByteSize(output.type) + 64;
  return bytes;
}

void MatrixScanScheduler::chooseLayout() {
  for (const MatrixScan::Product &product : scan.products) {
    const TileSide &depth = getSide(product.getDepth());
    bool along = isAlong(product.shared, product.getDepth(), product.column);
    StagedFactor &factor = factors.emplace_back(
        StagedFactor{evaluator, product.shared, getSide(product.column), depth,
                     along, along, product.shared->type});
    if (isOnUnits(factor))
      continue;
    factor.type = e.builder.getF32Type();
    factor.depthInnermost = false;
    linePitch = std::max(linePitch, depth.size + 4);
  }
  findInputs();
  findTurnedOutputs();

  // Tall tiles share their factors best, but the device must have enough.
  int64_t tallest = fitPowerOfTwo(
      rows.countAll(), kSide, std::min<int64_t>(e.target.maxThreads / 2, 128));
  while (tallest > kSide &&
         estimate(e.algebra.countPoints(formula.rows)) / double(tallest) <
             0.75 * double(e.target.processors))
    tallest /= 2;
  auto fits = [&] { return countScratchBytes() <= e.target.scratchBytes; };
  rows.size = tallest;
  if (!fits())
    inputs.clear();
  if (!fits())
    turned.clear();
  if (!fits())
    stages = 1;
  while (!fits() && rows.size > kSide)
    rows.size /= 2;
}

//===----------------------------------------------------------------------===//
// A step
//===----------------------------------------------------------------------===//

/// This thread's patch of the lines over `range`.
SmallVector<Point> MatrixScanScheduler::getPoints(IndexExpr range,
                                                  IndexExpr step) {
  const TileSide &side = getSide(range);
  return getFragmentPatch(e, thread, side.size)
      .place(batch.with(formula.time, step), rows, side);
}

/// Starts on the tiles that change with the step, or on the others.
Writes MatrixScanScheduler::fetch(IndexExpr step, IndexExpr stage,
                                  bool varying) {
  Writes writes;
  for (const StagedFactor &tile : llvm::concat<StagedFactor>(factors, inputs))
    if (varies(tile) == varying)
      tile.fetch(batch.with(formula.time, step), stage, writes);
  if (e.target.asyncCopy)
    e.create<kernel::CommitCopiesOp>();
  return writes;
}

/// The patch of `node`. Inputs leave scratch only now, to spare registers.
Values MatrixScanScheduler::evaluate(const Node *node, IndexExpr range,
                                     IndexExpr step) {
  std::vector<const Node *> needed = Formula::collect(node);
  unread.remove_if([&](const StagedFactor *input) {
    if (!llvm::is_contained(needed, input->node))
      return false;
    IndexExpr column = input->depth.ranges.front();
    Patch patch = getFragmentPatch(e, thread, input->depth.size);
    SmallVector<Point> points = getPoints(column, step);
    const Point *point = points.begin();
    for (IndexExpr row : patch.rows)
      for (IndexExpr pair : patch.columns)
        evaluator.define(
            input->node, *point++,
            e.read(
                {input->scratch,
                 input->getAddress(getStage(*input, step),
                                   &input->side == &rows ? row : zero, pair)}));
    return true;
  });
  return llvm::map_to_vector(getPoints(range, step), [&](const Point &point) {
    return e.broadcast(evaluator.evaluate(node, point), 2);
  });
}

Values MatrixScanScheduler::multiplyInRegisters(const Values &line,
                                                const StagedFactor &right,
                                                IndexExpr stage) {
  Patch own = getFragmentPatch(e, thread, right.depth.size);
  e.barrier();
  const Value *value = line.begin();
  for (IndexExpr row : own.rows)
    for (IndexExpr k : own.columns)
      e.write(e.convert(*value++, right.type),
              {lineScratch, row * linePitch + k});
  e.barrier();

  Patch patch = getFragmentPatch(e, thread, right.side.size);
  auto addTerms = [&](IndexExpr k, Values sums) {
    Value *sum = sums.begin();
    for (IndexExpr row : patch.rows) {
      Value left = e.read({lineScratch, row * linePitch + k});
      for (IndexExpr column : patch.columns) {
        Access shared = {right.scratch, right.getAddress(stage, column, k)};
        *sum = e.multiplyAdd(left, e.read(shared), *sum);
        ++sum;
      }
    }
    return sums;
  };
  return e.loop(right.depth.countAll(),
                Values(2 * patch.columns.size(), e.zero(right.type, 2)),
                addTerms);
}

void MatrixScanScheduler::multiply(const MatrixScan::Product &product,
                                   const StagedFactor &right, IndexExpr step) {
  IndexExpr range = product.line->exprs.front(), stage = getStage(right, step);
  Type type = product.line->type;
  Values line = evaluate(product.line->operands[0], range, step);
  for (auto [pair, point] : llvm::zip_equal(line, getPoints(range, step)))
    pair = e.selectWhere(point.getBounds(range), pair,
                         e.builder.getZeroAttr(type));
  Values sums =
      isOnUnits(right)
          ? units->multiply(units->pack(line, kernel::FragmentRole::Lhs, type),
                            right, stage)
          : multiplyInRegisters(line, right, stage);
  for (auto [sum, point] :
       llvm::zip_equal(sums, getPoints(product.column, step)))
    evaluator.define(product.node, point, sum);
}

void MatrixScanScheduler::defineStates(IndexExpr step, ArrayRef<Value> states) {
  for (const Carry &carry : formula.carries)
    for (const Point &point : getPoints(carry.ranges.front(), step))
      evaluator.define(carry.state, point, states.consume_front());
}

/// The barrier that ends the step frees the scratch for the next.
void MatrixScanScheduler::storeTurned(const TurnedOutput &output,
                                      const Values &patch, IndexExpr step) {
  const Store &store = *output.store;
  const TileSide &side = getSide(store.ranges.front());
  auto at = [&](IndexExpr row, IndexExpr column) {
    return Access{output.scratch, column * getTurnedPitch() + row};
  };
  Patch own = getFragmentPatch(e, thread, side.size);
  const Value *pair = patch.begin();
  for (IndexExpr row : own.rows)
    for (IndexExpr column : own.columns)
      e.write(e.convert(*pair++, output.type), at(row, column));
  e.barrier();

  int64_t width = std::max<int64_t>(
      e.target.vectorBytes / kernel::getByteSize(output.type), 1);
  for (int64_t first = 0; first < side.size; first += 2 * width) {
    IndexExpr row = thread * width % rows.size + e.getLane(width),
              column = thread * width / rows.size + first;
    Point point =
        side.place(rows.place(batch.with(formula.time, step), row), column);
    evaluator.define(store.value, point,
                     e.convert(e.read(at(row, column)), store.value->type));
    evaluator.store(store, point);
  }
}

Values MatrixScanScheduler::takeStep(IndexExpr step, const Values &states) {
  Writes writes = fetch(step + stages - 1, (step + stages - 1) % stages, true);
  if (stages == 1)
    receive(e, std::exchange(writes, {}));
  defineStates(step, states);
  unread.insert_range(llvm::make_pointer_range(inputs));

  // The outputs go before the other products, which then have their registers.
  auto outputs = llvm::make_filter_range(
      formula.stores, [](const Store &store) { return !store.isFinal; });
  std::vector<const Node *> forOutputs = Formula::collect(
      llvm::map_to_vector(outputs, [](auto &store) { return store.value; }));
  auto multiplyAll = [&](bool isForOutputs) {
    for (auto [product, factor] : llvm::zip_equal(scan.products, factors))
      if (llvm::is_contained(forOutputs, product.node) == isForOutputs)
        multiply(product, factor, step);
  };
  multiplyAll(/*isForOutputs=*/true);
  for (const Store &store : outputs) {
    Values patch = evaluate(store.value, store.ranges.front(), step);
    const TurnedOutput *output = llvm::find_if(
        turned, [&](const TurnedOutput &each) { return each.store == &store; });
    if (output != turned.end())
      storeTurned(*output, patch, step);
    else
      evaluator.store(store, getPoints(store.ranges.front(), step));
  }
  multiplyAll(/*isForOutputs=*/false);
  Values next;
  for (const Carry &carry : formula.carries)
    next.append(evaluate(carry.next, carry.ranges.front(), step));
  receive(e, writes);
  return next;
}

void MatrixScanScheduler::schedule() {
  chooseLayout();
  int64_t threads = 2 * rows.size;
  Shape tiles = {e.algebra.countPoints(scan.batch),
                 ceilDiv(rows.countAll(), rows.size)};
  IndexExpr block;
  std::tie(block, thread) = e.launch(e.algebra.getProduct(tiles), threads);
  Index tile = e.algebra.unflatten(block, tiles);
  batch = Point().with(scan.batch, tile[0]);
  rows.first = firstRow.first = tile[1] * rows.size;
  units.emplace(e, thread, rows.size);
  if (linePitch != 0)
    lineScratch = e.allocate(e.builder.getF32Type(), rows.size * linePitch);
  for (StagedFactor &each : llvm::concat<StagedFactor>(factors, inputs)) {
    each.shareAmong(thread, threads, batch.with(formula.time, zero));
    each.scratch =
        e.allocate(each.type, each.stageSize * (varies(each) ? stages : 1));
  }
  for (TurnedOutput &output : turned)
    output.scratch = e.allocate(output.type, countElements(output));

  Writes writes = fetch(zero, zero, /*varying=*/false);
  if (stages > 1)
    writes.append(fetch(zero, zero, /*varying=*/true));
  Values states;
  for (const Carry &carry : formula.carries)
    states.append(evaluate(carry.initial, carry.ranges.front(), zero));
  receive(e, writes);
  states = e.loop(getExtent(formula.time), states,
                  [&](IndexExpr step, const Values &before) {
                    return takeStep(step, before);
                  });

  IndexExpr after = e.algebra.makeSymbol();
  defineStates(after, states);
  for (const Store &store : formula.stores)
    if (store.isFinal)
      evaluator.store(store, getPoints(store.ranges.front(), after));
}

void scheduleMatrixScan(Evaluator &evaluator, const MatrixScan &scan) {
  MatrixScanScheduler(evaluator, scan).schedule();
}

} // namespace frit
