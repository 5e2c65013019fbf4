// The extents of every tensor in a function, as expressions of its arguments.

#ifndef FRIT_PASSES_ANALYSIS_SIZEANALYSIS_H
#define FRIT_PASSES_ANALYSIS_SIZEANALYSIS_H

#include "dialects/common/Interfaces.h"
#include "dialects/kernel/KernelOps.h"
#include "dialects/kernel/Signature.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace frit {

/// Gives each run-time extent, stride and `index` argument a symbol, and asks
/// each primitive for the shapes of its results. Where an op needs two sizes to
/// agree, one is from then on written in terms of the other, and the need is
/// kept as a requirement for the host program to check.
class SizeAnalysis final : public SizeContext {
public:
  /// Where the host finds the value of a symbol.
  struct Source {
    /// The `value` of a step is the first argument of a scan's body.
    enum Kind : uint8_t { Scalar, Extent, Stride, Step, Sum };
    Kind kind = Scalar;
    mlir::Value value;
    int64_t axis = 0;
    /// What `abbreviate` has made a symbol for.
    IndexExpr sum = {};
  };

  struct Requirement {
    IndexExpr lhs, rhs;
    /// Whether `lhs` must equal `rhs`, or only not exceed it.
    bool equal;
    mlir::Operation *op;
    std::string what;
  };

  /// Emits an error and returns null if the sizes can never agree.
  static std::unique_ptr<SizeAnalysis> run(mlir::func::FuncOp function);

  IndexAlgebra &getAlgebra() override { return algebra; }
  Shape getShape(mlir::Value tensor) override;
  IndexExpr getSize(mlir::OpFoldResult size) override;
  /// Null if `size` is not a sum, product, quotient or extreme of sizes.
  IndexExpr lookUpSize(mlir::Value size);
  /// The same, by no agreement that is required only after its definition.
  IndexExpr getSizeAsDefined(mlir::Value size) { return sizes.lookup(size); }

  IndexExpr countElements(mlir::Value tensor);
  /// The strides of the memory that holds `tensor`.
  Shape getStrides(mlir::Value tensor);
  IndexExpr getAddress(mlir::Value tensor, llvm::ArrayRef<IndexExpr> index);
  /// Says that `tensor` starts `offset` elements into its buffer, with these
  /// strides.
  void setLayout(mlir::Value tensor, Shape tensorStrides, IndexExpr offset);
  IndexExpr makeSymbol(Source source, bool isSigned = false);
  /// `extent`, or a symbol for it if it has many terms. The algebra cannot
  /// relate the two, so the result is for indices, and never for shapes.
  IndexExpr abbreviate(IndexExpr extent);

  const Signature &getSignature() const { return signature; }
  const Source &getSource(IndexExpr symbol) const { return sources.at(symbol); }
  /// `expr` in the names of the arguments: `x.shape[0] + 2`.
  std::string describe(IndexExpr expr) const;
  llvm::ArrayRef<Requirement> getRequirements() const { return requirements; }

  void requireEqual(IndexExpr a, IndexExpr b, const llvm::Twine &what) override;
  void requireAtMost(IndexExpr a, IndexExpr b,
                     const llvm::Twine &what) override;

private:
  void visitArguments(mlir::func::FuncOp function);
  void visit(mlir::Operation *op);
  void visitTensorOp(mlir::Operation *op);
  void visitCheck(kernel::CheckOp check);
  IndexExpr evaluate(mlir::Operation *op);
  IndexExpr addUp(mlir::Operation *op);
  IndexExpr divide(mlir::Operation *op, IndexExpr a, IndexExpr b);
  void setShape(mlir::Value tensor, Shape shape);
  Shape makeShape(mlir::Value tensor);
  Shape makeStrides(mlir::Value tensor, llvm::ArrayRef<int64_t> layout);
  bool tryToBind(IndexExpr symbol, IndexExpr value);
  IndexExpr resolve(IndexExpr expr);
  mlir::InFlightDiagnostic refuse();

  IndexAlgebra algebra;
  Signature signature;
  llvm::DenseMap<mlir::Value, Shape> shapes, strides;
  llvm::DenseMap<mlir::Value, IndexExpr> sizes, offsets;
  llvm::DenseMap<IndexExpr, Source> sources;
  /// The symbol for each long sum.
  llvm::DenseMap<IndexExpr, IndexExpr> sums;
  /// The symbols that are known to equal something else.
  llvm::DenseMap<IndexExpr, IndexExpr> bindings;
  std::vector<Requirement> requirements;
  mlir::Operation *current = nullptr;
  bool failed = false;
};

/// A guess at the value of `expr`, for choices of speed alone.
double estimate(IndexExpr expr);

} // namespace frit

#endif // FRIT_PASSES_ANALYSIS_SIZEANALYSIS_H
