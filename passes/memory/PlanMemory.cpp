// Places a program's intermediates in one workspace.
//
// Buffers of known size are placed largest first, each in the lowest gap that
// the buffers alive at the same time leave. Those of run-time size take turns
// in slots above them, each slot as large as its largest tenant.

#include "passes/memory/Passes.h"

#include "dialects/kernel/KernelOps.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"

using namespace mlir;

namespace frit {

#define GEN_PASS_DEF_PLANMEMORYPASS
#include "passes/memory/Passes.h.inc"

namespace {
struct Buffer {
  kernel::AllocOp alloc;
  /// The first and the last of the program's ops that use it.
  int64_t first, last;
  Value bytes = {}, offset = {};
};

class Planner {
public:
  explicit Planner(kernel::ProgramOp program)
      : program(program), builder(program), loc(program.getLoc()) {}
  LogicalResult run();

private:
  LogicalResult collectBuffers();
  Value placeStatic(ArrayRef<Buffer *> buffers);
  Value placeDynamic(ArrayRef<Buffer *> buffers, Value start);
  Value constant(int64_t value) {
    return arith::ConstantIndexOp::create(builder, loc, value);
  }
  template <typename OpTy>
  Value apply(Value a, Value b) {
    return builder.createOrFold<OpTy>(loc, a, b);
  }

  kernel::ProgramOp program;
  OpBuilder builder;
  Location loc;
  std::vector<Buffer> all;
};
} // namespace

LogicalResult Planner::collectBuffers() {
  Block *body = program.getBody();
  DenseMap<Operation *, int64_t> times;
  for (auto [time, op] : llvm::enumerate(*body))
    times[&op] = int64_t(time);
  auto firstLaunch = llvm::find_if(*body, [](Operation &op) {
    return isa<kernel::CallOp, kernel::MapTensorOp, kernel::LaunchOp>(op) ||
           op.getNumRegions() != 0;
  });
  builder.setInsertionPoint(body, firstLaunch);

  WalkResult result = program.walk([&](kernel::AllocOp alloc) -> WalkResult {
    if (alloc->getBlock() != body ||
        (firstLaunch != body->end() && firstLaunch->isBeforeInBlock(alloc)))
      return alloc.emitOpError("must stand before the program's first launch");
    Buffer buffer = {alloc, std::ssize(times), 0};
    for (Operation *user : alloc->getUsers()) {
      int64_t time = times.at(body->findAncestorOpInBlock(*user));
      buffer.first = std::min(buffer.first, time);
      buffer.last = std::max(buffer.last, time);
    }
    all.push_back(buffer);
    return WalkResult::advance();
  });
  return failure(result.wasInterrupted());
}

Value Planner::placeStatic(ArrayRef<Buffer *> buffers) {
  struct Placed {
    Buffer *buffer;
    int64_t start, end;
  };
  auto getBytes = [](Buffer *b) { return *getConstantIntValue(b->bytes); };
  auto sorted = llvm::to_vector(buffers);
  llvm::sort(sorted, [&](Buffer *a, Buffer *b) {
    return std::pair(getBytes(b), a) < std::pair(getBytes(a), b);
  });
  // Ordered by their starts.
  std::vector<Placed> placed;
  int64_t total = 0;
  for (Buffer *buffer : sorted) {
    int64_t bytes = getBytes(buffer), start = 0;
    for (const Placed &other : placed) {
      if (other.buffer->last < buffer->first ||
          buffer->last < other.buffer->first)
        continue;
      if (start + bytes <= other.start)
        break;
      start = std::max(start, other.end);
    }
    placed.insert(
        llvm::partition_point(
            placed, [&](const Placed &p) { return p.start <= start; }),
        {buffer, start, start + bytes});
    buffer->offset = constant(start);
    total = std::max(total, start + bytes);
  }
  return constant(total);
}

Value Planner::placeDynamic(ArrayRef<Buffer *> buffers, Value start) {
  auto sorted = llvm::to_vector(buffers);
  llvm::sort(sorted, [](Buffer *a, Buffer *b) {
    return std::pair(a->first, a) < std::pair(b->first, b);
  });
  SmallVector<SmallVector<Buffer *>> slots;
  for (Buffer *buffer : sorted) {
    SmallVector<Buffer *> *chosen = nullptr;
    for (SmallVector<Buffer *> &slot : slots)
      if (slot.back()->last < buffer->first &&
          (!chosen || slot.back()->alloc.getSize() == buffer->alloc.getSize()))
        chosen = &slot;
    (chosen ? *chosen : slots.emplace_back()).push_back(buffer);
  }
  for (ArrayRef<Buffer *> slot : slots) {
    Value bytes = slot.front()->bytes;
    for (Buffer *buffer : slot) {
      buffer->offset = start;
      bytes = apply<arith::MaxSIOp>(bytes, buffer->bytes);
    }
    start = apply<arith::AddIOp>(start, bytes);
  }
  return start;
}

LogicalResult Planner::run() {
  if (failed(collectBuffers()))
    return failure();
  if (all.empty())
    return success();
  if (!program.getOps<kernel::WorkspaceOp>().empty())
    return program.emitOpError("has both a workspace and allocations");

  constexpr int64_t kUnit = kernel::kWorkspaceAlignment;
  SmallVector<Buffer *> known, unknown;
  __int128 knownBytes = 0;
  for (Buffer &buffer : all) {
    int64_t element =
        kernel::getByteSize(buffer.alloc.getType().getElementType());
    Value size = buffer.alloc.getSize();
    Value units = apply<arith::FloorDivSIOp>(
        apply<arith::AddIOp>(size, constant(kUnit / element - 1)),
        constant(kUnit / element));
    buffer.bytes = apply<arith::MulIOp>(units, constant(kUnit));
    std::optional<int64_t> count = getConstantIntValue(size);
    knownBytes += __int128(count.value_or(0)) * element;
    (count ? known : unknown).push_back(&buffer);
  }
  if (knownBytes >> 62)
    return emitError(loc, "the intermediates take more than 2^62 bytes");

  Value bytes = placeDynamic(unknown, placeStatic(known));
  Value workspace = kernel::WorkspaceOp::create(
      builder, loc, kernel::BufferType::get(builder.getI8Type()), bytes);
  for (Buffer &buffer : all) {
    buffer.alloc.replaceAllUsesWith(
        kernel::SliceOp::create(builder, buffer.alloc.getLoc(),
                                buffer.alloc.getType(), workspace,
                                buffer.offset, buffer.bytes)
            .getResult());
    buffer.alloc.erase();
  }
  for (Operation &op :
       llvm::make_early_inc_range(llvm::reverse(*program.getBody())))
    if (isOpTriviallyDead(&op))
      op.erase();
  return success();
}

namespace {
struct PlanMemoryPass : impl::PlanMemoryPassBase<PlanMemoryPass> {
  void runOnOperation() override {
    for (auto program : getOperation().getOps<kernel::ProgramOp>())
      if (failed(Planner(program).run()))
        return signalPassFailure();
  }
};
} // namespace

} // namespace frit
