// Brings what the steps of a scan read to a GPU's shared memory.

#include "passes/schedule/rows/StagedStreams.h"

#include "passes/schedule/tiles/Tile.h"

using namespace mlir;

namespace frit {

/// The rounds that shared memory holds, and the bytes that they may take in
/// all.
static constexpr int64_t kStages = 3, kMostBytes = 64 << 10;

/// A column is one of the elements that the block reads in a step.
Point StagedStreams::place(const Stream &stream, IndexExpr step,
                           IndexExpr column) const {
  return Point()
      .with(block.rows, block.first + column / stream.length)
      .with(stream.inner, column % stream.length)
      .with(evaluator.formula.time, step);
}

IndexExpr StagedStreams::getAddress(const Stream &stream, IndexExpr round,
                                    IndexExpr offset, IndexExpr column) const {
  return (round % kStages * steps + offset) * (stream.rows * stream.length) +
         column;
}

int64_t StagedStreams::countBytesPerStep() const {
  int64_t bytes = 0;
  for (const Stream &stream : streams)
    bytes += 16 * stream.rows * stream.length / stream.getWidth();
  return bytes;
}

int64_t StagedStreams::getMostSteps() const {
  return std::min(kMostBytes, e.target.scratchBytes / 2) /
         (kStages * countBytesPerStep());
}

bool StagedStreams::add(const Node *load, ArrayRef<IndexExpr> inner) {
  if (!e.target.asyncCopy || block.rows.empty() || !load->inputs.empty())
    return false;
  Stream stream = {load, Ranges(inner), block.count,
                   e.algebra.countPoints(inner).getInterval().high};
  IndexExpr step = e.algebra.makeRange(getExtent(evaluator.formula.time));
  IndexExpr row = e.algebra.makeRange(e.algebra.getConstant(block.count));
  if (row != 0 && !place(stream, step, row * stream.length)
                       .resolve(load->exprs[0])
                       .dependsOn(row))
    stream.rows = 1;

  int64_t width = stream.getWidth(), columns = stream.rows * stream.length;
  if (columns % width != 0)
    return false;
  IndexExpr vector =
      e.algebra.makeRange(e.algebra.getConstant(columns / width));
  std::optional<Access> access = evaluator.getAccess(
      load, place(stream, step, vector * width + e.getLane(width)));
  if (!access || !e.isWholeVector(*access))
    return false;
  streams.push_back(stream);
  if (getMostSteps() > 0)
    return true;
  streams.pop_back();
  return false;
}

void StagedStreams::fetch(IndexExpr round) {
  for (const Stream &stream : streams) {
    for (const TileShare &vector :
         shareTile(e, steps, stream.rows * stream.length, stream.getWidth(),
                   block.thread, block.threads)) {
      Point point = place(stream, round * steps + vector.row, vector.column);
      e.when({vector.exists}, [&] {
        e.copyAsync(*evaluator.getAccess(stream.load, point), stream.buffer,
                    getAddress(stream, round, vector.row, vector.column));
      });
    }
  }
  e.create<kernel::CpAsyncCommitOp>();
}

void StagedStreams::start(int64_t stepsPerRound) {
  steps = stepsPerRound;
  for (Stream &stream : streams)
    stream.buffer = e.allocate(stream.load->type,
                               kStages * steps * stream.rows * stream.length);
  if (!empty())
    for (int64_t round : llvm::seq(kStages - 1))
      fetch(e.algebra.getConstant(round));
}

void StagedStreams::enter(IndexExpr round) {
  if (empty())
    return;
  e.create<kernel::CpAsyncWaitOp>(kStages - 2);
  e.barrier();
  fetch(round + (kStages - 1));
}

void StagedStreams::define(
    function_ref<SmallVector<Point>(ArrayRef<IndexExpr>)> getPoints,
    IndexExpr round, int64_t offset) {
  for (const Stream &stream : streams) {
    for (const Point &point : getPoints(stream.inner)) {
      IndexExpr column = point.resolve(e.algebra.flatten(stream.inner));
      if (stream.rows > 1)
        column = column + block.own * stream.length;
      evaluator.define(
          stream.load, point,
          e.read(
              {stream.buffer,
               getAddress(stream, round, e.algebra.getConstant(offset), column),
               point.getBounds(stream.inner)}));
    }
  }
}

} // namespace frit
