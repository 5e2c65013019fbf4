// A merge sort of one tile, by some threads of a GPU's block.

#include "passes/schedule/sort/BlockSort.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;

namespace frit {

IndexExpr findMergePath(Emitter &e, const ItemFormat &format,
                        const RunPair &runs, IndexExpr rank, int64_t ways,
                        IndexExpr steps) {
  IndexExpr least = max(rank - runs.bLength, 0), most = min(rank, runs.aLength);
  IndexExpr extent = runs.aLength + 1;
  Type type = e.indices.getType(extent);
  // The answer is one of the `candidates` from `low` on.
  auto narrow = [&](IndexExpr, const Values &carried) {
    IndexExpr low = e.name(carried[0], extent);
    IndexExpr part = e.name(carried[1], extent) / ways + 1;
    Value next = carried[0];
    for (int64_t way : llvm::seq<int64_t>(1, ways)) {
      // Beyond the end both reads give zeros, of which neither is less.
      IndexExpr probe = low + way * part - 1;
      Conditions inside = {most - 1 - probe};
      Value isTaken = isLess(e, format.read(e, runs.a, probe, inside),
                             format.read(e, runs.b, rank - 1 - probe, inside));
      next = select(e, isTaken, e.index(probe + 1, type), next);
    }
    return Values{next, e.index(part - 1, type)};
  };
  Values start = {e.index(least, type), e.index(most - least, type)};
  return e.name(e.loop(steps, start, narrow)[0], extent);
}

BlockSort::BlockSort(Emitter &e, const ItemFormat &format,
                     const SortTiling &tiling, IndexExpr tiles, int64_t wanted)
    : e(e), format(format), tiling(tiling),
      wanted(std::min(wanted, tiling.getSize())),
      kept(std::min(wanted, tiling.items)) {
  auto [block, own] = e.launch(ceilDiv(tiles, tiling.tilesPerBlock),
                               tiling.threads * tiling.tilesPerBlock);
  slot =
      tiling.isInterleaved ? own % tiling.tilesPerBlock : own / tiling.threads;
  thread =
      tiling.isInterleaved ? own / tiling.tilesPerBlock : own % tiling.threads;
  tile = block * tiling.tilesPerBlock + slot;
}

/// Neighbouring threads take neighbouring items. The order does not matter to a
/// sort, since an item holds its position.
SmallVector<Item> BlockSort::load(Source source) {
  return llvm::map_to_vector(llvm::seq(tiling.items), [&](int64_t k) {
    return source(k * tiling.threads + thread);
  });
}

void BlockSort::allocate() {
  // An odd distance puts the tiles of neighbouring threads in different banks.
  int64_t distance = tiling.threads * kept + (tiling.isInterleaved ? 1 : 0);
  shared =
      format.allocate(e, distance * tiling.tilesPerBlock) + slot * distance;
}

/// The words of the `kept` items from `rank` on, in the merge of two runs that
/// follow each other from `start` on.
Values BlockSort::mergeOwnItems(IndexExpr start, IndexExpr aLength,
                                IndexExpr bLength, IndexExpr rank,
                                IndexExpr steps) {
  RunPair runs = {shared + start, shared + (start + aLength), aLength, bLength};
  IndexExpr fromA = findMergePath(e, format, runs, rank, /*ways=*/2, steps);

  // A cursor is an offset into the tile, and the offset at which its run ends.
  IndexExpr extent = e.algebra.getConstant(2 * tiling.getSize() + 1);
  auto readAt = [&](const Values &cursor) {
    IndexExpr offset = e.name(cursor[0], extent);
    Conditions inside = {holds(e, isBelow(e, cursor[0], cursor[1]))};
    return format.pad(e, format.read(e, shared, offset, inside), inside);
  };
  IndexExpr middle = start + aLength;
  Values cursor = {e.word(start + fromA), e.word(middle)};
  Values otherCursor = {e.word(middle + rank - fromA),
                        e.word(middle + bLength)};
  Item other = readAt(otherCursor);
  Values words;
  for (int64_t k = 0; k < kept; ++k) {
    Item head = readAt(cursor);
    Value swaps = isLess(e, other, head);
    words.append(select(e, swaps, other, head));
    other = select(e, swaps, head, other);
    Values taken = select(e, swaps, otherCursor, cursor);
    otherCursor = select(e, swaps, cursor, otherCursor);
    cursor = {
        e.apply<arith::AddIOp>(taken[0], e.word(e.algebra.getConstant(1))),
        taken[1]};
  }
  return words;
}

void BlockSort::writeOwnItems(ArrayRef<Value> words) {
  for (int64_t k : llvm::seq(kept))
    format.write(e, Item(words.slice(k * format.words, format.words)), shared,
                 thread * kept + k);
}

/// In round r, 2^r threads hold each run, until that is enough for the items
/// that are wanted.
void BlockSort::mergeRound(IndexExpr round) {
  int64_t enough = llvm::Log2_64_Ceil(llvm::divideCeil(wanted, kept));
  IndexExpr inShift = min(round, enough), outShift = min(round + 1, enough);
  IndexExpr limit = e.algebra.getConstant(tiling.threads + 1);
  auto shiftLeft = [&](IndexExpr x, IndexExpr bits) {
    return e.name(e.apply<arith::ShLIOp>(e.word(x), e.word(bits)), limit);
  };
  auto shiftRight = [&](IndexExpr x, IndexExpr bits) {
    return e.name(e.apply<arith::ShRUIOp>(e.word(x), e.word(bits)), limit);
  };
  IndexExpr pair = shiftRight(thread, outShift);
  Conditions isBusy;
  if ((int64_t(1) << enough) < tiling.threads)
    isBusy = {shiftRight(limit - 1, round + 1) - 1 - pair};

  auto mergePair = [&] {
    IndexExpr length = shiftLeft(e.algebra.getConstant(1), inShift) * kept;
    return mergeOwnItems(shiftLeft(pair, inShift + 1) * kept, length, length,
                         (thread - shiftLeft(pair, outShift)) * kept,
                         inShift + llvm::bit_width<uint64_t>(kept));
  };
  auto rest = [&] { return Values(kept * format.words, e.zero(format.word)); };
  e.barrier();
  Values words = e.choose(isBusy, mergePair, rest);
  e.barrier();
  e.when(isBusy, [&] { writeOwnItems(words); });
}

SmallVector<RankedItem> BlockSort::readResults() {
  e.barrier();
  SmallVector<RankedItem> results;
  for (int64_t first = 0; first < wanted; first += tiling.threads) {
    IndexExpr rank = first + thread;
    Conditions exists = {wanted - 1 - rank};
    results.push_back({rank, format.read(e, shared, rank, exists), exists});
  }
  return results;
}

SmallVector<RankedItem> BlockSort::sort(Source source) {
  SmallVector<Item> items = load(source);
  sortByNetwork(e, items);
  items.truncate(kept);
  if (tiling.threads == 1)
    return llvm::map_to_vector(llvm::seq(kept), [&](int64_t rank) {
      return RankedItem{e.algebra.getConstant(rank), items[rank], {}};
    });

  allocate();
  for (auto [k, item] : llvm::enumerate(items))
    format.write(e, item, shared, thread * kept + int64_t(k));
  e.loop(llvm::Log2_64(tiling.threads),
         [&](IndexExpr round) { mergeRound(round); });
  return readResults();
}

SmallVector<RankedItem> BlockSort::merge(Source source, IndexExpr aLength,
                                         IndexExpr bLength) {
  allocate();
  SmallVector<Item> items = load(source);
  for (auto [k, item] : llvm::enumerate(items))
    format.write(e, item, shared, int64_t(k) * tiling.threads + thread);
  e.barrier();
  Values words = mergeOwnItems(
      e.algebra.getConstant(0), aLength, bLength,
      min(thread * kept, aLength + bLength),
      e.algebra.getConstant(llvm::bit_width<uint64_t>(tiling.getSize())));
  e.barrier();
  writeOwnItems(words);
  return readResults();
}

} // namespace frit
