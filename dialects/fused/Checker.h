// Shape constraints by named extents.
//
// Lets an op state its constraints as its description does:
//
//   checker.shape("input", x, {"...", "K"});
//   checker.shape("weight", w, {"K", "N"});
//   checker.returns({"...", "N"});
//
// The first static extent seen under a name binds it, and later ones must
// agree. "..." comes first and stands for any number of leading axes. Only the
// first violation is kept, and it is safe to go on after one.

#ifndef FRIT_DIALECTS_FUSED_CHECKER_H
#define FRIT_DIALECTS_FUSED_CHECKER_H

#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/OpDefinition.h"
#include "llvm/ADT/StringMap.h"

#include <optional>
#include <string>

namespace frit::fused {

class Checker {
public:
  using Pattern = llvm::ArrayRef<llvm::StringRef>;

  /// `lead` is the op's first operand, which gives the element type.
  explicit Checker(mlir::Value lead);

  /// Requires `operand`, if present, to have this shape.
  void shape(llvm::StringRef name, mlir::Value operand, Pattern pattern);
  /// Requires that, and the element type, of an operand of a matrix product.
  void factor(llvm::StringRef name, mlir::Value operand, Pattern pattern);
  /// Requires `operand`, if present, to broadcast to this shape.
  void broadcasts(llvm::StringRef name, mlir::Value operand, Pattern pattern);
  /// Requires `holds`, or reports "expected `expected`, found `found`".
  void require(bool holds, const llvm::Twine &expected,
               const llvm::Twine &found);

  /// Requires a list, if present, to have `count` entries, each a constant from
  /// `least` on or `kDynamic` for one of `values`. Returns `count` valid
  /// entries, which are `fallback` unless the list is present and valid.
  llvm::SmallVector<int64_t> list(llvm::StringRef name,
                                  llvm::ArrayRef<int64_t> entries,
                                  mlir::ValueRange values, size_t count,
                                  int64_t least = 1, int64_t fallback = 1);
  /// Requires `given`, if present, to be `count` distinct axes of `rank`.
  /// Returns them if so, and otherwise the last axes.
  llvm::SmallVector<int64_t> axes(llvm::StringRef name,
                                  llvm::ArrayRef<int64_t> given, size_t count,
                                  size_t rank);

  /// The extent bound to `symbol`, if it is static.
  std::optional<int64_t> operator[](llvm::StringRef symbol) const;
  /// Binds a new symbol to an extent that follows from the operand `source`.
  void bind(llvm::StringRef symbol, int64_t extent, llvm::StringRef source);

  /// Appends a result, by default of the lead operand's element type.
  void returns(Pattern pattern, mlir::Type elementType = {});
  void returnsShape(llvm::ArrayRef<int64_t> shape, mlir::Type elementType = {});
  /// Lets a result hold wider integers than were inferred.
  void allowWiderIntegers() { mayWiden = true; }

  llvm::ArrayRef<mlir::Type> getResultTypes() const { return resultTypes; }
  /// The first violation, or the empty string.
  llvm::StringRef getViolation() const { return violation; }

  /// Reports the violation, or else any mismatch with the results of `op`.
  mlir::LogicalResult verify(mlir::Operation *op) const;

private:
  struct Binding {
    int64_t extent;
    llvm::StringRef source;
  };

  void match(llvm::StringRef name, mlir::Type found, Pattern pattern);
  llvm::SmallVector<int64_t> resolve(Pattern pattern) const;
  mlir::LogicalResult verifyElementType(mlir::OpResult result,
                                        mlir::Type inferred) const;

  mlir::Type leadElementType;
  llvm::StringMap<Binding> bindings;
  std::optional<llvm::SmallVector<int64_t>> leadingAxes;
  llvm::SmallVector<mlir::Type, 2> resultTypes;
  std::string violation;
  bool mayWiden = false;
};

template <typename OpTy>
mlir::LogicalResult verifyOp(OpTy op) {
  Checker checker(op->getOperand(0));
  OpTy::check(typename OpTy::Adaptor(op), checker);
  return checker.verify(op);
}

template <typename OpTy>
mlir::LogicalResult inferTypes(std::optional<mlir::Location> location,
                               typename OpTy::Adaptor op,
                               llvm::SmallVectorImpl<mlir::Type> &types) {
  Checker checker(op.getOperands().front());
  OpTy::check(op, checker);
  if (!checker.getViolation().empty())
    return mlir::emitOptionalError(location, "'", OpTy::getOperationName(),
                                   "' op ", checker.getViolation());
  llvm::append_range(types, checker.getResultTypes());
  return mlir::success();
}

} // namespace frit::fused

#endif // FRIT_DIALECTS_FUSED_CHECKER_H
