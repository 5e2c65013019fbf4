// A function as the ops whose meanings say how much work it needs.

#ifndef FRIT_PASSES_WORK_MEANING_H
#define FRIT_PASSES_WORK_MEANING_H

#include "passes/analysis/SizeAnalysis.h"
#include "passes/work/Least.h"

namespace frit::work {

using Extents = llvm::SmallVector<double, 4>;

/// A copy of a function, with the likely extents of its tensors.
///
/// Most fused ops are expanded, since their rules mirror their formulas. An op
/// that slides or samples stays whole: its rule chooses among ways to compute
/// it, and that choice is what the count is to judge.
class Meaning {
public:
  /// Null if the function has an error, which a later pass will meet again.
  static std::unique_ptr<Meaning> of(mlir::func::FuncOp original);

  mlir::Block &getBody() { return function->front(); }
  SizeAnalysis &getSizes() { return *sizes; }
  Extents getExtents(mlir::Value tensor);
  double countElements(mlir::Value tensor);
  double getSize(mlir::OpFoldResult size);
  Basis getBasis() const { return evaluate.basis; }

private:
  mlir::LogicalResult expandWithin(mlir::Operation *root, bool forShapes,
                                   int depth);
  mlir::LogicalResult expand(mlir::Operation *op, bool forShapes, int depth);

  mlir::OwningOpRef<mlir::func::FuncOp> function;
  std::unique_ptr<SizeAnalysis> sizes;
  SizeEstimator evaluate;
  /// Only the expansion of an op knows the run-time extents of its results. So
  /// while sizes are analysed, it stands in for an op that stays whole.
  llvm::DenseMap<mlir::Value, mlir::Value> standIns;
  /// The operands that have a stand-in, each with its own value.
  llvm::SmallVector<std::pair<mlir::OpOperand *, mlir::Value>> diverted;
};

/// Whether `op` stays whole.
bool slidesOrSamples(mlir::Operation *op);

/// The operations that such an op needs, apart from loads and stores.
double countFusedOperations(mlir::Operation *op, Meaning &meaning);

} // namespace frit::work

#endif // FRIT_PASSES_WORK_MEANING_H
