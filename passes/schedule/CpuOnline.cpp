// The schedule for online reductions on a CPU.
//
// A task is a block of queries. For each block of keys it packs the shared
// factors, and then takes a few queries at a time from their scores to their
// mixes, so that the scores never leave the first-level cache.

#include "passes/analysis/SizeAnalysis.h"
#include "passes/schedule/Accesses.h"
#include "passes/schedule/CpuTiles.h"
#include "passes/schedule/OnlineRows.h"

using namespace mlir;

namespace frit {

namespace {
/// A matrix in scratch, whose rows are `pitch` apart.
struct Matrix {
  Value scratch;
  int64_t pitch;

  Access at(IndexExpr row, IndexExpr column) const {
    return {scratch, row * pitch + column};
  }
};

class CpuOnline {
public:
  CpuOnline(Evaluator &evaluator, const OnlineReduction &online)
      : evaluator(evaluator), e(evaluator.emitter), online(online),
        rows(evaluator, online), width(getCpuLanes(e.target)),
        zero(e.algebra.getConstant(0)) {}

  void schedule();

private:
  struct Score {
    TileSide depth;
    Matrix queries, results;
    CpuPanels keys;
  };
  struct Mix {
    Matrix weights, sums;
    CpuPanels values;
  };

  void chooseTiles();
  Matrix allocate(int64_t count, int64_t length);
  Patch getPatch(IndexExpr row, int64_t length);
  Values read(const Matrix &matrix, IndexExpr row, const Patch &patch);
  Values readState(IndexExpr row);
  void writeState(IndexExpr row, const Values &state);

  void startQueries();
  void packKeys();
  void computeScores(IndexExpr top);
  void absorb(IndexExpr top);
  void mix(IndexExpr top);
  void finishQueries();

