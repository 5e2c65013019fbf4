// The schedule for matrix products on a GPU.
//
// A block takes a tile of the result and walks along the depth. While it
// multiplies one slab of each factor out of scratch, later slabs are on their
// way: by asynchronous copies where a factor is a plain aligned load, and
// otherwise through registers, by way of its prologue. The multiplying is done
// by matrix units, or by each thread on a register tile of its own.

#include "passes/analysis/SizeAnalysis.h"
#include "passes/schedule/Accesses.h"
#include "passes/schedule/Contraction.h"
#include "passes/schedule/Tiles.h"

using namespace mlir;

namespace frit {

namespace {
constexpr int64_t kFragment = kernel::FragmentType::kSide;

/// A factor on its way through scratch.
struct Operand {
  const MatrixProduct::Factor &factor;
  TileSide side;
  /// Whether scratch is contiguous along the depth.
  bool depthInnermost = false;
  /// The lanes of each read from memory.
  int64_t width = 1;
  bool async = false;
  int64_t pitch = 0, stageSize = 0;
  Value scratch = {};

  IndexExpr getAddress(IndexExpr stage, IndexExpr offset, IndexExpr k) const {
    return stage * stageSize +
           (depthInnermost ? offset * pitch + k : k * pitch + offset);
  }
};

class GpuProduct {
public:
  GpuProduct(Evaluator &evaluator, const MatrixProduct &product)
      : evaluator(evaluator), e(evaluator.emitter), product(product),
        lhs{product.lhs, {product.lhs.ranges, {}, 0}},
        rhs{product.rhs, {product.rhs.ranges, {}, 0}},
        depth{product.depth, {}, 0} {}
  virtual ~GpuProduct() = default;

  void schedule();

protected:
  /// Sets the tile's sizes, the threads, and how scratch holds the factors.
  virtual void chooseLayout() = 0;
  virtual Values startSums() = 0;
  virtual Values multiply(IndexExpr stage, Values sums) = 0;
  virtual void finish(const Values &sums) = 0;

  void chooseTile(int64_t leastRows, int64_t leastColumns, int64_t most);
  /// The scratch that one slab of both factors takes.
  int64_t layOutStage();
  /// Runs the epilogue on the sums at these offsets.
  void store(IndexExpr row, IndexExpr column, Value sums);
  int64_t countStoreLanes();

  Evaluator &evaluator;
  Emitter &e;
  const MatrixProduct &product;
  Operand lhs, rhs;
  TileSide depth;
  Type staged;
  int64_t threads = 0, stages = 2;
  /// The scratch that is set aside for the epilogue.
  int64_t reserved = 0;
  IndexExpr thread;

private:
  using Writes = SmallVector<std::pair<Value, Access>>;

  void launch();
  SmallVector<TileShare> share(const Operand &operand);
  Point place(const Operand &operand, IndexExpr slab, TileShare &vector);
  bool canCopy(const Operand &operand);
  Writes fetch(IndexExpr slab);

  Point origin;
};

/// Each subgroup holds a part of the tile, as fragments.
class MatrixUnitProduct final : public GpuProduct {
public:
  using GpuProduct::GpuProduct;

private:
  void chooseLayout() override;
  Values startSums() override;
  Values multiply(IndexExpr stage, Values sums) override;
  void finish(const Values &sums) override;
  Values readFragments(const Operand &operand, IndexExpr stage, int64_t k);
  IndexExpr getSubgroup() const { return thread / e.target.subgroupSize; }
  IndexExpr getCorner(const Operand &operand) const {
    return (&operand == &lhs ? getSubgroup() / across
                             : getSubgroup() % across) *
           getPart(operand);
  }
  int64_t getPart(const Operand &operand) const {
    return operand.side.size / (&operand == &lhs ? 2 : across);
  }

