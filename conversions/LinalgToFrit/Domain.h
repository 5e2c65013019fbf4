// The loops of a structured op, seen as the axes of tensors.
//
// A scalar in the op's body has a value at each point of the loops, so it is a
// tensor of their shape. For an operand's element that tensor is a view of the
// operand, for `linalg.index` an iota, for `tensor.extract` a gather, and for
// arithmetic on those a map.

#ifndef FRIT_CONVERSIONS_LINALGTOFRIT_DOMAIN_H
#define FRIT_CONVERSIONS_LINALGTOFRIT_DOMAIN_H

#include "conversions/LinalgToFrit/Importer.h"
#include "dialects/builder/Factor.h"
#include "dialects/common/Scalars.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/IRMapping.h"
#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/SetVector.h"

namespace frit::importer {

/// Loops label the axes of a `Factor`.
using Loops = Labels;

/// Writes `expr` in `arith`. `operands` are its dimensions and then its
/// symbols.
Size evaluate(Expansion &e, mlir::AffineExpr expr,
              llvm::ArrayRef<Size> operands, unsigned numDims);
/// Those of the slice's sizes that its result has.
Sizes getKeptSizes(Expansion &e, mlir::tensor::ExtractSliceOp slice);
/// Removes the flags that a map does not allow.
void dropFlags(mlir::Operation *op);
/// Whether `op` is arithmetic that a map can hold.
bool isScalarOp(mlir::Operation *op);
/// Refuses the op of the current rule, because its body holds `op`.
mlir::LogicalResult refuseInBody(Expansion &e, mlir::Operation *op);
/// The check that `assertion` stands for, on `value`.
mlir::Value check(mlir::OpBuilder &builder, mlir::cf::AssertOp assertion,
                  mlir::Value condition, mlir::Value value);

/// The scalar ops that some values depend on.
struct Slice {
  /// The scalars that are elements of tensors, which have all the loops. The
  /// tensor is null for one that the domain does not know.
  llvm::SmallMapVector<mlir::Value, mlir::Value, 4> leaves;
  /// In an order in which they can run.
  llvm::SetVector<mlir::Operation *> ops;
  llvm::SmallVector<mlir::Value> roots;
  /// What is to hold wherever the roots are computed.
  llvm::SmallVector<mlir::cf::AssertOp> assertions;

  /// Writes the ops, given an element for each leaf. An `index` is an i64 here.
  llvm::SmallVector<mlir::Value> emit(Expansion &e,
                                      mlir::ValueRange elements) const;
};

class Domain {
public:
  /// `body` may be null.
  Domain(Expansion &e, Sizes extents, mlir::Block *body = nullptr)
      : e(e), extents(std::move(extents)), body(body) {}

  /// Says that `scalar` is the element of `tensor` that `map` picks.
  void bindElement(mlir::Value scalar, mlir::Value tensor,
                   mlir::AffineMap map) {
    elements[scalar] = {tensor, map};
  }
  void bindIndex(mlir::Value scalar, int64_t loop) { indices[scalar] = loop; }
  bool isElement(mlir::Value scalar) { return elements.contains(scalar); }

  Loops getLoops() const;
  Sizes getExtents(llvm::ArrayRef<int64_t> loops) const;

  /// The values of a scalar that is bound to an element.
  Factor read(mlir::Value scalar);
  Factor read(mlir::Value tensor, mlir::AffineMap map);
  /// Gives `factor` exactly these axes, which include its own.
  Tensor spread(const Factor &factor, llvm::ArrayRef<int64_t> loops);
  Tensor iota(int64_t loop);

  /// Includes the body's assertions. Fails at an op that a map cannot hold.
  mlir::FailureOr<Slice> slice(mlir::ValueRange scalars);
  /// The values of `scalars` at every point, where the assertions are checked.
  Results compute(mlir::ValueRange scalars);
  /// The same values, unchecked.
  Results computeUnchecked(mlir::ValueRange scalars);

  /// Whether a scalar outside the body is computed from a tensor's element.
  bool isData(mlir::Value scalar);

private:
  std::optional<Factor> readByViews(Tensor x, mlir::AffineMap map);
  Tensor gather(Factor source, mlir::ValueRange positions);
  /// Absent on failure.
  Tensor extract(mlir::tensor::ExtractOp load);
  std::optional<std::pair<int64_t, Size>> matchBroadcast(mlir::Value position);
  mlir::FailureOr<Slice> complete(Slice slice);
  Results write(const Slice &slice);
  mlir::LogicalResult collect(mlir::Value scalar, Slice &slice);

  Expansion &e;
  Sizes extents;
  mlir::Block *body;
  llvm::DenseMap<mlir::Value, std::pair<mlir::Value, mlir::AffineMap>> elements;
  llvm::DenseMap<mlir::Value, int64_t> indices;
  llvm::DenseMap<mlir::Value, bool> data;
};

} // namespace frit::importer

#endif // FRIT_CONVERSIONS_LINALGTOFRIT_DOMAIN_H
