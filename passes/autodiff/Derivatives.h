// What a derivative rule is given, and the interface that attaches one to an
// op. The reverse rule of an op that transposes a matrix:
//
//   LogicalResult buildVjp(Operation *op, Derivatives &d) const {
//     Value g = d.get(op->getResult(0));
//     d.add(op->getOperand(0), TransposeOp::create(d.builder, g));
//     return success();
//   }

#ifndef FRIT_PASSES_AUTODIFF_DERIVATIVES_H
#define FRIT_PASSES_AUTODIFF_DERIVATIVES_H

#include "dialects/builder/Tensor.h"
#include "mlir/IR/OpDefinition.h"

namespace frit::autodiff {

struct Primal;

/// The tangents or the cotangents of the values of one block.
///
/// A derivative has the type of its value, but the cotangent of a scalar
/// outside a map is a tensor of rank 0: it is a sum over elements.
class Derivatives {
public:
  enum Mode : uint8_t { Forward, Reverse };

  Derivatives(frit::builder::Expansion &builder, Mode mode,
              const Primal &primal)
      : builder(builder), mode(mode), primal(primal) {}

  /// Whether `value` lies on a path from a chosen argument to a result.
  bool isActive(mlir::Value value) const;

  /// The derivative of `value`, or null for zero.
  mlir::Value get(mlir::Value value) const { return known.lookup(value); }
  mlir::Value getOrZero(mlir::Value value);

  /// Adds `term` to the derivative of `value`, if that is active. The term may
  /// be null, of another float type, or more or less static.
  void add(mlir::Value value, mlir::Value term);

  /// Derivatives for a nested block, all zero.
  Derivatives nest() const { return {builder, mode, primal}; }

  /// Applies the rules of `ops`, in the order that the mode needs.
  llvm::LogicalResult sweep(llvm::ArrayRef<mlir::Operation *> ops);

  /// Has the location of the op whose rule is running.
  frit::builder::Expansion &builder;
  const Mode mode;
  const Primal &primal;

private:
  llvm::LogicalResult applyRule(mlir::Operation *op);

  llvm::DenseMap<mlir::Value, mlir::Value> known;
};

/// Says that `op` has no rule, and returns failure.
llvm::LogicalResult emitNoDerivative(mlir::Operation *op);

} // namespace frit::autodiff

#include "passes/autodiff/Interfaces.h.inc"

#endif // FRIT_PASSES_AUTODIFF_DERIVATIVES_H
