// Runs a product's epilogue while the next tile is multiplied.

#include "passes/schedule/tiles/hopper/EpilogueWarps.h"

#include "passes/schedule/emit/Accesses.h"

using namespace mlir;

namespace frit {

/// A warp takes a strip of this many rows in a step. Their loads are in flight
/// during the step before, which lasts about as long as a load does.
static constexpr int64_t kStripRows = 4;
/// The columns of a tile are a multiple of this.
static constexpr int64_t kColumnUnit = 64;

/// The first value of 16 bits on the way from `node` to the stores, unless that
/// way forks before it.
static const Node *findRounded(const Formula &formula, const Node *node) {
  std::vector<const Node *> nodes = formula.getNodes();
  while (!node->type.isBF16() && !node->type.isF16()) {
    auto users = llvm::filter_to_vector<2>(nodes, [&](const Node *user) {
      return llvm::is_contained(user->operands, node);
    });
    if (users.size() != 1 || users[0]->kind != Node::Scalar ||
        llvm::is_contained(getValues(formula.stores), node))
      return nullptr;
    node = users[0];
  }
  return node;
}

EpilogueWarps::EpilogueWarps(Evaluator &evaluator, const Node *product,
                             const TileSide &rows, const TileSide &columns)
    : evaluator(evaluator), e(evaluator.emitter), rows(rows), columns(columns),
      handed(findRounded(evaluator.formula, product)) {
  if (!handed)
    return;
  rest.insert_range(getValues(evaluator.formula.stores));
  for (size_t next = 0; next < rest.size(); ++next)
    if (rest[next] != handed && rest[next]->kind == Node::Scalar)
      rest.insert_range(rest[next]->operands);
  rest.remove(handed);
}

bool EpilogueWarps::variesOverTile(const Node *node) const {
  return node->dependsOnAny(rows.ranges) && node->dependsOnAny(columns.ranges);
}

/// The loads of an element for each result, whose addresses need no data.
SmallVector<const Node *> EpilogueWarps::listLoads() const {
  return llvm::filter_to_vector(rest, [&](const Node *node) {
    return node->kind == Node::Load && variesOverTile(node) &&
           node->inputs.size() == !!node->mask;
  });
}

int64_t EpilogueWarps::countOps() const {
  int64_t ops = 0;
  for (const Node *node : rest)
    if (node->kind == Node::Scalar && variesOverTile(node))
      ops += getArithmeticCost(*node->name);
  return ops;
}

int64_t EpilogueWarps::countLoadedBytes() const {
  int64_t bytes = 0;
  for (const Node *node : rest)
    if (node->kind == Node::Load && variesOverTile(node))
      bytes += kernel::getByteSize(node->type);
  return bytes;
}

int64_t EpilogueWarps::countBroadcastLoads() const {
  return llvm::count_if(rest, [&](const Node *node) {
    return node->kind == Node::Load && !variesOverTile(node);
  });
}

/// Four warpgroups start with 128 registers a thread, and ptxas 13.0 refuses a
/// wgmma that needs more, whatever `setmaxnreg` grants later. So the widest
/// tiles leave only the warps that idle beside the producer.
int64_t EpilogueWarps::countWarps() const {
  constexpr int64_t kWidestOfFourWarpgroups = 192;
  return columns.size <= kWidestOfFourWarpgroups ? 4 : 3;
}

void EpilogueWarps::allocate() {
  tile = e.allocate(handed->type, rows.size * getPitch());
}

void EpilogueWarps::loadEarly(const Point &batch, const Warpgroups &threads) {
  // The sums and these loads share this many of a thread's registers.
  constexpr int64_t kRegisters = 144;
  evaluator.loadEarly(handed,
                      TileLayout::ofFragments(e, threads.thread, columns.size)
                          .place(batch, rows, columns),
                      kRegisters - columns.size / 2);
}

void EpilogueWarps::handOver(const Point &batch, const Warpgroups &threads) {
  TileLayout layout = TileLayout::ofFragments(e, threads.thread, columns.size);
  threads.syncHandover(Handover::Empty, /*wait=*/true);
  for (IndexExpr column : layout.columns) {
    for (IndexExpr row : layout.rows) {
      Point point = columns.place(rows.place(batch, row), column);
      e.write(e.broadcast(evaluator.evaluate(handed, point), 2),
              {tile, row * getPitch() + column});
    }
  }
  threads.syncHandover(Handover::Full, /*wait=*/false);
}

/// The most lanes that each store along the rows can write in one access.
int64_t EpilogueWarps::chooseWidth() {
  constexpr int64_t kVectorBytes = 16;
  IndexExpr run = columns.ranges.back();
  int64_t width = kVectorBytes / 2;
  for (const Store &store : evaluator.formula.stores) {
    if (store.address.getStride(run) != 1)
      continue;
    IndexExpr start = store.address.substitute(run, e.algebra.getConstant(0));
    int64_t bytes =
        std::min(kVectorBytes,
                 e.getAlignment(evaluator.getArgument(store.target), start));
    width = std::clamp<int64_t>(bytes / kernel::getByteSize(store.value->type),
                                1, width);
  }
  return width;
}

/// A thread's vectors in one strip.
TileLayout EpilogueWarps::getLayout(IndexExpr lane, int64_t width,
                                    IndexExpr strip) {
  int64_t across = std::min(kWarpThreads, kColumnUnit / width);
  TileLayout layout;
  for (int64_t row = 0; row < kStripRows; row += kWarpThreads / across)
    layout.rows.push_back(strip * kStripRows + row + lane / across);
  for (int64_t column = 0; column < columns.size; column += across * width)
    layout.columns.push_back(column + lane % across * width + e.getLane(width));
  return layout;
}

void EpilogueWarps::run(const Point &batch, const Warpgroups &threads) {
  int64_t width = chooseWidth(), warps = countWarps();
  IndexExpr warp = threads.thread / kWarpThreads;
  IndexExpr strips = e.algebra.getConstant(rows.size / kStripRows);
  // The last step loads the last strip again, which the cache still has.
  auto getStrip = [&](IndexExpr step) {
    return e.name(min(step * warps + warp, strips - 1), strips);
  };
  SmallVector<const Node *> loads = listLoads();
  auto load = [&](IndexExpr step) {
    Values loaded;
    TileLayout layout = getLayout(threads.lane, width, getStrip(step));
    for (const Point &point : layout.place(batch, rows, columns))
      for (const Node *node : loads)
        loaded.push_back(e.broadcast(evaluator.evaluate(node, point), width));
    return loaded;
  };
  auto takeStep = [&](IndexExpr step, const Values &loaded) {
    Values next = load(step + 1);
    TileLayout layout = getLayout(threads.lane, width, getStrip(step));
    Tile rounded = Tile::generate(layout, [&](IndexExpr row, IndexExpr column) {
      return e.read({tile, row * getPitch() + column});
    });
    SmallVector<Point> points = layout.place(batch, rows, columns);
    evaluator.define(handed, points, rounded.values);
    const Value *value = loaded.begin();
    for (const Point &point : points)
      for (const Node *node : loads)
        evaluator.define(node, point, *value++);
    evaluator.store(evaluator.formula.stores, points);
    return next;
  };

  threads.syncHandover(Handover::Empty, /*wait=*/false);
  Values first = load(e.algebra.getConstant(0));
  threads.syncHandover(Handover::Full, /*wait=*/true);
  e.loop(ceilDiv(strips - warp, warps), first, takeStep);
}

} // namespace frit
