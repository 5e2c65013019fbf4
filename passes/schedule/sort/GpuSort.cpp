// Sorts rows on a GPU.
//
// A row that fits in a tile takes one launch. A longer one is cut into tiles,
// which are sorted first. If few items are wanted, each tile keeps only that
// many, and the survivors are sorted in tiles again until one tile holds them.
// Otherwise each further launch merges pairs of runs, a tile of output a block.

#include "passes/analysis/SizeAnalysis.h"
#include "passes/schedule/sort/BlockSort.h"
#include "passes/schedule/tiles/Tile.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;

namespace frit {

namespace {
class GpuSort {
public:
  GpuSort(LaunchSequence &sequence, const SortProblem &problem)
      : sequence(sequence), target(sequence.target), problem(problem),
        format(problem.format), rows(problem.rows), length(problem.length),
        wanted(std::min(problem.count.getInterval().high, kMaxNarrow)) {}

  void schedule();

private:
  SortTiling planLargestTile(int64_t mostThreads) const;
  SortTiling planTile(IndexExpr size) const;
  SmallVector<RankedItem> sortTile(const Launch &launch, BlockSort &block,
                                   IndexExpr row, IndexExpr first);
  void finish(const Launch &launch, IndexExpr row, IndexExpr first,
              SmallVector<RankedItem> items);
  void keep(Emitter &e, ArrayRef<RankedItem> items, const ItemArray &array,
            IndexExpr room);
  void sortWholeRows(const SortTiling &tiling);
  void selectInLevels(const SortTiling &tiling);
  void mergeInPasses(const SortTiling &tiling);
  SmallVector<RankedItem> mergeTile(Emitter &e, BlockSort &block,
                                    const RunPair &runs, IndexExpr rank,
                                    int64_t size, IndexExpr pass);

