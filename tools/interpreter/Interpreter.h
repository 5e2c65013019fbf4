// The reference interpreter: the oracle that compiled code is held to.
//
// It evaluates each `fused`, `pw`, `view` and `axis` op straight from its
// formula, a whole tensor at a time. It shares no code with unfuse, the index
// maps or the schedules, so a fault in those cannot hide in it too.

#ifndef FRIT_TOOLS_INTERPRETER_INTERPRETER_H
#define FRIT_TOOLS_INTERPRETER_INTERPRETER_H

#include "tools/interpreter/Tensor.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace frit::interpreter {

struct Options {
  /// Computes every float in f64, in place of rounding as the IR says.
  bool inF64 = false;
  /// Picks one of the orders in which the terms of a sum may be added.
  unsigned sumOrder = 0;
};

/// What has come of bad indices and failed checks.
enum class Outcome : uint8_t {
  /// There were none.
  Sound,
  /// No result depends on one, so the call need not fail.
  Discarded,
  /// A result depends on one. An error was emitted at the op that met it.
  Failed,
};

struct Evaluation {
  std::vector<Tensor> results;
  Outcome outcome = Outcome::Sound;
};

/// Evaluates a verified function on arguments that fit its type. Emits an error
/// at the op, and fails, where run-time sizes do not fit together.
mlir::FailureOr<Evaluation> evaluate(mlir::func::FuncOp function,
                                     llvm::ArrayRef<Tensor> arguments,
                                     Options options = {});

} // namespace frit::interpreter

#endif // FRIT_TOOLS_INTERPRETER_INTERPRETER_H
