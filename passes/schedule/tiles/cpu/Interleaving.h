// Vectors over a run whose neighbouring elements are computed in unlike ways.
//
// An upsampled or interleaved run repeats a pattern every few elements, as in
// y[2q] = a[q] and y[2q + 1] = b[q]. Vectors along y would gather their lanes.
// So each phase of the pattern is computed with lanes along q, and the phases'
// vectors are then zipped into those of the run.

#ifndef FRIT_PASSES_SCHEDULE_TILES_CPU_INTERLEAVING_H
#define FRIT_PASSES_SCHEDULE_TILES_CPU_INTERLEAVING_H

#include "passes/schedule/tiles/Tile.h"

namespace frit {

class Interleaving {
public:
  /// The run is the last of the formula's rows. If that has at most `longest`
  /// elements, and all stores run on from it, the run includes the row before.
  Interleaving(const Formula &formula, int64_t longest);

  TileSide run;
  /// The rows before the run's.
  Ranges outer;
  /// The length of the pattern; 1 if there is none, or none up to `longest`.
  int64_t phases = 1;

  IndexExpr countPeriods() const { return ceilDiv(run.countAll(), phases); }
  /// Whether `address` advances by one element all along the run.
  bool runsOn(IndexExpr address) const;

  /// A point for each phase. The lanes of `period` count periods.
  llvm::SmallVector<Point> placePhases(const Point &row,
                                       IndexExpr period) const;
  /// The same elements, with lanes along the run.
  llvm::SmallVector<Point> placeVectors(Emitter &emitter, const Point &row,
                                        IndexExpr period) const;
  /// Takes values at the phases' points to those at the vectors'.
  static Values zip(Emitter &emitter, Values byPhase, int64_t width);
};

} // namespace frit

#endif // FRIT_PASSES_SCHEDULE_TILES_CPU_INTERLEAVING_H
