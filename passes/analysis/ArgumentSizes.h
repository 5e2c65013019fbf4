// Writes sizes in terms of a function's arguments, at the start of its body.

#ifndef FRIT_PASSES_ANALYSIS_ARGUMENTSIZES_H
#define FRIT_PASSES_ANALYSIS_ARGUMENTSIZES_H

#include "passes/analysis/HostSizes.h"
#include "passes/analysis/SizeAnalysis.h"

namespace frit {

class ArgumentSizes {
public:
  ArgumentSizes(mlir::func::FuncOp function, SizeAnalysis &sizes);

  /// Null for a null `size`, and for one that depends on more than the
  /// arguments, as that of another dialect's op may.
  mlir::Value operator()(IndexExpr size);

  /// Stands after all that has been written.
  mlir::OpBuilder builder;

private:
  mlir::Value writeSymbol(IndexExpr symbol);

  SizeAnalysis &sizes;
  HostSizes write;
};

} // namespace frit

#endif // FRIT_PASSES_ANALYSIS_ARGUMENTSIZES_H
