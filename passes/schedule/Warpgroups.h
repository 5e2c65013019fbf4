// The parts from which schedules for a target with warpgroups are built.
//
// A block stays on its processor and takes one tile after another. One thread,
// the producer, has the copy engine fill rings of panels. The other warpgroups,
// the consumers, each multiply 64 rows of a tile, and then store them.

#ifndef FRIT_PASSES_SCHEDULE_WARPGROUPS_H
#define FRIT_PASSES_SCHEDULE_WARPGROUPS_H

#include "passes/schedule/Tiles.h"

#include <deque>

namespace frit {

constexpr int64_t kPanel = kernel::kPanelWidth;
/// The threads and the rows of a warpgroup.
constexpr int64_t kGroupThreads = 128, kGroupRows = 64;

/// The stages that the producer fills and the consumers empty, in turn. A
/// position counts the stages that have gone before.
class Ring {
public:
  Ring(Emitter &emitter, int64_t stages, int64_t cluster);

  void initialize(int64_t consumers);

  /// For the producer: waits for room, and announces `bytes`.
  void reserve(IndexExpr position, int64_t bytes);
  /// The signal to which the bytes count.
  std::pair<mlir::Value, mlir::Value> getFilled(IndexExpr position);
  /// Waits until the consumers are done with all before `position`.
  void drain(IndexExpr position);

  /// For each consumer.
  void awaitFilled(IndexExpr position);
  void release(IndexExpr position, IndexExpr lane);

private:
  mlir::Value word(IndexExpr expr);
  void awaitEmptied(IndexExpr position);

  Emitter &e;
  int64_t stages, cluster;
  /// Those that say a stage is full, and then those that say it is empty.
  mlir::Value signals;
};

/// The threads of a block, and their roles.
class Warpgroups {
public:
  /// Each `cluster` blocks take neighbouring tiles.
  Warpgroups(Emitter &emitter, IndexExpr tiles, int64_t consumers,
             int64_t cluster = 1);

  Ring &addRing(int64_t stages);
  void run(llvm::function_ref<void()> produce,
           llvm::function_ref<void()> consume);

  /// Gives `body` the block's rounds, and the number of its tile in each. If
  /// `uneven`, the blocks take every other round's tiles backwards.
  using TileBody =
      llvm::function_ref<Values(IndexExpr round, IndexExpr tile, Values)>;
  void forEachTile(bool uneven, Values carried, TileBody body);
  IndexExpr countRounds(bool uneven) const;

  /// A pair of zeros that is not known to be. If the constant both starts a sum
  /// and stands in a factor, ptxas 13.0 takes the sum's register for the
  /// factor.
  mlir::Value getOpaqueZero();

  IndexExpr block;
  /// For a consumer: its number among the consumers' threads, and that of its
  /// warpgroup.
  IndexExpr thread, group;
  IndexExpr lane;

private:
  IndexExpr getPlace(IndexExpr round, bool uneven) const;

  Emitter &e;
  IndexExpr tiles, blocks;
  mlir::Value subgroup;
  int64_t consumers, cluster;
  std::deque<Ring> rings;
};

/// Memory of which the copy engine can move boxes: `lines` lines, each 64
/// elements along another side of a tile.
struct Boxes {
  /// Nothing if `address` is not a sum of strides times coordinates that the
  /// engine can bound, or a box is not contiguous in those coordinates.
  static std::optional<Boxes> find(Evaluator &evaluator, mlir::Value buffer,
                                   IndexExpr address, const TileSide &across,
                                   const TileSide &along, int64_t mostLines);
  /// Has the host make the map.
  void declare(Emitter &emitter);
  Values getCorner(Emitter &emitter, const Point &point) const;

  TensorMap description;
  /// In terms of the formula's ranges.
  Index coordinates;
  int64_t lines = 0;
  Conditions required = {};
  mlir::Value map = {};
};

/// A tile of a factor, as panels in each stage of a ring.
class PanelFactor {
public:
  /// The sides hold the tile in hand.
  PanelFactor(Evaluator &evaluator, const Node *node, const TileSide &side,
              const TileSide &depth);

  /// Whether the copy engine can bring it, `sharers` blocks each a part.
  bool plan(int64_t sharers = 1);
  int64_t getStageBytes() const { return 2 * getStageSize(); }
  void allocate(int64_t stages, bool isCopied = true);

  /// Starts this block's part.
  void load(const Point &batch, Ring &ring, IndexExpr position,
            IndexExpr block);
  /// Without the copy engine: a consumer computes its warpgroup's rows.
  void compute(const Point &batch, const Warpgroups &threads);

  /// Starts to multiply by this factor: a warpgroup's rows of `lhs`, or
  /// `pairs`.
  Values multiply(IndexExpr position, const PanelFactor &lhs,
                  IndexExpr lhsPosition, IndexExpr group,
                  mlir::ValueRange sums);
  Values multiply(IndexExpr position, mlir::ValueRange pairs,
                  mlir::ValueRange sums);

private:
  const TileSide &getAcross() const { return alongDepth ? side : depth; }
  const TileSide &getAlong() const { return alongDepth ? depth : side; }
  int64_t getPitch() const { return getAcross().size * kPanel; }
  int64_t getStageSize() const {
    return getPitch() * llvm::divideCeilSigned(getAlong().size, kPanel);
  }
  mlir::Value getAddress(IndexExpr position, IndexExpr offset) const;

  Evaluator &evaluator;
  Emitter &e;
  const Node *node;
  const TileSide &side, &depth;
  bool alongDepth;
  std::optional<Boxes> boxes;
  int64_t sharers = 1, stages = 1;
  mlir::Value scratch;
};

/// The stores of a consumer's patch. Those of 16 bits go by the copy engine if
/// they can, through two small panels for each subgroup.
class PanelStores {
public:
  PanelStores(Evaluator &evaluator, llvm::ArrayRef<Store> stores,
              const TileSide &rows, const TileSide &columns);

  static constexpr int64_t kBytesPerGroup = 2 * kGroupRows * kPanel * 2;
  void allocate(int64_t consumers);
  /// Starts on the loads that the stores need, as far as `registers` allow.
  void prefetch(const Point &batch, const Warpgroups &threads,
                int64_t registers);
  /// The reductions must have been defined.
  void run(const Point &batch, const Warpgroups &threads);
  void finish();

private:
  Evaluator &evaluator;
  Emitter &e;
  const TileSide &rows, &columns;
  llvm::SmallVector<Store> all, direct;
  llvm::SmallVector<std::pair<Store, Boxes>, 1> boxed;
  mlir::Value scratch;
};

/// Waits for all but `pending` products. Returns their `sums` as a patch.
Values awaitProducts(Emitter &emitter, mlir::ValueRange sums, int64_t pending);

} // namespace frit

#endif // FRIT_PASSES_SCHEDULE_WARPGROUPS_H
