// How a GPU's threads share a tile.

#ifndef FRIT_PASSES_SCHEDULE_GPUTILES_H
#define FRIT_PASSES_SCHEDULE_GPUTILES_H

#include "passes/schedule/Tiles.h"

namespace frit {

/// What an NVIDIA matrix unit leaves with a thread, if each 32 threads have 16
/// rows: pairs of columns in two rows. The units list them column by column.
Patch getFragmentPatch(Emitter &emitter, IndexExpr thread, int64_t columns);
Values toFragmentOrder(llvm::ArrayRef<mlir::Value> pairs);
Values toPatchOrder(llvm::ArrayRef<mlir::Value> pairs);

/// The offsets, within a tile, of the vectors that one of `threads`
/// takes. Lanes and neighbouring threads lie along the columns.
struct TileShare {
  IndexExpr row, column;
  /// Not negative if the vector exists.
  IndexExpr exists;
};
llvm::SmallVector<TileShare> shareTile(Emitter &emitter, int64_t rows,
                                       int64_t columns, int64_t width,
                                       IndexExpr thread, int64_t threads);

} // namespace frit

#endif // FRIT_PASSES_SCHEDULE_GPUTILES_H
