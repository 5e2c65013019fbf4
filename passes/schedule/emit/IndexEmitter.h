// Writes index expressions as the integer arithmetic of a `kernel.entry`.

#ifndef FRIT_PASSES_SCHEDULE_EMIT_INDEXEMITTER_H
#define FRIT_PASSES_SCHEDULE_EMIT_INDEXEMITTER_H

#include "dialects/common/IndexExpr.h"
#include "dialects/kernel/Target.h"

#include "mlir/IR/Builders.h"

namespace frit {

/// Whether `value` can be used at the builder's insertion point. It holds for
/// code that is written from first op to last.
bool isInScope(mlir::Value value, const mlir::OpBuilder &builder);

/// A CPU computes in 64 bits. A GPU computes in 32 bits each expression of
/// which all partial sums are proved to fit. Where that depends on run-time
/// sizes, it can assume so, and leave the host to check `getAssumedBounds`.
class IndexEmitter {
public:
  IndexEmitter(mlir::OpBuilder &builder, mlir::Location loc,
               const Target &target, bool assumeNarrow)
      : builder(builder), loc(loc), target(target), assumeNarrow(assumeNarrow) {
  }

  /// Says that the symbol or range `variable` is the integer `value`.
  void bind(IndexExpr variable, mlir::Value value);

  mlir::Value emit(IndexExpr expr) { return emit(expr, getType(expr)); }
  mlir::Value emit(IndexExpr expr, mlir::Type type);
  /// The type in which `expr` is computed.
  mlir::IntegerType getType(IndexExpr expr);

  /// Expressions of the sizes, each of which must fit in 31 bits.
  llvm::ArrayRef<IndexExpr> getAssumedBounds() const { return assumedBounds; }

private:
  mlir::Value emitSum(IndexExpr expr, mlir::Type type);
  mlir::Value emitTerm(const Term &term, mlir::Type type);
  mlir::Value emitAtom(const Atom *atom);
  mlir::Value emitDivision(const Atom *atom, mlir::Value x, mlir::Value d);
  mlir::Value convert(mlir::Value value, mlir::Type type);
  mlir::Value constant(int64_t value, mlir::Type type);
  IndexExpr getMagnitude(IndexExpr expr);
  IndexExpr getMagnitude(const Atom *atom);

  mlir::OpBuilder &builder;
  mlir::Location loc;
  const Target &target;
  bool assumeNarrow;
  llvm::DenseMap<IndexExpr, mlir::Value> variables;
  llvm::DenseMap<std::pair<IndexExpr, mlir::Type>, mlir::Value> emitted;
  llvm::DenseMap<IndexExpr, IndexExpr> magnitudes;
  llvm::SmallVector<IndexExpr> assumedBounds;
};

} // namespace frit

#endif // FRIT_PASSES_SCHEDULE_EMIT_INDEXEMITTER_H
