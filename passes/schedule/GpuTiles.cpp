// How a GPU's threads share a tile.

#include "passes/schedule/GpuTiles.h"

using namespace mlir;

namespace frit {

Patch getFragmentPatch(Emitter &e, IndexExpr thread, int64_t columns) {
  IndexExpr row = thread / 32 * 16 + thread % 32 / 4;
  Patch patch = {{row, row + 8}, {}};
  for (int64_t first = 0; first < columns; first += 8)
    patch.columns.push_back(first + thread % 4 * 2 + e.getLane(2));
  return patch;
}

Values toFragmentOrder(ArrayRef<Value> pairs) {
  return llvm::map_to_vector(llvm::seq(pairs.size()), [&](size_t k) {
    return pairs[k % 2 * pairs.size() / 2 + k / 2];
  });
}

Values toPatchOrder(ArrayRef<Value> pairs) {
  size_t half = pairs.size() / 2;
  return llvm::map_to_vector(llvm::seq(pairs.size()), [&](size_t k) {
    return pairs[k % half * 2 + k / half];
  });
}

SmallVector<TileShare> shareTile(Emitter &e, int64_t rows, int64_t columns,
                                 int64_t width, IndexExpr thread,
                                 int64_t threads) {
  int64_t perRow = columns / width, vectors = rows * perRow;
  SmallVector<TileShare> shares;
  for (int64_t first = 0; first < vectors; first += threads) {
    IndexExpr vector = first + thread;
    shares.push_back({vector / perRow,
                      vector % perRow * width + e.getLane(width),
                      vectors - 1 - vector});
  }
  return shares;
}

} // namespace frit