  /// The subgroups stand in two rows of this many.
  int64_t across = 2;
  /// The columns that pass through scratch at once on their way out.
  int64_t stripWidth = 0;
};

/// Each thread holds a tile of short vectors, spread over the block's.
class RegisterProduct final : public GpuProduct {
public:
  using GpuProduct::GpuProduct;

private:
  void chooseLayout() override;
  Values startSums() override;
  Values multiply(IndexExpr stage, Values sums) override;
  void finish(const Values &sums) override;
  SmallVector<IndexExpr> getVectors(const Operand &operand);

  int64_t threadColumns = 0;
};
} // namespace

//===----------------------------------------------------------------------===//
// The pipeline
//===----------------------------------------------------------------------===//

/// Picks the largest tile that leaves a block for each processor.
void GpuProduct::chooseTile(int64_t leastRows, int64_t leastColumns,
                            int64_t most) {
  IndexExpr m = e.algebra.countPoints(lhs.side.ranges);
  IndexExpr n = e.algebra.countPoints(rhs.side.ranges);
  int64_t &rows = lhs.side.size = fitPowerOfTwo(m, leastRows, most);
  int64_t &columns = rhs.side.size = fitPowerOfTwo(n, leastColumns, most);
  IndexExpr batch = e.algebra.countPoints(product.batch);
  while (estimate(batch * ceilDiv(m, rows) * ceilDiv(n, columns)) <
             double(e.target.processors) &&
         (rows > leastRows || columns > leastColumns))
    (rows > leastRows && (rows >= columns || columns == leastColumns)
         ? rows
         : columns) /= 2;
}

int64_t GpuProduct::layOutStage() {
  // Rows that are 16 bytes longer than a power of two fall in different banks.
  int64_t bytes = kernel::getByteSize(staged), padding = 16 / bytes;
  for (Operand *operand : {&lhs, &rhs}) {
    int64_t inner = operand->depthInnermost ? depth.size : operand->side.size;
    operand->pitch = inner + padding;
    operand->stageSize =
        operand->pitch * (depth.size * operand->side.size / inner);
  }
  return (lhs.stageSize + rhs.stageSize) * bytes;
}

void GpuProduct::launch() {
  // Blocks that run together take a few rows of tiles, and so share their
  // reads.
  IndexExpr down =
      ceilDiv(e.algebra.countPoints(lhs.side.ranges), lhs.side.size);
  IndexExpr across =
      ceilDiv(e.algebra.countPoints(rhs.side.ranges), rhs.side.size);
  int64_t band = 16;
  while (!down.isMultipleOf(band))
    band /= 2;
  Shape tiles = {e.algebra.countPoints(product.batch), down / band, across,
                 e.algebra.getConstant(band)};
  IndexExpr block;
  std::tie(block, thread) = e.launch(e.algebra.getProduct(tiles), threads);
  Index at = e.algebra.unflatten(block, tiles);
  origin = Point().with(product.batch, at[0]);
  lhs.side.first = (at[1] * band + at[3]) * lhs.side.size;
  rhs.side.first = at[2] * rhs.side.size;
}

/// This thread's vectors of a slab; `row` is along the operand's side, and
/// `column` along the depth.
SmallVector<TileShare> GpuProduct::share(const Operand &operand) {
  if (operand.factor.alongDepth)
    return shareTile(e, operand.side.size, depth.size, operand.width, thread,
                     threads);
  auto vectors = shareTile(e, depth.size, operand.side.size, operand.width,
                           thread, threads);
  for (TileShare &vector : vectors)
    std::swap(vector.row, vector.column);
  return vectors;
}

Point GpuProduct::place(const Operand &operand, IndexExpr slab,
                        TileShare &vector) {
  return operand.side.place(origin, vector.row)
      .with(depth.ranges, slab * depth.size + vector.column);
}

bool GpuProduct::canCopy(const Operand &operand) {
  const Node *node = operand.factor.node;
  IndexExpr slab = e.algebra.makeRange(e.algebra.makeSymbol());
  return e.target.asyncCopy && node->type == staged &&
         operand.depthInnermost == operand.factor.alongDepth &&
         node->dependsOn(depth.ranges.front()) &&
         llvm::all_of(share(operand), [&](TileShare &vector) {
           auto access =
               evaluator.getAccess(node, place(operand, slab, vector));
           return access && vector.exists.isNonNegative() &&
                  e.isWholeVector(*access);
         });
}

/// Starts on a slab. The writes that it returns are due before the slab is
/// used.
GpuProduct::Writes GpuProduct::fetch(IndexExpr slab) {
  Writes writes;
  for (Operand *operand : {&lhs, &rhs}) {
    const Node *node = operand->factor.node;
    for (TileShare &vector : share(*operand)) {
      Point point = place(*operand, slab, vector);
      IndexExpr address =
          operand->getAddress(slab % stages, vector.row, vector.column);
      if (operand->async) {
        e.copyAsync(*evaluator.getAccess(node, point), operand->scratch,
                    address);
        continue;
      }
      // Beyond the depth both factors must be zero, which masked loads are.
      Value value = e.convert(evaluator.evaluate(node, point), staged);
      if (node->kind != Node::Load || !node->dependsOn(depth.ranges.front()))
        value = e.selectWhere(point.getBounds(depth.ranges), value,
                              e.builder.getZeroAttr(staged));
      writes.push_back({value, {operand->scratch, address, {vector.exists}}});
    }
  }
  if (lhs.async || rhs.async)
    e.create<kernel::CommitCopiesOp>();
  return writes;
}

int64_t GpuProduct::countStoreLanes() {
  return countLanes({}, evaluator.formula.stores, rhs.side.ranges.back(),
                    e.target.vectorBytes);
}

void GpuProduct::store(IndexExpr row, IndexExpr column, Value sums) {
  Point point = rhs.side.place(lhs.side.place(origin, row), column);
  evaluator.define(product.node, point, e.convert(sums, product.node->type));
  evaluator.store(evaluator.formula.stores, point);
}

void GpuProduct::schedule() {
  chooseLayout();
  constexpr int64_t kSlack = 256, kMostStages = 4;
  int64_t available = e.target.scratchBytes - reserved - kSlack;
  while (2 * layOutStage() > available &&
         depth.size > (reserved ? kFragment : 1))
    depth.size /= 2;
  launch();
  for (Operand *operand : {&lhs, &rhs}) {
    const TileSide &along = operand->factor.alongDepth ? depth : operand->side;
    operand->width = std::min(along.size, countLanes(operand->factor.node, {},
                                                     along.ranges.back(),
                                                     e.target.vectorBytes));
    operand->async = canCopy(*operand);
  }
  IndexExpr slabs = ceilDiv(e.algebra.countPoints(depth.ranges), depth.size);
  bool async = lhs.async || rhs.async;
  if (lhs.async && rhs.async)
    stages = std::min({available / layOutStage(), kMostStages,
                       std::min(slabs.getInterval().high, kMostStages) + 1});
  for (Operand *operand : {&lhs, &rhs})
    operand->scratch = e.allocate(staged, stages * operand->stageSize);

  auto deposit = [&](const Writes &writes) {
    for (const auto &[value, access] : writes)
      e.write(value, access);
  };
  auto fillPipeline = [&] {
    for (int64_t slab : llvm::seq(stages - 1))
      deposit(fetch(e.algebra.getConstant(slab)));
  };
  e.branch(e.algebra.countPoints(depth.ranges) - 1, fillPipeline, [] {});
  finish(e.loop(slabs, startSums(), [&](IndexExpr slab, Values sums) {
    if (async)
      e.create<kernel::AwaitCopiesOp>(stages - 2);
    e.barrier();
    Writes writes = slabs == 1 ? Writes() : fetch(slab + (stages - 1));
    sums = multiply(slab % stages, std::move(sums));
    deposit(writes);
    return sums;
  }));
  if (async)
    e.create<kernel::AwaitCopiesOp>(0);
}

//===----------------------------------------------------------------------===//
// Matrix units
//===----------------------------------------------------------------------===//

void MatrixUnitProduct::chooseLayout() {
  constexpr int64_t kSide = 128, kRoomyScratch = 200 * 1024;
  const Target &target = e.target;
  staged = lhs.factor.node->type;
  lhs.depthInnermost = lhs.factor.alongDepth;
  rhs.depthInnermost = rhs.factor.alongDepth;
  chooseTile(2 * kFragment, 2 * kFragment, kSide);
  IndexExpr k = e.algebra.countPoints(depth.ranges);
  depth.size = fitPowerOfTwo(k, kFragment,
                             lhs.side.size + rhs.side.size > kSide ? 32 : 64);

  // A large, deep product is bound by the cache's bandwidth. A tile twice as
  // wide reads a quarter less, though its processor has no room for a second.
  IndexExpr n = e.algebra.countPoints(rhs.side.ranges);
  IndexExpr results = e.algebra.countPoints(evaluator.formula.rows);
  if (target.scratchBytes >= kRoomyScratch && lhs.side.size == kSide &&
      n.isMultipleOf(2 * kSide) && estimate(k) >= 4 * kSide &&
      estimate(results) >= double(4 * kSide * kSide * target.processors)) {
    rhs.side.size = 2 * kSide;
    depth.size = 64;
    across = 4;
  }
  threads = 2 * across * target.subgroupSize;

  stripWidth = getPart(rhs);
  auto getStripBytes = [&] {
    return 2 * across * kFragment * (stripWidth + 8) * 4;
  };
  while (stripWidth > kFragment &&
         2 * layOutStage() + getStripBytes() + 256 > target.scratchBytes)
    stripWidth /= 2;
  reserved = getStripBytes();
}

Values MatrixUnitProduct::startSums() {
  auto type = kernel::FragmentType::get(
      e.builder.getContext(), kernel::FragmentRole::Sum, product.node->type);
  return Values(getPart(lhs) * getPart(rhs) / (kFragment * kFragment),
                e.create<kernel::FragmentZeroOp>(type));
}

Values MatrixUnitProduct::readFragments(const Operand &operand, IndexExpr stage,
                                        int64_t k) {
  bool isLhs = &operand == &lhs;
  auto type = kernel::FragmentType::get(
      e.builder.getContext(),
      isLhs ? kernel::FragmentRole::Lhs : kernel::FragmentRole::Rhs, staged);
  Values fragments;
  for (int64_t offset = 0; offset < getPart(operand); offset += kFragment) {
    IndexExpr address = operand.getAddress(stage, getCorner(operand) + offset,
                                           e.algebra.getConstant(k));
    fragments.push_back(e.create<kernel::FragmentReadOp>(
        type, operand.scratch, e.index(address, e.builder.getI32Type()),
        operand.pitch, /*transposed=*/operand.depthInnermost != isLhs));
  }
  return fragments;
}

Values MatrixUnitProduct::multiply(IndexExpr stage, Values sums) {
  for (int64_t k = 0; k < depth.size; k += kFragment) {
    Values left = readFragments(lhs, stage, k),
           right = readFragments(rhs, stage, k);
    Value *sum = sums.begin();
    for (Value a : left) {
      for (Value b : right) {
        *sum = e.create<kernel::FragmentMultiplyOp>(sum->getType(), a, b, *sum);
        ++sum;
      }
    }
  }
  return sums;
}

/// A fragment's layout is the device's secret, so the sums pass through
/// scratch, a strip at a time, and come out in vectors along the columns.
void MatrixUnitProduct::finish(const Values &sums) {
  int64_t lanes = e.target.subgroupSize, pitch = stripWidth + 8;
  Value scratch =
      e.allocate(product.node->type, 2 * across * kFragment * pitch);
  IndexExpr base = getSubgroup() * (kFragment * pitch);
  int64_t width = std::min(countStoreLanes(), kFragment * stripWidth / lanes);
  int64_t perRow = stripWidth / width;
  const Value *sum = sums.begin();
  for (int64_t top = 0; top < getPart(lhs); top += kFragment) {
    for (int64_t left = 0; left < getPart(rhs); left += stripWidth) {
      e.barrier(/*subgroup=*/true);
      for (int64_t column = 0; column < stripWidth; column += kFragment)
        e.create<kernel::FragmentWriteOp>(
            *sum++, scratch, e.index(base + column, e.builder.getI32Type()),
            pitch);
      e.barrier(/*subgroup=*/true);
      e.loop(kFragment * perRow / lanes, [&](IndexExpr step) {
        IndexExpr vector = step * lanes + thread % lanes, row = vector / perRow;
        IndexExpr column = vector % perRow * width + e.getLane(width);
        store(getCorner(lhs) + top + row, getCorner(rhs) + left + column,
              e.read({scratch, base + row * pitch + column}));
      });
    }
  }
}

//===----------------------------------------------------------------------===//
// Register tiles
//===----------------------------------------------------------------------===//

void RegisterProduct::chooseLayout() {
  staged = e.getScratchType(product.node->type);
  threads =
      llvm::bit_floor<uint64_t>(std::min<int64_t>(e.target.maxThreads, 256));
  threadColumns = threads >= 128 ? 16 : 4;
  bool isWide = kernel::getByteSize(staged) > 4 || threads < 256;
  chooseTile(threads / threadColumns, threadColumns,
             threadColumns * (isWide ? 4 : 8));
  depth.size = fitPowerOfTwo(e.algebra.countPoints(depth.ranges), 4, 16);
}

/// The offsets of this thread's vectors along a side of the tile.
SmallVector<IndexExpr> RegisterProduct::getVectors(const Operand &operand) {
  bool isLhs = &operand == &lhs;
  int64_t count = isLhs ? threads / threadColumns : threadColumns;
  IndexExpr own = isLhs ? thread / threadColumns : thread % threadColumns;
  int64_t width = std::min<int64_t>(operand.side.size / count, 4);
  SmallVector<IndexExpr> vectors;
  for (int64_t first = 0; first < operand.side.size; first += count * width)
    vectors.push_back(first + own * width + e.getLane(width));
  return vectors;
}

Values RegisterProduct::startSums() {
  int64_t columns = rhs.side.size / threadColumns;
  int64_t width = std::min<int64_t>(columns, 4);
  return Values(lhs.side.size * rhs.side.size / threads / width,
                e.zero(staged, width));
}

Values RegisterProduct::multiply(IndexExpr stage, Values sums) {
  auto step = [&](IndexExpr k, Values tile) {
    auto read = [&](const Operand &operand) {
      return llvm::map_to_vector(getVectors(operand), [&](IndexExpr offset) {
        return e.read({operand.scratch, operand.getAddress(stage, offset, k)});
      });
    };
    Values right = read(rhs);
    Value *sum = tile.begin();
    for (Value left : read(lhs)) {
      for (int64_t lane : llvm::seq(Emitter::getWidth(left))) {
        for (Value b : right) {
          *sum = e.multiplyAdd(e.extract(left, lane), b, *sum);
          ++sum;
        }
      }
    }
    return tile;
  };
  return e.loop(e.algebra.getConstant(depth.size), std::move(sums), step);
}

void RegisterProduct::finish(const Values &sums) {
  const Value *sum = sums.begin();
  for (IndexExpr rows : getVectors(lhs)) {
    IndexExpr lane = e.findLane(rows);
    for (int64_t k : llvm::seq(lane ? *getExtent(lane).getConstant() : 1))
      for (IndexExpr column : getVectors(rhs))
        store(lane ? rows - lane + k : rows, column, *sum++);
  }
}

void scheduleContractionOnGpu(Evaluator &evaluator,
                              const MatrixProduct &product) {
  constexpr int64_t kLeastScratch = 32768;
  const Target &target = evaluator.emitter.target;
  Type factor = product.lhs.node->type;
  bool hasUnits = (factor.isF16() && target.matrixF16) ||
                  (factor.isBF16() && target.matrixBf16);
  if (hasUnits && product.node->type.isF32() &&
      target.scratchBytes >= kLeastScratch &&
      target.maxThreads >= 4 * target.subgroupSize)
    MatrixUnitProduct(evaluator, product).schedule();
  else
    RegisterProduct(evaluator, product).schedule();
}

} // namespace frit
