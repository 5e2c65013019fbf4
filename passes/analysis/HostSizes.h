// Writes index expressions as the `index` arithmetic of a host program.

#ifndef FRIT_PASSES_ANALYSIS_HOSTSIZES_H
#define FRIT_PASSES_ANALYSIS_HOSTSIZES_H

#include "dialects/common/IndexExpr.h"

#include "mlir/IR/Builders.h"

#include <functional>

namespace frit {

/// Each expression is written once, at the builder's insertion point of the
/// time, which must therefore dominate all later ones.
class HostSizes {
public:
  using SymbolWriter = std::function<mlir::Value(IndexExpr)>;

  HostSizes(mlir::OpBuilder &builder, mlir::Location loc,
            SymbolWriter writeSymbol)
      : builder(builder), loc(loc), writeSymbol(std::move(writeSymbol)) {}

  mlir::Value operator()(IndexExpr expr);

private:
  template <typename OpTy>
  mlir::Value apply(mlir::Value a, mlir::Value b);
  mlir::Value write(const Atom *atom);
  mlir::Value write(const Term &term, IndexAlgebra &algebra);

  mlir::OpBuilder &builder;
  mlir::Location loc;
  SymbolWriter writeSymbol;
  llvm::DenseMap<IndexExpr, mlir::Value> written;
  llvm::DenseMap<std::tuple<mlir::TypeID, mlir::Value, mlir::Value>,
                 mlir::Value>
      applied;
};

} // namespace frit

#endif // FRIT_PASSES_ANALYSIS_HOSTSIZES_H
