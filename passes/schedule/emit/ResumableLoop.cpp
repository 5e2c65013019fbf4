// A long loop that one launch suspends and the next resumes.

#include "passes/schedule/emit/ResumableLoop.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;

namespace frit {

constexpr unsigned kWordBits = 32;

ResumableLoop::ResumableLoop(Emitter &emitter, IndexExpr count,
                             int64_t innerSteps)
    : e(emitter), count(count), launches(e.algebra.getConstant(1)),
      number(e.algebra.getConstant(0)) {
  // A matrix unit's fragments cannot be kept as words.
  if (e.target.kind != Target::Vulkan || e.target.maxLoopSteps == 0 ||
      e.target.matrixF16 || !e.hasRoomForBuffer())
    return;
  // Half of the steps are left to the kernel's other loops.
  int64_t most =
      std::max<int64_t>(e.target.maxLoopSteps / 2 / (innerSteps + 1), 1);
  if (count.getInterval().high <= most)
    return;
  stretch = most;
  launches = max(ceilDiv(count, stretch), 1);
  number = e.addLaunchNumber(launches);
}

Values ResumableLoop::toWords(const Values &values) {
  Type word = e.builder.getI32Type();
  Values words;
  for (Value lane : e.unpack(values)) {
    unsigned bits = lane.getType().getIntOrFloatBitWidth();
    Type integer = e.builder.getIntegerType(bits);
    if (lane.getType() != integer)
      lane = e.create<arith::BitcastOp>(integer, lane);
    words.push_back(e.convert(lane, word));
    if (bits > kWordBits)
      words.push_back(e.convert(
          e.create<arith::ShRUIOp>(
              lane, e.constant(e.builder.getIntegerAttr(integer, kWordBits))),
          word));
  }
  return words;
}

Values ResumableLoop::fromWords(ArrayRef<Value> words, const Values &like) {
  auto takeLane = [&](Type type) -> Value {
    Type integer = e.builder.getIntegerType(type.getIntOrFloatBitWidth());
    Value bits = words.consume_front();
    if (integer.isInteger(2 * kWordBits)) {
      Value high = e.create<arith::ShLIOp>(
          e.convert(words.consume_front(), integer),
          e.constant(e.builder.getIntegerAttr(integer, kWordBits)));
      bits =
          e.create<arith::OrIOp>(e.create<arith::ExtUIOp>(integer, bits), high);
    }
    bits = e.convert(bits, integer);
    return type == integer ? bits : e.create<arith::BitcastOp>(type, bits);
  };
  return llvm::map_to_vector(like, [&](Value value) {
    Values lanes(Emitter::getWidth(value));
    for (Value &lane : lanes)
      lane = takeLane(getElementTypeOrSelf(value));
    return e.pack(lanes);
  });
}

void ResumableLoop::loop(Values carried, Emitter::LoopBody body,
                         function_ref<void(Values)> finish) {
  if (launches == 1)
    return finish(e.loop(count, std::move(carried), body));

  Values words = toWords(carried);
  auto [thread, threads] = e.getGlobalThread();
  IndexExpr own = thread * std::ssize(words);
  Value kept;
  if (!words.empty()) {
    kept = e.addKeptWords(threads * std::ssize(words) * min(launches - 1, 1));
    auto resume = [&] {
      for (auto [k, word] : llvm::enumerate(words))
        word = e.read({kept, own + int64_t(k)});
      return fromWords(words, carried);
    };
    carried = e.choose({number - 1}, resume, [&] { return carried; });
  }
  IndexExpr first = getFirstStep();
  carried = e.loop(
      min(count - first, stretch), carried, [&](IndexExpr step, Values values) {
        return body(e.name(first + step, count), std::move(values));
      });
  auto suspend = [&] {
    for (auto [k, word] : llvm::enumerate(toWords(carried)))
      e.write(word, {kept, own + int64_t(k)});
  };
  e.branch(launches - 2 - number, suspend, [&] { finish(carried); });
}

void ResumableLoop::loop(function_ref<void(IndexExpr)> body) {
  auto step = [&](IndexExpr number, const Values &) {
    body(number);
    return Values();
  };
  loop({}, step, [](const Values &) {});
}

} // namespace frit
