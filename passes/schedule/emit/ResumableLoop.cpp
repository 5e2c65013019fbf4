// A long loop that one launch suspends and the next resumes.

#include "passes/schedule/emit/ResumableLoop.h"

#include "passes/schedule/emit/Arithmetic.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace frit {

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
  Values words;
  for (Value lane : e.unpack(values))
    words.append(splitIntoWords(e, lane));
  return words;
}

Values ResumableLoop::fromWords(ArrayRef<Value> words, const Values &like) {
  return llvm::map_to_vector(like, [&](Value value) {
    Type type = getElementTypeOrSelf(value);
    Values lanes(Emitter::getWidth(value));
    for (Value &lane : lanes) {
      lane = joinWords(e, words.take_front(countWordsOf(type)), type);
      words = words.drop_front(countWordsOf(type));
    }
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
