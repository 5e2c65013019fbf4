// A long loop that one launch suspends and the next resumes.
//
// Lavapipe ends all loops of a thread once they have taken 65,535 steps. On a
// target with such a limit the host launches the kernel once for each stretch
// of the loop, and between launches a thread keeps in memory what the loop
// carries. On any other target there is one launch, and it is a plain loop.

#ifndef FRIT_PASSES_SCHEDULE_EMIT_RESUMABLELOOP_H
#define FRIT_PASSES_SCHEDULE_EMIT_RESUMABLELOOP_H

#include "passes/schedule/emit/Emitter.h"

namespace frit {

class ResumableLoop {
public:
  /// For a loop of `count` steps at the top of a kernel that has been launched.
  /// Each step may take `innerSteps` more, in loops of its own.
  ResumableLoop(Emitter &emitter, IndexExpr count, int64_t innerSteps);

  /// The first step of this launch. What the loop keeps in shared memory must
  /// be made ready for that step.
  IndexExpr getFirstStep() const { return number * stretch; }

  /// Writes the loop, and then `finish` for the launch in which it ends.
  void loop(Values carried, Emitter::LoopBody body,
            llvm::function_ref<void(Values)> finish);
  void loop(llvm::function_ref<void(IndexExpr)> body);

private:
  Values toWords(const Values &values);
  Values fromWords(llvm::ArrayRef<mlir::Value> words, const Values &like);

  Emitter &e;
  IndexExpr count;
  /// The steps of one launch, the launches, and which of them this is.
  int64_t stretch = 0;
  IndexExpr launches, number;
};

} // namespace frit

#endif // FRIT_PASSES_SCHEDULE_EMIT_RESUMABLELOOP_H