  LaunchSequence &sequence;
  const Target &target;
  const SortProblem &problem;
  const ItemFormat &format;
  IndexExpr rows, length;
  /// A bound on the items that are wanted of a row.
  int64_t wanted;
};
} // namespace

/// The threads of an ordinary block, and of one that holds a whole long row.
constexpr int64_t kBlock = 256, kLargeBlock = 512;
/// The bytes of a thread's items: 34 registers.
constexpr int64_t kThreadBytes = 136;
constexpr int64_t kMostItems = 17;

//===----------------------------------------------------------------------===//
// Tiles
//===----------------------------------------------------------------------===//

SortTiling GpuSort::planLargestTile(int64_t mostThreads) const {
  // The padding of tiles and the ends of a merge take a little shared memory.
  constexpr int64_t kSpareItems = 64;
  int64_t room = target.scratchBytes / format.getBytes() - kSpareItems;
  int64_t items = std::min(kThreadBytes / format.getBytes(), kMostItems) | 1;
  return {int64_t(llvm::bit_floor<uint64_t>(
              std::min({mostThreads, target.maxThreads, room / items}))),
          items};
}

/// The tile for rows that typically have `size` items, or else the largest.
SortTiling GpuSort::planTile(IndexExpr size) const {
  SortTiling largest = planLargestTile(kLargeBlock);
  auto typical = int64_t(
      std::clamp(std::ceil(estimate(size)), 1.0, double(largest.getSize())));
  // Where the rows cannot fill the device, short work for each thread is best.
  constexpr int64_t kFewItems = 5;
  bool fillsDevice = estimate(rows) * double(typical) >=
                     double(target.processors * kBlock * largest.items / 2);
  SortTiling tiling = {1, typical};
  // A lone row always has two threads. LLVM would make one wide load of a
  // single thread's elements, which could reach past the end of the buffer.
  if (typical > largest.items || rows == 1) {
    int64_t each = fillsDevice ? largest.items : kFewItems;
    tiling.threads =
        std::clamp<int64_t>(llvm::PowerOf2Ceil(llvm::divideCeil(typical, each)),
                            2, largest.threads);
    tiling.items = llvm::divideCeilSigned(typical, tiling.threads) | 1;
  }
  // This many floats fill a sector of the cache.
  constexpr int64_t kSector = 8;
  int64_t threads = fillsDevice ? kBlock : kBlock / 4;
  if (problem.liesAcrossRows)
    threads = std::max(threads, kSector * tiling.threads);
  tiling.tilesPerBlock = fitPowerOfTwo(
      rows, 1, std::min(threads, largest.threads) / tiling.threads);
  constexpr int64_t kMostInterleaved = 64;
  tiling.isInterleaved = problem.liesAcrossRows && tiling.threads > 1 &&
                         tiling.tilesPerBlock <= kMostInterleaved;
  return tiling;
}

/// Sorts the tile of `row` that starts at the position `first`.
SmallVector<RankedItem> GpuSort::sortTile(const Launch &launch,
                                          BlockSort &block, IndexExpr row,
                                          IndexExpr first) {
  return block.sort([&](IndexExpr offset) {
    IndexExpr position = first + offset;
    Item item =
        format.pack(launch.e, problem.getKey(launch, row, position), position);
    return format.pad(launch.e, item, {length - 1 - position});
  });
}

/// Stores the items of a tile whose ranks in the row start at `first`.
void GpuSort::finish(const Launch &launch, IndexExpr row, IndexExpr first,
                     SmallVector<RankedItem> items) {
  for (auto &[rank, item, exists] : items) {
    rank = first + rank;
    exists.append({problem.count - 1 - rank, rows - 1 - row});
  }
  problem.store(launch, row, items);
}

/// Writes the items of a tile to `array`, as far as there is `room`.
void GpuSort::keep(Emitter &e, ArrayRef<RankedItem> items,
                   const ItemArray &array, IndexExpr room) {
  for (auto [rank, item, exists] : items) {
    exists.push_back(room - 1 - rank);
    format.write(e, item, array, rank, exists);
  }
}

void GpuSort::sortWholeRows(const SortTiling &tiling) {
  sequence.launch("merge sort of rows", [&](const Launch &launch) {
    // An empty row has no element for `store` to read.
    BlockSort block(launch.e, format, tiling, rows * min(problem.count, 1),
                    std::min(wanted, length.getInterval().high));
    IndexExpr zero = sequence.algebra.getConstant(0);
    finish(launch, block.tile, zero, sortTile(launch, block, block.tile, zero));
  });
}

//===----------------------------------------------------------------------===//
// Few items of long rows
//===----------------------------------------------------------------------===//

void GpuSort::selectInLevels(const SortTiling &tiling) {
  IndexExpr tiles = max(ceilDiv(length, tiling.getSize()), 1);
  // A later tile takes the survivors of `fan` earlier ones.
  SortTiling later = planLargestTile(kLargeBlock);
  if (tiles.getInterval().high <= later.getSize() / wanted / 2)
    later = planTile(int64_t(llvm::PowerOf2Ceil(tiles.getInterval().high)) *
                     sequence.algebra.getConstant(wanted));
  later.tilesPerBlock = 1;
  later.isInterleaved = false;
  auto fan = int64_t(llvm::bit_floor<uint64_t>(later.getSize() / wanted));
  IndexExpr half = rows * tiles * wanted;
  WorkspaceId survivors =
      sequence.reserve(format.word, 2 * half * format.words);
  auto getRow = [&](const Launch &launch, IndexExpr level, IndexExpr row) {
    return ItemArray{launch[survivors], level % 2 * half + row * tiles * wanted,
                     2 * half};
  };
  IndexExpr room = sequence.algebra.getConstant(wanted);

  sequence.launch("top-k of tiles", [&](const Launch &launch) {
    BlockSort block(launch.e, format, tiling, rows * tiles, wanted);
    IndexExpr row = block.tile / tiles, tile = block.tile % tiles;
    keep(launch.e, sortTile(launch, block, row, tile * tiling.getSize()),
         getRow(launch, launch.number, row) + tile * wanted, room);
  });

  IndexExpr groups = ceilDiv(tiles, fan);
  IndexExpr levels = countLevels(groups, fan) + 1;
  sequence.repeat("top-k of survivors", levels, [&](const Launch &launch) {
    Emitter &e = launch.e;
    BlockSort block(e, format, later, rows * groups, wanted);
    IndexExpr row = block.tile / groups, group = block.tile % groups;
    IndexExpr all = countAtLevel(e, tiles, fan, launch.number);
    IndexExpr left = all - group * fan;
    e.when({left - 1}, [&] {
      ItemArray from =
          getRow(launch, launch.number, row) + group * fan * wanted;
      SmallVector<RankedItem> items = block.sort([&](IndexExpr offset) {
        Conditions exists = {min(left, fan) * wanted - 1 - offset};
        return format.pad(e, format.read(e, from, offset, exists), exists);
      });
      ItemArray to = getRow(launch, launch.number + 1, row) + group * wanted;
      e.branch(
          all - 1 - fan, [&] { keep(e, items, to, room); },
          [&] { finish(launch, row, e.algebra.getConstant(0), items); });
    });
  });
}

//===----------------------------------------------------------------------===//
// Many items of long rows
//===----------------------------------------------------------------------===//

/// The `size` items from `rank` on, in the merge of runs of up to 2^pass tiles.
SmallVector<RankedItem> GpuSort::mergeTile(Emitter &e, BlockSort &block,
                                           const RunPair &runs, IndexExpr rank,
                                           int64_t size, IndexExpr pass) {
  // Two threads find the ends of the tile. A step waits for memory, so it makes
  // several probes at once.
  constexpr int64_t kWayBits = 3;
  IndexExpr total = runs.aLength + runs.bLength;
  Type type = e.indices.getType(length);
  Value ends = e.allocate(type, 2);
  e.when({1 - block.thread}, [&] {
    IndexExpr end = findMergePath(
        e, format, runs, min(rank + block.thread * size, total), 1 << kWayBits,
        ceilDiv(pass + llvm::bit_width<uint64_t>(size), kWayBits));
    e.write(e.index(end, type), {ends, block.thread});
  });
  e.barrier();
  auto readEnd = [&](int64_t which) {
    return e.name(e.read({ends, e.algebra.getConstant(which)}), length + 1);
  };
  IndexExpr aFirst = readEnd(0), extent = e.algebra.getConstant(size + 1);
  IndexExpr aCount = e.name(readEnd(1) - aFirst, extent);
  IndexExpr count = e.name(min(total - rank, size), extent);

  // Both runs lie in one buffer, so a thread needs one load for each item.
  IndexExpr toB = runs.b.start - runs.a.start + rank - aFirst - aCount;
  auto source = [&](IndexExpr offset) {
    Value isInA = isBelow(e, e.word(offset), e.word(aCount));
    Value skip = select(e, isInA, e.index(aFirst, type), e.index(toB, type));
    return format.read(e, runs.a, e.name(skip, 2 * (length + size)) + offset,
                       {count - 1 - offset});
  };
  return block.merge(source, aCount, count - aCount);
}

void GpuSort::mergeInPasses(const SortTiling &tiling) {
  int64_t size = tiling.getSize();
  IndexExpr tiles = max(ceilDiv(length, size), 1), half = rows * length;
  WorkspaceId runs = sequence.reserve(format.word, 2 * half * format.words);
  auto getRow = [&](const Launch &launch, IndexExpr pass, IndexExpr row) {
    return ItemArray{launch[runs], pass % 2 * half + row * length, 2 * half};
  };

  sequence.launch("merge sort of tiles", [&](const Launch &launch) {
    BlockSort block(launch.e, format, tiling, rows * tiles, size);
    IndexExpr row = block.tile / tiles, first = block.tile % tiles * size;
    keep(launch.e, sortTile(launch, block, row, first),
         getRow(launch, launch.number, row) + first, length - first);
  });

  IndexExpr passes = max(countLevels(tiles, 2), 1);
  sequence.repeat("merge of runs", passes, [&](const Launch &launch) {
    Emitter &e = launch.e;
    BlockSort block(e, format, tiling, rows * tiles, size);
    IndexExpr row = block.tile / tiles, tile = block.tile % tiles;
    IndexExpr runTiles =
        e.name(e.apply<arith::ShLIOp>(e.word(e.algebra.getConstant(1)),
                                      e.word(launch.number)),
               tiles + 1);
    IndexExpr inPair = e.name(
        e.apply<arith::AndIOp>(e.word(tile), e.word(2 * runTiles - 1)), tiles);
    IndexExpr start = (tile - inPair) * size, run = runTiles * size;
    // No item beyond the first `count` of a run is ever wanted.
    auto measure = [&](IndexExpr first) {
      return e.name(min(min(max(length - first, 0), run), problem.count),
                    length + 1);
    };
    e.when({problem.count - 1 - inPair * size}, [&] {
      ItemArray from = getRow(launch, launch.number, row) + start;
      RunPair pair = {from, from + run, measure(start), measure(start + run)};
      SmallVector<RankedItem> items =
          mergeTile(e, block, pair, inPair * size, size, launch.number);
      IndexExpr first = tile * size;
      ItemArray to = getRow(launch, launch.number + 1, row) + first;
      e.branch(
          tiles - 1 - 2 * runTiles, [&] { keep(e, items, to, length - first); },
          [&] { finish(launch, row, first, items); });
    });
  });
}

void GpuSort::schedule() {
  SortTiling whole = planTile(length), part = planLargestTile(kBlock);
  // A level that keeps more than this share of a tile gains less than a merge.
  constexpr int64_t kLeastFan = 4;
  auto inOneTile = [&] { sortWholeRows(whole); };
  sequence.choose({{{whole.getSize() - length}, inOneTile}}, [&] {
    if (wanted <= part.getSize() / kLeastFan)
      selectInLevels(part);
    else
      mergeInPasses(part);
  });
}

void sortOnGpu(LaunchSequence &sequence, const SortProblem &problem) {
  GpuSort(sequence, problem).schedule();
}

} // namespace frit
