// The operations on runs and tiles that schedules share.

#ifndef FRIT_PASSES_SCHEDULE_TILES_H
#define FRIT_PASSES_SCHEDULE_TILES_H

#include "passes/schedule/Evaluator.h"

namespace frit {

/// The lanes of a CPU's vectors.
inline int64_t getCpuLanes(const Target &target) {
  return target.vectorBytes / 4;
}

/// How `threads` threads share a run of elements: a step takes `unroll` vectors
/// of `width` lanes from each, and neighbouring threads take neighbouring
/// vectors.
struct RunLayout {
  int64_t width = 1;
  int64_t unroll = 1;
  int64_t threads = 1;
  /// Null stands for 0.
  IndexExpr thread = {};
  /// Whether the whole steps are taken from the last to the first.
  bool backwards = false;
};

using SweepBody =
    llvm::function_ref<Values(llvm::ArrayRef<IndexExpr> positions, Values)>;

/// Visits the `count` positions from `first` on: in whole steps, and then in
/// steps that may pass `end`, which is where the run's range ends. The body
/// gets a thread's positions in one step, and passes on the carried values.
Values sweep(Emitter &emitter, const RunLayout &layout, IndexExpr first,
             IndexExpr count, IndexExpr end, Values carried, SweepBody body);

/// One side of a tile: `size` row-major positions of `ranges`, from `first` on.
struct TileSide {
  Ranges ranges;
  IndexExpr first;
  int64_t size;

  /// The last range counts as if its extent were rounded up to a multiple of
  /// this, so that no vector spans two of its runs.
  int64_t multiple = 1;

  /// The positions of all tiles along this side.
  IndexExpr countAll() const;
  /// How many of this tile's positions exist.
  IndexExpr countValid() const { return min(countAll() - first, size); }
  /// The least size, a multiple of `unit`, of a tile that has all positions.
  int64_t cover(int64_t unit) const;
  Point place(Point point, IndexExpr offset) const;

private:
  Shape getShape() const;
};

/// Turns a square of vectors, whose side is a power of two.
void transposeInRegisters(Emitter &emitter, Values &vectors);

/// Where scratch holds the element of a tile at two offsets.
using TileAddress = llvm::function_ref<IndexExpr(IndexExpr, IndexExpr)>;

/// On a CPU: writes the values of `node` over a tile to scratch, in which
/// elements are contiguous along the columns. If `transpose`, they are computed
/// with lanes along the rows and turned in registers; the sides must then hold
/// whole vectors, and `atSquare` is told the corner of each square first.
void packTile(
    Evaluator &evaluator, const Node *node, const Point &point,
    const TileSide &rows, const TileSide &columns, bool transpose,
    mlir::Value scratch, TileAddress address,
    llvm::function_ref<void(IndexExpr, IndexExpr)> atSquare = nullptr);

/// On a CPU: a tile of a right factor in scratch, in panels that are each as
/// wide as a register tile.
class CpuPanels {
public:
  CpuPanels(Emitter &emitter, mlir::Type type, int64_t depth, int64_t columns,
            int64_t panelWidth);

  int64_t getPanelWidth() const { return panelWidth; }
  void pack(Evaluator &evaluator, const Node *node, const Point &point,
            const TileSide &depth, const TileSide &columns, bool alongDepth);

  using LeftFactor = llvm::function_ref<Access(int64_t row, IndexExpr k)>;
  using Consumer =
      llvm::function_ref<void(int64_t row, IndexExpr column, mlir::Value sums)>;
  /// Multiplies `height` rows by the first `count` of the panel at `column`.
  /// What lies beyond the tile's edges is computed from stale scratch.
  void multiply(int64_t height, IndexExpr column, IndexExpr count,
                LeftFactor left, Consumer consume);

private:
  IndexExpr getAddress(IndexExpr k, IndexExpr column) const {
    return (column / panelWidth * panelDepth + k) * panelWidth +
           column % panelWidth;
  }

  Emitter &e;
  mlir::Type type;
  int64_t panelDepth, panelWidth;
  mlir::Value scratch;
};

/// A thread's part of a tile: for each row, a vector at each column. Its values
/// are listed row by row.
struct Patch {
  llvm::SmallVector<IndexExpr> rows, columns;

  llvm::SmallVector<Point> place(const Point &batch, const TileSide &down,
                                 const TileSide &across) const;
};

/// What an NVIDIA matrix unit leaves with a thread, if each 32 threads have 16
/// rows: pairs of columns in two rows. The units list them column by column.
Patch getFragmentPatch(Emitter &emitter, IndexExpr thread, int64_t columns);
Values toFragmentOrder(llvm::ArrayRef<mlir::Value> pairs);
Values toPatchOrder(llvm::ArrayRef<mlir::Value> pairs);

/// On a GPU: the offsets, within a tile, of the vectors that one of `threads`
/// takes. Lanes and neighbouring threads lie along the columns.
struct TileShare {
  IndexExpr row, column;
  /// Not negative if the vector exists.
  IndexExpr exists;
};
llvm::SmallVector<TileShare> shareTile(Emitter &emitter, int64_t rows,
                                       int64_t columns, int64_t width,
                                       IndexExpr thread, int64_t threads);

/// The least power of two from `low` to `high` that covers a typical `extent`.
int64_t fitPowerOfTwo(IndexExpr extent, int64_t low, int64_t high);
/// The multiple of `unit`, at most about `most`, that cuts `extent` most
/// evenly.
int64_t cutEvenly(IndexExpr extent, int64_t most, int64_t unit);

} // namespace frit

#endif // FRIT_PASSES_SCHEDULE_TILES_H
