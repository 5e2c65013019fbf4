// Warp specialization: the roles of a block's threads on sm_90a.
//
// A block is persistent: it stays on its multiprocessor and takes one tile
// after another. One thread, the producer, has TMA fill the stages. The other
// warpgroups, the consumers, each multiply 64 rows of a tile and store them.
// `EpilogueWarps` may relieve them of the stores.

#ifndef FRIT_PASSES_SCHEDULE_TILES_HOPPER_WARPGROUPS_H
#define FRIT_PASSES_SCHEDULE_TILES_HOPPER_WARPGROUPS_H

#include "passes/schedule/tiles/Tile.h"

#include <deque>

namespace frit {

constexpr int64_t kWarpThreads = 32, kWarpgroupThreads = 4 * kWarpThreads;
/// The rows of a tile that one warpgroup multiplies.
constexpr int64_t kWarpgroupRows = 64;

/// How many threads arrive to fill a slot, and to empty it. By default that is
/// the producer, and one of each consumer warp.
struct Arrivals {
  int64_t writers = 1, readers = 0;
};

/// The mbarriers by which the producer and the consumers hand each other the
/// slots of some stages. Each slot has one that says it is full, and one that
/// says it is empty. A position counts the tiles that have gone before.
class Pipeline {
public:
  Pipeline(Emitter &emitter, int64_t slots, int64_t cluster, Arrivals arrivals);

  void initialize(int64_t consumers);

  /// For the producer: waits until the slot is empty, and announces `bytes`.
  void acquire(IndexExpr position, int64_t bytes);
  /// The buffer and the address of the mbarrier to which those bytes count.
  std::pair<mlir::Value, mlir::Value> getFullBarrier(IndexExpr position);
  /// Waits until the consumers have released all tiles before `position`.
  void drain(IndexExpr position);

  /// For a warp that writes a slot by itself: before it does, and afterwards.
  void waitUntilEmpty(IndexExpr position);
  void fill(IndexExpr position, IndexExpr lane);

  /// For each consumer.
  void waitUntilFull(IndexExpr position);
  void release(IndexExpr position, IndexExpr lane);

private:
  Emitter &e;
  int64_t slots, cluster;
  Arrivals arrivals;
  /// The full barriers, and then the empty ones.
  mlir::Value barriers;
};

/// The states of the tile that the consumers hand to the epilogue warps.
enum class Handover : uint8_t { Empty, Full };

class Warpgroups {
public:
  /// Each `cluster` blocks take neighbouring tiles. Three epilogue warps share
  /// the producer's warpgroup, and four have their own.
  Warpgroups(Emitter &emitter, IndexExpr tiles, int64_t consumers,
             int64_t cluster = 1, int64_t epilogueWarps = 0,
             int64_t producers = 1);

  Pipeline &addPipeline(int64_t slots, Arrivals arrivals = {});
  void run(llvm::function_ref<void()> produce,
           llvm::function_ref<void()> consume,
           llvm::function_ref<void()> runEpilogues = nullptr);
  /// The same, but all threads of the producers' warpgroups `produce`.
  void runByWarps(llvm::function_ref<void(IndexExpr warp)> produce,
                  llvm::function_ref<void()> consume,
                  llvm::function_ref<void()> runEpilogues = nullptr);

  /// Gives `body` the block's rounds, and the number of its tile in each. With
  /// `zigzag`, the blocks take every other round's tiles backwards, which evens
  /// out tiles that grow ever cheaper.
  using TileBody =
      llvm::function_ref<Values(IndexExpr round, IndexExpr tile, Values)>;
  void forEachTile(bool zigzag, Values carried, TileBody body);
  IndexExpr countRounds(bool zigzag) const;

  /// For the consumers, which take turns: waits for this warpgroup's turn, or
  /// gives the next warpgroup its turn.
  void waitForTurn();
  void passTurn();
  /// A barrier for the threads of this consumer, and one for those of all.
  void syncWarpgroup();
  void syncConsumers();
  /// A barrier for the consumers and the epilogue warps. One side says that
  /// the tile is in `state`, and the other waits for that.
  void syncHandover(Handover state, bool wait) const;

  /// A pair of zeros that ptxas cannot tell to be zeros. If the constant both
  /// starts a sum and stands in an operand, ptxas 13.0 uses the sum's register
  /// for the operand.
  mlir::Value getOpaqueZero();

  /// For each thread of the producer's warpgroup, if there are two consumers
  /// and no epilogue warps. The consumers share the rest.
  int producerRegisters = 24;
  IndexExpr block, lane;
  /// For a consumer: its number among the consumers' threads, and that of its
  /// warpgroup. The threads of the epilogue warps also count from 0.
  IndexExpr thread, group;

private:
  IndexExpr getOffsetInRound(IndexExpr round, bool zigzag) const;
  int64_t countWarps() const;

  Emitter &e;
  IndexExpr tiles, blocks;
  mlir::Value warp;
  int64_t consumers, cluster, epilogueWarps, producers;
  std::deque<Pipeline> pipelines;
};

} // namespace frit

#endif // FRIT_PASSES_SCHEDULE_TILES_HOPPER_WARPGROUPS_H
