// Lets a GPU's thread read a quantised factor in wide loads.
//
// A patch is a small rectangle of the factor, which one thread evaluates as one
// vector. Its shape follows from the addresses of the formula's loads, so no
// format is known by name. It is the smallest that needs the fewest loads for
// each element:
//
//   weights                       side x depth   loads
//   i8  [N, K]                       1 x 16      one of 16 bytes
//   i8  [N, K / 2], two nibbles      1 x 32      one of 16 bytes
//   i32 [K / 8, N], eight nibbles    4 x 8       one of 16 bytes
//
// Loading is apart from evaluating, so that a schedule can load ahead.

#ifndef FRIT_PASSES_SCHEDULE_TILES_PATCH_H
#define FRIT_PASSES_SCHEDULE_TILES_PATCH_H

#include "passes/schedule/tiles/Tile.h"

namespace frit {

/// Whether the elements of `factor` come from integers or 8-bit floats, and not
/// from a tensor of wider floats. A plain load must be of bytes.
bool isQuantized(const Node *factor, const Ranges &side, const Ranges &depth);

/// Whether the codes of such a factor lie closer along its depth than along its
/// side.
bool hasCodesAlongK(const Node *factor, const Ranges &side,
                    const Ranges &depth);

/// The `value` of `factor` at `point`, but zero beyond the end of the depth.
mlir::Value zeroBeyond(Emitter &emitter, const TileSide &depth,
                       const Point &point, const Node *factor,
                       mlir::Value value);

class Patch {
public:
  /// All are powers of two.
  struct Limits {
    int64_t mostAcross, leastDeep, mostDeep, mostElements;
    /// Whether neighbouring lanes are to be neighbours along the depth.
    bool isKMajor = true;
    /// The lanes that one write takes, if the patch is to be written.
    int64_t written = 1;
  };

  /// `side` and `depth` say at each moment where offsets count from.
  static Patch choose(Evaluator &evaluator, const Node *factor,
                      const TileSide &side, const TileSide &depth,
                      const Limits &limits);

  /// The positions along the side, and along the depth.
  int64_t across, deep;

  size_t countLoads() const { return pieces.size(); }
  /// The registers that the results of `load` take.
  int64_t countWords() const;
  /// Starts on the loads of the patch whose corner is at these offsets, which
  /// are multiples of its sizes.
  void load(const Point &batch, IndexExpr offset, IndexExpr k,
            Values &loaded) const;
  /// Has the second-level cache fetch what `load` would read, but for anything
  /// whose address comes from data.
  void prefetch(const Point &batch, IndexExpr offset, IndexExpr k) const;
  /// The patch as a vector of `element`s, which are zero beyond the depth.
  /// Takes what `load` gave from the front of `loaded`.
  mlir::Value evaluate(const Point &batch, IndexExpr offset, IndexExpr k,
                       llvm::ArrayRef<mlir::Value> &loaded,
                       mlir::Type element) const;

private:
  /// One access: `width` elements, of which `lane` of `load` reads the first.
  struct Piece {
    const Node *load;
    int64_t lane, width;
    /// In the plan. Loads that differ only in the lanes they mask share pieces.
    Access access;
  };
  /// For each lane of a load: its piece and its index there, unless masked.
  using Sources = llvm::SmallVector<std::optional<std::pair<size_t, int64_t>>>;

  Patch(Evaluator &evaluator, const Node *factor, const TileSide &side,
        const TileSide &depth, int64_t across, int64_t deep, bool isKMajor);
  Point place(const Point &batch, IndexExpr offset, IndexExpr k,
              IndexExpr lane) const;
  /// Returns the most accesses that one load needs.
  int64_t plan();
  std::optional<int64_t> plan(const Node *load, const Access &access);
  std::optional<llvm::SmallVector<bool>> findActive(Conditions &conditions);
  size_t addPiece(const Piece &piece);

  Evaluator *evaluator;
  const Node *factor;
  const TileSide *side, *depth;
  bool isKMajor;
  llvm::SmallVector<Piece, 0> pieces;
  llvm::SmallVector<std::pair<const Node *, Sources>, 0> loads;
};

} // namespace frit

#endif // FRIT_PASSES_SCHEDULE_TILES_PATCH_H
