// Runs a product's epilogue while the next tile is multiplied.
//
// While consumers run an epilogue, the tensor cores wait. But a product is
// mostly rounded to 16 bits first, and such a tile fits in shared memory. So
// the consumers hand it over there, and other warps do the rest. Those may
// index its elements as they like: their code is a short loop, and their loads
// and stores run along the rows.

#ifndef FRIT_PASSES_SCHEDULE_TILES_HOPPER_EPILOGUEWARPS_H
#define FRIT_PASSES_SCHEDULE_TILES_HOPPER_EPILOGUEWARPS_H

#include "passes/schedule/tiles/hopper/Warpgroups.h"

namespace frit {

class EpilogueWarps {
public:
  EpilogueWarps(Evaluator &evaluator, const Node *product, const TileSide &rows,
                const TileSide &columns);

  /// Whether the stores need the product only through one value of 16 bits.
  bool canTakeOver() const { return handed; }
  /// The simple ops that they then take for each element, and the bytes loaded.
  int64_t countOps() const;
  int64_t countLoadedBytes() const;
  /// The loads of a value for each row, or for each column.
  int64_t countBroadcastLoads() const;
  /// How many warps do that.
  int64_t countWarps() const;
  int64_t countBytes() const { return 2 * rows.size * getPitch(); }
  void allocate();

  /// For the consumers. `handOver` needs the product to have been defined.
  void loadEarly(const Point &batch, const Warpgroups &threads);
  void handOver(const Point &batch, const Warpgroups &threads);
  /// For the warps themselves: waits for the tile, and does the stores.
  void run(const Point &batch, const Warpgroups &threads);

private:
  /// The 16 bytes past each row put the rows of a fragment in different banks.
  int64_t getPitch() const { return columns.size + 8; }
  bool variesOverTile(const Node *node) const;
  llvm::SmallVector<const Node *> listLoads() const;
  int64_t chooseWidth();
  TileLayout getLayout(IndexExpr lane, int64_t width, IndexExpr strip);

  Evaluator &evaluator;
  Emitter &e;
  const TileSide &rows, &columns;
  /// The value that the consumers hand over, and what the stores need beside.
  const Node *handed;
  llvm::SmallSetVector<const Node *, 16> rest;
  mlir::Value tile;
};

} // namespace frit

#endif // FRIT_PASSES_SCHEDULE_TILES_HOPPER_EPILOGUEWARPS_H
