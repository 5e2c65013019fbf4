// The pipeline that brings an online reduction's factors through scratch.

#include "passes/schedule/GpuOnline.h"

#include "passes/analysis/SizeAnalysis.h"
#include "passes/schedule/Accesses.h"

using namespace mlir;

namespace frit {

GpuOnline::GpuOnline(Evaluator &evaluator, OnlineReduction &online)
    : evaluator(evaluator), e(evaluator.emitter), online(online),
      rows(evaluator, online), zero(e.algebra.getConstant(0)) {
  auto stage = [&](const Node *node, const TileSide &side,
                   const TileSide &depth) {
    bool alongDepth = isAlong(node, depth.ranges, side.ranges);
    return StagedFactor{evaluator,  node,       side,      depth,
                        alongDepth, alongDepth, node->type};
  };
  for (const OnlineReduction::Product &score : online.scores) {
    depths.push_back({Ranges(ArrayRef(score.node->exprs)), zero, 0});
    queries.push_back(stage(score.own, rows.queries, depths.back()));
    keys.push_back(stage(score.shared, rows.keys, depths.back()));
  }
  for (const OnlineReduction::Product &mix : online.mixes)
    values.push_back(stage(mix.shared, rows.columns, rows.keys));
}

int64_t GpuOnline::layOutFactors(int64_t multiple) {
  for (TileSide &depth : depths)
    depth.size = depth.cover(multiple);
  int64_t bytes = 0;
  for (StagedFactor &factor : llvm::concat<StagedFactor>(queries, keys, values))
    bytes += factor.layOut() + 64;
  return bytes;
}

int64_t GpuOnline::countSplits() {
  constexpr int64_t kFewestKeys = 512, kKeysPerSplit = 64, kMostSplits = 64;
  IndexExpr down = ceilDiv(rows.queries.countAll(), rows.queries.size);
  std::optional<int64_t> rowCount =
      e.algebra.countPoints(evaluator.formula.rows).getConstant();
  int64_t most = rows.keys.countAll().getInterval().high;
  if (!rowCount || most < kFewestKeys || !e.hasRoomForBuffer() ||
      (most == Interval::kInfinity && down != 1))
    return 1;
  int64_t blocks = *(e.algebra.countPoints(online.batch) * down).getConstant();
  if (2 * blocks > e.target.processors)
    return 1;
  return std::min({llvm::divideCeilSigned(2 * e.target.processors, blocks),
                   most / kKeysPerSplit, kMostSplits});
}

Writes GpuOnline::fetch(ArrayRef<StagedFactor> factors) {
  Writes writes;
  for (const StagedFactor &factor : factors)
    factor.fetch(rows.batch, zero, writes);
  if (e.target.asyncCopy)
    e.create<kernel::CommitCopiesOp>();
  return writes;
}

/// The carried values are each mix's sums, and then the state.
Values GpuOnline::takeKeys(IndexExpr block, Values carried) {
  Patch results = getPatch(rows.columns);
  size_t perMix = results.rows.size() * results.columns.size();
  Values state(ArrayRef(carried).drop_front(values.size() * perMix)), next;

  rows.moveTo(block);
  Writes writes = fetch(values);
  SmallVector<Values, 2> scores;
  for (auto [own, shared] : llvm::zip_equal(queries, keys))
    scores.push_back(computeScores(own, shared));
  OnlineRows::Step step = rows.absorb(getPatch(rows.keys), scores, state);
  for (auto [number, weights] : llvm::enumerate(step.weights))
    weights = passWeights(number, weights);
  receive(e, writes);

  rows.keys.first = (block + 1) * rows.keys.size;
  writes = fetch(keys);
  for (auto [number, weights] : llvm::enumerate(step.weights)) {
    Values sums(ArrayRef(carried).slice(number * perMix, perMix));
    rows.rescale(number, step.factors, sums);
    next.append(mix(number, weights, std::move(sums)));
  }
  receive(e, writes);
  next.append(state);
  return next;
}

void GpuOnline::schedule() {
  int64_t splits = countSplits();
  IndexExpr split = splits > 1 ? splitKeys(evaluator, online, splits) : zero;
  IndexExpr down = ceilDiv(rows.queries.countAll(), rows.queries.size);
  Shape tiles = {e.algebra.countPoints(online.batch), down};
  IndexExpr block;
  std::tie(block, thread) = e.launch(e.algebra.getProduct(tiles), threads);
  rows.share(thread, threads, sharers);
  rows.moveToQueries(e.algebra.unflatten(block, tiles));

  auto [first, count] = rows.findBlocks();
  if (splits > 1) {
    IndexExpr each = ceilDiv(count, splits);
    first = first + rows.batch[split] * each;
    count = min(count - rows.batch[split] * each, each);
  }
  rows.keys.first = first * rows.keys.size;
  for (StagedFactor &factor :
       llvm::concat<StagedFactor>(queries, keys, values)) {
    factor.shareAmong(thread, threads, rows.batch);
    factor.scratch = e.allocate(factor.type, factor.stageSize);
  }
  deposit(e, fetch(queries));
  receive(e, fetch(keys));

  Patch results = getPatch(rows.columns);
  size_t perMix = results.rows.size() * results.columns.size();
  Values carried(
      values.size() * perMix,
      e.zero(e.builder.getF32Type(), e.countLanes(results.columns[0])));
  carried.append(rows.start(getPatch(rows.keys)));
  carried = e.loop(count, carried, [&](IndexExpr step, Values before) {
    return takeKeys(first + step, std::move(before));
  });

  SmallVector<Values, 2> mixes;
  for (size_t number = 0; number < values.size(); ++number)
    mixes.emplace_back(ArrayRef(carried).slice(number * perMix, perMix));
  rows.finish(results,
              Values(ArrayRef(carried).drop_front(values.size() * perMix)),
              mixes);
}

void scheduleOnlineOnGpu(Evaluator &evaluator, OnlineReduction online) {
  std::unique_ptr<GpuOnline> schedule = makeMatrixUnitOnline(evaluator, online);
  if (!schedule || !schedule->chooseLayout()) {
    schedule = makeRegisterOnline(evaluator, online);
    schedule->chooseLayout();
  }
  schedule->schedule();
}

} // namespace frit
