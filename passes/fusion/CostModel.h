// What fusion may spend, and what it gains. Costs are in bytes of memory
// traffic; arithmetic and launches are converted to those.

#ifndef FRIT_PASSES_FUSION_COSTMODEL_H
#define FRIT_PASSES_FUSION_COSTMODEL_H

#include "dialects/kernel/Target.h"
#include "passes/analysis/ElementWalk.h"

namespace frit {

class CostModel {
public:
  /// The most ways in which one value is computed, in all groups together.
  static constexpr size_t kMaxCopies = 8;
  /// The most views through which one index goes before its size is measured.
  /// Those that divide no index count for less.
  static constexpr int64_t kMaxViewDepth = 8;
  /// The most tensor elements and scalar ops in one kernel's formula.
  static constexpr int64_t kMaxWork = 4096;
  static constexpr int64_t kMaxIndexSize = 160;
  /// The most pieces of run-time length that a kernel concatenates. Each needs
  /// the sum of the lengths before it, and a test at every element.
  static size_t getMaxRaggedPieces(const Target &target);
  /// With fewer uses of each element, a product only streams its factors.
  static constexpr double kFewestUses = 16;
  /// CPUs and GPUs alike do about this many simple ops while a byte is moved.
  static constexpr double kOpsPerByte = 8;
  /// The cost of one more kernel.
  static double getLaunchCost(const Target &target) {
    return target.isGpu() ? 1 << 18 : 1 << 14;
  }

  CostModel(SizeAnalysis &sizes, Target target)
      : sizes(sizes), target(std::move(target)) {}

  SizeAnalysis &getSizes() const { return sizes; }

  const Target &getTarget() const { return target; }
  ElementWalk::Limits getLimits() const {
    return {kMaxWork, kMaxIndexSize, target.int64};
  }
  double countElements(mlir::Value tensor);

  /// Notes the cost of `op`. Its operands' producers must have been noted.
  void account(mlir::Operation *op);

  /// How often a reduction or contraction reads each element of `operand`.
  double countReads(mlir::OpOperand &operand);

  /// With how many elements of the other operand a contraction multiplies each
  /// of `operand`; or 1 if its user is none.
  double countUses(mlir::OpOperand &operand);

  /// Whether the map `op` could be the epilogue of a contraction.
  bool followsContraction(mlir::Operation *op) const {
    return elementCosts.lookup(op).followsContraction;
  }

  /// The same of a reduction.
  bool followsReduction(mlir::Operation *op) const {
    return elementCosts.lookup(op).followsReduction;
  }

  /// Whether `tensor` is a contraction's result, or could be its epilogue.
  bool isProductOrEpilogue(mlir::Value tensor) const;

  /// The simple ops that an element takes if nothing on its way is stored.
  double getArithmetic(mlir::Value tensor) const {
    return elementCosts.lookup(tensor.getDefiningOp()).arithmetic;
  }

  /// Whether a product that makes `reads` of the view `op` does better to have
  /// it stored, since TMA can follow only one tensor's strides.
  bool isWorthJoiningUp(mlir::Operation *op, double reads);

  /// Whether the map `op` has one operand, and a result of fewer bytes.
  bool narrows(mlir::Operation *op) const;

  /// Whether it costs less to compute `evaluations` elements of `op`, spread
  /// over `kernels` kernels, than to compute each once and store it.
  bool isWorthRecomputing(mlir::Operation *op, double evaluations,
                          size_t kernels);

  /// The most scalars and sizes that one kernel may take.
  static int64_t getMaxScalars(const Target &target);

  /// Why `formula` is a poor kernel, or one past the target's limits; or empty.
  std::string findRefusal(Formula &formula) const;

  /// The bytes that `formula` loads.
  static double countLoadedBytes(const Formula &formula);

private:
  std::string findOnlineRefusal(Formula &formula) const;

  /// What one element takes if nothing on the way to it is stored.
  struct ElementCost {
    double arithmetic = 0;
    double bytes = 0;
    bool followsContraction = false, followsReduction = false;
    /// Whether it is only moved, but from several tensors or scattered rows.
    bool isPieced = false;
  };

  SizeAnalysis &sizes;
  Target target;
  llvm::DenseMap<mlir::Operation *, ElementCost> elementCosts;
};

} // namespace frit

#endif // FRIT_PASSES_FUSION_COSTMODEL_H
