// A tile of a product's factor on its way through a GPU's scratch: by
// asynchronous copies where the factor is a plain aligned load, and otherwise
// through registers, by way of its prologue.

#ifndef FRIT_PASSES_SCHEDULE_STAGEDFACTOR_H
#define FRIT_PASSES_SCHEDULE_STAGEDFACTOR_H

#include "passes/schedule/GpuTiles.h"

namespace frit {

/// Values that are due in scratch before their tile is used.
using Writes = llvm::SmallVector<std::pair<mlir::Value, Access>>;
void deposit(Emitter &emitter, const Writes &writes);
/// Deposits `writes`, and waits for them and for all of the block's copies.
void receive(Emitter &emitter, const Writes &writes);

struct StagedFactor {
  Evaluator &evaluator;
  const Node *node;
  /// The tile in hand.
  const TileSide &side, &depth;
  /// Whether memory, and whether scratch, is contiguous along the depth.
  bool alongDepth, depthInnermost = false;
  mlir::Type type = {};

  /// Set by `layOut`.
  int64_t pitch = 0, stageSize = 0;
  /// Set by `shareAmong`; `width` is the lanes of each read from memory.
  IndexExpr thread = {};
  int64_t threads = 0, width = 1;
  bool async = false;
  mlir::Value scratch = {};

  /// Returns the bytes of one stage.
  int64_t layOut();
  void shareAmong(IndexExpr own, int64_t count, const Point &batch);
  /// Starts on the tile in hand. Beyond the depth it will be zero.
  void fetch(const Point &batch, IndexExpr stage, Writes &writes) const;

  IndexExpr getAddress(IndexExpr stage, IndexExpr offset, IndexExpr k) const {
    return stage * stageSize +
           (depthInnermost ? offset * pitch + k : k * pitch + offset);
  }
  /// The fragment whose corner is at these offsets.
  mlir::Value readFragment(kernel::FragmentRole role, IndexExpr stage,
                           IndexExpr offset, int64_t k) const;

private:
  llvm::SmallVector<TileShare> share() const;
  Point place(const Point &batch, const TileShare &vector) const;
};

} // namespace frit

#endif // FRIT_PASSES_SCHEDULE_STAGEDFACTOR_H
