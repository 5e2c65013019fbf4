// The vocabulary in which schedules write a `kernel.entry`: memory.

#include "passes/schedule/emit/Emitter.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;

namespace frit {

static kernel::BufferType getBufferType(Value buffer) {
  return cast<kernel::BufferType>(buffer.getType());
}

static int64_t getElementBytes(Value buffer) {
  return kernel::getByteSize(getBufferType(buffer).getElementType());
}

Value Emitter::allocate(Type element, int64_t size, bool swizzled) {
  OpBuilder::InsertionGuard guard(builder);
  builder.setInsertionPointToStart(entry.getBody());
  return create<kernel::SharedOp>(kernel::BufferType::get(element, true), size,
                                  swizzled);
}

Type widenToWord(Type element) {
  if (element.getIntOrFloatBitWidth() >= 32)
    return element;
  Builder builder(element.getContext());
  return element.isInteger() ? Type(builder.getI32Type())
                             : builder.getF32Type();
}

int64_t Emitter::getAlignment(Value buffer, IndexExpr address) {
  int64_t element = getElementBytes(buffer), bytes = 64;
  if (auto argument = dyn_cast<BlockArgument>(buffer)) {
    auto promised = entry.getArgAttrOfType<IntegerAttr>(argument.getArgNumber(),
                                                        kernel::kAlignAttr);
    bytes = promised ? promised.getInt() : element;
  }
  while (bytes > element && !address.isMultipleOf(bytes / element))
    bytes /= 2;
  return bytes;
}

/// How many lanes of `access` one instruction can serve.
int64_t Emitter::getPieceWidth(const Access &access, IndexExpr lane) {
  if (!lane || access.address.getStride(lane) != 1)
    return 1;
  if (!target.isGpu())
    return countLanes(lane);
  if (findLane(access.conditions))
    return 1;
  int64_t bytes = std::min(target.vectorBytes,
                           getAlignment(access.buffer, access.address - lane));
  return std::clamp<int64_t>(bytes / getElementBytes(access.buffer), 1,
                             countLanes(lane));
}

/// The part of `access` that has `width` lanes from `first` on. Its address is
/// that of the first of them.
Access Emitter::getPiece(const Access &access, IndexExpr lane, int64_t first,
                         int64_t width) {
  Access piece = access;
  if (!lane)
    return piece;
  piece.address = access.address.substitute(lane, algebra.getConstant(first));
  for (IndexExpr &condition : piece.conditions)
    condition = condition.substitute(lane, first + getLane(width));
  return piece;
}

/// Numbers the lanes from the other end if addresses fall along them.
bool Emitter::reverseIfBackwards(Access &access, IndexExpr lane) {
  if (!lane || access.address.getStride(lane) != -1)
    return false;
  IndexExpr mirrored = getExtent(lane) - 1 - lane;
  access.address = access.address.substitute(lane, mirrored);
  for (IndexExpr &condition : access.conditions)
    condition = condition.substitute(lane, mirrored);
  return true;
}

Value Emitter::reverse(Value value) {
  return create<vector::ShuffleOp>(
      value, value, llvm::to_vector(llvm::reverse(llvm::seq(getWidth(value)))));
}

/// Reads the one element that all lanes share, if any of them needs it.
Value Emitter::readShared(const Access &access) {
  Type element = getBufferType(access.buffer).getElementType();
  Value needed = test(access.conditions);
  Value value = create<kernel::ReadOp>(
      element, access.buffer, indices.emit(access.address),
      create<vector::ReductionOp>(vector::CombiningKind::OR, needed),
      getAlignment(access.buffer, access.address), /*constant=*/false);
  return selectWhere(access.conditions, value, builder.getZeroAttr(element));
}

/// Reads whole vectors from the first lane's element to the last's, and picks
/// every `stride`th.
Value Emitter::readSpaced(const Access &access, IndexExpr lane,
                          int64_t stride) {
  int64_t width = countLanes(lane), span = (width - 1) * stride + 1;
  IndexExpr start = access.address - lane * stride;
  Value picked;
  for (int64_t next = 0; next < span; next += width) {
    int64_t first = std::min(next, span - width);
    Value piece =
        read({access.buffer, start + first + lane, access.conditions});
    auto pick = [&](int64_t k) {
      int64_t at = k * stride - first;
      return at >= 0 && at < width ? width + at : k;
    };
    piece = broadcast(piece, width);
    picked =
        create<vector::ShuffleOp>(picked ? picked : piece, piece,
                                  llvm::map_to_vector(llvm::seq(width), pick));
  }
  return picked;
}

Value Emitter::read(Access access) {
  Type element = getBufferType(access.buffer).getElementType();
  if (!simplify(access.conditions))
    return zero(element);
  IndexExpr lane = findLane(access.address);
  if (!lane && !target.isGpu() && findLane(access.conditions))
    return readShared(access);
  lane = lane ? lane : findLane(access.conditions);
  bool backwards = reverseIfBackwards(access, lane);
  int64_t width = getPieceWidth(access, lane), total = countLanes(lane);
  auto argument = dyn_cast<BlockArgument>(access.buffer);
  bool isConstant = argument && !entry.getEarly() &&
                    !entry.isWritten(argument.getArgNumber());
  if (lane && isConstant && !target.isGpu() && !findLane(access.conditions) &&
      getElementBytes(access.buffer) >= 4) {
    std::optional<IndexExpr> stride = access.address.getStride(lane);
    int64_t gap = stride ? stride->getConstant().value_or(0) : 0;
    if (gap > 1 && gap <= total / 2)
      return readSpaced(access, lane, gap);
  }

  Values pieces;
  for (int64_t first = 0; first < total; first += width) {
    auto [buffer, address, conditions] = getPiece(access, lane, first, width);
    pieces.push_back(create<kernel::ReadOp>(
        width > 1 ? VectorType::get(width, element) : element, buffer,
        indices.emit(address), test(conditions), getAlignment(buffer, address),
        isConstant));
  }
  Value value = pieces.front();
  if (pieces.size() > 1)
    value = pack(unpack(pieces));
  return backwards ? reverse(value) : value;
}

/// Takes a condition that only keeps a known number of the first lanes out of
/// `conditions`. Returns how many lanes are to be written.
static int64_t takeLaneCount(Conditions &conditions, IndexExpr lane) {
  int64_t count = *getExtent(lane).getConstant();
  llvm::erase_if(conditions, [&](IndexExpr condition) {
    std::optional<int64_t> last = (condition + lane).getConstant();
    count = last ? std::min(count, *last + 1) : count;
    return last.has_value();
  });
  return count;
}

/// Before AVX-512, one masked store can take as long as ten plain ones.
static bool hasSlowMasks(const Target &target) {
  return !target.isGpu() && target.vectorBytes < 64;
}

void Emitter::writePiece(Value value, const Access &piece) {
  Value address = indices.emit(piece.address);
  auto store = [&] {
    create<kernel::WriteOp>(value, piece.buffer, address,
                            test(piece.conditions),
                            getAlignment(piece.buffer, piece.address));
  };
  // A bound that holds in the last lane needs no mask.
  if (IndexExpr lane = findLane(piece.conditions); lane && hasSlowMasks(target))
    for (IndexExpr condition : piece.conditions)
      if (condition.getStride(lane) == -1)
        return branch(condition + lane - (getExtent(lane) - 1), store, store);
  store();
}

void Emitter::write(Value value, Access access) {
  IndexExpr lane = findLane(access.address);
  lane = lane ? lane : findLane(access.conditions);
  if (!simplify(access.conditions))
    return;
  value = broadcast(value, countLanes(lane));
  if (reverseIfBackwards(access, lane))
    value = reverse(value);
  int64_t width = getPieceWidth(access, lane), total = countLanes(lane);
  if (width > 1 && hasSlowMasks(target))
    total = takeLaneCount(access.conditions, lane);
  for (int64_t first = 0; first < total; first += width) {
    while (first + width > total)
      width /= 2;
    if (Access piece = getPiece(access, lane, first, width);
        simplify(piece.conditions))
      writePiece(slice(value, first, width), piece);
  }
}

bool Emitter::isWholeVector(Access access) {
  IndexExpr lane = findLane(access.address);
  int64_t bytes = countLanes(lane) * getElementBytes(access.buffer);
  // A vector that is always masked reads nothing, however it lies.
  return bytes == 16 && (!simplify(access.conditions) ||
                         getPieceWidth(access, lane) == countLanes(lane));
}

void Emitter::copyAsync(Access source, Value shared, IndexExpr address) {
  IndexExpr lane = findLane(address);
  create<kernel::CpAsyncOp>(source.buffer, indices.emit(source.address - lane),
                            shared,
                            indices.emit(address - lane, builder.getI32Type()),
                            test(source.conditions));
}

} // namespace frit
