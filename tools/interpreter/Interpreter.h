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

struct Evaluation {
  std::vector<Tensor> results;
  /// An index from data was out of range and was clamped. An error was emitted
  /// at the first op that met one.
  bool clamped = false;
};

/// Evaluates a verified function on arguments that fit its type. Emits an error
/// at the op, and fails, where run-time sizes do not fit together.
mlir::FailureOr<Evaluation> evaluate(mlir::func::FuncOp function,
                                     llvm::ArrayRef<Tensor> arguments,
                                     Options options = {});

} // namespace frit::interpreter

#endif // FRIT_TOOLS_INTERPRETER_INTERPRETER_H
