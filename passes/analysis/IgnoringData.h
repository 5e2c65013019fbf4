// A context for following views by their sizes alone.

#ifndef FRIT_PASSES_ANALYSIS_IGNORINGDATA_H
#define FRIT_PASSES_ANALYSIS_IGNORINGDATA_H

#include "passes/analysis/SizeAnalysis.h"

namespace frit {

/// Takes each index from data to be 0, so that it varies along no axis.
class IgnoringData final : public IndexContext {
public:
  explicit IgnoringData(SizeAnalysis &sizes) : sizes(sizes) {}

  IndexAlgebra &getAlgebra() override { return sizes.getAlgebra(); }
  Shape getShape(mlir::Value tensor) override { return sizes.getShape(tensor); }
  IndexExpr getSize(mlir::OpFoldResult size) override {
    return sizes.getSize(size);
  }
  IndexExpr readIndex(mlir::Value, llvm::ArrayRef<IndexExpr>,
                      IndexExpr) override {
    hasIgnored = true;
    return getAlgebra().getConstant(0);
  }

  /// Whether a view has asked for an index from data.
  bool hasIgnored = false;

private:
  SizeAnalysis &sizes;
};

} // namespace frit

#endif // FRIT_PASSES_ANALYSIS_IGNORINGDATA_H