  Evaluator &evaluator;
  Emitter &e;
  const OnlineReduction &online;
  OnlineRows rows;
  int64_t width;
  IndexExpr zero;
  /// The queries in a register tile.
  int64_t height = 0;
  SmallVector<Score, 1> scores;
  SmallVector<Mix, 1> mixes;
  /// Each query's state, a vector's length to a value; and its latest factor.
  Matrix states = {}, factors = {};
};
} // namespace

Matrix CpuOnline::allocate(int64_t count, int64_t length) {
  int64_t pitch = int64_t(llvm::alignTo(length, width)) + width;
  return {e.allocate(e.builder.getF32Type(), count * pitch), pitch};
}

void CpuOnline::chooseTiles() {
  IndexExpr queries = rows.queries.countAll();
  height = cutEvenly(queries, e.target.vectorRegisters >= 32 ? 8 : 6, 1);
  rows.keys.size = fitPowerOfTwo(rows.keys.countAll(), width, 8 * width);
  int64_t panel = std::min(rows.columns.cover(width), 2 * width);
  rows.columns.size = rows.columns.cover(panel);

  // The keys are packed once for each block of queries.
  double batch = estimate(e.algebra.countPoints(online.batch));
  int64_t most = 256;
  while (most > 32 && (most * 4096 > e.target.scratchBytes * 3 / 2 ||
                       batch * estimate(ceilDiv(queries, most)) * 2 <
                           double(e.target.processors)))
    most /= 2;
  rows.queries.size = cutEvenly(queries, most, height);

  Type f32 = e.builder.getF32Type();
  for (const OnlineReduction::Product &score : online.scores) {
    TileSide depth = {Ranges(ArrayRef(score.node->exprs)), zero, 0};
    depth.size = depth.cover(width);
    scores.push_back({depth, allocate(rows.queries.size, depth.size),
                      allocate(height, rows.keys.size),
                      CpuPanels(e, f32, depth.size, rows.keys.size,
                                std::min(rows.keys.size, 2 * width))});
  }
  for (size_t k = 0; k < online.mixes.size(); ++k)
    mixes.push_back(
        {allocate(height, rows.keys.size),
         allocate(rows.queries.size, rows.columns.size),
         CpuPanels(e, f32, rows.keys.size, rows.columns.size, panel)});
  states = allocate(rows.queries.size, std::ssize(online.sums) * width);
  factors = allocate(1, height);
}

/// One row, with vectors that cover `length` columns.
Patch CpuOnline::getPatch(IndexExpr row, int64_t length) {
  Patch patch = {{row}, {}};
  for (int64_t first = 0; first < length; first += width)
    patch.columns.push_back(first + e.getLane(width));
  return patch;
}

Values CpuOnline::read(const Matrix &matrix, IndexExpr row,
                       const Patch &patch) {
  return llvm::map_to_vector(patch.columns, [&](IndexExpr column) {
    return e.read(matrix.at(row, column));
  });
}

Values CpuOnline::readState(IndexExpr row) {
  Values state = rows.start(getPatch(row, width));
  for (auto [k, value] : llvm::enumerate(state))
    value = e.read(states.at(row, int64_t(k) * width +
                                      e.getLane(Emitter::getWidth(value))));
  return state;
}

void CpuOnline::writeState(IndexExpr row, const Values &state) {
  for (auto [k, value] : llvm::enumerate(state))
    e.write(value, states.at(row, int64_t(k) * width +
                                      e.getLane(Emitter::getWidth(value))));
}

void CpuOnline::startQueries() {
  for (auto [score, product] : llvm::zip_equal(scores, online.scores))
    packTile(evaluator, product.own, rows.batch, rows.queries, score.depth,
             /*transpose=*/false, score.queries.scratch,
             [&](IndexExpr row, IndexExpr k) {
               return score.queries.at(row, k).address;
             });
  e.loop(rows.queries.countValid(), [&](IndexExpr row) {
    Patch patch = getPatch(row, rows.columns.size);
    writeState(row, rows.start(patch));
    for (Mix &mix : mixes)
      for (IndexExpr column : patch.columns)
        e.write(e.zero(e.builder.getF32Type()), mix.sums.at(row, column));
  });
}

void CpuOnline::packKeys() {
  for (auto [score, product] : llvm::zip_equal(scores, online.scores))
    score.keys.pack(evaluator, product.shared, rows.batch, score.depth,
                    rows.keys,
                    isAlong(product.shared, score.depth.ranges, online.keys));
  for (auto [mix, product] : llvm::zip_equal(mixes, online.mixes))
    mix.values.pack(evaluator, product.shared, rows.batch, rows.keys,
                    rows.columns,
                    isAlong(product.shared, online.keys, online.columns));
}

void CpuOnline::computeScores(IndexExpr top) {
  for (Score &score : scores) {
    int64_t panel = score.keys.getPanelWidth();
    e.loop(ceilDiv(rows.keys.countValid(), panel), [&](IndexExpr j) {
      score.keys.multiply(
          height, j * panel, score.depth.countAll(),
          [&](int64_t i, IndexExpr k) { return score.queries.at(top + i, k); },
          [&](int64_t i, IndexExpr key, Value value) {
            e.write(value, score.results.at(zero + i, key));
          });
    });
  }
}

void CpuOnline::absorb(IndexExpr top) {
  e.loop(min(rows.queries.countValid() - top, height), [&](IndexExpr i) {
    auto inside =
        e.assume(rows.queries.countAll() - 1 - rows.queries.first - top - i);
    Patch patch = getPatch(zero, rows.keys.size);
    Values state = readState(top + i);
    // The tile in hand is this one row, which is less often cut by a mask.
    TileSide block = std::exchange(
        rows.queries, {{online.query}, rows.queries.first + top + i, 1});
    OnlineRows::Step step =
        rows.absorb(patch,
                    llvm::map_to_vector(scores,
                                        [&](Score &score) {
                                          return read(score.results, i, patch);
                                        }),
                    state);
    rows.queries = block;
    writeState(top + i, state);
    for (Value factor : step.factors)
      e.write(factor, factors.at(zero, i));
    for (auto [mix, weights] : llvm::zip_equal(mixes, step.weights))
      for (auto [key, weight] : llvm::zip_equal(patch.columns, weights))
        e.write(weight, mix.weights.at(i, key));
  });
}

void CpuOnline::mix(IndexExpr top) {
  for (auto [number, each] : llvm::enumerate(mixes)) {
    bool isWeighted = online.isWeighted(online.mixes[number].node);
    int64_t panel = each.values.getPanelWidth();
    e.loop(ceilDiv(rows.columns.countAll(), panel), [&](IndexExpr j) {
      each.values.multiply(
          height, j * panel, rows.keys.countValid(),
          [&](int64_t i, IndexExpr key) {
            return each.weights.at(zero + i, key);
          },
          [&](int64_t i, IndexExpr column, Value value) {
            Access sum = each.sums.at(top + i, column);
            Value factor = isWeighted
                               ? e.read(factors.at(zero, zero + i))
                               : e.constant(e.builder.getF32FloatAttr(1));
            e.write(e.multiplyAdd(e.read(sum), factor, value), sum);
          });
    });
  }
}

void CpuOnline::finishQueries() {
  e.loop(rows.queries.countValid(), [&](IndexExpr row) {
    auto inside =
        e.assume(rows.queries.countAll() - 1 - rows.queries.first - row);
    Patch patch = getPatch(row, rows.columns.size);
    rows.finish(patch, readState(row),
                llvm::map_to_vector(mixes, [&](Mix &mix) {
                  return read(mix.sums, row, patch);
                }));
  });
}

void CpuOnline::schedule() {
  chooseTiles();
  IndexExpr down = ceilDiv(rows.queries.countAll(), rows.queries.size);
  Shape tiles = {e.algebra.countPoints(online.batch), down};
  IndexExpr work = rows.keys.countAll() * (4 * rows.queries.size);
  e.forEachTask(e.algebra.getProduct(tiles), work, [&](IndexExpr task) {
    rows.moveToQueries(e.algebra.unflatten(task, tiles));
    startQueries();
    auto [first, count] = rows.findBlocks();
    e.loop(count, [&](IndexExpr block) {
      rows.moveTo(first + block);
      packKeys();
      e.loop(ceilDiv(rows.queries.countValid(), height), [&](IndexExpr i) {
        IndexExpr top = i * height;
        TileSide few = {{online.query}, rows.queries.first + top, height};
        e.when(rows.kept.keepSome(rows.batch, few, rows.keys), [&] {
          computeScores(top);
          absorb(top);
          mix(top);
        });
      });
    });
    finishQueries();
  });
}

void scheduleOnlineOnCpu(Evaluator &evaluator, const OnlineReduction &online) {
  CpuOnline(evaluator, online).schedule();
}

} // namespace frit
