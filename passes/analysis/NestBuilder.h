// Finds the loops of a kernel. Private to `buildFormula`.

#ifndef FRIT_PASSES_ANALYSIS_NESTBUILDER_H
#define FRIT_PASSES_ANALYSIS_NESTBUILDER_H

#include "passes/analysis/GroupFormula.h"

namespace frit {

class NestBuilder {
public:
  NestBuilder(const GroupSpec &group, SizeAnalysis &sizes, bool online = false)
      : group(group), sizes(sizes), algebra(sizes.getAlgebra()),
        formula(std::make_unique<Formula>(
            algebra, group.outputs.front().value.getContext())),
        online(online) {}
  virtual ~NestBuilder() = default;

  GroupFormula build();

protected:
  using Demand = ElementWalk::Demand;

  virtual void findSinks();
  /// Starts a new walk, in the ranges as they are now.
  virtual mlir::LogicalResult walkSinks();
  virtual mlir::LogicalResult addStores();

  /// Adds the stores, after the last walk.
  GroupFormula finish(mlir::LogicalResult walked);
  mlir::LogicalResult walkSink(mlir::Value sink);
  mlir::LogicalResult demand(mlir::Value tensor, llvm::ArrayRef<IndexExpr> at);
  /// The demand that computes each element of `tensor` once; or else refuses.
  const Demand *findWhole(mlir::Value tensor);
  Ranges getInnerRanges(const Demand &demand) const;
  Store &addStore(const Demand &demand, mlir::Value target,
                  llvm::ArrayRef<IndexExpr> at);
  bool visitsEachElementOnce(const Demand &demand);
  mlir::LogicalResult refuse(const llvm::Twine &reason) {
    refusal = reason.str();
    return mlir::failure();
  }

  const GroupSpec &group;
  SizeAnalysis &sizes;
  IndexAlgebra &algebra;
  std::unique_ptr<Formula> formula;
  /// The values from which the walk starts, largest first.
  llvm::SmallVector<mlir::Value> sinks;
  std::optional<ElementWalk> walk;
  /// Filled in after the last walk.
  llvm::DenseMap<mlir::Value, llvm::SmallVector<const Demand *, 1>> demandsOf;

private:
  bool splitRanges();
  bool moveRangesIntoRows();
  void replaceRanges(const llvm::DenseMap<IndexExpr, IndexExpr> &replacements);
  mlir::LogicalResult checkReductions();
  mlir::LogicalResult checkComputedOnce();
  mlir::LogicalResult addTotal(mlir::Value terms, mlir::Value target);
  Ranges findRows() const;

  /// Whether the kernel is to be an `OnlineReduction`.
  bool online;
  /// The ranges of the first sink, outermost first, and its index in them.
  Ranges domain;
  Index index;
  std::string refusal;
};

/// For a group that ends in `scan`.
GroupFormula buildScanFormula(axis::ScanOp scan, const GroupSpec &group,
                              SizeAnalysis &sizes);

} // namespace frit

#endif // FRIT_PASSES_ANALYSIS_NESTBUILDER_H
