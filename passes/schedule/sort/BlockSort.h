// A merge sort of one tile, by some threads of a GPU's block.
//
// Each thread sorts a few items in its registers. Then each round merges pairs
// of runs in shared memory: a thread finds by binary search where its part of
// the output starts in both runs (the merge path), and merges from there. Once
// the runs are as long as the items that are wanted, a merge keeps only its
// first half, and half of the threads rest.

#ifndef FRIT_PASSES_SCHEDULE_SORT_BLOCKSORT_H
#define FRIT_PASSES_SCHEDULE_SORT_BLOCKSORT_H

#include "passes/schedule/sort/Sort.h"

namespace frit {

struct SortTiling {
  /// The threads that share a tile, a power of two.
  int64_t threads;
  /// The items of each. An odd count spreads the threads over all banks.
  int64_t items;
  int64_t tilesPerBlock = 1;
  /// Whether neighbouring threads take different tiles.
  bool isInterleaved = false;

  int64_t getSize() const { return threads * items; }
};

/// Two sorted runs that are to be merged.
struct RunPair {
  ItemArray a, b;
  IndexExpr aLength, bLength;
};

/// How many of the `rank` least items of both runs are in the first. Each of
/// `steps` steps cuts the candidates into `ways` parts.
IndexExpr findMergePath(Emitter &e, const ItemFormat &format,
                        const RunPair &runs, IndexExpr rank, int64_t ways,
                        IndexExpr steps);

class BlockSort {
public:
  /// Launches the blocks for `tiles` tiles, of which only the `wanted` least
  /// items each are needed.
  BlockSort(Emitter &e, const ItemFormat &format, const SortTiling &tiling,
            IndexExpr tiles, int64_t wanted);

  /// This thread's tile, which may lie beyond the last, and its place among the
  /// threads of that tile.
  IndexExpr tile, thread;

  /// Gives the item at an offset into the tile.
  using Source = llvm::function_ref<Item(IndexExpr offset)>;
  /// Each function gives this thread's share of the least items of the tile.
  llvm::SmallVector<RankedItem> sort(Source source);
  /// For a tile that holds a sorted run of `aLength`, and one of `bLength`.
  llvm::SmallVector<RankedItem> merge(Source source, IndexExpr aLength,
                                      IndexExpr bLength);

private:
  llvm::SmallVector<Item> load(Source source);
  void allocate();
  Values mergeOwnItems(IndexExpr start, IndexExpr aLength, IndexExpr bLength,
                       IndexExpr rank, IndexExpr steps);
  void writeOwnItems(llvm::ArrayRef<mlir::Value> words);
  void mergeRound(IndexExpr round);
  llvm::SmallVector<RankedItem> readResults();

  Emitter &e;
  const ItemFormat &format;
  SortTiling tiling;
  int64_t wanted;
  /// The items that a thread keeps of its own.
  int64_t kept;
  IndexExpr slot;
  ItemArray shared;
};

} // namespace frit

#endif // FRIT_PASSES_SCHEDULE_SORT_BLOCKSORT_H
