// Follows what a bad index or a failed check has spoilt.
//
// A fault is an error only if a result of the function depends on it. Maps and
// views pass it on element by element, and a select drops that of the choice
// which it does not take. Any other op spoils all of its results.

#ifndef FRIT_TOOLS_INTERPRETER_FAULTS_H
#define FRIT_TOOLS_INTERPRETER_FAULTS_H

#include "tools/interpreter/Interpreter.h"

namespace frit::interpreter {

/// The number of a fault, as an integer, or 0 for none.
using Fault = Scalar;

inline Fault firstOf(Fault a, Fault b) { return a == Fault() ? b : a; }

class Faults {
public:
  /// Notes that `op` was given `index`, which lies outside [0, last].
  Fault addBadIndex(mlir::Operation *op, int64_t index, int64_t last);
  Fault addFailedCheck(mlir::Operation *check);

  /// The fault of each element of `value`; null if none has one.
  const Tensor *find(mlir::Value value) const;
  /// The first fault of any element of `values`.
  Fault findFirst(mlir::ValueRange values) const;

  /// Replaces the faults of `value`.
  void set(mlir::Value value, Tensor faults);
  /// Gives `fault` to each element of `value` that has none.
  void spoil(mlir::Value value, llvm::ArrayRef<int64_t> shape, Fault fault);
  void clear(mlir::Value value) { spoilt.erase(value); }

  /// Emits the error for the first fault in `results`, if there is one.
  Outcome conclude(mlir::ValueRange results) const;

private:
  struct Cause {
    mlir::Operation *op;
    int64_t index = 0, last = 0;
  };

  std::vector<Cause> causes;
  llvm::DenseMap<mlir::Value, Tensor> spoilt;
};

} // namespace frit::interpreter

#endif // FRIT_TOOLS_INTERPRETER_FAULTS_H
