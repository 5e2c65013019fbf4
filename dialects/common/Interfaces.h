// The interfaces through which passes see primitives, and what they are given.

#ifndef FRIT_DIALECTS_COMMON_INTERFACES_H
#define FRIT_DIALECTS_COMMON_INTERFACES_H

#include "dialects/common/IndexExpr.h"

#include "mlir/IR/OpDefinition.h"

namespace frit {

enum class OpClass : uint8_t {
  Map,
  View,
  Reduce,
  Contract,
  Scan,
  Scatter,
  Sort
};

/// Knows the sizes of a function's values as expressions.
class SizeOracle {
public:
  virtual ~SizeOracle() = default;

  virtual IndexAlgebra &getAlgebra() = 0;
  virtual Shape getShape(mlir::Value tensor) = 0;
  /// The expression for an integer attribute or an `index` value.
  virtual IndexExpr getSize(mlir::OpFoldResult size) = 0;
};

/// Collects what an op needs of its operands' sizes. `what` is for the error
/// message, and names the quantity: "extent 1 of operands 0 and 2".
class SizeContext : public SizeOracle {
public:
  virtual void requireEqual(IndexExpr a, IndexExpr b,
                            const llvm::Twine &what) = 0;
  virtual void requireAtMost(IndexExpr a, IndexExpr b,
                             const llvm::Twine &what) = 0;
};

/// Lets a view take part of an index from data.
class IndexContext : public SizeOracle {
public:
  /// The element of the integer tensor `indices` at `index`, clamped to lie
  /// from 0 to `limit` - 1. One that lay outside is reported at run time.
  virtual IndexExpr readIndex(mlir::Value indices,
                              llvm::ArrayRef<IndexExpr> index,
                              IndexExpr limit) = 0;
  /// An expression with the value of `extent` that is cheap to add to an index.
  virtual IndexExpr abbreviate(IndexExpr extent) { return extent; }
};

/// One place from which a view may take an element.
struct ViewRead {
  /// A tensor, or a scalar with an empty index.
  mlir::Value source;
  Index index;
  /// Expressions that are all at least 0 where this read applies. They must
  /// keep `index` inside `source` by themselves, whatever other reads say.
  llvm::SmallVector<IndexExpr, 2> conditions = {};
  /// If not null, a result of `readIndex`. The read applies only where the
  /// index from data was in range.
  IndexExpr ifInRange = {};
};

} // namespace frit

#include "dialects/common/Interfaces.h.inc"

#endif // FRIT_DIALECTS_COMMON_INTERFACES_H
