// A tile of a product's factor on its way through a GPU's scratch.

#include "passes/schedule/StagedFactor.h"

#include "passes/schedule/Accesses.h"

#include <numeric>

using namespace mlir;

namespace frit {

void deposit(Emitter &emitter, const Writes &writes) {
  for (const auto &[value, access] : writes)
    emitter.write(value, access);
}

void receive(Emitter &emitter, const Writes &writes) {
  deposit(emitter, writes);
  if (emitter.target.asyncCopy)
    emitter.create<kernel::AwaitCopiesOp>(0);
  emitter.barrier();
}

int64_t StagedFactor::layOut() {
  // Rows that are 16 bytes longer than a power of two fall in different banks.
  int64_t bytes = kernel::getByteSize(type);
  pitch = (depthInnermost ? depth : side).size + 16 / bytes;
  stageSize = pitch * (depthInnermost ? side : depth).size;
  return stageSize * bytes;
}

/// This thread's vectors; `row` is along the side, and `column` along the
/// depth.
SmallVector<TileShare> StagedFactor::share() const {
  Emitter &e = evaluator.emitter;
  if (alongDepth)
    return shareTile(e, side.size, depth.size, width, thread, threads);
  auto vectors = shareTile(e, depth.size, side.size, width, thread, threads);
  for (TileShare &vector : vectors)
    std::swap(vector.row, vector.column);
  return vectors;
}

Point StagedFactor::place(const Point &batch, const TileShare &vector) const {
  return depth.place(side.place(batch, vector.row), vector.column);
}

void StagedFactor::shareAmong(IndexExpr own, int64_t count,
                              const Point &batch) {
  Emitter &e = evaluator.emitter;
  thread = own;
  threads = count;
  const TileSide &along = alongDepth ? depth : side;
  width = std::gcd(along.size, countLanes(node, {}, along.ranges.back(),
                                          e.target.vectorBytes));
  async = e.target.asyncCopy && node->type == type &&
          depthInnermost == alongDepth &&
          node->dependsOn(depth.ranges.front()) &&
          llvm::all_of(share(), [&](const TileShare &vector) {
            auto access = evaluator.getAccess(node, place(batch, vector));
            return access && vector.exists.isNonNegative() &&
                   e.isWholeVector(*access);
          });
}

void StagedFactor::fetch(const Point &batch, IndexExpr stage,
                         Writes &writes) const {
  Emitter &e = evaluator.emitter;
  for (const TileShare &vector : share()) {
    Point point = place(batch, vector);
    IndexExpr address = getAddress(stage, vector.row, vector.column);
    if (async) {
      e.copyAsync(*evaluator.getAccess(node, point), scratch, address);
      continue;
    }
    // A masked load is zero as it is.
    Value value = e.convert(evaluator.evaluate(node, point), type);
    if (node->kind != Node::Load || !node->dependsOn(depth.ranges.front()))
      value = e.selectWhere(point.getBounds(depth.ranges), value,
                            e.builder.getZeroAttr(type));
    writes.push_back({value, {scratch, address, {vector.exists}}});
  }
}

Value StagedFactor::readFragment(kernel::FragmentRole role, IndexExpr stage,
                                 IndexExpr offset, int64_t k) const {
  Emitter &e = evaluator.emitter;
  IndexExpr address = getAddress(stage, offset, e.algebra.getConstant(k));
  return e.create<kernel::FragmentReadOp>(
      kernel::FragmentType::get(type.getContext(), role, type), scratch,
      e.index(address, e.builder.getI32Type()), pitch,
      /*transposed=*/depthInnermost != (role == kernel::FragmentRole::Lhs));
}

} // namespace frit
