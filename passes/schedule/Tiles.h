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
  /// Visits the offsets that exist. Only the last vector may need a mask.
  void forEachVector(Emitter &emitter, int64_t width,
                     llvm::function_ref<void(IndexExpr)> body) const;
  /// `count` positions from `offset` on, which may lie beyond this tile.
  TileSide getPart(IndexExpr offset, int64_t count) const {
    return {ranges, first + offset, count, multiple};
  }

private:
  Shape getShape() const;
};

/// A thread's part of a tile: for each row, a vector at each column. Its values
/// are listed row by row.
struct Patch {
  llvm::SmallVector<IndexExpr> rows, columns;

  llvm::SmallVector<Point> place(const Point &batch, const TileSide &down,
                                 const TileSide &across) const;
};

/// The least power of two from `low` to `high` that covers a typical `extent`.
int64_t fitPowerOfTwo(IndexExpr extent, int64_t low, int64_t high);
/// The multiple of `unit`, at most about `most`, that cuts `extent` most
/// evenly.
int64_t cutEvenly(IndexExpr extent, int64_t most, int64_t unit);

} // namespace frit

#endif // FRIT_PASSES_SCHEDULE_TILES_H
