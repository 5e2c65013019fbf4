// Brings what the steps of a scan read to a GPU's shared memory, by cp.async
// copies that run some rounds of steps ahead. That costs no registers, and what
// the rows of a block have in common is fetched once.

#ifndef FRIT_PASSES_SCHEDULE_ROWS_STAGEDSTREAMS_H
#define FRIT_PASSES_SCHEDULE_ROWS_STAGEDSTREAMS_H

#include "passes/schedule/tiles/Tile.h"

namespace frit {

class StagedStreams {
public:
  /// The block has `count` of the `rows`, from the row-major position `first`
  /// on. This thread works on number `own` of those.
  struct BlockRows {
    Ranges rows;
    IndexExpr first, own;
    int64_t count = 0;
    IndexExpr thread;
    int64_t threads = 0;
  };

  StagedStreams(Evaluator &evaluator, BlockRows block)
      : evaluator(evaluator), e(evaluator.emitter), block(std::move(block)) {}

  /// Takes on `load`, if it can be copied in whole vectors. Within a row it
  /// varies with `inner` at most.
  bool add(const Node *load, llvm::ArrayRef<IndexExpr> inner);
  bool empty() const { return streams.empty(); }
  /// The most steps that a round may have.
  int64_t getMostSteps() const;

  void start(int64_t stepsPerRound);
  /// Waits for what `round` reads. All threads must take part.
  void enter(IndexExpr round);
  /// Defines each stream at the points that `getPoints` gives for its inner
  /// ranges. They are all at step `offset` of `round`.
  void define(llvm::function_ref<
                  llvm::SmallVector<Point>(llvm::ArrayRef<IndexExpr> inner)>
                  getPoints,
              IndexExpr round, int64_t offset);

private:
  struct Stream {
    const Node *load;
    Ranges inner;
    /// The rows that read different elements, and how many each reads.
    int64_t rows, length;
    mlir::Value buffer = {};

    int64_t getWidth() const { return 16 / kernel::getByteSize(load->type); }
  };

  Point place(const Stream &stream, IndexExpr step, IndexExpr column) const;
  IndexExpr getAddress(const Stream &stream, IndexExpr round, IndexExpr offset,
                       IndexExpr column) const;
  int64_t countBytesPerStep() const;
  void fetch(IndexExpr round);

  Evaluator &evaluator;
  Emitter &e;
  BlockRows block;
  llvm::SmallVector<Stream> streams;
  int64_t steps = 1;
};

} // namespace frit

#endif // FRIT_PASSES_SCHEDULE_ROWS_STAGEDSTREAMS_H
