// How a CPU transposes, packs and multiplies tiles.

#ifndef FRIT_PASSES_SCHEDULE_TILES_CPU_PACKING_H
#define FRIT_PASSES_SCHEDULE_TILES_CPU_PACKING_H

#include "passes/schedule/tiles/Tile.h"
#include "passes/schedule/tiles/cpu/Neon.h"

namespace frit {

/// Transposes a square of vectors, whose side is a power of two.
void transposeInRegisters(Emitter &emitter, Values &vectors);

/// Prefetches what `roots` load and `stores` write over a tile, which
/// may lie outside. It leaves out all that does not run along the columns, or
/// is the same in every row, and gives up on more than a few accesses.
void prefetchTile(Evaluator &evaluator, llvm::ArrayRef<const Node *> roots,
                  llvm::ArrayRef<Store> stores, const Point &point,
                  const TileSide &rows, const TileSide &columns);

/// Where scratch holds the element of a tile at two offsets.
using TileAddress = llvm::function_ref<IndexExpr(IndexExpr, IndexExpr)>;

/// How a tile is packed for a dot product: in words, along one of its sides.
/// Offsets on that side then count words.
struct WordPacking {
  const DotInstruction *dot = nullptr;
  const TileSide *depth = nullptr;
  bool isRight = false;
};

/// Writes the values of `node` over a tile to scratch, in which
/// elements are contiguous along the columns. If `transpose`, they are computed
/// with lanes along the rows and transposed in registers; the sides must then
/// hold whole vectors. `before` is told where each row, or each square, starts.
void packTile(Evaluator &evaluator, const Node *node, const Point &point,
              const TileSide &rows, const TileSide &columns, bool transpose,
              mlir::Value scratch, TileAddress address, WordPacking words = {},
              llvm::function_ref<void(IndexExpr, IndexExpr)> before = nullptr);

/// A tile of a right operand in scratch, in panels that are each as
/// wide as a register tile. With `dot` it holds words, and so must the left
/// one.
class CpuPanels {
public:
  CpuPanels(Emitter &emitter, mlir::Type type, int64_t depth, int64_t columns,
            int64_t panelWidth, const DotInstruction *dot = nullptr);

  int64_t getPanelWidth() const { return panelWidth; }
  void pack(Evaluator &evaluator, const Node *node, const Point &point,
            const TileSide &depth, const TileSide &columns, bool alongDepth);
  /// For a node that lies along the depth in short runs, of which the tile
  /// holds whole ones.
  void packRuns(Evaluator &evaluator, const Node *node, const Point &point,
                const TileSide &depth, const TileSide &columns, int64_t run);

  using LeftReader = llvm::function_ref<Access(int64_t row, IndexExpr k)>;
  using Consumer =
      llvm::function_ref<void(int64_t row, IndexExpr column, mlir::Value sums)>;
  /// Multiplies `height` rows by the first `count` of the panel at `column`.
  /// What lies beyond the tile's edges is computed from stale scratch.
  /// `meanwhile` is told the depth every `unroll` steps.
  void multiply(int64_t height, IndexExpr column, IndexExpr count,
                LeftReader left, Consumer consume, int64_t unroll = 2,
                llvm::function_ref<void(IndexExpr)> meanwhile = nullptr);

private:
  llvm::SmallVector<LeftLane> readLeftLanes(int64_t height,
                                            llvm::ArrayRef<IndexExpr> steps,
                                            LeftReader left);
  IndexExpr getAddress(IndexExpr k, IndexExpr column) const {
    return (column / panelWidth * panelDepth + k) * panelWidth +
           column % panelWidth;
  }

  Emitter &e;
  mlir::Type type;
  const DotInstruction *dot;
  /// The elements of the depth that one step multiplies.
  int64_t stepDepth;
  int64_t panelDepth, panelWidth;
  mlir::Value scratch;
};

} // namespace frit

#endif // FRIT_PASSES_SCHEDULE_TILES_CPU_PACKING_H
