// The derivative rules of the primitives, and the steps around a sweep.

#ifndef FRIT_PASSES_AUTODIFF_RULES_H
#define FRIT_PASSES_AUTODIFF_RULES_H

#include "passes/autodiff/Derivatives.h"
#include "passes/matching/Softmax.h"
#include "passes/support/Dataflow.h"

namespace frit::autodiff {

using namespace builder;
using namespace support;

/// The values in `body` that lie on a path from `arguments` to its terminator.
llvm::DenseSet<mlir::Value> findActiveValues(mlir::Block &body,
                                             mlir::ValueRange arguments);

/// What is learned of a function before any derivative is added to it.
struct Primal {
  Primal(mlir::Block &body, mlir::ValueRange arguments, SizeAnalysis &sizes);

  struct Softmax : matching::Softmax {
    /// In attention, the use of the weights by the second product.
    mlir::OpOperand *productUse;
  };

  llvm::DenseSet<mlir::Value> active;
  /// By their weights.
  llvm::DenseMap<mlir::Value, Softmax> softmaxes;
};

/// Makes an op's model of a function that serves both modes.
template <typename OpTy, llvm::LogicalResult (*rule)(Derivatives &, OpTy)>
struct Model
    : DifferentiableOpInterface::ExternalModel<Model<OpTy, rule>, OpTy> {
  llvm::LogicalResult buildVjp(mlir::Operation *op, Derivatives &d) const {
    return rule(d, mlir::cast<OpTy>(op));
  }
  llvm::LogicalResult buildJvp(mlir::Operation *op, Derivatives &d) const {
    return rule(d, mlir::cast<OpTy>(op));
  }
};

template <typename OpTy, llvm::LogicalResult (*rule)(Derivatives &, OpTy)>
void attach(mlir::MLIRContext &context) {
  OpTy::template attachInterface<Model<OpTy, rule>>(context);
}

void registerMapRules(mlir::DialectRegistry &registry);
void registerViewRules(mlir::DialectRegistry &registry);
void registerAxisRules(mlir::DialectRegistry &registry);
void registerScanRules(mlir::DialectRegistry &registry);
void registerBranchRules(mlir::DialectRegistry &registry);
void registerSamplingRules(mlir::DialectRegistry &registry);

/// The rule of an `arith` or `math` op. These are all that a map may hold, so
/// they need no interface.
llvm::LogicalResult differentiateScalar(Derivatives &d, mlir::Operation *op);

/// The same rule, where all derivatives are scalars.
llvm::LogicalResult differentiateElement(Derivatives &d, mlir::Operation *op);

/// Adds to the cotangent of the scores, given that of the weights.
void pullBackSoftmax(Derivatives &d, const Primal::Softmax &softmax);

/// Rounds or widens `tensor`, by a map that does so already if there is one.
/// Its readers can then share the stored copy.
mlir::Value convertOnce(Expansion &e, mlir::Value tensor, mlir::Type type);

Tensor sumAll(const Tensor &x);

/// The forward rule of an op that is linear in its float operands together.
void applyToTangents(Derivatives &d, mlir::Operation *op);

/// Has each scan also return the state before each step, which its
/// reverse rule reads. One with a large state is first cut into chunks.
void recordStates(mlir::Block &body, mlir::ValueRange arguments,
                  SizeAnalysis &sizes, int64_t checkpointSteps);

/// Rewrites each sum of padded slices that tile an axis as their concatenation.
/// That is the gradient of a tensor that was cut into parts.
void joinSlices(llvm::ArrayRef<mlir::Operation *> ops, SizeAnalysis &sizes);

/// Chooses which values of the `forward` ops to save, so that the `needed` ones
/// are saved or cheap to recompute. The `results` are there anyway. With
/// `keepFactors`, the operands of products are not computed twice.
Values chooseSaved(llvm::ArrayRef<mlir::Operation *> forward,
                   llvm::ArrayRef<mlir::Value> needed, mlir::ValueRange results,
                   bool keepFactors, SizeAnalysis &sizes);

} // namespace frit::autodiff

#endif // FRIT_PASSES_AUTODIFF_RULES_H
