// The running result of a reduction, and how partial ones are combined.

#ifndef FRIT_PASSES_SCHEDULE_TILES_ACCUMULATOR_H
#define FRIT_PASSES_SCHEDULE_TILES_ACCUMULATOR_H

#include "passes/schedule/emit/Evaluator.h"

namespace frit {

/// A state is the running value, and for an argmax also its position.
class Accumulator {
public:
  Accumulator(Evaluator &evaluator, const Node *reduction);

  const Node *getNode() const { return reduction; }
  size_t getStateSize() const { return position ? 2 : 1; }
  /// Whether the order of combining changes the result.
  bool rounds() const;

  Values start(int64_t width);
  /// The element at `point`, or the identity if it lies past the reduced
  /// ranges.
  Values read(const Point &point, int64_t width);
  /// Takes in that element.
  Values add(llvm::ArrayRef<mlir::Value> state, const Point &point);
  Values merge(llvm::ArrayRef<mlir::Value> a, llvm::ArrayRef<mlir::Value> b);
  Values mergeLanes(Values state);
  mlir::Value finish(llvm::ArrayRef<mlir::Value> state);

private:
  mlir::Value isBetter(llvm::ArrayRef<mlir::Value> a,
                       llvm::ArrayRef<mlir::Value> b);

  Evaluator &evaluator;
  Emitter &e;
  const Node *reduction;
  const Node *position = nullptr;
  llvm::SmallVector<mlir::TypedAttr, 2> identity;
};

/// Combines the states of a block's threads, by shuffles within a warp and
/// through shared memory beyond it. All threads must take part.
class ThreadMerger {
public:
  /// The shared memory for one lane of one thread: there may be a buffer for
  /// each of two 32-bit and two 64-bit types.
  static constexpr int64_t kBytesOfAllTypes = 24;

  ThreadMerger(Emitter &emitter, IndexExpr thread, int64_t threads)
      : e(emitter), thread(thread), threads(threads) {}

  /// Makes this block number `rank` of a cluster, whose blocks all take part in
  /// each `merge`. No `merge` may then be in a loop.
  void joinCluster(IndexExpr rank, int64_t blocks);

  /// Gives each thread the combined state of `count` threads that lie `stride`
  /// apart.
  Values merge(Accumulator &accumulator, Values state, int64_t stride,
               int64_t count);

private:
  mlir::Value shuffle(mlir::Value value, int64_t bits);
  Values exchange(mlir::Value value, int64_t stride, int64_t count);
  Values exchangeInCluster(mlir::Value value);

  Emitter &e;
  IndexExpr thread, rank;
  int64_t threads, blocks = 1;
  llvm::SmallDenseMap<mlir::Type, mlir::Value> buffers;
};

} // namespace frit

#endif // FRIT_PASSES_SCHEDULE_TILES_ACCUMULATOR_H
